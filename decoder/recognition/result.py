"""Recognition results, and the functions that build them."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from corpora import Seconds
from corpora.labels import TimedWord
from lexicon.grammar.constraints import Reason
from lexicon.grammar.fields.checks import FieldValue, parse_field_value
from lexicon.text import is_numeric_literal

_MAX_VALUE_LENGTH = 100


@dataclass(frozen=True)
class Word:
    """A recognised word or DTMF key. `variant` is its pronunciation, as phones separated by spaces."""

    word: str
    variant: str
    start: Seconds
    end: Seconds
    confidence: float
    channel: int = 0


@dataclass(frozen=True)
class Number:
    """One number of an answer, as a digit string that keeps its leading zeros and as a numeric value."""

    digits: str
    value: int | float | None
    """None if `digits` is not a numeric literal, or has over 100 characters and so is an identifier."""
    start: Seconds
    end: Seconds
    confidence: float
    channel: int = 0


@dataclass(frozen=True)
class Alternative:
    """A candidate answer. Its attributes have the same meanings as those of `Result`."""

    text: str
    digits: str
    confidence: float
    answer: str = ""


@dataclass(frozen=True)
class Refusal:
    """A rejected span of speech or key presses, with its best candidate."""

    reason: Reason
    text: str
    digits: str
    doubtful: tuple[int, ...]
    """The zero-based indices in `digits` at which competing hypotheses differ, and which are worth confirming."""
    start: Seconds
    end: Seconds
    confidence: float
    channel: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "doubtful", tuple(self.doubtful))


_RECORD_TYPES = {"numbers": Number, "words": Word, "alternatives": Alternative, "refused": Refusal}


@dataclass(frozen=True)
class Result:
    """The result for one recording, or for one utterance of a stream.

    Attributes:
        path: The name of the source.
        accepted: Whether there is an answer. If not, `text` and `digits` are empty and `answer` is None.
        text: The answer's words.
        digits: The answer's digit string.
        confidence: The calibrated probability that the best candidate is entirely correct.
        numbers: The answer's numbers, with their times.
        words: The answer's words, with their times.
        alternatives: The competing answers, best first. After a rejection, the best candidate is the first.
        error: The message if the source could not be processed.
        reason: The reason for a rejection. None if the answer was accepted or there was no input.
        answer: The answer in its grammar's normalized form.
        mode: Whether the input was speech or DTMF keys.
        refused: The rejected spans.
        field: The field, such as "date", whose format `answer` has.
        parts: The values of the grammar's tags and of the field's additional outputs, such as `currency`.
        transcript: All the words that were recognised, channel after channel, whether or not there is an answer.
            Hesitations are left out, and `<unk>` stands for speech outside the vocabulary.
    """

    path: str
    _: KW_ONLY
    accepted: bool = False
    text: str = ""
    digits: str = ""
    confidence: float = 0.0
    numbers: tuple[Number, ...] = ()
    words: tuple[Word, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
    error: str | None = None
    reason: Reason | None = None
    answer: str | None = None
    mode: Literal["voice", "keys"] = "voice"
    refused: tuple[Refusal, ...] = ()
    field: str | None = None
    parts: dict[str, str] = dataclasses.field(default_factory=dict, hash=False)
    transcript: str = ""

    @property
    def value(self) -> FieldValue:
        """A field's answer as a `bool`, `Decimal`, `date` or `time`, if no component of it is missing."""
        return parse_field_value(self.field, self.answer)

    @property
    def status(self) -> Literal["match", "no-match", "no-input"]:
        """The outcome in VoiceXML's terms."""
        if self.accepted:
            return "match"
        return "no-match" if self.reason else "no-input"

    @property
    def timed_words(self) -> list[TimedWord]:
        """The words in the form that label writers take."""
        return [TimedWord(word.word, word.start, word.end, word.confidence) for word in self.words]

    def to_json(self) -> dict[str, Any]:
        """Return the attributes and `status` as a JSON-serializable dictionary."""
        records = {name: tuple(dict(vars(item)) for item in getattr(self, name)) for name in _RECORD_TYPES}
        return {"path": self.path, "status": self.status} | vars(self) | records

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Result:
        """Rebuild a result from the output of `to_json`."""
        values = {name: value for name, value in stored.items() if name != "status"}
        values |= {name: tuple(record(**item) for item in stored[name]) for name, record in _RECORD_TYPES.items()}
        return cls(**values)


def build_result(
    path: str,
    candidates: Sequence[Alternative],
    *,
    reason: Reason | None = None,
    confidence: float | None = None,
    numbers: Iterable[Number] = (),
    words: Iterable[Word] = (),
    refused: Iterable[Refusal] = (),
    mode: Literal["voice", "keys"] = "voice",
    field: str | None = None,
    parts: Mapping[str, str] | None = None,
) -> Result:
    """Build the result of speech or key presses from its `candidates`, which come best first.

    Without a `reason` the first candidate is accepted; with one, all become alternatives. `confidence` defaults to the
    first candidate's. The other arguments become the attributes of `Result` with the same names.
    """
    best = candidates[0] if candidates and reason is None else None
    if confidence is None:
        confidence = candidates[0].confidence if candidates else 0.0
    return Result(
        path=path,
        accepted=best is not None,
        text=best.text if best else "",
        digits=best.digits if best else "",
        answer=best.answer if best else None,
        confidence=confidence,
        numbers=tuple(numbers),
        words=tuple(words),
        alternatives=tuple(candidates[1:] if best else candidates),
        reason=reason,
        mode=mode,
        refused=tuple(refused),
        field=field,
        parts=dict(parts or {}),
    )


def build_list_result(
    path: str,
    numbers: Sequence[Number],
    words: Sequence[Word],
    refused: Sequence[Refusal],
    *,
    reason: Reason | None,
    confidence: float,
) -> Result:
    """Build the result of numbers that were accepted one by one. It keeps them even if `reason` rejects the whole."""
    channels = sorted({word.channel for word in words})
    by_channel = ("".join(number.digits for number in numbers if number.channel == channel) for channel in channels)
    text, digits = " ".join(word.word for word in words), " ".join(by_channel).strip()
    confidence = round_probability(confidence)
    answer = digits if reason else digits or text
    candidates = [Alternative(text, digits, confidence, answer)] if reason is None or (words and not refused) else []
    return build_result(
        path, candidates, reason=reason, confidence=confidence, numbers=numbers, words=words, refused=refused
    )


def build_refusal(result: Result, reason: Reason) -> Refusal:
    """Convert an accepted `result` into a refusal over the span of its words."""
    first, last = result.words[0], result.words[-1]
    return Refusal(reason, result.text, result.digits, (), first.start, last.end, result.confidence, first.channel)


def parse_number_value(digits: str) -> int | float | None:
    """Return `Number.value` for a digit string."""
    if len(digits) > _MAX_VALUE_LENGTH or not is_numeric_literal(digits):
        return None
    return float(digits) if "." in digits else int(digits)


def round_probability(probability: float) -> float:
    """Round to the four decimal places that results report."""
    return round(float(probability), 4)
