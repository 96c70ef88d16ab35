"""The state that recognizers with different options share: the model, the lexicon, and their caches."""

import os
from typing import TYPE_CHECKING

from decoder.model.model import Model
from decoder.recognition.lexicon_snapshot import LexiconSnapshot
from lexicon import Lexicon
from lexicon.formats.dictionary_loader import load_dictionary_file

if TYPE_CHECKING:
    from lexicon.database import LexiconStore

type LexiconChoice = Lexicon | LexiconSnapshot | LexiconStore | str | os.PathLike[str] | None


class Resources:
    """A loaded model and an open lexicon. `LexiconSnapshot` holds the caches.

    Attributes:
        model: The model.
        lexicon: The option that the lexicon was opened from: a database, a dictionary file, a `Lexicon` or a
            snapshot. None selects the model's lexicon.
    """

    def __init__(self, model: Model, lexicon: LexiconChoice) -> None:
        self.model, self.lexicon = model, lexicon
        self._follows_database = False
        opened = load_dictionary_file(lexicon, model.language) or lexicon
        if opened is None or isinstance(opened, Lexicon):
            self._snapshot = LexiconSnapshot(model, opened or model.lexicon)
        elif isinstance(opened, LexiconSnapshot):
            self._snapshot = opened if opened.model is model else opened.with_model(model)
        else:
            store = model.open_lexicon(opened) if isinstance(opened, str | os.PathLike) else opened
            self._snapshot, self._follows_database = LexiconSnapshot.from_store(model, store), True

    def get_snapshot(self) -> LexiconSnapshot:
        """Return the lexicon's current version. Only a database, given by its location or as a store, can change."""
        snapshot = self._snapshot
        if self._follows_database and snapshot.store and snapshot.store.get_version() != snapshot.version:
            self._snapshot = snapshot = LexiconSnapshot.from_store(self.model, snapshot.store, snapshot.graph_cache)
        return snapshot
