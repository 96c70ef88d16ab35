"""DTMF key presses as answers. As in VoiceXML, # terminates an entry and * is a decimal point."""

from collections.abc import Sequence
from dataclasses import replace

from corpora import Seconds
from decoder.features.dtmf import DtmfEvent, EchoFilter
from decoder.recognition.result import (
    Alternative,
    Number,
    Refusal,
    Result,
    Word,
    build_refusal,
    build_result,
    parse_number_value,
)
from lexicon import Grammar

TERMINATOR_KEY = "#"
INTERDIGIT_TIMEOUT: Seconds = 4.0
"""An interval of this length without a key press also ends an entry."""


def merge_dtmf_results(voice: Result, events: Sequence[DtmfEvent], grammar: Grammar) -> Result:
    """Combine the speech result `voice` with the same recording's key presses. A lone # only terminates speech."""
    echo_filter = EchoFilter()
    events = [event for event in events if not echo_filter.is_echo(event)]
    entries = [parse_dtmf_entry(voice.path, entry, grammar) for entry in _split_entries(events, grammar)]
    if not entries:
        return parse_dtmf_entry(voice.path, events, grammar) if events and voice.status == "no-input" else voice
    if grammar.is_spotting or (grammar.is_list and not voice.accepted and all(entry.accepted for entry in entries)):
        return _concatenate_results([voice, *entries])
    accepted = [result for result in (voice, *entries) if result.accepted]
    if len({result.answer for result in accepted}) > 1:
        refused = [build_refusal(result, "several-answers") for result in accepted]
        result = build_result(voice.path, [], reason="several-answers", mode="keys", refused=refused)
        return replace(result, refused=_sort_refusals([result, voice, *entries]))
    # A later entry supersedes an earlier one.
    result = entries[-1] if entries[-1].accepted or not voice.accepted else voice
    return replace(result, refused=_sort_refusals([voice, *entries]))


def parse_dtmf_entry(name: str, events: Sequence[DtmfEvent], grammar: Grammar) -> Result:
    """Parse one non-empty entry under `grammar`. Each key becomes a word of the result, whose `path` is `name`."""
    words = tuple(Word(key, "", start, end, 1.0, channel) for key, start, end, channel, _ in events)
    keys = "".join(word.word for word in words).rstrip(TERMINATOR_KEY)
    parse = grammar.parse_dtmf(keys)
    reason = grammar.find_violation(parse) if keys else "too-short"
    start, end, channel = words[0].start, words[-1].end, words[0].channel
    candidates = [Alternative(keys, parse.digits, 0.0 if reason else 1.0, parse.answer)]
    if reason:
        refusal = Refusal(reason, keys, parse.digits, (), start, end, 0.0, channel)
        return build_result(name, candidates, reason=reason, mode="keys", refused=[refusal])
    numbers = [Number(span.digits, parse_number_value(span.digits), start, end, 1.0, channel) for span in parse.numbers]
    parts = dict(parse.parts)
    return build_result(name, candidates, numbers=numbers, words=words, mode="keys", field=parse.field, parts=parts)


def _split_entries(events: Sequence[DtmfEvent], grammar: Grammar) -> list[list[DtmfEvent]]:
    """Split `events` into entries, in time order. The same keys at the same time on another channel are an echo."""
    runs: list[list[DtmfEvent]] = []
    for event in sorted(events, key=lambda event: event.channel):
        previous = runs[-1][-1] if runs else None
        has_timed_out = previous and grammar.is_list and event.start - previous.end >= INTERDIGIT_TIMEOUT
        if not previous or previous.key == TERMINATOR_KEY or previous.channel != event.channel or has_timed_out:
            runs.append([])
        runs[-1].append(event)
    entries: list[list[DtmfEvent]] = []
    for run in sorted(runs, key=lambda run: run[0].start):
        keys = [event.key for event in run]
        is_echo = entries and run[0].start < entries[-1][-1].end and keys == [event.key for event in entries[-1]]
        if keys != [TERMINATOR_KEY] and not is_echo:
            entries.append(run)
    return entries


def _concatenate_results(results: Sequence[Result]) -> Result:
    """Merge the accepted `results` into one list of numbers, in time order."""
    accepted, refused = [result for result in results if result.accepted], _sort_refusals(results)
    if not accepted:
        return replace(results[-1], refused=refused)
    numbers = sorted((number for result in accepted for number in result.numbers), key=lambda number: number.start)
    words = sorted((word for result in accepted for word in result.words), key=lambda word: word.start)
    digits, first = "".join(number.digits for number in numbers), accepted[0]
    candidate = Alternative(" ".join(result.text for result in accepted), digits, first.confidence, digits)
    return build_result(first.path, [candidate], numbers=numbers, words=words, mode=first.mode, refused=refused)


def _sort_refusals(results: Sequence[Result]) -> tuple[Refusal, ...]:
    refusals = (refusal for result in results for refusal in result.refused)
    return tuple(sorted(refusals, key=lambda refusal: refusal.start))
