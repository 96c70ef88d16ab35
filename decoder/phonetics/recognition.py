"""Free phone recognition, the phone error rate, and the phone scores of given segments."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from corpora import Utterance
from decoder.acoustic.neural import ACOUSTIC_SCALE, NeuralScorer
from decoder.acoustic.tying import STATES_PER_PHONE
from decoder.evaluation.scoring import ErrorCounts, count_edit_errors, estimate_rate
from decoder.features.logmel import Frames
from decoder.lattice.arc_viterbi import score_segments
from decoder.lattice.lattice import Lattice
from decoder.model.combination import parse_scorer_names
from decoder.model.model import Model
from decoder.phonetics.segments import Corpus, Segment, Segmenter
from decoder.phonetics.symbols import PAUSE, fold_phone
from decoder.recognition.scores import ScoreCache, subtract_frame_max
from decoder.runtime.arrays import FloatArray, IntArray
from decoder.search.phone_loop import PhoneLoop

_INSERTION_PENALTIES = {"gmm": 1.5, "neural": 0.4}
"""The cost of each phone, by scorer kind."""
_BEAM = 8.0
_POSTERIOR_EPSILON = 1e-12


@dataclass(frozen=True, eq=False)
class PhoneRecognizer:
    """A phone recognizer without a language model, because a phone bigram raised the best scorer's error rate."""

    model: Model
    scorer: str
    """A scorer's name, or comma-separated names whose scores are averaged."""

    @cached_property
    def loop(self) -> PhoneLoop:
        """The model's phone loop, with the insertion penalty of these scorers."""
        names = parse_scorer_names(self.scorer)
        for name in names:
            self.model.scorer(name)  # Rejects an unknown name.
        penalty = np.mean([_INSERTION_PENALTIES[self.model.scorer_kinds[name]] for name in names])
        return replace(self.model.phone_loop, penalty=float(penalty), beam=_BEAM)

    def compute_unit_scores(self, score_cache: ScoreCache) -> Frames:
        """Return the scaled log likelihoods of the loop's context-independent states, of shape (frames, states)."""
        return self.loop.compute_unit_scores(self._average_scores(score_cache))

    def recognize(self, score_cache: ScoreCache) -> list[Segment]:
        """Return the phones and pauses of a recording.

        A network's posteriors are used instead of its likelihoods: without a lexicon, nothing else penalizes rare
        states.
        """
        unit_scores = self.loop.compute_unit_scores(self._average_scores(score_cache) + self._log_priors)
        lattice = None if score_cache.features.is_silent else self.loop.generate_lattice(unit_scores)
        return self.extract_segments(lattice, score_cache)

    @cached_property
    def _log_priors(self) -> Frames | float:
        """The offset that converts the networks' scores to scaled log posteriors."""
        scorers = [self.model.scorer(name) for name in parse_scorer_names(self.scorer)]
        log_priors = sum(scorer.output.log_priors for scorer in scorers if isinstance(scorer, NeuralScorer))
        return log_priors * (ACOUSTIC_SCALE / len(scorers))

    def _average_scores(self, score_cache: ScoreCache) -> Frames:
        return np.mean([score_cache.get_frame_scores(name) for name in parse_scorer_names(self.scorer)], axis=0)

    def extract_segments(self, lattice: Lattice | None, score_cache: ScoreCache) -> list[Segment]:
        """Return the best path of a phone lattice, with consecutive pauses merged; empty if `lattice` is None."""
        segments: list[Segment] = []
        to_time = score_cache.features.frame_to_time
        for phone, start, stop in self.loop.find_best_phones(lattice) if lattice else []:
            extends_pause = segments and segments[-1].phone == phone == PAUSE
            segments.append(Segment(phone, segments.pop().start if extends_pause else to_time(start), to_time(stop)))
        return [segment for segment in segments if segment.phone != PAUSE or segment.start < segment.end]

    def score_spans(self, unit_scores: Frames, spans: IntArray) -> FloatArray:
        """Return the Viterbi score of each frame span as each of `loop.phone_names`, of shape (spans, phones).

        A span that is shorter than a phone's HMM is widened.
        """
        start = np.clip(spans[:, 0] - (spans[:, 1] - spans[:, 0] < 2), 0, len(unit_scores) - STATES_PER_PHONE)
        stop = np.clip(spans[:, 1], start + STATES_PER_PHONE, len(unit_scores))
        count = len(self.loop.phone_names)
        arcs = np.tile(np.arange(count), len(spans)), np.repeat(start, count), np.repeat(stop, count)
        return score_segments(unit_scores, *arcs, *self.loop.graph.chains).reshape(-1, count)

    def score_center_frames(self, score_cache: ScoreCache, spans: IntArray) -> FloatArray:
        """Return the phones' log posteriors at each span's center, as for a centered TRAP, of shape (spans, phones)."""
        scores = self._average_scores(score_cache)[spans.sum(axis=1) // 2] + self._log_priors
        phone_ids = [self.model.tying.phone_ids[name] for name in self.loop.phone_names]
        state_posteriors = np.exp(subtract_frame_max(scores / np.float64(ACOUSTIC_SCALE)))
        posteriors = state_posteriors @ (self.model.tying.phone_of_state[:, None] == phone_ids)
        return np.log(posteriors / posteriors.sum(axis=1, keepdims=True) + _POSTERIOR_EPSILON)


def fold_phones(segments: Iterable[Segment], *, pauses: bool = True) -> list[str]:
    """Map segments to the 39 scoring classes, omitting glottal stops as is customary.

    Consecutive pauses count as one, or are omitted if `pauses` is false.
    """
    runs = groupby(fold_phone(segment.phone) for segment in segments if segment.phone != "Q")
    return [phone for name, run in runs if pauses or name != PAUSE for phone in ([PAUSE] if name == PAUSE else run)]


def count_phone_errors(reference: list[Segment], hypothesis: list[Segment], *, pauses: bool = True) -> ErrorCounts:
    """Count the edit errors between two segmentations after `fold_phones`."""
    return count_edit_errors(fold_phones(reference, pauses=pauses), fold_phones(hypothesis, pauses=pauses))


def recognize_phones(segmenter: Segmenter, corpus: Corpus, scorer: str | None = None) -> dict[str, Any]:
    """Return each recording's phones, and the phone error rates on the recordings with labels or a transcript."""
    recognizer = PhoneRecognizer(segmenter.model, scorer or segmenter.model.alignment_scorer_name)
    _ = recognizer.loop  # Rejects an unknown scorer once, instead of at every recording.

    def decode(utterance: Utterance, score_cache: ScoreCache) -> tuple[dict[str, Any], list[ErrorCounts], str]:
        hypothesis, reference = recognizer.recognize(score_cache), segmenter.segment(utterance, score_cache)
        phones = [{"phone": phone, "start": start, "end": end} for phone, start, end, _ in hypothesis]
        record = {"path": score_cache.features.name, "speaker": utterance.speaker, "phones": phones}
        if not reference:
            return record, [], ""
        errors = [count_phone_errors(reference.segments, hypothesis, pauses=pauses) for pauses in (True, False)]
        return record, errors, reference.speaker

    results = segmenter.map_utterances(corpus, decode)
    scored, speakers = [errors for _, errors, _ in results if errors], [name for _, errors, name in results if errors]
    report: dict[str, Any] = {"phones": sum(errors[0].total for errors in scored)}
    for index, name in enumerate(("phone_error", "phone_error_without_pauses")):
        report[name] = estimate_rate([errors[index] for errors in scored], speakers) if scored else None
    return report | {"recordings": [record for record, _, _ in results]}
