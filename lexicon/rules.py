"""The decision rules R0-R3: how each weights the pronunciation variants."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lexicon.entries import Lexicon
from lexicon.errors import LexiconError
from lexicon.estimation import get_word_ids


class Rule(StrEnum):
    """A built-in decision rule: the quantity maximized over word sequences W, with variants t and audio X."""

    R0 = "R0"
    """P(W) P(X|canonical t)"""
    R1 = "R1"
    """P(W) max_t P(X|t)"""
    R2 = "R2"
    """P(W) sum_t P(t|W) P(X|t)"""
    R3 = "R3"
    """P(W) max_t P(t|W) P(X|t), over the variants that survive pruning"""

    @classmethod
    def from_name(cls, name: str) -> Rule:
        """Return the rule `name`, in any case. Raises `LexiconError` if there is none."""
        try:
            return cls(name.strip().upper())
        except ValueError:
            raise LexiconError(f"there is no rule {name!r}; choose {', '.join(cls)}") from None

    @property
    def sums_variants(self) -> bool:
        """Whether a word sequence scores the sum over its variants, rather than their maximum."""
        return self is Rule.R2


@dataclass(frozen=True)
class CustomRule:
    """A user-defined decision rule, accepted wherever a `Rule` is.

    Attributes:
        name: The name in reports and messages.
        weigh: Maps the probabilities of one word's variants, the canonical first, to weights. 0 prunes a variant.
        sums_variants: Whether a word sequence scores the sum over its variants, as under R2, or their maximum.
    """

    name: str
    weigh: Callable[[NDArray[np.float64]], ArrayLike]
    sums_variants: bool = False

    def compute_weights(self, word: str, probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
        """Apply `weigh` to the variants of `word`. Raises `LexiconError` if the weights are invalid."""
        weights = np.asarray(self.weigh(probabilities), float)
        if weights.shape != probabilities.shape or not (((weights >= 0) & (weights < np.inf)).all() and weights.any()):
            raise LexiconError(
                f"the rule {self.name} must give each variant of {word!r} a weight >= 0, and not all 0: {weights}"
            )
        return weights


type AnyRule = Rule | CustomRule


def compute_variant_log_weights(
    rule: AnyRule,
    lexicon: Lexicon,
    probabilities: NDArray[np.float64],
    *,
    prune: float = 0.0,
    max_normalize: bool = False,
) -> NDArray[np.float64]:
    """Return each variant's log weight under `rule`; minus infinity for a pruned variant.

    Args:
        rule: The decision rule.
        lexicon: The variants.
        probabilities: P(t|w) for each variant t.
        prune: Under R3, the minimum ratio of a variant's probability to the maximum for its word.
        max_normalize: Whether to scale each word's best variant to 1, as Kaldi and the Montreal Forced Aligner do.
    """
    word_ids = get_word_ids(lexicon)
    best = np.zeros(len(lexicon.words))
    np.maximum.at(best, word_ids, probabilities)
    relative = probabilities / best[word_ids]
    weights = relative if max_normalize else probabilities
    if isinstance(rule, CustomRule):
        weights = weights.copy()
        for word, ids in lexicon.ids_by_word.items():
            weights[ids] = rule.compute_weights(word, weights[ids])
    elif rule is Rule.R0:
        weights = np.zeros(len(word_ids))
        weights[[ids[0] for ids in lexicon.ids_by_word.values()]] = 1.0
    elif rule is Rule.R1:
        weights = np.ones(len(word_ids))
    elif rule is Rule.R3:
        weights = np.where(relative >= prune, weights, 0.0)
    with np.errstate(divide="ignore"):
        return np.log(weights)
