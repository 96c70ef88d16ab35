"""Recursive discovery of audio files."""

import os
from collections.abc import Iterator
from pathlib import Path

from corpora.codecs import HEADERLESS_FORMATS
from corpora.errors import CorpusError

AUDIO_SUFFIXES = {
    ".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".sph", ".au", ".aif", ".aiff", ".caf", ".m4a", ".webm",
    ".aac", ".mp4", ".mka", ".3gp", ".amr", ".wma", ".wav49", ".mov", ".mkv", *HEADERLESS_FORMATS,
    # These are unreadable without a header. They are listed so that they cause an error and are not skipped.
    ".raw", ".pcm", ".vox", ".g723", ".g726", ".g726-32", ".ilbc", ".siren7", ".siren14", ".silk", ".dss", ".ds2",
}  # fmt: skip
_DATA_SUFFIXES = {
    ".txt", ".lab", ".wrd", ".phn", ".textgrid", ".tsv", ".csv", ".json", ".jsonl", ".srt", ".ctm", ".npy",
}  # fmt: skip


def find_audio_files(directory: Path) -> list[Path]:
    """Return the sorted paths of the files below `directory` that have an audio suffix or audio content."""
    return sorted(path for path in walk_files(directory) if _is_audio(path))


def walk_files(directory: Path) -> Iterator[Path]:
    """Yield the non-hidden files below `directory`, following symbolic links and visiting each directory once.

    Raises:
        CorpusError: A directory cannot be listed.
    """

    def raise_corpus_error(error: OSError) -> None:
        raise CorpusError(f"{error.filename}: {error.strerror}")

    visited = set()
    for parent, subdirectories, names in os.walk(directory, onerror=raise_corpus_error, followlinks=True):
        if (real_path := os.path.realpath(parent)) in visited:
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories[:] = sorted(set(subdirectories) - {".git", "lost+found"})
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def _is_audio(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix in AUDIO_SUFFIXES or suffix in _DATA_SUFFIXES or not path.is_file():
        return suffix in AUDIO_SUFFIXES
    from corpora.ffmpeg import has_audio_stream

    try:
        with path.open("rb", buffering=0) as file:
            return has_audio_stream(file)
    except OSError:
        return True  # Reading the file later reports why it cannot be opened.
