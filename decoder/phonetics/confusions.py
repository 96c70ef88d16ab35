"""Phoneme confusion matrices: the recognition rates and ambiguities of El Ghazi et al., rates by manner, and a plot."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from decoder.evaluation.scoring import Rate, estimate_accuracy
from decoder.output.plot import create_figure, save_figure
from decoder.phonetics.symbols import get_manner
from decoder.runtime.errors import DecoderError


class ClassifiedSegment(NamedTuple):
    """A segment's speaker, reference phoneme and predicted phoneme."""

    speaker: str
    reference: str
    hypothesis: str


class Ambiguity(NamedTuple):
    """The paper's T(i/j) and T(j/i), taken as the percentage of each phoneme's segments classified as the other."""

    one: str
    other: str
    one_as_other: float
    other_as_one: float


@dataclass(frozen=True, eq=False)
class ConfusionMatrix:
    """The confusion statistics of a non-empty sequence of classified segments."""

    segments: Sequence[ClassifiedSegment]

    def __post_init__(self) -> None:
        if not self.segments:
            raise DecoderError("the test set has no phone to classify")

    @cached_property
    def counts(self) -> Counter[tuple[str, str]]:
        """The segment count of each (reference, hypothesis) pair."""
        return Counter((segment.reference, segment.hypothesis) for segment in self.segments)

    @cached_property
    def totals(self) -> dict[str, int]:
        """The segment count of each reference phoneme, sorted by manner to plot confusions near the diagonal."""
        totals = Counter(segment.reference for segment in self.segments)
        return {phone: totals[phone] for phone in sorted(totals, key=lambda phone: (get_manner(phone), phone))}

    def get_percent(self, reference: str, hypothesis: str) -> float:
        """Return the percentage of the segments of `reference` that were classified as `hypothesis`."""
        return round(100 * self.counts[reference, hypothesis] / self.totals.get(reference, 1), 2)

    @property
    def rate(self) -> Rate:
        """The accuracy over all segments, in percent, with its confidence interval."""
        is_correct = np.array([segment.reference == segment.hypothesis for segment in self.segments])
        return estimate_accuracy(is_correct, [segment.speaker for segment in self.segments])

    @property
    def mean_rate(self) -> float:
        """The unweighted mean of the phonemes' accuracies, in percent, as in the paper."""
        return round(float(np.mean([self.get_percent(phone, phone) for phone in self.totals])), 2)

    def split_by_manner(self) -> dict[str, ConfusionMatrix]:
        """Return one matrix for each manner of articulation of the reference phonemes."""
        return {
            manner: ConfusionMatrix([segment for segment in self.segments if get_manner(segment.reference) == manner])
            for manner in dict.fromkeys(map(get_manner, self.totals))
        }

    def find_ambiguities(self) -> list[Ambiguity]:
        """Return every pair of phonemes that was confused, in descending order of error count."""
        pairs: Counter[tuple[str, str]] = Counter()
        for (reference, hypothesis), count in self.counts.items():
            if reference != hypothesis:
                pairs[min(reference, hypothesis), max(reference, hypothesis)] += count
        return [Ambiguity(a, b, self.get_percent(a, b), self.get_percent(b, a)) for (a, b), _ in pairs.most_common()]

    def to_json(self) -> dict[str, Any]:
        """Return the overall, per-manner and per-phoneme rates, and the ambiguities."""
        return {
            "segments": len(self.segments),
            "rate": self.rate,
            "mean_rate": self.mean_rate,
            "manners": {manner: matrix.rate.percent for manner, matrix in self.split_by_manner().items()},
            "phonemes": {key: {"segments": n, "rate": self.get_percent(key, key)} for key, n in self.totals.items()},
            "ambiguities": [pair._asdict() for pair in self.find_ambiguities()],
        }

    def save_plot(self, path: Path) -> None:
        """Save the row-normalized matrix as a heat map."""
        rows = list(self.totals)
        columns = [*rows, *sorted({segment.hypothesis for segment in self.segments} - set(rows))]
        figure = create_figure(path, (2.5 + 0.27 * len(columns), 1.5 + 0.27 * len(rows)))
        axes, cells = figure.subplots(), np.array([[self.get_percent(row, name) for name in columns] for row in rows])
        figure.colorbar(axes.imshow(cells, "Blues", vmin=0, vmax=100), label="% of the row", shrink=0.6)
        for (row, column), percent in np.ndenumerate(cells):
            if percent >= 5:
                color = "white" if percent > 60 else "black"
                axes.text(column, row, f"{percent:.0f}", ha="center", va="center", size=7, color=color)
        axes.set_xticks(range(len(columns)), columns, rotation=90, size=8, parse_math=False)
        axes.set_yticks(range(len(rows)), rows, size=8, parse_math=False)
        title = f"{self.rate.percent:.1f}% of {len(self.segments)} segments correct"
        axes.set(xlabel="classified as", ylabel="reference", title=title)
        save_figure(figure, path)
