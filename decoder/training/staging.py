"""Staging of a new model directory, so that a failure cannot damage an existing one."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from corpora.atomic_write import lock_output
from decoder.model.model import Model
from decoder.runtime.errors import DecoderError


@contextmanager
def stage_directory(target: Path, *, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path at which to build a model, and move it to `target` on success.

    A failure leaves `target` unchanged.

    Raises:
        DecoderError: `target` is locked or unwritable, contains a model and `overwrite` is false, or contains files
            that are not part of a model.
    """
    _check_target(target, overwrite)
    resolved = target.resolve()
    with ExitStack() as stack:
        try:
            stack.enter_context(lock_output(resolved))
            temporary = stack.enter_context(tempfile.TemporaryDirectory(prefix=".training-", dir=resolved.parent))
        except OSError as error:
            raise DecoderError(f"{target}: {error.strerror}") from None
        staged = Path(temporary) / "model"
        yield staged
        _check_target(target, overwrite)
        if resolved.exists():
            resolved.rename(staged.with_name("replaced"))
        staged.rename(resolved)


def _check_target(target: Path, overwrite: bool) -> None:
    if (target / "model.json").exists():
        if not overwrite:
            raise DecoderError(f"{target}: a model is there already; choose another directory, or pass --overwrite")
        if foreign := Model.load(target.absolute()).list_foreign_files():
            raise DecoderError(f"{target}: overwriting would delete {foreign[0].name}, which is not a model file")
    elif target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise DecoderError(f"{target}: it exists, and is neither a model nor an empty directory")
