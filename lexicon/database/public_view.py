"""A lexicon database as it appears to readers who may not see what was learned from its speakers."""

from collections.abc import Collection

from lexicon.database.store import LexiconStore
from lexicon.entries import SOURCE_CARRIED_OVER, SOURCE_DECODED, SOURCE_REWRITTEN, Lexicon, SpeakerTransform

_PRIVATE_SOURCES = (SOURCE_REWRITTEN, SOURCE_DECODED, SOURCE_CARRIED_OVER)


class PublicView(LexiconStore):
    """A store in which recognition finds the words and taught words, but nothing that adaptation has learned.

    Totals are hidden too: they change in exactly the words that a speaker confirms. Writes go to the database.

    Args:
        store: The database.
        baseline: The model's lexicon, whose counts and pauses replace those of the database.
    """

    def __init__(self, store: LexiconStore, baseline: Lexicon) -> None:
        super().__init__(*store._arguments)
        self._baseline = baseline

    def __reduce__(self) -> tuple[object, ...]:
        return PublicView, (LexiconStore(*self._arguments), self._baseline)

    def load_for_speaker(
        self, words: Collection[str] | None = None, speaker: str | None = None, group: str | None = None
    ) -> Lexicon:
        """Return the variants that were not discovered in speakers' recordings, with the baseline's counts."""
        return self._baseline.filter_variants(
            variant
            for variant in super().load_for_speaker(words).variants
            if variant in self._baseline.ids or variant.source not in _PRIVATE_SOURCES
        )

    def list_transforms(self, scorer: str, speaker: str | None, group: str | None) -> list[SpeakerTransform]:
        """Return no transform: each is biased towards the words that it was fitted to."""
        return []

    def has_transforms(self, speaker: str | None, group: str | None) -> bool:
        """Return False, as `list_transforms` returns none."""
        return False

    def has_speaker_and_group(self, speaker: str | None, group: str | None) -> tuple[bool, bool]:
        """Return False for both, so that a reader cannot test which names are stored."""
        return False, False
