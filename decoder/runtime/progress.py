"""Progress reporting that is independent of the terminal."""

from collections.abc import Iterable
from typing import Protocol


class Progress(Protocol):
    """A callback that yields `items` and reports how many of `total` have been consumed."""

    def __call__[Item](self, items: Iterable[Item], description: str, total: int, /) -> Iterable[Item]:
        """Wrap `items` in a progress display that is labelled with `description`."""


def no_progress[Item](items: Iterable[Item], description: str, total: int, /) -> Iterable[Item]:
    """Return `items` without reporting progress."""
    return items
