"""The disk cache of recomputable data: features, compiled graphs, machine code and checkpoints."""

import os
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from corpora.atomic_write import open_atomic
from decoder.runtime.fingerprint import compute_fingerprint


def load_or_compute_arrays[Value](
    name: str, key: object, compute: Callable[[], Mapping[str, Any]], parse: Callable[[Mapping[str, Any]], Value]
) -> Value:
    """Return a value from the disk cache, or compute it. A damaged entry is replaced, and a failed write is ignored.

    Args:
        name: The subdirectory of the cache.
        key: All that determines the arrays, as `compute_fingerprint` takes it.
        compute: Returns the arrays, by name.
        parse: Builds the value from the arrays, and raises if they are invalid.
    """
    path = get_cache_directory(name) / f"{compute_fingerprint(key)[:32]}.npz"
    with suppress(Exception), path.open("rb") as entry:  # The archive has checksums; damage raises many types.
        return parse(dict(np.load(entry)))
    arrays = compute()
    with suppress(OSError), open_atomic(path) as file:
        np.savez(file, allow_pickle=False, **arrays)
    return parse(arrays)


def get_cache_directory(name: str) -> Path:
    """Return the subdirectory `name` of `$SOUNDSCHEME_CACHE`, the user's cache, or a private temporary directory."""
    if configured_root := os.environ.get("SOUNDSCHEME_CACHE"):
        return Path(configured_root) / name
    for create_root in (_create_user_root, _create_temporary_root):
        with suppress(OSError, RuntimeError):
            return create_root() / name
    return Path(os.devnull) / name  # Reads miss, and writes fail as on a read-only disk.


def _create_user_root() -> Path:
    import platformdirs

    root = platformdirs.user_cache_path("soundscheme")
    if not root.is_absolute():  # An unexpanded ~, for a user who has no home directory.
        raise FileNotFoundError(root)
    return _ensure_writable(root)


def _create_temporary_root() -> Path:
    """Create a temporary root that no other user can have written to, since machine code is loaded from it."""
    if not hasattr(os, "geteuid"):  # On Windows each user has a separate temporary directory.
        return _ensure_writable(Path(tempfile.gettempdir()) / "soundscheme")
    root = _ensure_writable(Path(tempfile.gettempdir()) / f"soundscheme-{os.geteuid()}")
    if (status := root.lstat()).st_uid != os.geteuid() or status.st_mode & 0o077:
        raise PermissionError(root)
    return root


def _ensure_writable(root: Path) -> Path:
    root.mkdir(0o700, parents=True, exist_ok=True)
    if not os.access(root, os.W_OK):
        raise PermissionError(root)
    return root
