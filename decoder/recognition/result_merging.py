"""Merging of the results of a recording's segments and channels into one result."""

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from decoder.recognition.config import DecoderConfig
from decoder.recognition.decision import UtteranceDecision
from decoder.recognition.hypotheses import WordPath, score_hypotheses
from decoder.recognition.result import (
    Number,
    Refusal,
    Result,
    Word,
    build_list_result,
    build_refusal,
    build_result,
    parse_number_value,
    round_probability,
)
from lexicon import Grammar
from lexicon.grammar.interpretation import extract_transcript_digits
from lexicon.grammar.number_parser import ENTRY_PAUSE


class SegmentResult(NamedTuple):
    """A segment's result, with its `decision` if the grammar takes one answer, which may span several segments."""

    result: Result
    decision: UtteranceDecision | None


def merge_segment_results(
    segments: Sequence[SegmentResult], grammar: Grammar, threshold: float | None, config: DecoderConfig
) -> Result:
    """Merge the segments of each channel, which must be in time order, and then the channels."""
    by_channel: dict[int, list[SegmentResult]] = defaultdict(list)
    for segment in segments:
        if spans := segment.result.words or segment.result.refused:
            by_channel[spans[0].channel].append(segment)
    results = [
        _merge_list([segment.result for segment in channel_segments], grammar, threshold, config)
        if grammar.is_list
        else _merge_single_answer(channel_segments, threshold, config)
        for _, channel_segments in sorted(by_channel.items())
    ]
    if not results:
        return max((segment.result for segment in segments), key=lambda result: result.reason is not None)
    return _merge_channels(results, grammar)


def _is_in_grammar(result: Result) -> bool:
    """Return whether `result` has an answer, accepted or rejected, rather than silence or out-of-grammar speech."""
    return result.accepted or result.reason not in (None, "other-speech")


def _merge_single_answer(segments: Sequence[SegmentResult], threshold: float | None, config: DecoderConfig) -> Result:
    """Concatenate the segments' n-best paths and parse them again, since constraints apply to the whole answer."""
    results = [segment.result for segment in segments]
    indices = [index for index, result in enumerate(results) if _is_in_grammar(result)]
    if not indices:
        return replace(results[0], refused=_collect_refusals(results))
    start, end = indices[0], indices[-1] + 1
    if end - start > config.max_segments_per_answer:
        result = _reject_multiple_answers(results[start:end])
    elif end - start == 1:
        result = results[start]
    else:
        decisions = [segment.decision for segment in segments[start:end] if segment.decision]
        paths: list[WordPath] = []
        for decision in decisions:
            suffixes = {id(hypothesis.path): hypothesis.path for hypothesis in decision.hypotheses}.values()
            extended = (prefix.concatenate(suffix) for prefix in paths for suffix in suffixes) if paths else suffixes
            paths = heapq.nlargest(config.merged_nbest_size, extended, key=lambda path: path.score)
        hypotheses = score_hypotheses(paths, decisions[0].grammar, config.nbest_beam)
        result = replace(decisions[0], hypotheses=hypotheses).to_result(threshold)
    refused = _collect_refusals([result, *results[:start], *results[end:]])
    return replace(result, refused=tuple(sorted(refused, key=lambda refusal: refusal.start)))


def _merge_list(results: Sequence[Result], grammar: Grammar, threshold: float | None, config: DecoderConfig) -> Result:
    """Keep every accepted number. The merged result is a match only if no in-grammar segment was rejected."""
    if len(results) == 1:
        return results[0]
    numbers: list[Number] = []
    words: list[Word] = []
    for result in results:
        added = list(result.numbers)
        if numbers and added and not grammar.is_spotting and _is_split_entry(numbers[-1], words[-1], result):
            left_context = words[-config.boundary_context_words :]
            added[0] = _join_numbers(numbers.pop(), left_context, added[0], result.words, grammar)
        numbers += added
        words += result.words
    answers = [result for result in results if (result.accepted if grammar.is_spotting else _is_in_grammar(result))]
    confidence = math.prod(result.confidence for result in answers) if answers else 0.0
    reason = next((result.reason for result in answers if result.reason), None if answers else "other-speech")
    if reason is None and not grammar.is_spotting and confidence < (threshold or 0.0):
        reason = "unsure"
    name, refused = results[0].path, _collect_refusals(results)
    return build_list_result(name, numbers, words, refused, reason=reason, confidence=confidence)


def _merge_channels(results: Sequence[Result], grammar: Grammar) -> Result:
    """Merge one result for each channel, dropping echoes of a more confident channel."""
    non_answers = [result for result in results if not _is_in_grammar(result)]
    distinct: list[Result] = []
    for result in sorted(filter(_is_in_grammar, results), key=lambda result: -result.confidence):
        if not any(_is_echo(result, other) for other in distinct):
            distinct.append(result)
    if len(distinct) < 2:
        ranked = distinct + non_answers
        return replace(ranked[0], refused=_collect_refusals(ranked))
    distinct = [result for result in results if any(result is other for other in distinct)]  # In channel order.
    if not grammar.is_list:
        return _reject_multiple_answers(distinct + non_answers)
    return build_list_result(
        results[0].path,
        [number for result in distinct for number in result.numbers],
        [word for result in distinct for word in result.words],
        _collect_refusals(distinct + non_answers),
        reason=next((result.reason for result in distinct if result.reason), None),
        confidence=math.prod(result.confidence for result in distinct),
    )


def _is_echo(result: Result, other: Result) -> bool:
    """Return whether the best candidate of `result` is the answer of `other`, at an overlapping time."""
    if not other.words or not (spans := result.words or result.refused):
        return False
    answer = result.answer or next((candidate.answer for candidate in result.alternatives), None)
    return answer == other.answer and spans[0].start < other.words[-1].end and other.words[0].start < spans[-1].end


def _reject_multiple_answers(results: Sequence[Result]) -> Result:
    answers = (build_refusal(result, "several-answers") for result in results if result.accepted)
    refused = sorted((*_collect_refusals(results), *answers), key=lambda refusal: (refusal.channel, refusal.start))
    return build_result(results[0].path, [], reason="several-answers", refused=refused)


def _collect_refusals(results: Sequence[Result]) -> tuple[Refusal, ...]:
    return tuple(refusal for result in results for refusal in result.refused)


def _is_split_entry(left: Number, last_word: Word, next_result: Result) -> bool:
    """Return whether `left` and the first number of `next_result` are one entry that a segment boundary splits."""
    start = next_result.numbers[0].start
    return left.end == last_word.end and start == next_result.words[0].start and start - left.end < ENTRY_PAUSE


def _join_numbers(
    left: Number, before: Sequence[Word], right: Number, after: Sequence[Word], grammar: Grammar
) -> Number:
    """Join two numbers by parsing the words around the boundary again, since "twenty" and "one" make 21."""
    tail = [word.word for word in before if word.start >= left.start]
    head = [word.word for word in after if word.end <= right.end]
    # `tail` may start inside a number, so only the digits that `head` changes or adds are used.
    alone, joined = extract_transcript_digits(grammar, tail), extract_transcript_digits(grammar, tail + head)
    prefix_length = next((i for i, digit in enumerate(alone) if joined[i : i + 1] != digit), len(alone))
    digits = left.digits[: len(left.digits) - len(alone) + prefix_length] + joined[prefix_length:]
    confidence = round_probability(left.confidence * right.confidence)
    return Number(digits, parse_number_value(digits), left.start, right.end, confidence, left.channel)
