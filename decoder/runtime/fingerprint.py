"""The content fingerprint that keys every cache."""

import hashlib
import json
import time
from collections.abc import Buffer
from functools import lru_cache
from pathlib import Path

_TIMESTAMP_RESOLUTION_SECONDS = 2.0
"""The coarsest of any file system. A file that changed more recently can change again and keep its timestamps."""


def compute_fingerprint(*parts: object) -> str:
    """Return a SHA-256 hex digest that changes whenever any of `parts` does.

    Args:
        parts: Values, nested in lists, tuples, sets and dicts with string keys. A `Path` stands for the content of its
            file or directory, an array for its elements, and any other object for its `repr`.
    """
    return hashlib.sha256(json.dumps(parts, default=_serialize).encode()).hexdigest()


def hash_file(path: Path) -> str:
    """Return the SHA-256 hex digest of a file's content. An unchanged file is read once in a process.

    Raises:
        OSError: If the file cannot be read.
    """
    status = path.stat()
    if time.time() - max(status.st_mtime, status.st_ctime) < _TIMESTAMP_RESOLUTION_SECONDS:
        return _hash_file_version.__wrapped__(path)
    return _hash_file_version(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(1024)
def _hash_file_version(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _serialize(value: object) -> object:
    match value:
        case Path() if value.is_dir():
            return {child.name: child for child in sorted(value.iterdir()) if child.is_file()}
        case Path():
            try:
                return hash_file(value) if value.is_file() else None  # Reading a pipe would consume it.
            except OSError:
                return None  # The file's reader reports the error.
        case Buffer():
            view = memoryview(value)
            return view.format, view.shape, hashlib.sha256(view.tobytes()).hexdigest()
        case set() | frozenset():
            return sorted(map(repr, value))
    return repr(value)
