"""The acoustic adaptation for taught words: a function of the set of labelled frames in the lexicon database.

It does not depend on the order or the grouping of the runs that stored the frames, so deleting those of a speaker or of
a run removes exactly their contribution. The database caches the result. The constants are not configurable, because
any process must be able to rebuild that cache.
"""

import struct
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from decoder.acoustic.adapted import DEFAULT_TAUGHT_SCALE, NO_ADAPTATION, AdaptedScorer, AffineAdaptation
from decoder.acoustic.fitting import SILENCE_STRIDE, LabeledFrames, fit_adaptation
from decoder.acoustic.tying import SILENCE_STATE
from decoder.model.model import Model
from decoder.runtime.arrays import IntArray
from lexicon import LexiconError
from lexicon.entries import TeachingData

if TYPE_CHECKING:
    from lexicon.database import LexiconStore

_FOLD_COUNT = 3
_MIN_SCALE = 0.2
_MAX_SCALE = 1.4
_COST_PERCENTILE = 85
_TARGET_COST = 0.085
"""Scores are scaled until `_COST_PERCENTILE` of held-out recordings lie within this, per frame, of the best state."""
_MAX_SCALE_EXAMPLES = 1000
_ALIGNMENT_TOLERANCE = 2
"""By how many output frames a stored label may be displaced when it is scored under another correction."""
_HEADER = struct.Struct("<II?")
"""The frame count, the embedding's dimensions, and `TeachingExample.acoustic`."""


class TeachingExample(NamedTuple):
    """The stored frames of one enrollment utterance, for one scorer."""

    frames: LabeledFrames
    words: list[str]
    acoustic: bool
    """False if the frames serve only to fit the scale."""

    def to_bytes(self) -> bytes:
        """Serialize as `_HEADER`, int32 states, float16 embeddings and UTF-8 words, all little-endian."""
        embeddings, states = self.frames
        header = _HEADER.pack(*embeddings.shape, self.acoustic)
        text = " ".join(self.words).encode()
        return header + states.astype("<i4").tobytes() + embeddings.astype("<f2").tobytes() + text

    @classmethod
    def from_bytes(cls, stored: bytes) -> TeachingExample:
        """Parse the output of `to_bytes`."""
        frame_count, dimensions, acoustic = _HEADER.unpack_from(stored)
        states = np.frombuffer(stored, "<i4", frame_count, _HEADER.size)
        embeddings = np.frombuffer(stored, "<f2", frame_count * dimensions, _HEADER.size + states.nbytes)
        words = stored[_HEADER.size + states.nbytes + embeddings.nbytes :].decode().split(" ")
        frames = LabeledFrames(embeddings.reshape(frame_count, dimensions).astype(np.float32), states)
        return cls(frames, words, acoustic)


class TaughtFit(NamedTuple):
    """The result of `fit_taught_correction`."""

    correction: AffineAdaptation
    """Its `interpolation_weight` is the scale of the taught states' scores."""
    held_out_scorers: dict[str, AdaptedScorer]
    """By a recording's fingerprint, the scorer under a correction that was fitted without that recording's fold."""


def load_taught_correction(model: Model, store: LexiconStore, name: str) -> AffineAdaptation | None:
    """Return the correction of the scorer `name`, or None if no word was taught with that scorer's weights.

    After a change to the stored frames, the first call refits and caches it.
    """
    scorer_key = model.get_fingerprint(name)
    if (stored := store.get_cached_correction(scorer_key)) is None:
        data = store.get_teaching_data(scorer_key)
        stored = data.pooled_correction
        if data.recordings:
            stored = fit_taught_correction(model, name, data).correction.to_bytes()
            with suppress(LexiconError):  # A read-only database does without the cache.
                store.cache_correction(scorer_key, stored, data)
    return None if stored is None else AffineAdaptation.from_bytes(stored)


def fit_taught_correction(model: Model, name: str, data: TeachingData) -> TaughtFit:
    """Fit the correction of the scorer `name` to `data.recordings`, and its scale by cross-validation.

    A pooled correction of schema 0002 is averaged in, weighted by its number of recordings.
    """
    scorer, recordings = model.scorer(name), sorted(data.recordings, key=lambda recording: recording.fingerprint)
    examples = [TeachingExample.from_bytes(recording.frames or b"") for recording in recordings]
    pooled = AffineAdaptation.from_bytes(data.pooled_correction) if data.pooled_correction else NO_ADAPTATION
    pooled_weight = data.pooled_count / max(1, data.pooled_count + sum(example.acoustic for example in examples))

    def fit_subset(mask: Sequence[bool]) -> AffineAdaptation:
        dimensions = len(scorer.score_gradients)
        correction = AffineAdaptation(np.zeros((dimensions + 1, dimensions), np.float32)).add(pooled, pooled_weight)
        parts = [frames for frames, _, acoustic in compress(examples, mask) if acoustic and len(frames.states)]
        if not parts:
            return correction
        frames = LabeledFrames(*map(np.concatenate, zip(*parts, strict=True)))
        return correction.add(fit_adaptation(scorer, frames, per_state=True), 1 - pooled_weight)

    folds = _assign_folds([recording.speaker or "" for recording in recordings], examples)
    fold_scorers = {fold: fit_subset((folds != fold).tolist()).apply_to(scorer) for fold in set(folds.tolist())}
    scorers = [fold_scorers[fold] for fold in folds.tolist()]
    scorer_weight = model.get_combination(name).shares[name]
    scale = _fit_scale(scorers, examples, scorer_weight) if folds.any() else DEFAULT_TAUGHT_SCALE
    scale += pooled_weight * (pooled.interpolation_weight - scale)
    return TaughtFit(
        fit_subset([True] * len(examples))._replace(interpolation_weight=scale),
        {recording.fingerprint: held_out for recording, held_out in zip(recordings, scorers, strict=True)},
    )


def _assign_folds(speakers: Sequence[str], examples: Sequence[TeachingExample]) -> IntArray:
    """Assign folds by speaker. With one speaker, spread each word's recordings, or use one fold if none is repeated."""
    if len(set(speakers)) > 1:
        return np.unique(speakers, return_inverse=True)[1] % _FOLD_COUNT
    tokens = [word for example in examples for word in example.words]
    ranks = np.argsort(np.argsort([" ".join(example.words) for example in examples], kind="stable"))
    return ranks % (_FOLD_COUNT if len(set(tokens)) < len(tokens) else 1)


def _fit_scale(scorers: Sequence[AdaptedScorer], examples: Sequence[TeachingExample], scorer_weight: float) -> float:
    """Return the scale at which new speakers fit taught words as well as trained words, and are not rejected."""
    costs = []
    for index in range(0, len(examples), 1 + len(examples) // _MAX_SCALE_EXAMPLES):
        embeddings, states = examples[index].frames
        if (is_speech := states != SILENCE_STATE).any():
            scores = scorers[index].compute_state_scores(embeddings)
            window = np.arange(len(states))[:, None] + np.arange(-_ALIGNMENT_TOLERANCE, _ALIGNMENT_TOLERANCE + 1)
            aligned_scores = np.take_along_axis(scores, states.take(window, mode="clip"), axis=1).max(axis=1)
            frame_weights = np.where(is_speech, 1, SILENCE_STRIDE)
            costs.append((scores.max(axis=1) - aligned_scores) @ frame_weights / is_speech.sum())
    if not costs:
        return DEFAULT_TAUGHT_SCALE
    cost = scorer_weight * np.percentile(costs, _COST_PERCENTILE)
    return float(np.clip(_TARGET_COST / max(cost, 1e-6), _MIN_SCALE, _MAX_SCALE))
