"""Variant likelihoods of word tokens, n-best phone strings, and EM estimation of soft counts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from decoder.acoustic.tying import SILENCE_STATE, StateTying
from decoder.features.logmel import Frames
from decoder.graph.background import FILLER
from decoder.graph.search_graph import HmmStateSequences
from decoder.lattice.acceptor import find_n_best
from decoder.lattice.arc_viterbi import score_segments
from decoder.runtime.arrays import BoolArray, FloatArray
from decoder.search.phone_loop import PhoneLoop
from lexicon import Phones, Variant
from lexicon.estimation import MAP_PRIOR_COUNT
from lexicon.phoneset import MAX_PHONES

NON_WORD_VARIANTS = (FILLER, Variant("<sil>", ()))
"""A token's competitors that are not words: out-of-grammar speech and silence."""
_MIN_LOG_LIKELIHOOD = -1e4
_MAX_EM_ITERATIONS = 20
_EM_TOLERANCE = 0.001
"""EM stops when no probability changes by this much."""
_PHONE_PENALTY = 1.0
_PHONE_BEAM = 8.0
_LATTICE_BEAM = 3.0


class SpeakerKey(NamedTuple):
    """The speaker and group under which statistics are stored."""

    speaker: str | None
    group: str | None


class WordToken(NamedTuple):
    """One spoken occurrence of a word, with the fingerprint of its recording."""

    word: str
    speaker_key: SpeakerKey
    fingerprint: str


type ScoredTokens = Iterable[tuple[WordToken, Frames]]
"""Word tokens, each with its scores of shape (frames, states)."""


class VariantScorer:
    """A scorer of log P(audio | variant) for a segment that may begin and end with silence."""

    def __init__(self, variants: Sequence[Variant], tying: StateTying) -> None:
        contexts = [[SILENCE_STATE, *tying.compute_contexts(variant), SILENCE_STATE] for variant in variants]
        chains = HmmStateSequences.from_lists(contexts)
        self._chains = chains.with_states(tying.get_states(chains.states))
        # Padding both ends with a frame that only silence can emit makes the chains' silences optional.
        is_silence = np.arange(tying.state_count) == SILENCE_STATE
        self._padding = np.where(is_silence, 0, _MIN_LOG_LIKELIHOOD).astype(np.float32)[None]

    def __call__(self, scores: Frames, variant_ids: Sequence[int] | None = None) -> FloatArray:
        """Return the Viterbi score of each variant, or of `variant_ids`, relative to each frame's best state."""
        padded = np.concatenate([self._padding, scores - scores.max(axis=1, keepdims=True), self._padding])
        ids = np.array(range(len(self._chains.begin)) if variant_ids is None else variant_ids, np.int32)
        start = np.zeros(len(ids), int)
        return np.maximum(score_segments(padded, ids, start, start + len(padded), *self._chains), _MIN_LOG_LIKELIHOOD)


@dataclass(frozen=True, eq=False)
class LikelihoodTable:
    """The likelihood of every token under every variant, including the variants of other words."""

    variants: Sequence[Variant]
    tokens: Sequence[WordToken]
    log_likelihoods: FloatArray
    """log P(audio | variant), of shape (tokens, variants)."""

    @classmethod
    def from_scores(cls, tokens: ScoredTokens, variants: Sequence[Variant], tying: StateTying) -> LikelihoodTable:
        """Score each token under `variants` followed by `NON_WORD_VARIANTS`."""
        variants = [*variants, *NON_WORD_VARIANTS]
        scorer = VariantScorer(variants, tying)
        rows = [(token, scorer(scores).astype(np.float32)) for token, scores in tokens]
        return cls(variants, [token for token, _ in rows], np.reshape([row for _, row in rows], (-1, len(variants))))

    @cached_property
    def words(self) -> np.ndarray:
        """The word of each token."""
        return np.array([token.word for token in self.tokens], str)

    @cached_property
    def folds(self) -> np.ndarray:
        """Each token's cross-validation fold: one per speaker, or one per recording if there is only one speaker."""
        speakers = [token.speaker_key.speaker or token.fingerprint for token in self.tokens]
        units = speakers if len(set(speakers)) > 1 else [token.fingerprint for token in self.tokens]
        return np.unique(units, return_inverse=True)[1]

    @cached_property
    def _columns(self) -> dict[Variant, int]:
        return {variant: column for column, variant in enumerate(self.variants)}

    def get_columns(self, variants: Sequence[Variant], token_mask: BoolArray | slice = slice(None)) -> FloatArray:
        """Return the log likelihoods of `variants`, of shape (selected tokens, variants)."""
        return self.log_likelihoods[token_mask][:, [self._columns[variant] for variant in variants]].astype(float)

    def select_tokens(self, token_mask: BoolArray) -> LikelihoodTable:
        """Return the table of the tokens for which `token_mask` is true."""
        return LikelihoodTable(self.variants, list(compress(self.tokens, token_mask)), self.log_likelihoods[token_mask])


def decode_phone_strings(scores: Frames, loop: PhoneLoop, count: int) -> list[Phones]:
    """Return up to `count` phone strings from the lattice of a free phone loop, best first."""
    loop = replace(loop, penalty=_PHONE_PENALTY, beam=_PHONE_BEAM)
    if not (lattice := loop.generate_lattice(loop.compute_unit_scores(scores), _LATTICE_BEAM if count > 1 else 0.0)):
        return []
    paths = find_n_best(lattice.to_acceptor(), count)
    strings = (tuple(loop.phone_names[index] for index in lattice.variant[arcs] if index >= 0) for _, arcs in paths)
    return [phones for phones in strings if 0 < len(phones) <= MAX_PHONES]


def estimate_responsibilities(
    log_likelihoods: FloatArray, prior: FloatArray, prior_count: float = MAP_PRIOR_COUNT
) -> FloatArray:
    """Assign a word's tokens to its variants by EM, the soft-count form of the iteration of Bisikalo et al.

    Args:
        log_likelihoods: log P(audio | variant), of shape (tokens, variants).
        prior: The variant probabilities that the MAP estimate backs off to.
        prior_count: The weight of `prior`, in tokens.

    Returns:
        P(variant | audio), of shape (tokens, variants).
    """
    likelihoods = np.exp(log_likelihoods - log_likelihoods.max(axis=1, keepdims=True))
    probabilities = (prior + 1 / len(prior)) / 2  # Initialized at the prior alone, a rare variant would stay rare.
    for _ in range(_MAX_EM_ITERATIONS):
        posteriors = likelihoods * probabilities
        posteriors /= posteriors.sum(axis=1, keepdims=True)
        updated = (posteriors.sum(axis=0) + prior_count * prior) / (len(posteriors) + prior_count)
        if np.abs(updated - probabilities).max() < _EM_TOLERANCE:
            break
        probabilities = updated
    return posteriors
