"""Interpretation of a word path under a grammar: its answer and its log prior.

Most of the prior mass lies on paths that contain one valid answer, and the rest on all other paths. A constraint can
therefore resolve an acoustically ambiguous word, but cannot override a clear one.
"""

from collections.abc import Sequence
from itertools import groupby, pairwise, takewhile
from typing import NamedTuple

from lexicon.grammar.base import OOV_WORD, Grammar, Parse
from lexicon.grammar.constraints import Reason
from lexicon.grammar.number_parser import ENTRY_PAUSE, NumberSpan
from lexicon.language import Language

# The log priors are relative to that of one valid answer.
_NO_SPEECH_LOG_PRIOR = -2.0
_VIOLATION_LOG_PRIOR = -3.5
_MULTIPLE_ANSWERS_LOG_PRIOR = -3.0
_UNPARSED_WORD_LOG_PRIOR = -3.0
_UNPARSED_NUMERAL_LOG_PRIOR = -1.0
"""Milder, because the search has already penalized an out-of-grammar numeral. A field's vocabulary has the numerals."""
_MAX_COVERS = 6
"""The number of partial covers that are kept at each word."""


class Interpretation(NamedTuple):
    """One interpretation of a word path.

    Attributes:
        weight: Its log prior.
        parses: The best candidate for an answer. Empty for out-of-grammar speech; several if the answer is ambiguous.
        reason: Why it is not a valid answer, or None if it is.
    """

    weight: float
    parses: tuple[Parse, ...]
    reason: Reason | None

    @property
    def answer(self) -> str:
        """The concatenated answers of `parses`."""
        return "".join([parse.answer for parse in self.parses])


class _Cover(NamedTuple):
    """Non-overlapping parses of a word sequence, the indices of the words outside them, and their log prior."""

    unparsed: tuple[int, ...]
    parses: tuple[Parse, ...]
    weight: float


def mask_context(grammar: Grammar, words: list[str], transcript: Sequence[str]) -> list[str]:
    """Correct the search's division of a path into answer and context, where that takes more than a bigram's view.

    Context between two of the grammar's words is part of the answer if the grammar has all of it, as in "two [and a]
    half". An ordinal in a name is context, as in "four two nine first [street]". An interjection next to a digit is
    a digit, as in "[good morning oh] seven": the bigram prefers it as context, which would drop a zero. For the
    same reason, a whole phrase of a user's grammar is an answer, as in "[I want my savings account]".

    Args:
        grammar: The active grammar.
        words: The path's words, with `OOV_WORD` for each word of context.
        transcript: The same words, all spelled out.
    """
    if OOV_WORD not in words:
        return words
    language, masked = grammar.language, list[str]()
    for is_context, group in groupby(words, OOV_WORD.__eq__):
        start, run = len(masked), list(group)
        spelled = transcript[start : start + len(run)]
        if is_context and start and spelled[0] in language.ordinal_nouns and _ends_in_lone_ordinal(language, masked):
            masked[-1] = OOV_WORD
        elif is_context and 0 < start < len(words) - len(run) and grammar.words.issuperset(spelled):
            run = list(spelled)
        elif is_context:
            run = _mask_around_phrases(grammar, spelled)
        masked += run
    for index, neighbor in (*pairwise(range(len(words))), *pairwise(reversed(range(len(words))))):
        is_interjection = transcript[neighbor] in language.interjections and transcript[neighbor] in grammar.words
        if is_interjection and language.get_fst("digits").accepts([masked[index]]):
            masked[neighbor] = transcript[neighbor]
    return masked


def _mask_around_phrases(grammar: Grammar, words: Sequence[str]) -> list[str]:
    """Return `words` with `OOV_WORD` for each word that is not in a phrase of `grammar`."""
    masked = [OOV_WORD] * len(words)
    for start in range(len(words)):
        phrase = list(takewhile(grammar.words.__contains__, words[start:]))
        while phrase and not grammar.has_phrase(phrase):
            phrase.pop()
        masked[start : start + len(phrase)] = phrase
    return masked


def _ends_in_lone_ordinal(language: Language, words: Sequence[str]) -> bool:
    """Return whether the last word is an ordinal that cannot continue the word before it, unlike "twenty first"."""
    ordinal = language.get_fst("ordinal")
    return ordinal.accepts(words[-1:]) and not (len(words) > 1 and ordinal.accepts(words[-2:]))


def interpret_path(
    grammar: Grammar, words: Sequence[str], starts: Sequence[float], ends: Sequence[float]
) -> list[Interpretation]:
    """Return every interpretation of a word path.

    Args:
        grammar: The active grammar.
        words: The path's words, with `OOV_WORD` for each run of out-of-grammar speech.
        starts: Each word's start time, in seconds.
        ends: Each word's end time, in seconds.
    """
    pauses = [0.0, *(start - end for start, end in zip(starts[1:], ends, strict=False))]
    interpretations = []
    for unparsed, parses, weight in _find_covers(grammar, words, pauses):
        parses = tuple(parse for parse in parses if parse.reason != "other-speech")
        corrections = [index for index in unparsed if words[index] in grammar.language.corrections]
        weight += 0.0 if grammar.is_spotting else _UNPARSED_WORD_LOG_PRIOR * (len(unparsed) - len(corrections))
        reason: Reason | None
        if grammar.is_spotting:
            parses = tuple(parse for parse in parses if not grammar.find_violation(parse))
            reason = None if parses else "other-speech"
        elif any(_may_change_answer(grammar, words, index, parses) for index in unparsed):
            weight = weight if grammar.field else weight - _UNPARSED_WORD_LOG_PRIOR + _UNPARSED_NUMERAL_LOG_PRIOR
            reason = "not-allowed"
        elif not parses:
            weight += 0.0 if OOV_WORD in words else _NO_SPEECH_LOG_PRIOR
            reason = "other-speech"
        elif (intended := _select_intended_parse(grammar, parses, corrections, pauses)) is None:
            weight, reason = weight + _MULTIPLE_ANSWERS_LOG_PRIOR, "several-answers"
        else:
            reason = grammar.find_violation(intended)
            weight += (_VIOLATION_LOG_PRIOR if reason else 0) + (_MULTIPLE_ANSWERS_LOG_PRIOR if len(parses) > 1 else 0)
            parses = (intended,)
        interpretations.append(Interpretation(weight, parses, reason))
    return interpretations


def parse_transcript(grammar: Grammar, words: Sequence[str]) -> tuple[Parse, ...]:
    """Return the most probable parses in a transcript, skipping hesitations and any words between the parses."""
    indices = [index for index, word in enumerate(words) if word not in grammar.language.hesitations]
    covers = _find_covers(grammar, [words[index] for index in indices], [0.0] * len(indices))
    return tuple(
        parse._replace(start_index=indices[parse.start_index], end_index=indices[parse.end_index - 1] + 1)
        for parse in max(covers, key=lambda cover: cover.weight).parses
    )


def extract_transcript_digits(grammar: Grammar, words: Sequence[str]) -> str:
    """Return the concatenated digits of the parses in a transcript."""
    return "".join(parse.digits for parse in parse_transcript(grammar, words))


def group_entries(parses: Sequence[Parse], pauses: Sequence[float], *, ignore_pauses: bool = False) -> list[NumberSpan]:
    """Concatenate adjacent numbers into entries, such as the digits of one PIN.

    Args:
        parses: The parses of one path, in order.
        pauses: The silence before each word of the path, in seconds.
        ignore_pauses: Whether an entry continues across a pause of `ENTRY_PAUSE` or more.
    """
    entries: list[NumberSpan] = []
    for parse in parses:
        for start, end, digits in parse.numbers:
            is_adjacent = entries and entries[-1].end_index == start and start not in parse.entry_boundaries
            if is_adjacent and (ignore_pauses or pauses[start] < ENTRY_PAUSE):
                entries[-1] = NumberSpan(entries[-1].start_index, end, entries[-1].digits + digits)
            else:
                entries.append(NumberSpan(start, end, digits))
    return entries


def _find_covers(grammar: Grammar, words: Sequence[str], pauses: Sequence[float]) -> list[_Cover]:
    """Return the covers with the fewest unparsed words and, among those, the fewest parses."""
    chart = {0: [_Cover((), (), 0.0)]}
    while True:
        index = min(chart)
        covers = chart.pop(index)
        if len(covers) > 1:
            min_cost = min((len(cover.unparsed), len(cover.parses)) for cover in covers)
            tied = [cover for cover in covers if (len(cover.unparsed), len(cover.parses)) == min_cost]
            covers = sorted(tied, key=lambda cover: -cover.weight)[:_MAX_COVERS]
        if index == len(words):
            return covers
        if words[index] == OOV_WORD:
            chart.setdefault(index + 1, []).extend(covers)
            continue
        parses = list(grammar.iter_parses(words, pauses, index))
        for parse in parses:
            chart.setdefault(parse.end_index, []).extend(
                _Cover(cover.unparsed, (*cover.parses, parse), cover.weight + parse.weight) for cover in covers
            )
        if parses and (parses[0].end_index == len(words) or words[parses[0].end_index] == OOV_WORD):
            continue  # Leaving this word unparsed cannot give a better cover.
        if not parses or words[index] not in grammar.quantity_words:
            chart.setdefault(index + 1, []).extend(
                cover._replace(unparsed=(*cover.unparsed, index)) for cover in covers
            )


def _may_change_answer(grammar: Grammar, words: Sequence[str], index: int, parses: Sequence[Parse]) -> bool:
    """Return whether an unparsed word is a numeral, or a word such as "dozen" that is adjacent to a parse."""
    if words[index] not in grammar.quantity_words:
        return False
    is_adjacent = any(index in (parse.start_index - 1, parse.end_index) for parse in parses)
    return is_adjacent or words[index] not in grammar.language.quantity_words


def _select_intended_parse(
    grammar: Grammar, parses: Sequence[Parse], corrections: Sequence[int], pauses: Sequence[float]
) -> Parse | None:
    """Return the last parse if it is the only one, or repeats or corrects the others; otherwise None."""
    last = parses[-1]
    if any(index >= last.end_index for index in corrections):
        return None
    for earlier, later in pairwise(parses):
        is_corrected = any(earlier.end_index <= index < later.start_index for index in corrections)
        # A correction of another length may replace only a part, as in "four five, no, six".
        has_valid_length = grammar.constraints.length and not grammar.find_violation(later)
        is_complete = len(earlier.answer) == len(later.answer) or has_valid_length
        is_repeated = earlier.answer == later.answer and not grammar.is_list and earlier.end_index < later.start_index
        if not (is_repeated or (is_corrected and is_complete)):
            return None
    # A valid answer that is repeated after a long pause is parsed as one answer that is too long.
    if grammar.find_violation(last) == "too-long" and len(entries := group_entries([last], pauses)) > 1:
        start, _, digits = entries[-1]
        numbers = tuple(number for number in last.numbers if number.start_index >= start)
        repetition = last._replace(start_index=start, answer=digits, numbers=numbers)
        if {entry.digits for entry in entries} == {digits} and not grammar.find_violation(repetition):
            return repetition
    return last
