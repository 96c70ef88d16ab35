"""Just-in-time compilation of the hot loops, with machine code cached on disk."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

import numba
from numba.extending import overload

from decoder.runtime.cache import get_cache_directory


def jit_compile[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` with numba on its first call. It runs without the GIL, and other kernels may call it.

    The machine code is cached beside the source, or in the cache directory if the installation is read-only. If that
    cache is damaged or cannot be written, this process compiles without it and the next one rebuilds it.
    """
    dispatcher = _create_dispatcher(function)

    @wraps(function)
    def run_kernel(*args: P.args, **kwargs: P.kwargs) -> R:
        nonlocal dispatcher
        current = dispatcher
        try:
            return current(*args, **kwargs)
        except Exception as error:  # A damaged pickle can raise any exception.
            if not isinstance(error, OSError) and tuple(map(numba.typeof, args)) in current.signatures:
                raise  # The machine code was loaded, so the error is the kernel's.
        with suppress(OSError):
            _create_dispatcher(function).recompile()  # With no signatures yet, this only empties the cache's index.
        dispatcher = numba.njit(nogil=True)(function)
        return dispatcher(*args, **kwargs)

    overload(run_kernel, strict=False)(lambda *args, **kwargs: function)
    return run_kernel


def _create_dispatcher(function: Callable[..., Any]) -> Any:
    configured_directory = numba.config.CACHE_DIR
    if not configured_directory and not os.access(Path(function.__code__.co_filename).parent, os.W_OK):
        numba.config.CACHE_DIR = str(get_cache_directory("kernels"))
    try:
        return numba.njit(nogil=True, cache=True)(function)
    except RuntimeError:  # No directory is writable.
        return numba.njit(nogil=True)(function)
    finally:
        numba.config.CACHE_DIR = configured_directory
