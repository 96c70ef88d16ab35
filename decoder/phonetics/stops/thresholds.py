"""Coordinate ascent on the thresholds of a decision list."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from decoder.runtime.arrays import BoolArray, FloatArray

UNREACHABLE = 1e9
"""A threshold that no measure reaches."""
_CANDIDATE_COUNT = 80
_ROUNDS = 3
_SMOOTHING_WIDTH = 0.04
"""In standard deviations. Smoothing the objective favors thresholds whose neighborhood is also accurate."""


class Threshold(NamedTuple):
    """The search space of one threshold."""

    values: FloatArray
    """The measure that is compared with the threshold, for each training stop."""
    initial: float
    minimum: float = -UNREACHABLE
    maximum: float = UNREACHABLE


def search_thresholds(
    is_correct: Callable[[dict[str, float]], BoolArray], thresholds: Mapping[str, Threshold]
) -> dict[str, float]:
    """Return the threshold values that maximize the number of correctly classified stops.

    The coordinate that moves first can trap the others in a local optimum, so each is tried as the first.

    Args:
        is_correct: Maps threshold values by name to a mask of the correctly classified stops.
        thresholds: The search space of each threshold.
    """
    items = list(thresholds.items())
    solutions = [_ascend(is_correct, dict(items[index:] + items[:index])) for index in range(len(items))]
    best = max(solutions, key=lambda solution: int(is_correct(solution).sum()))
    return {name: best[name] for name in thresholds}


def _ascend(
    is_correct: Callable[[dict[str, float]], BoolArray], thresholds: Mapping[str, Threshold]
) -> dict[str, float]:
    current = {name: threshold.initial for name, threshold in thresholds.items()}
    for name, (values, _, minimum, maximum) in [*thresholds.items()] * _ROUNDS:
        # The change in each stop's correctness when it lies above the threshold instead of below.
        gains = is_correct(current | {name: -UNREACHABLE}).astype(int) - is_correct(current | {name: UNREACHABLE})
        values, gains = values[gains != 0], gains[gains != 0]
        if len(values):
            grid = np.linspace(values.min(), values.max(), _CANDIDATE_COUNT)
            candidates = np.clip([current[name], -UNREACHABLE, UNREACHABLE, *grid], minimum, maximum)
            sides = np.tanh((values - candidates[:, None]) / (2 * _SMOOTHING_WIDTH * values.std() + 1e-6))
            current[name] = float(candidates[(sides @ gains).argmax()])
    return current
