"""Atomic file writes: a failure leaves the old file, and readers never see a partial one."""

import errno
import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


@contextmanager
def open_atomic(path: Path) -> Iterator[IO[bytes]]:
    """Yield a binary buffer whose content atomically replaces `path` on exit.

    The buffer is in memory, so a process that is killed inside the block leaves nothing on disk.
    """
    content = io.BytesIO()
    yield content
    with stage_file(path) as temporary:
        temporary.write_bytes(content.getbuffer())


@contextmanager
def stage_file(path: Path) -> Iterator[Path]:
    """Yield a temporary file that replaces `path` on exit, with the permissions and owner of `path`.

    Symbolic links are followed. A device or named pipe is yielded itself.

    Raises:
        OSError: The file cannot be written. The error names `path`, not the temporary file.
    """
    if is_stream(path):
        yield path
        return
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".soundscheme-{os.urandom(8).hex()}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        old_status = target.stat() if target.exists() else None
        temporary.touch(0o600 if old_status else 0o666, exist_ok=False)
        yield temporary
        with temporary.open("ab") as file:
            os.fsync(file.fileno())
        if old_status:
            temporary.chmod(_copy_owner(temporary, old_status))
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def lock_output(path: Path, *, is_directory: bool = False) -> Iterator[None]:
    """Hold an exclusive lock on an output path, so that concurrent runs cannot replace each other's results.

    The lock file is beside `path`, or inside it with `is_directory`. It is deleted on release.

    Raises:
        OSError: Another process holds the lock, or the lock file cannot be created.
    """
    from filelock import FileLock, Timeout

    (path if is_directory else path.parent).mkdir(parents=True, exist_ok=True)
    target = Path(os.path.realpath(path))
    lock_file = target / ".soundscheme.lock" if is_directory else target.with_name(f".{target.name}.lock")
    try:
        lock = FileLock(lock_file).acquire(blocking=False)
    except Timeout:
        raise OSError(errno.EBUSY, "another process is writing this output", str(path)) from None
    with lock:
        try:
            yield
        finally:
            # Before the release: filelock rejects an inode that was unlinked. On Windows it deletes the file itself.
            with suppress(OSError):
                lock_file.unlink()


def is_stream(path: Path) -> bool:
    """Return whether `path` is a character device or named pipe, which must not be replaced."""
    return path.is_char_device() or path.is_fifo()


def _copy_owner(temporary: Path, old_status: os.stat_result) -> int:
    """Copy the owner and group, and return the old mode, without its group bits if the group was not copied."""
    if hasattr(os, "chown"):
        for owner in ((-1, old_status.st_gid), (old_status.st_uid, -1)):
            with suppress(OSError):
                os.chown(temporary, *owner)
    mode = stat.S_IMODE(old_status.st_mode)
    return mode if temporary.stat().st_gid == old_status.st_gid else mode & ~stat.S_IRWXG
