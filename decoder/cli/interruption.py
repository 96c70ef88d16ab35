"""SIGINT and SIGTERM handling: the command removes its temporary files and exits without a traceback."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_GRACE_SECONDS = 3
_SHOW_CURSOR = "\x1b[?25h"

received_signal: int | None = None
"""The number of the signal that was received, or None."""


@contextmanager
def handle_signals() -> Iterator[None]:
    """Raise `KeyboardInterrupt` on the first signal, and let a second one terminate the process immediately."""
    for signal_number in _SIGNALS:
        if signal.getsignal(signal_number) is not signal.SIG_IGN:  # A shell's background jobs ignore SIGINT.
            signal.signal(signal_number, _raise_interrupt)
    sys.unraisablehook = _handle_unraisable
    try:
        yield
    except BaseException:
        # Extension modules convert KeyboardInterrupt to other exceptions, so the type cannot be relied on.
        if received_signal:
            _exit_immediately(received_signal)
        raise
    finally:
        _restore_default_handlers()


def _raise_interrupt(signal_number: int, _frame: object) -> None:
    global received_signal
    received_signal = signal_number
    _restore_default_handlers()
    # A library may swallow the exception, and unwinding waits for threads.
    exit_timer = threading.Timer(_GRACE_SECONDS, _exit_immediately, [signal_number])
    exit_timer.daemon = True
    exit_timer.start()
    raise KeyboardInterrupt


def _restore_default_handlers() -> None:
    for signal_number in _SIGNALS:
        if signal.getsignal(signal_number) is _raise_interrupt:
            signal.signal(signal_number, signal.SIG_DFL)


def _handle_unraisable(event: sys.UnraisableHookArgs) -> None:
    """Exit on an interrupt inside a C callback (LLVM's, a codec's), where Python would print it and continue."""
    if received_signal:
        _exit_immediately(received_signal)
    sys.__unraisablehook__(event)


def _exit_immediately(signal_number: int) -> NoReturn:
    """Exit with status 128 + `signal_number`, without waiting for threads."""
    try:
        if sys.stderr.isatty():
            sys.stderr.write(_SHOW_CURSOR)  # A progress bar hides it.
        sys.stderr.flush()
        sys.stdout.flush()
    finally:
        os._exit(128 + signal_number)
