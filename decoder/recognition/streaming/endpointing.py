"""Endpointing: the trailing silence that ends an utterance, given what its answer still lacks."""

from collections.abc import Sequence
from itertools import pairwise

from corpora import Seconds
from decoder.recognition.result import Result
from decoder.recognition.streaming.config import EndpointConfig
from lexicon import Grammar
from lexicon.grammar.interpretation import extract_transcript_digits

_CLOSED_FIELDS = ("yesno", "date", "expiry")
"""The fields whose complete answers cannot continue."""
_FIELD_KEY_COUNTS = {"yesno": 1, "date": 8, "expiry": 4, "time": 4}


def compute_endpoint_timeout(result: Result, grammar: Grammar, pause: Seconds, config: EndpointConfig) -> Seconds:
    """Return the trailing silence that ends the utterance whose tentative result is `result`.

    It is `pause` times one of the factors of `config`.
    """
    digits = result.digits or next((candidate.digits for candidate in result.alternatives), "")
    digits = result.answer if result.answer and grammar.field == "code" else digits
    max_length = grammar.constraints.max_length
    is_full = max_length is not None and len(digits) >= max_length
    if result.answer is None:
        if is_full and result.reason != "too-long":
            return config.default_factor * pause
        has_wrong_length = max_length or result.reason in ("too-short", "too-long", "not-allowed")
        return (config.max_factor if has_wrong_length else config.incomplete_factor) * pause
    if "?" in result.answer or _may_continue(result, grammar) or (max_length and not is_full):
        return config.incomplete_factor * pause
    # "Eighty" may yet become "eighty four".
    last_digits = grammar.language.extract_digits(result.words[-1].word)
    if not (is_full or grammar.field in _CLOSED_FIELDS) or (len(last_digits) > 1 and last_digits.endswith("0")):
        return config.default_factor * pause
    if grammar.constraints.luhn or grammar.constraints.values:
        return config.complete_factor * pause
    # Only the length validates the answer, so a pause like its internal ones must not end it.
    internal_pause = max((after.start - before.end for before, after in pairwise(result.words)), default=0.0)
    timeout = max(config.complete_factor * pause, config.internal_pause_margin * internal_pause)
    return min(timeout, config.incomplete_factor * pause)


def lacks_digits(words: Sequence[str], grammar: Grammar, config: EndpointConfig) -> bool:
    """Return whether the fast scorer's `words` are below the minimum length even if it missed some digits."""
    length = grammar.constraints.length
    if not length or length[0] < config.min_skip_length or grammar.field:
        return False
    return len(extract_transcript_digits(grammar, words)) < config.skip_digit_ratio * length[0]


def is_redundant(continuation: Result, previous: Result) -> bool:
    """Return whether speech just after the accepted answer `previous` adds nothing: "that's right", "thank you".

    Further digits after digits are never redundant, since they may be a second number or the rest of the first.
    """
    if previous.digits:
        return not continuation.accepted and continuation.reason in (None, "other-speech")
    return not continuation.accepted or continuation.answer == previous.answer


def _may_continue(result: Result, grammar: Grammar) -> bool:
    """Return whether it is a code of any length, a phone number without its area code, or an amount without cents."""
    if grammar.field == "code":
        return not grammar.constraints.max_length
    if grammar.field == "phone":
        return "e164" not in result.parts
    return grammar.field == "amount" and (result.answer or "").endswith(".00")


def has_all_keys(keys: str, grammar: Grammar) -> bool:
    """Return whether the DTMF entry `keys` has reached the maximum length of the constraints or the field."""
    max_length = grammar.constraints.max_length or _FIELD_KEY_COUNTS.get(grammar.field or "")
    if grammar.field == "expiry" and keys[2:4] == "20":  # The year may be keyed in full.
        max_length = 6
    return max_length is not None and len(keys) >= max_length
