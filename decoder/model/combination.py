"""Combinations of scorers, with the parameters that were tuned for them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from decoder.model.calibration import Calibration


@dataclass(frozen=True)
class ScorerCombination:
    """A log-linear combination of one or more scorers. Its field names are keys of model.json.

    Attributes:
        shares: The weight of each scorer's log scores, by name.
        word_penalty: The word insertion penalty.
        filler_penalty: The filler's cost per frame relative to the best speech state: slightly above a common word's.
        calibration: The confidence model.
        merger: For a learned merger, each scorer's factor on its score of each phone.
    """

    shares: dict[str, float]
    word_penalty: float = 2.3
    filler_penalty: float = 0.35
    calibration: Calibration = field(default_factory=Calibration)
    merger: dict[str, list[float]] | None = None

    @classmethod
    def from_average(cls, members: Sequence[ScorerCombination]) -> ScorerCombination:
        """Average the parameters of combinations that were tuned separately. The result is independent of order."""
        scorer_weights: dict[str, float] = {}
        for name, weight in sorted(item for member in members for item in member.shares.items()):
            scorer_weights[name] = scorer_weights.get(name, 0.0) + weight / len(members)
        weights = zip(*(member.calibration.weights for member in members), strict=True)
        return cls(
            scorer_weights,
            fmean(member.word_penalty for member in members),
            fmean(member.filler_penalty for member in members),
            Calibration(tuple(map(fmean, weights)), fmean(member.calibration.intercept for member in members)),
        )

    @property
    def total_weight(self) -> float:
        """The sum of the scorers' weights: the acoustic scale of recognition."""
        return sum(self.shares.values())

    @property
    def key(self) -> str:
        """The scorers' names joined by commas, or by plus signs for a learned merger."""
        return ("+" if self.merger else ",").join(self.shares)

    def matches_key(self, key: str) -> bool:
        """Return whether `key` names this combination, with its scorers in any order."""
        return set(self.shares) == set(parse_scorer_names(key)) and (self.merger is not None) == ("+" in key)


def parse_scorer_names(key: str) -> list[str]:
    """Return the distinct lower-case names in a key such as "a,b", "a+b" or "a/b"."""
    return list(dict.fromkeys(name.strip().lower() for name in re.split("[,+/]", key)))
