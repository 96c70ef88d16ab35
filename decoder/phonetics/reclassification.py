"""Reclassification of HMM segments by centered TRAPs (Černocký et al.), and the merger that their slides propose."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from decoder.evaluation.scoring import ErrorCounts, estimate_accuracy, estimate_rate
from decoder.features.logmel import Frames
from decoder.lattice.lattice import Lattice
from decoder.phonetics.confusions import ClassifiedSegment, ConfusionMatrix
from decoder.phonetics.recognition import PhoneRecognizer, count_phone_errors
from decoder.phonetics.segments import Corpus, SegmentedUtterance, Segmenter
from decoder.phonetics.symbols import fold_phone
from decoder.runtime.arrays import FloatArray, IntArray
from decoder.runtime.errors import DecoderError
from decoder.training.regression import CandidateSet, fit_log_linear

_LATTICE_BEAM = 4.0
_MAX_TRAINING_SEGMENTS = 6000
_PHONE_WEIGHT_PENALTY = 20.0
"""The strength of the L2 penalty on each phone's deviation from the shared weights."""
_SYSTEMS = ("hmm", "trap", "merged")


class SegmentScores(NamedTuple):
    """The log scores of both systems, each of shape (segments, phones)."""

    hmm: FloatArray
    trap: FloatArray

    def to_features(self) -> FloatArray:
        """Stack both scores, relative to their best phone, and a constant, to the shape (segments, phones, 3)."""
        relative = [np.maximum(scores - scores.max(axis=1, keepdims=True), -8.0) for scores in self]
        return np.stack([*relative, np.ones_like(self.hmm)], axis=2)


@dataclass(frozen=True, eq=False)
class Merger:
    """A log-linear combination of the HMM and TRAP scores."""

    weights: FloatArray
    """Each phone's HMM weight, TRAP weight and bias, of shape (phones, 3)."""

    @classmethod
    def fit(cls, scores: SegmentScores, references: IntArray) -> Merger:
        """Fit shared weights and per-phone deviations to maximize the likelihood of `references`.

        `references` has each segment's phone index, or a negative value to ignore the segment.
        """
        phone_count, indices = scores.hmm.shape[1], np.flatnonzero(references >= 0)
        if not len(indices):
            raise DecoderError("the training set has none of the model's phones")
        indices = indices[:: 1 + len(indices) // _MAX_TRAINING_SEGMENTS]

        def build_example(features: FloatArray, reference: int) -> CandidateSet:
            per_phone = (np.eye(phone_count)[:, :, None] * features[:, None]).reshape(phone_count, -1)
            return CandidateSet(np.hstack([features, per_phone]), np.zeros_like(features[:, 0]), reference)

        examples = map(build_example, scores.to_features()[indices], references[indices].tolist(), strict=True)
        penalties = np.array([0.1] * 3 + [_PHONE_WEIGHT_PENALTY, _PHONE_WEIGHT_PENALTY, 1.0] * phone_count)
        shared, *deviations = fit_log_linear(examples, np.zeros(len(penalties)), penalties).reshape(-1, 3)
        return cls(shared + np.array(deviations))

    def compute_log_posteriors(self, scores: SegmentScores) -> FloatArray:
        """Return log P(phone | segment), of shape (segments, phones)."""
        logits = (scores.to_features() * self.weights).sum(axis=2)
        return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class _FirstPass:
    """The HMM's phone lattice of one recording, and the frame spans of its best path."""

    recording: SegmentedUtterance
    hmm: PhoneRecognizer
    trap: PhoneRecognizer
    unit_scores: Frames
    lattice: Lattice
    spans: IntArray

    def score_spans(self, spans: IntArray) -> SegmentScores:
        hmm_scores = self.hmm.score_spans(self.unit_scores, spans)
        return SegmentScores(hmm_scores, self.trap.score_center_frames(self.recording.score_cache, spans))

    def find_references(self) -> list[str]:
        """Return the reference phone that overlaps each span most. The slides do not specify this mapping."""
        starts, stops = self.recording.spans.T
        phones = [fold_phone(segment.phone) for segment in self.recording.segments]
        return [phones[(np.minimum(stops, stop) - np.maximum(starts, start)).argmax()] for start, stop in self.spans]

    def rescore_lattice(self, merger: Merger) -> Lattice:
        """Return the lattice with the merger's log posterior added to each arc."""
        arc_spans = np.column_stack([self.lattice.start_frame, self.lattice.end_frame])
        spans, span_ids = np.unique(arc_spans, axis=0, return_inverse=True)
        merged = merger.compute_log_posteriors(self.score_spans(spans))[span_ids, self.lattice.variant]
        # The log posterior is negative for every phone, so it replaces the insertion penalty.
        acoustic = {**self.lattice.acoustic, "merger": merged}
        return replace(self.lattice, acoustic=acoustic, grammar=0 * self.lattice.grammar)


def reclassify(
    segmenter: Segmenter, train: Corpus, test: Corpus, *, hmm: str = "gmm", trap: str = "trap"
) -> dict[str, Any]:
    """Compare the scorers named by `hmm` and `trap` on `test`, together with a merger that is fitted on `train`.

    Returns:
        The segment count, the agreement rates, each phoneme's rates and best system, and the phone error rates.
    """
    hmm_system, trap_system = PhoneRecognizer(segmenter.model, hmm), PhoneRecognizer(segmenter.model, trap)
    names = [fold_phone(name) for name in hmm_system.loop.phone_names]

    def run_first_pass(recording: SegmentedUtterance) -> _FirstPass:
        unit_scores = hmm_system.compute_unit_scores(recording.score_cache)
        if not recording.segments or (lattice := hmm_system.loop.generate_lattice(unit_scores, _LATTICE_BEAM)) is None:
            raise DecoderError("the recording is too short for any phone")
        spans = replace(recording, segments=hmm_system.extract_segments(lattice, recording.score_cache)).spans
        return _FirstPass(recording, hmm_system, trap_system, unit_scores, lattice, spans)

    def build_examples(recording: SegmentedUtterance) -> tuple[SegmentScores, list[int]]:
        decoded = run_first_pass(recording)
        references = [names.index(phone) if phone in names else -1 for phone in decoded.find_references()]
        return decoded.score_spans(decoded.spans), references

    train_scores, labels = zip(*segmenter.for_training().map_segmented(train, build_examples), strict=True)
    all_scores = SegmentScores(*map(np.concatenate, zip(*train_scores, strict=True)))
    merger = Merger.fit(all_scores, np.concatenate(labels).astype(int))

    def evaluate_systems(recording: SegmentedUtterance) -> tuple[list[list[ClassifiedSegment]], list[ErrorCounts], str]:
        decoded, score_cache, classified = run_first_pass(recording), recording.score_cache, []
        scores = decoded.score_spans(decoded.spans)
        for system_scores in (*scores, merger.compute_log_posteriors(scores)):
            pairs = zip(decoded.find_references(), np.take(names, system_scores.argmax(1)).tolist(), strict=True)
            classified.append([ClassifiedSegment(recording.speaker, *pair) for pair in pairs])
        paths = (
            hmm_system.extract_segments(decoded.lattice, score_cache),
            trap_system.recognize(score_cache),
            hmm_system.extract_segments(decoded.rescore_lattice(merger), score_cache),
        )
        return classified, [count_phone_errors(recording.segments, path) for path in paths], recording.speaker

    segments, errors, speakers = zip(*segmenter.map_segmented(test, evaluate_systems), strict=True)
    matrices, error_rates = {}, {}
    for index, name in enumerate(_SYSTEMS):
        matrices[name] = ConfusionMatrix(list(chain.from_iterable(by_system[index] for by_system in segments)))
        error_rates[name] = estimate_rate([by_system[index] for by_system in errors], speakers)
    return {
        "segments": len(matrices["hmm"].segments),
        "agreement": compute_agreement(*(matrix.segments for matrix in matrices.values())),
        "phonemes": {phone: _compare_phoneme_rates(phone, matrices) for phone in matrices["hmm"].totals},
        "phone_error": error_rates,
    }


def compute_agreement(*systems: Sequence[ClassifiedSegment]) -> dict[str, Any]:
    """Return how often the HMM, TRAP and the merger, passed in that order, are correct and agree."""
    speakers, references, _ = map(np.array, zip(*systems[0], strict=True))
    hmm, trap, merged = (np.array([segment.hypothesis for segment in segments]) for segments in systems)
    outcomes = {
        "hmm_right": hmm == references,
        "trap_right": trap == references,
        "both_right": (hmm == references) & (trap == references),
        "either_right": (hmm == references) | (trap == references),
        "same_error": (hmm == trap) & (hmm != references),
        "both_wrong": (hmm != references) & (trap != references),
        "merged_right": merged == references,
    }
    return {name: estimate_accuracy(mask, speakers.tolist()) for name, mask in outcomes.items()}


def _compare_phoneme_rates(phone: str, matrices: dict[str, ConfusionMatrix]) -> dict[str, Any]:
    rates = {name: matrix.get_percent(phone, phone) for name, matrix in matrices.items()}
    winner = "neither" if rates["hmm"] == rates["trap"] else max(("hmm", "trap"), key=rates.__getitem__)
    return {"segments": matrices["hmm"].totals[phone], **rates, "winner": winner}
