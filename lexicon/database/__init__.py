"""The lexicon database, in SQLite or PostgreSQL."""

from lexicon.database.mutations import ConflictError, retry_on_conflict
from lexicon.database.store import LexiconStore, Run

__all__ = ["ConflictError", "LexiconStore", "Run", "retry_on_conflict"]
