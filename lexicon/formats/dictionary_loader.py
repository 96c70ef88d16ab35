"""Loading of a dictionary file where a lexicon database is accepted."""

import os
from pathlib import Path

from lexicon.entries import Lexicon
from lexicon.language import Language

_DATABASE_SUFFIXES = (".db", ".sqlite", ".sqlite3")
_SQLITE_MAGIC = b"SQLite format 3"


def load_dictionary_file(location: object, language: Language) -> Lexicon | None:
    """Return the lexicon in the dictionary file `location`, or None if `location` is a database or not a file."""
    if not isinstance(location, str | os.PathLike) or not os.path.isfile(location):  # noqa: PTH113 (URLs may be long)
        return None
    path = Path(location)
    with path.open("rb") as file:
        if path.suffix.lower() in _DATABASE_SUFFIXES or file.read(len(_SQLITE_MAGIC)) in (_SQLITE_MAGIC, b""):
            return None
    from lexicon.editing import plan_import
    from lexicon.formats import read_dictionary

    changeset = plan_import(Lexicon(()), read_dictionary(path, language), path.name)
    return Lexicon(tuple(changeset.added), tuple(changeset.counts))
