"""Text file input for this package."""

from pathlib import Path

from corpora import textfile
from lexicon.errors import LexiconError

MAX_BYTES = 200_000_000


def read_text(path: Path, limit: int = MAX_BYTES, encoding: str | None = None) -> str:
    """Read a text file of at most `limit` bytes, detecting its encoding by default. Raises `LexiconError`."""
    # Packaged files are UTF-8 and are read at every startup, so they skip encoding detection.
    if Path(__file__).parent in path.parents and path.suffix != ".gz":
        return path.read_text(encoding="utf-8")
    return textfile.read_text(path, LexiconError, limit, encoding)
