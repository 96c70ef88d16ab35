"""The base class of the reports of `adapt` and `teach`."""

from dataclasses import dataclass, field

from corpora import Seconds


@dataclass
class LearningRun:
    """The id of a run, and the amount of speech that it used."""

    run: int | None = None
    """None if nothing was stored, because there was no new speech or the run was rejected."""
    recording_count: int = 0
    seconds: Seconds = 0.0
    speaker_count: int = 0
    duplicate_count: int = 0
    """The number of recordings that had already been counted."""
    skipped: list[str] = field(default_factory=list)
    """An error message for each unusable recording."""
