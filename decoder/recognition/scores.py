"""The cache of one segment's acoustic scores."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from decoder.acoustic.scorer import EmbeddingScorer
from decoder.acoustic.tying import SILENCE_STATE, SPECIAL_PHONES, UNKNOWN_STATE, StateTying
from decoder.features.logmel import Frames
from decoder.features.segment_features import SegmentFeatures
from decoder.model.combination import ScorerCombination
from decoder.runtime.arrays import FloatArray


class SearchScores(NamedTuple):
    """The search's input: weighted scores (output frames, states), with the filler's in the column `UNKNOWN_STATE`.

    Attributes:
        total: The sum over scorers.
        by_scorer: Each scorer's term of that sum.
        subsampling_factor: The number of 10 ms frames in an output frame.
        cumulative_best: Entry n is the sum of the best state's score in each of the first n output frames.
    """

    total: Frames
    by_scorer: dict[str, Frames]
    subsampling_factor: int
    cumulative_best: FloatArray


@dataclass(eq=False)
class ScoreCache:
    """Computes each scorer's embeddings and scores for `features` at most once, however often they are decoded."""

    features: SegmentFeatures
    get_scorer: Callable[[str], EmbeddingScorer]
    """Returns a scorer by name."""
    _embeddings: dict[str, Frames] = field(default_factory=dict)
    _output_scores: dict[str, Frames] = field(default_factory=dict)
    _search_scores: dict[int, tuple[ScorerCombination, SearchScores]] = field(default_factory=dict)
    """Keyed by a combination's `id`. The value keeps the combination alive, so that its id is not reused."""

    def with_scorers(
        self, get_scorer: Callable[[str], EmbeddingScorer], invalidate: Collection[str] = ()
    ) -> ScoreCache:
        """Return a cache for other adaptations of the scorers. It shares the embeddings not named in `invalidate`."""
        embeddings = self._embeddings
        if invalidate:
            embeddings = {name: embedding for name, embedding in embeddings.items() if name not in invalidate}
        return replace(self, get_scorer=get_scorer, _embeddings=embeddings, _output_scores={}, _search_scores={})

    def get_embedding(self, name: str) -> Frames:
        """Return the embeddings (output frames, dimensions) of the scorer `name`."""
        if name not in self._embeddings:
            self._embeddings[name] = self.get_scorer(name).embed_segment(self.features)
        return self._embeddings[name]

    def get_output_scores(self, name: str) -> Frames:
        """Return the scores (output frames, states) of the scorer `name`, at its own frame rate."""
        if name not in self._output_scores:
            self._output_scores[name] = self.get_scorer(name).compute_state_scores(self.get_embedding(name))
        return self._output_scores[name]

    def get_frame_scores(self, name: str) -> Frames:
        """Return the scores (frames, states) of the scorer `name`, upsampled to 10 ms frames."""
        return self.get_scorer(name).upsample_scores(self.get_output_scores(name), len(self.features.mel))

    def get_alignment_scores(self, combination: ScorerCombination, tying: StateTying) -> Frames:
        """Return the scorers' weighted mean (frames, states), with the filler's score in the column `UNKNOWN_STATE`.

        At the small scale that calibrates recognition, the variants' priors would move the word boundaries.
        """
        total, _, factor, _ = self.get_search_scores(combination, tying)
        mean = total / np.float32(factor) / np.float32(combination.total_weight)
        return np.repeat(mean, factor, axis=0)[: len(self.features.mel)]

    def get_search_scores(self, combination: ScorerCombination, tying: StateTying) -> SearchScores:
        """Return the weighted scores of `combination`, at the lowest frame rate that is a multiple of each scorer's."""
        if id(combination) not in self._search_scores:
            factor = math.gcd(*(self.get_scorer(name).subsampling_factor for name in combination.shares))
            by_scorer = {name: self._weight_scores(name, combination, tying, factor) for name in combination.shares}
            total = reduce(np.add, by_scorer.values())
            best_states = np.arange(len(total)), len(SPECIAL_PHONES) + total[:, len(SPECIAL_PHONES) :].argmax(axis=1)
            speech, penalty = total[best_states], np.float32(factor * combination.filler_penalty)
            # Scorers differ by a constant in each frame, so each gives the filler its score for the best speech state.
            for scores in by_scorer.values():
                scores[:, UNKNOWN_STATE] = scores[best_states] - penalty / len(by_scorer)
            total[:, UNKNOWN_STATE] = speech - penalty
            cumulative_best = np.append(0.0, np.cumsum(np.maximum(speech, total[:, SILENCE_STATE]), dtype=float))
            self._search_scores[id(combination)] = combination, SearchScores(total, by_scorer, factor, cumulative_best)
        return self._search_scores[id(combination)][1]

    def _weight_scores(self, name: str, combination: ScorerCombination, tying: StateTying, factor: int) -> Frames:
        """Return one scorer's term of `combination`, at the subsampling `factor`."""
        scores, weight = self.get_output_scores(name), np.float32(factor * combination.shares[name])
        if combination.merger is None:
            scores = scores * weight
        else:
            weights = (weight * np.array(combination.merger[name], np.float32))[tying.phone_of_state]
            scores = subtract_frame_max(scores) * np.resize(weights, scores.shape[1])  # Taught words double the states.
        repeats, length = self.get_scorer(name).subsampling_factor // factor, math.ceil(len(self.features.mel) / factor)
        return scores if repeats == 1 else np.repeat(scores, repeats, axis=0)[:length]


def subtract_frame_max(scores: Frames) -> Frames:
    """Return `scores` (frames, states) relative to each frame's best state, which makes scorers comparable."""
    return np.asarray(scores - scores.max(axis=1, keepdims=True))
