"""Fitting of scorer weights, word penalty, context weights, merger and calibration on held-out speech."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from decoder.features.logmel import Frames
from decoder.graph.background import ContextWeights
from decoder.graph.search_graph import SILENCE_ID
from decoder.model.calibration import Calibration
from decoder.model.combination import ScorerCombination, parse_scorer_names
from decoder.model.model import Model
from decoder.recognition.aligner import Aligner
from decoder.recognition.pipeline import Decoding, DecodingContext, decode
from decoder.recognition.recognizer import Recognizer
from decoder.recognition.scorers import Scorers
from decoder.recognition.scores import subtract_frame_max
from decoder.runtime.arrays import IntArray
from decoder.runtime.errors import DecoderError
from decoder.runtime.progress import Progress, no_progress
from decoder.training.regression import CandidateSet, fit_log_linear, fit_phone_factors
from decoder.training.trials import Trial
from lexicon import Grammar
from lexicon.grammar.interpretation import parse_transcript

MIN_TRIALS = 20
"""Calibration needs at least this many correct results, and as many incorrect ones."""
_COMPETITOR_BEAM = 9.0
_COMPETITOR_SCALE = 0.6
"""The factor on the scores while competitors are generated. At full weight, a weak scorer's worst trials lose the
correct answer from their lattices and are dropped, which would overestimate the scorer's reliability."""
_OUTLIER_ODDS = 0.02
"""Of a trial whose transcript is wrong or whose words are inaudible. Unbounded, their loss would set the weights."""
_CONTEXT_PRECISION = 5.0
"""Of the Gaussian prior on a change of a context weight, which keeps a few trials from moving it far."""
_MERGER_FRAMES = 12_000
_FEATURE_SCALES = np.array([10.0, 0.35, 0.35, 0.5, 1.0, 1.0])
"""A larger scale regularizes a confidence feature less. The posterior is almost unregularized. The acoustic costs are
regularized most, because they also reveal which trials were distorted."""


@dataclass
class Tuner:
    """Fits the parameters of a model's scorer combinations to `trials`."""

    model: Model
    trials: Sequence[Trial]
    progress: Progress = no_progress

    def __post_init__(self) -> None:
        self._contexts = self._build_contexts()
        answers = [(item, _parse_reference(item.words, self._contexts[item.grammar].grammar)) for item in self.trials]
        self._references = [(trial, answer) for trial, answer in answers if answer is not None]
        self._numeric_trials = [trial for trial, answer in self._references if answer]

    def fit(self, key: str) -> ScorerCombination:
        """Fit the combination that `key` names: "a,b" for one weight per scorer, or "a+b" for a learned merger.

        All scorers share the model's `context_weights`. They are fitted, in place, with its default scorer.

        Raises:
            DecoderError: No trial's transcript is a number that its grammar accepts.
        """
        if not self._numeric_trials:
            raise DecoderError("nothing to tune on: no transcript is a number that its grammar accepts")
        names = parse_scorer_names(key)
        combination = self.model.get_combination(",".join(names))
        if "+" in key:
            combination = replace(combination, merger=self._fit_merger(names))
        for _ in range(2):  # The competitors depend on the weights.
            combination = self._fit_weights(combination, key)
        return replace(combination, calibration=self._fit_calibration(combination, key) or combination.calibration)

    def _build_contexts(self) -> dict[str, DecodingContext]:
        recognizer, grammars = Recognizer(model=self.model), {trial.grammar for trial in self.trials}
        return {name: recognizer.with_options(grammar=name).build_context() for name in grammars}

    def _decode_trials(
        self, combination: ScorerCombination, title: str, *, wide: bool = False
    ) -> Iterator[tuple[str, Decoding]]:
        """Yield each trial's expected answer and its decoding, with a wider lattice beam if `wide`."""
        for trial, answer in self.progress(self._references, title, len(self._references)):
            context = replace(self._contexts[trial.grammar], scorers=Scorers(combination, combination))
            context = context.with_config(lattice_beam=_COMPETITOR_BEAM) if wide else context
            # Use a temporary cache: scores are much larger than embeddings, and cheap to recompute.
            if decoding := decode(trial.score_cache.with_scorers(self.model.scorer), context):
                yield answer, decoding

    def _fit_weights(self, combination: ScorerCombination, key: str) -> ScorerCombination:
        """Maximize the posterior of the correct answer in each lattice, which also calibrates the posteriors."""
        weights = {name: _COMPETITOR_SCALE * weight for name, weight in combination.shares.items()}
        weakened = replace(combination, shares=weights, filler_penalty=_COMPETITOR_SCALE * combination.filler_penalty)
        count, candidate_sets = len(combination.shares), []
        for expected, decoding in self._decode_trials(weakened, f"Weighing {key}", wide=True):
            answers = decoding.decision.answers
            is_correct = [answer.answer == expected and answer.reason in (None, "other-speech") for answer in answers]
            if any(is_correct) and len(answers) > 1:
                paths = [answer.best_hypothesis.path for answer in answers]
                features = np.array([_compute_path_features(decoding, path.arcs) for path in paths])
                offsets = np.log([answer.posterior for answer in answers]) - features[:, :count].sum(axis=1)
                features[:, :count] /= _COMPETITOR_SCALE
                candidate_sets.append(CandidateSet(features, offsets, is_correct.index(True)))
        if not candidate_sets:
            return combination
        # The coefficients are a factor on each scorer's weight, and increments of the word penalty and context weights.
        fits_context = parse_scorer_names(key) == parse_scorer_names(self.model.default_scorer_name)[-1:]
        prior = np.array([*[1.0] * count, *[0.0] * 5])
        precision = np.array([*[5.0] * count, 2.0, *[_CONTEXT_PRECISION if fits_context else 1e6] * 4])
        coefficients = fit_log_linear(candidate_sets, prior, precision, _OUTLIER_ODDS)
        *factors, penalty_step, bonus, start, entry, exit_ = coefficients.tolist()
        if fits_context:
            old = self.model.context_weights
            self.model.context_weights = ContextWeights(
                word_bonus=round(old.word_bonus + bonus, 3),
                start=round(min(old.start + start, 0.0), 3),
                entry=round(old.entry + entry - bonus, 3),
                entry_floor=round(min(old.entry_floor + entry, 0.0), 3),
                exit=round(min(old.exit + exit_, 0.0), 3),
            )
            self._contexts = self._build_contexts()
        scaled = zip(combination.shares.items(), factors, strict=True)
        weights = {name: round(max(weight * factor, 0.001), 4) for (name, weight), factor in scaled}
        return replace(combination, shares=weights, word_penalty=round(combination.word_penalty + penalty_step, 3))

    def _fit_calibration(self, combination: ScorerCombination, key: str) -> Calibration | None:
        from sklearn.linear_model import LogisticRegression

        features, is_correct = [], []
        for expected, decoding in self._decode_trials(combination, f"Calibrating {key}"):
            # Only a leading answer can be accepted, and the many hopeless ones would flatten the fit.
            if (top := decoding.decision.answers[0]).reason is None and top.posterior > 0.5:
                features.append(decoding.decision.compute_confidence_features(top))
                is_correct.append(top.answer == expected)
        if min(sum(is_correct), len(is_correct) - sum(is_correct)) < MIN_TRIALS:
            return None
        regression = LogisticRegression(max_iter=1000).fit(np.array(features) * _FEATURE_SCALES, is_correct)
        weights = (regression.coef_[0] * _FEATURE_SCALES).round(4).tolist()
        return Calibration(tuple(weights), round(float(regression.intercept_[0]), 4))

    def _fit_merger(self, names: list[str]) -> dict[str, list[float]]:
        """Fit each scorer's per-phone factors by maximum likelihood of the aligned states.

        Only the deviations from each scorer's mean are kept: its overall weight is better fitted on whole
        utterances.
        """
        factors = fit_phone_factors(*self._collect_aligned_frames(names), self.model.tying.phone_of_state)
        means = factors.mean(axis=1, keepdims=True)
        relative = np.maximum(1 + (factors - means) / means.sum(), 0.1)
        return {name: values.round(3).tolist() for name, values in zip(names, relative, strict=True)}

    def _collect_aligned_frames(self, names: list[str]) -> tuple[Frames, IntArray]:
        """Return subsampled scores (scorers, frames, states) and the aligned state of each frame."""
        aligner = Aligner(model=self.model)
        stride = 1 + sum(len(trial.score_cache.features.mel) for trial in self._numeric_trials) // _MERGER_FRAMES
        scores, states = [], []
        for score_cache, words, _ in self._numeric_trials:
            with contextlib.suppress(DecoderError):  # Too short for its words.
                alignment = aligner.align_frames(score_cache, words, aligner.compute_scores(score_cache))
                matrices = map(score_cache.get_frame_scores, names)
                scores.append(np.stack([subtract_frame_max(matrix[::stride]) for matrix in matrices]))
                states.append(self.model.tying.get_states(alignment.contexts[::stride]))
        return np.concatenate(scores, axis=1), np.concatenate(states)


def _parse_reference(words: Sequence[str], grammar: Grammar) -> str | None:
    """Return a transcript's answer: empty if it has no number, and None if it is ambiguous."""
    parses = parse_transcript(grammar, words)
    parsed = {index for parse in parses for index in range(parse.start_index, parse.end_index)}
    unparsed = [word for index, word in enumerate(words) if index not in parsed]
    if len(parses) > 1 or grammar.quantity_words.intersection(unparsed):
        return None
    return parses[0].answer if parses else ""


def _compute_path_features(decoding: Decoding, arcs: IntArray) -> list[float]:
    """Return each scorer's total score along `arcs`, and how often the word penalty and each context weight apply."""
    lattice = decoding.lattice
    assert lattice.graph_node is not None
    word_arcs = arcs[lattice.word[arcs] != SILENCE_ID]
    is_answer = decoding.task.graph.answer_mask[lattice.graph_node[lattice.target[word_arcs]]]
    steps = np.diff(is_answer.astype(int))
    context_counts = ~is_answer, ~is_answer[:1], steps > 0, steps < 0
    totals = [float(scores[arcs].sum()) for scores in lattice.acoustic.values()]
    return [*totals, -len(word_arcs), *(float(mask.sum()) for mask in context_counts)]
