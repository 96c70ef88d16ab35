"""Reading users' text files, in the encodings that editors and spreadsheets save."""

import gzip
import io
import itertools
import zlib
from collections.abc import Iterator
from pathlib import Path

from corpora.errors import ManifestError

MAX_BYTES = 1_000_000_000
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp1251")


def read_text(
    path: Path, error: type[Exception] = ManifestError, limit: int = MAX_BYTES, encoding: str | None = None
) -> str:
    """Read a text file, and normalize its line endings to newlines.

    Args:
        path: The file, which is decompressed if its name ends in .gz.
        error: The exception type to raise if the file is unreadable, too large or not text.
        limit: The maximum size in bytes, after decompression.
        encoding: The text encoding, or None to detect it.
    """
    import chardet

    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = b"".join(itertools.islice(iter(lambda: file.read(1 << 20), b""), (limit >> 20) + 1))
        if len(content) > limit:
            raise error(f"{path}: larger than the limit of {limit / 1e6:g} MB")
        encoding = encoding or chardet.detect(content, max_bytes=limit, include_encodings=_ENCODINGS)["encoding"]
        return io.StringIO(content.decode(encoding or "no text"), newline=None).read()
    except (OSError, EOFError, zlib.error) as cause:
        raise error(f"{path}: {getattr(cause, 'strerror', None) or cause}") from None
    except LookupError, UnicodeError:
        raise error(f"{path}: not a text file; save it as text in UTF-8") from None


def read_numbered_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yield the `file:line` location and the stripped text of each non-blank line."""
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if line.strip():
            yield f"{path}:{number}", line.strip()
