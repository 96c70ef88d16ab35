"""The decision for one utterance: confidence estimation, and acceptance or rejection of its best answer."""

import math
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import kaldialign

from decoder.model.calibration import Calibration, ConfidenceFeatures
from decoder.recognition.config import DecoderConfig
from decoder.recognition.hypotheses import AnswerPosterior, Hypothesis, WordPath, sum_answer_posteriors
from decoder.recognition.result import (
    Alternative,
    Number,
    Refusal,
    Result,
    Word,
    build_list_result,
    build_result,
    parse_number_value,
    round_probability,
)
from lexicon import Grammar, Lexicon
from lexicon.grammar.base import OOV_WORD
from lexicon.grammar.constraints import Reason
from lexicon.grammar.interpretation import group_entries
from lexicon.grammar.number_parser import NumberSpan


@dataclass(frozen=True, eq=False)
class UtteranceDecision:
    """The scored n-best list of one utterance, from which `to_result` derives the result at any threshold.

    Attributes:
        hypotheses: The hypotheses of the open-vocabulary pass, by descending posterior.
        grammar: The active grammar, with its constraints.
        lexicon: The lexicon that the paths' variant ids refer to.
        calibration: Maps posteriors and acoustic costs to confidences.
        config: The thresholds and list sizes.
        name: The value of `Result.path`.
        channel: The audio channel.
        constrained_hypotheses: The hypotheses of the constrained pass. They supply a candidate, with posterior 0.
    """

    hypotheses: Sequence[Hypothesis]
    grammar: Grammar
    lexicon: Lexicon
    calibration: Calibration
    config: DecoderConfig
    name: str = ""
    channel: int = 0
    constrained_hypotheses: Sequence[Hypothesis] = ()

    @cached_property
    def answers(self) -> list[AnswerPosterior]:
        """The distinct answers of `hypotheses`, by descending posterior."""
        return sum_answer_posteriors(self.hypotheses)

    @cached_property
    def best_candidate(self) -> AnswerPosterior | None:
        """The top answer if it has a parse, else `best_valid_answer`, else the best answer that has a parse."""
        if self.answers and self.answers[0].best_hypothesis.interpretation.parses:
            return self.answers[0]
        parsed = (answer for answer in self._all_answers if answer.best_hypothesis.interpretation.parses)
        return self.best_valid_answer or next(parsed, None)

    @cached_property
    def best_valid_answer(self) -> AnswerPosterior | None:
        """The best answer that violates no constraint. A list may be interrupted by out-of-grammar speech here."""
        valid_reasons = (None, "several-answers") if self.grammar.is_list else (None,)
        return next((answer for answer in self._all_answers if answer.reason in valid_reasons), None)

    def compute_confidence_features(self, answer: AnswerPosterior) -> ConfidenceFeatures:
        """Return the calibration's input for `answer`, which must have a parse."""
        _, path, interpretation = answer.best_hypothesis
        parses = interpretation.parses
        return self._compute_features(answer.posterior, path, parses[0].start_index, parses[-1].end_index)

    def compute_confidence(self, answer: AnswerPosterior) -> float:
        """Return the calibrated probability that `answer` is both correct and valid."""
        valid = next((other for other in self.answers if (other.answer, other.reason) == (answer.answer, None)), None)
        return self._calibrate(self.compute_confidence_features(valid)) if valid else 0.0

    def to_result(self, threshold: float | None = None) -> Result:
        """Accept the top answer if it is valid and its confidence reaches `threshold`, and reject it otherwise.

        Without a `threshold`, the best valid answer is accepted at any confidence.
        """
        if not self.answers:
            return Result(self.name)
        top = self.answers[0]
        if self.grammar.is_spotting:
            top = self.best_candidate or top
            result = self._build_spotting_result(
                self.config.min_spotting_confidence if threshold is None else threshold
            )
        elif threshold is None and (answer := self.best_valid_answer or self._find_longest_valid_parse()):
            top, result = answer, self._accept_answer(answer)
        elif not top.best_hypothesis.path.words:
            result = Result(self.name)
        elif top.reason is None and self.compute_confidence(top) >= (threshold or 0.0):
            result = self._accept_answer(top)
        else:
            result = self._reject_utterance(top.reason or "unsure")
        return replace(result, transcript=" ".join(top.best_hypothesis.path.transcript))

    @cached_property
    def _all_answers(self) -> list[AnswerPosterior]:
        constrained = sum_answer_posteriors(self.constrained_hypotheses)
        answers = self.answers + [answer._replace(posterior=0.0) for answer in constrained]
        return [answer for answer in answers if not _is_insertion(answer.best_hypothesis, answers[0].best_hypothesis)]

    @cached_property
    def _probable_hypotheses(self) -> list[Hypothesis]:
        min_posterior = self.config.min_hypothesis_posterior
        return [hypothesis for hypothesis in self.hypotheses if hypothesis.posterior > min_posterior]

    @cached_property
    def _timed_entries(self) -> list[tuple[float, list[tuple[str, float, float]]]]:
        """Each probable hypothesis's posterior, with the (digits, start time, end time) of its entries."""
        return [
            (posterior, [(span.digits, *path.get_times(span.start_index, span.end_index)) for span in spans])
            for posterior, path, interpretation in self._probable_hypotheses
            for spans in [group_entries(interpretation.parses, path.pauses, ignore_pauses=not self.grammar.is_list)]
        ]

    def _compute_features(self, posterior: float, path: WordPath, start: int, end: int) -> ConfidenceFeatures:
        # The calibration is fitted at the default acoustic scale, and the costs grow with the grammar's.
        indices, scale = range(start, end), self.grammar.acoustic_scale
        costs = [path.normalized_acoustic_costs[i] / scale for i in indices if path.words[i] != OOV_WORD]
        context_word_count = len(path.transcript) - len(path.words) + path.words.count(OOV_WORD)
        return ConfidenceFeatures.from_posterior(posterior, costs or [0.0], context_word_count)

    def _calibrate(self, features: ConfidenceFeatures) -> float:
        return round_probability(self.calibration.compute_probability(features))

    def _find_longest_valid_parse(self) -> AnswerPosterior | None:
        """Reduce the best candidate to its longest valid parse, for a single-answer grammar without constraints."""
        if not self.best_candidate or self.grammar.constraints:
            return None
        best = self.best_candidate.best_hypothesis
        if not (valid := [parse for parse in best.interpretation.parses if not self.grammar.find_violation(parse)]):
            return None
        longest = max(valid, key=lambda parse: parse.end_index - parse.start_index)
        interpretation = best.interpretation._replace(parses=(longest,))
        return AnswerPosterior(0.0, longest.answer, None, best._replace(interpretation=interpretation))

    def _accept_answer(self, answer: AnswerPosterior) -> Result:
        path, parses = answer.best_hypothesis.path, answer.best_hypothesis.interpretation.parses
        entries = group_entries(parses, path.pauses, ignore_pauses=not self.grammar.is_list)
        confidence = self.compute_confidence(answer) if len(entries) == 1 else None
        numbers = [self._build_number(path, entry, confidence) for entry in entries]
        words = [self._build_word(path, i) for parse in parses for i in range(parse.start_index, parse.end_index)]
        parts = {name: text for parse in parses for name, text in parse.parts}
        candidates = self._build_alternatives(answer)
        return build_result(self.name, candidates, numbers=numbers, words=words, field=parses[-1].field, parts=parts)

    def _reject_utterance(self, reason: Reason) -> Result:
        path = self.answers[0].best_hypothesis.path
        alternatives = self._build_alternatives(self.best_candidate) if self.best_candidate else []
        best = alternatives[0] if alternatives else Alternative("", "", 0.0)
        doubtful = self._find_doubtful_digits(best.digits) if best.digits and reason != "other-speech" else ()
        start, end = path.starts[0], path.ends[-1]
        refusal = Refusal(reason, best.text, best.digits, doubtful, start, end, best.confidence, self.channel)
        return build_result(self.name, alternatives, reason=reason, refused=[refusal])

    def _build_spotting_result(self, threshold: float) -> Result:
        """Accept or reject each number independently."""
        if self.best_candidate is None:
            has_speech = self.hypotheses and self.hypotheses[0].path.words
            return build_result(self.name, [], reason="other-speech" if has_speech else None)
        _, path, interpretation = self.best_candidate.best_hypothesis
        numbers, words, refused = [], [], []
        for entry in group_entries(interpretation.parses, path.pauses):
            number = self._build_number(path, entry)
            if number.confidence >= threshold:
                numbers.append(number)
                words += [self._build_word(path, index) for index in range(entry.start_index, entry.end_index)]
            elif number.confidence >= self.config.min_reported_confidence:
                text = " ".join(path.words[entry.start_index : entry.end_index])
                doubtful, times = tuple(range(len(entry.digits))), (number.start, number.end)
                refused.append(Refusal("unsure", text, entry.digits, doubtful, *times, number.confidence, self.channel))
        confidence = math.prod(number.confidence for number in numbers) if numbers else 0.0
        reason: Reason | None = None if numbers else "other-speech"
        return build_list_result(self.name, numbers, words, refused, reason=reason, confidence=confidence)

    def _build_alternatives(self, best: AnswerPosterior) -> list[Alternative]:
        """Return `best`, then the valid competitors, which divide the remaining confidence by their posteriors."""
        confidence = self.compute_confidence(best)
        competitors = [answer for answer in self.answers if answer.reason is None and answer.answer != best.answer]
        scale = min(1.0, (1 - confidence) / max(1 - best.posterior, 1e-9))
        alternatives = []
        for answer in [best, *competitors[: self.config.max_alternatives]]:
            words, parses = answer.best_hypothesis.path.words, answer.best_hypothesis.interpretation.parses
            text = " ".join(word for parse in parses for word in words[parse.start_index : parse.end_index])
            probability = confidence if answer is best else round_probability(scale * answer.posterior)
            digits = "".join(parse.digits for parse in parses)
            alternatives.append(Alternative(text, digits, probability, answer.answer))
        return alternatives

    def _build_number(self, path: WordPath, entry: NumberSpan, confidence: float | None = None) -> Number:
        """Build a number. By default, its posterior sums the hypotheses with the same digits at an overlapping time."""
        start, end = path.get_times(entry.start_index, entry.end_index)
        if confidence is None:
            posterior = sum(
                weight
                for weight, spans in self._timed_entries
                if any(digits == entry.digits and onset < end and start < offset for digits, onset, offset in spans)
            )
            confidence = self._calibrate(self._compute_features(posterior, path, entry.start_index, entry.end_index))
        return Number(entry.digits, parse_number_value(entry.digits), start, end, confidence, self.channel)

    def _build_word(self, path: WordPath, index: int) -> Word:
        """Build a word. Its posterior sums the hypotheses that have the same word at its midpoint."""
        word, start, end = path.words[index], path.starts[index], path.ends[index]
        midpoint = (start + end) / 2

        def has_word(other: WordPath) -> bool:
            position = bisect(other.ends, midpoint)
            return position < len(other.words) and other.words[position] == word and other.starts[position] <= midpoint

        posterior = sum(weight for weight, other, _ in self._probable_hypotheses if other is path or has_word(other))
        confidence = self._calibrate(self._compute_features(posterior, path, index, index + 1))
        variant = self.lexicon.variants[path.variants[index]].pronunciation
        return Word(word, variant, start, end, confidence, self.channel)

    def _find_doubtful_digits(self, digits: str) -> tuple[int, ...]:
        """Return the indices in `digits` at which competing hypotheses have a substitution, insertion or deletion."""
        error_posteriors = [0.0] * len(digits)
        for posterior, _, interpretation in self._probable_hypotheses:
            competitor = "".join(parse.digits for parse in interpretation.parses)
            index, error_indices = 0, set()
            for digit, competing_digit in kaldialign.align(digits, competitor, "") if competitor != digits else ():
                if digit != competing_digit:
                    error_indices.add(min(index, len(digits) - 1))
                index += len(digit)
            for index in error_indices:
                error_posteriors[index] += posterior
        threshold = min(1 - self.config.min_digit_posterior, max(error_posteriors) / 2)
        return tuple(index for index, posterior in enumerate(error_posteriors) if posterior >= threshold > 0)


def _is_insertion(hypothesis: Hypothesis, top: Hypothesis) -> bool:
    """Return whether `top` has only unparsed words, and the parses of `hypothesis` replace none of them.

    The lattice nearly always has such a path, with a word of a few frames that was not said: "oh airport".
    """
    parsed_count = sum(parse.end_index - parse.start_index for parse in hypothesis.interpretation.parses)
    unparsed_count = len(hypothesis.path.transcript) - parsed_count
    return parsed_count > 0 and not top.interpretation.parses and unparsed_count >= len(top.path.transcript) > 0
