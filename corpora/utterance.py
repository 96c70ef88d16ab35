"""The record of one utterance in a corpus."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from corpora.audio import Audio, Seconds, read_audio, read_blocks, split_channels
from corpora.errors import ManifestError


@dataclass(frozen=True)
class Utterance:
    """A recording, or a time range of one, with its transcript and metadata.

    Raises:
        ManifestError: `path` contains a NUL character, or `start` and `end` are not a valid range.
    """

    path: Path
    text: str | None = None
    """The transcript: None if there is none, and empty if the recording has no speech."""
    speaker: str | None = None
    group: str | None = None
    grammar: str | None = None
    """The name or path of a grammar that replaces the recognizer's for this utterance."""
    start: Seconds = 0.0
    end: Seconds | None = None
    """None stands for the end of the file."""
    channel: int | None = None
    """Counted from 0. None stands for all channels."""
    origin: str = ""
    """The `file:line` location of its manifest entry, for error messages."""
    base_directory: Path = field(default=Path(), compare=False, repr=False)
    """The directory that a relative `path` is resolved against."""
    digits: str | None = None
    """The digit string that the transcript stands for, when its words are taught."""
    nist_id: tuple[str, str] | None = None
    """The (recording, channel) that identifies it in NIST's formats, if its corpus defines them."""

    def __post_init__(self) -> None:
        for name in ("speaker", "group"):  # One value for "unnamed", since both are used as keys.
            object.__setattr__(self, name, getattr(self, name) or None)
        if "\0" in str(self.path):
            raise ManifestError(f"{self.origin}: the path contains a NUL character")
        if not 0 <= self.start < (1e9 if self.end is None else min(self.end, 1e9)):
            raise ManifestError(f"{self.origin}: expected 0 <= start < end, got start={self.start}, end={self.end}")

    def __getstate__(self) -> dict[str, Any]:
        """Make `base_directory` absolute, because the receiving process may have another working directory."""
        return self.__dict__ | {"base_directory": self.base_directory.absolute()}

    @property
    def speaker_id(self) -> str:
        """The speaker, or the file's name if there is none."""
        return self.speaker or self.path.name

    def read_audio(self) -> Audio:
        """Read the utterance into memory. See `corpora.read_audio`."""
        return read_audio(self.base_directory / self.path, **self._read_options)

    def read_blocks(self) -> Iterator[Audio]:
        """Yield the utterance's audio in blocks."""
        return read_blocks(self.base_directory / self.path, **self._read_options)

    def read_channel_blocks(self) -> Iterator[tuple[Audio, ...]]:
        """Yield the utterance's audio in blocks, each with one `Audio` for each distinct channel."""
        return split_channels(self.read_blocks())

    @property
    def _read_options(self) -> dict[str, Any]:
        return {"name": str(self.path), "start": self.start, "end": self.end, "channel": self.channel}


def parse_seconds(text: str, origin: str) -> Seconds:
    """Parse a time with a decimal point or comma, or raise a `ManifestError` that names the location `origin`."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise ManifestError(f"{origin}: {text!r} is not a number of seconds") from None


def resolve_listed_path(name: str, listing: Path) -> Path:
    """Resolve a path that the file `listing` contains.

    Toolkits write paths relative to their working directory, which is the directory of `listing` or an ancestor.
    """
    candidates = [directory / name for directory in (*listing.absolute().parents, Path())]
    return next((path for path in candidates if os.path.exists(path)), listing.parent / name)  # noqa: PTH110
