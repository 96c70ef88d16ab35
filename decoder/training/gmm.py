"""GMM-HMM training by Viterbi realignment, from a flat start to tied context-dependent states."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from decoder.acoustic.gmm import GmmScorer, Mixture, expand_quadratic
from decoder.acoustic.tying import SILENCE_STATE, StateTying
from decoder.features.front_ends import get_front_end
from decoder.features.logmel import PADDING_FRAMES, Frames
from decoder.runtime.arrays import IntArray
from decoder.runtime.errors import DecoderError
from decoder.runtime.parallel import map_in_order
from decoder.runtime.progress import Progress
from decoder.search.alignment import Alignment
from decoder.training.augment import Augmenter
from decoder.training.balance import balance_clips
from decoder.training.corpus import TrainingCorpus, TrainingUtterance, take_hours
from decoder.training.mixtures import estimate_lda_mllt, fit_mixture
from decoder.training.tree import build_state_tying

type _Extractor = Callable[[TrainingUtterance], Frames]

MAX_STATES = 800
_FRAMES_PER_COMPONENT = 40
_MAX_FRAMES_PER_COMPONENT = 500
_PROJECTION_HOURS = 2.0
_SPEECH_LOG_RANGE = 7.0
"""At the flat start, a speech frame is within 30 dB of the peak and well above the background."""


class GmmConfig(NamedTuple):
    """The size and the augmentation of a GMM."""

    dimensions: int
    components: int
    """The mean number of components per state."""
    warp_range: tuple[float, float]
    """The range of the frequency warping factor in augmented utterances."""


FLAT_START = GmmConfig(40, 10, (0.95, 1.1))
REFIT = GmmConfig(50, 28, (0.9, 1.15))
"""More accurate than `FLAT_START`, but with a small vocabulary it overfits the phone contexts that occur."""


class TrainingPass(NamedTuple):
    """One iteration: fit to the current alignments, then realign `hours` of speech."""

    hours: float
    components: int
    """The mean number of components per state."""
    retie: bool = False
    """Whether to re-estimate the projection and rebuild the decision trees first."""
    all_variants: bool = False


SCHEDULE = (
    *(TrainingPass(0.7, components) for components in (1, 1, 1, 2, 2, 3, 4, 4, 6, 8)),
    TrainingPass(2.0, 8),
    TrainingPass(3.0, 12),
    TrainingPass(3.0, 4, retie=True),
    TrainingPass(4.0, 6),
    TrainingPass(np.inf, 8),
    TrainingPass(np.inf, 10, retie=True, all_variants=True),
)


@dataclass
class GmmTrainer:
    """A GMM-HMM trainer. It updates `tying`, and the alignments of `corpus`, in place."""

    corpus: TrainingCorpus
    tying: StateTying
    jobs: int
    progress: Progress
    front_end_name: str
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def __post_init__(self) -> None:
        self._compute, build_projection = get_front_end(self.front_end_name)
        self.projection = build_projection()
        self._augmenter = Augmenter([utterance.mel for utterance in self.corpus.noises], self.rng)

    def train(self) -> GmmScorer:
        """Train from a flat start according to `SCHEDULE`, and align every utterance that is long enough."""
        # Short utterances first, where a uniform alignment is most accurate; partly shuffled to mix the corpora.
        utterances = sorted(self.corpus.speech, key=lambda item: len(item.words) * self.rng.uniform(1, 10) ** 2)
        for utterance in take_hours(utterances, SCHEDULE[0].hours):
            utterance.alignment = self._align_uniformly(utterance)
        for number, step in enumerate(SCHEDULE, start=1):
            aligned = self._sample_aligned(utterances)
            if step.retie:
                self._fit_projection(aligned, FLAT_START.dimensions, self._extract_clean)
                self._retie_states(aligned)
            scorer = self._fit_gmm(aligned, step.components, self._extract_clean)
            subset = take_hours(utterances, step.hours)
            weights = self.corpus.compute_log_weights(all_variants=step.all_variants)
            realigned = self.corpus.realign(subset, scorer, self.tying, weights, jobs=self.jobs)
            list(self.progress(realigned, f"Aligning, pass {number} of {len(SCHEDULE)}", len(subset)))
        extract = partial(self._extract_augmented, FLAT_START)
        return self._fit_gmm(self._sample_aligned(utterances), FLAT_START.components, extract)

    def refit(self, utterances: Sequence[TrainingUtterance]) -> GmmScorer:
        """Fit a larger GMM to the existing alignments of `utterances`, keeping the current state tying."""
        aligned, extract = self._sample_aligned(utterances), partial(self._extract_augmented, REFIT)
        self._fit_projection(aligned, REFIT.dimensions, extract)
        return self._fit_gmm(aligned, REFIT.components, extract)

    def _sample_aligned(self, utterances: Sequence[TrainingUtterance]) -> list[TrainingUtterance]:
        if not (aligned := [utterance for utterance in utterances if utterance.alignment]):
            raise DecoderError("nothing to train on: every recording is too short for its transcript")
        return balance_clips(aligned, np.random.default_rng(0))

    def _align_uniformly(self, utterance: TrainingUtterance) -> Alignment:
        level = np.log(np.exp(utterance.mel.astype(np.float32)).sum(axis=1))
        # Smooth, so that a click is not detected as speech.
        level = np.convolve(np.pad(level, 2, "edge"), np.full(5, 0.2), "valid")
        background = np.percentile(level[PADDING_FRAMES:-PADDING_FRAMES], 10)
        loud = np.flatnonzero(level >= max(level.max() - _SPEECH_LOG_RANGE, 0.7 * background + 0.3 * level.max()))
        variants = [self.corpus.lexicon.get_variants(word)[0] for word in utterance.words]
        chain = self.tying.compute_contexts(*variants)
        contexts = np.full(len(level), SILENCE_STATE, np.int32)
        contexts[loud] = chain[np.arange(len(loud)) * len(chain) // len(loud)]
        return Alignment([], contexts, {}, 0.0)

    def _extract_clean(self, utterance: TrainingUtterance) -> Frames:
        return self._compute(utterance.mel.astype(np.float32))

    def _extract_augmented(self, config: GmmConfig, utterance: TrainingUtterance) -> Frames:
        if self.rng.random() >= 0.5:
            return self._extract_clean(utterance)
        return self._compute(self._augmenter(utterance.unpadded_mel.astype(np.float32), warp_range=config.warp_range))

    def _fit_projection(self, utterances: Sequence[TrainingUtterance], dimensions: int, extract: _Extractor) -> None:
        sample = take_hours([utterances[index] for index in self.rng.permutation(len(utterances))], _PROJECTION_HOURS)
        frames = np.concatenate([extract(utterance) for utterance in sample])
        by_state = _group_by_label(frames, self.tying.get_states(_concatenate_contexts(sample)), self.tying.state_count)
        self.projection = estimate_lda_mllt(by_state[SILENCE_STATE + 1 :], dimensions)

    def _retie_states(self, utterances: Sequence[TrainingUtterance]) -> None:
        contexts, labels = np.unique(_concatenate_contexts(utterances), return_inverse=True)
        by_context = _group_by_label(self._project(utterances, self._extract_clean), labels, len(contexts))
        moments = np.array([expand_quadratic(frames).sum(axis=0, dtype=np.float64) for frames in by_context])
        self.tying = build_state_tying(self.tying, contexts, moments, MAX_STATES)

    def _project(self, utterances: Sequence[TrainingUtterance], extract: _Extractor) -> Frames:
        return np.concatenate([extract(utterance) @ self.projection for utterance in utterances])

    def _fit_gmm(self, utterances: Sequence[TrainingUtterance], components: int, extract: _Extractor) -> GmmScorer:
        states = self.tying.get_states(_concatenate_contexts(utterances))
        features = self._project(utterances, extract)
        fitted = fit_state_mixtures(features, states, self.tying.state_count, components, self.jobs)
        return GmmScorer(self.projection, *fitted, self.front_end_name)


def fit_state_mixtures(
    features: Frames, states: IntArray, state_count: int, size: int, jobs: int, *, uniform: bool = False
) -> tuple[Mixture, IntArray]:
    """Fit a Gaussian mixture to each tied state.

    Args:
        features: Projected features (frames, dimensions).
        states: The aligned state of each frame.
        state_count: The number of tied states.
        size: The mean number of components per state. A state with few frames gets fewer.
        jobs: The number of parallel workers.
        uniform: Whether all states get `size` components, instead of a number that grows with their frame count.

    Returns:
        The concatenated components of all states, and the component count of each state.
    """
    by_state = _group_by_label(features, states, state_count)
    pooled = features[:: 1 + len(features) // 10_000]
    prior_variance = 0.5 * pooled.var(axis=0) + 1e-6
    counts = np.array([len(frames) for frames in by_state])
    factors = 1 if uniform else counts**0.3 / (counts**0.3).mean()
    sizes = np.maximum(1, np.minimum(np.round(size * factors), counts // _FRAMES_PER_COMPONENT))

    def fit_state(state: int) -> Mixture:
        # A state without frames gets a broad model of all speech.
        frames = by_state[state] if counts[state] else pooled
        stride = 1 + len(frames) // (_MAX_FRAMES_PER_COMPONENT * int(sizes[state]))
        return fit_mixture(frames[::stride], int(sizes[state]), prior_variance, np.random.default_rng(state))

    mixtures = list(map_in_order(fit_state, range(len(by_state)), jobs))
    components = Mixture(*(np.concatenate(arrays) for arrays in zip(*mixtures, strict=True)))
    return components, np.array([len(mixture.means) for mixture in mixtures])


def _concatenate_contexts(utterances: Sequence[TrainingUtterance]) -> IntArray:
    return np.concatenate([utterance.alignment.contexts for utterance in utterances if utterance.alignment])


def _group_by_label(frames: Frames, labels: IntArray, count: int) -> list[Frames]:
    return np.split(frames[np.argsort(labels, kind="stable")], np.cumsum(np.bincount(labels, minlength=count))[:-1])
