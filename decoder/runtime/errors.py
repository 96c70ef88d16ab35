"""Errors that a user can fix. Each message is one line that names the cause."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from corpora import CorpusError
from lexicon import LexiconError


class DecoderError(Exception):
    """A model, an option or a transcript cannot be used."""


USER_ERRORS = (CorpusError, LexiconError, DecoderError)


@contextmanager
def require_extra(extra: str, purpose: str) -> Iterator[None]:
    """Convert an `ImportError` into a `DecoderError` that says which `extra` to install for `purpose`."""
    try:
        yield
    except ImportError:
        raise DecoderError(f"{purpose} needs the extra `{extra}`: in the checkout, pip install '.[{extra}]'") from None


@contextmanager
def wrap_read_errors(path: Path) -> Iterator[None]:
    """Convert errors from reading or parsing the stored file `path` into a `DecoderError` that names it."""
    try:
        yield
    except OSError as error:
        raise DecoderError(f"{error.filename or path}: {error.strerror}") from None
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"])) or "top level"
        raise DecoderError(f"{path}: the file is damaged ({location}: {first_error['msg']})") from None
    except (ValueError, LookupError, TypeError, AttributeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise DecoderError(f"{path}: the file is damaged ({type(error).__name__}: {error})") from None
