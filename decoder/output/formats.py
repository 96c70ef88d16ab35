"""Recognition results as CSV, CTM, SRT and TextGrid."""

import csv
import io
import os
import re
from collections import Counter, UserString, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count
from pathlib import Path

from corpora import Seconds, Utterance
from corpora.labels import Label, TimedWord, format_ctm_lines, merge_speaker_tiers, write_textgrid
from decoder.recognition.result import Result

CSV_HEADER = (
    "path,accepted,digits,text,confidence,start,end,error,status,reason,answer,mode,channels,refused,transcript"
)
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def format_csv_row(cells: Iterable[object]) -> str:
    """Format one CSV row, prefixing an apostrophe to each string that a spreadsheet would evaluate as a formula."""
    line = io.StringIO()
    escaped = ("'" + cell if isinstance(cell, str) and cell.startswith(_FORMULA_PREFIXES) else cell for cell in cells)
    csv.writer(line).writerow(escaped)
    return line.getvalue().removesuffix("\r\n")


def format_csv_result(result: Result) -> str:
    """Format a result as a row under `CSV_HEADER`. Several numbers, and their channels, are separated by spaces."""
    digits = " ".join(number.digits for number in result.numbers) if len(result.numbers) > 1 else result.digits
    answer = digits if result.answer == result.digits else result.answer or ""
    start = min((word.start for word in result.words), default="")
    end = max((word.end for word in result.words), default="")
    channels = " ".join(str(number.channel) for number in result.numbers)
    refused = "; ".join(f"{refusal.start:.2f}-{refusal.end:.2f} {refusal.reason}" for refusal in result.refused)
    recognition = result.path, str(result.accepted).lower(), _escape_digits(digits), result.text, result.confidence
    decision = result.status, result.reason or "", _escape_digits(answer), result.mode, channels, refused
    return format_csv_row([*recognition, start, end, result.error or "", *decision, result.transcript])


def _escape_digits(digits: str) -> object:
    """Mark a digit string as text if a spreadsheet would round it or strip its leading zeros."""
    if re.match(r"0[\d. ]", digits) or (len(digits) > 15 and " " not in digits):
        return "'" + digits
    # A negative number is not a formula, and `UserString` exempts it from `format_csv_row`'s escaping.
    return UserString(digits) if re.fullmatch(r"-[\d.]+", digits) else digits


class CtmFormatter:
    """A formatter of CTM lines that gives each recording of `utterances` a unique name.

    The name is the corpus's, or the file's stem with as much of its path as distinguishes it. NIST's tools compare
    names without case, and allow only letters, digits, `-` and `_` in them.
    """

    def __init__(self, utterances: Sequence[Utterance]) -> None:
        absolute_paths = {item.path: Path(os.path.normpath(item.path.absolute())) for item in utterances}
        paths_by_stem, names = defaultdict(set), {}
        for path in absolute_paths.values():
            paths_by_stem[path.stem].add(path)
        for paths in paths_by_stem.values():
            root = os.path.commonpath([path.parent for path in paths])
            stem_counts = Counter(path.with_suffix("") for path in paths)
            for path in paths:
                unique_path = path if stem_counts[path.with_suffix("")] > 1 else path.with_suffix("")
                names[path] = re.sub(r"[^\w-]", "_", str(unique_path.relative_to(root)))
        used_names: set[str] = set()
        for path, name in sorted(names.items()):
            candidates = chain([name], (f"{name}-{number}" for number in count(2)))
            names[path] = next(candidate for candidate in candidates if candidate.lower() not in used_names)
            used_names.add(names[path].lower())
        self._names = {path: names[absolute_path] for path, absolute_path in absolute_paths.items()}

    def format_words(self, utterance: Utterance, words: Iterable[TimedWord], channel: int) -> list[str]:
        """Return one line per word. `channel` is zero-based, and is written one-based."""
        name, side = utterance.nist_id or (self._names.get(utterance.path, utterance.path.stem), str(channel + 1))
        return format_ctm_lines(name, words, side)

    def format_result(self, utterance: Utterance, result: Result) -> Iterator[str]:
        """Yield one line per word of `result`, grouped by channel."""
        for channel in sorted({word.channel for word in result.words}):
            pairs = zip(result.words, result.timed_words, strict=True)
            words = (timed for word, timed in pairs if word.channel == channel)
            yield from self.format_words(utterance, words, channel)


def format_srt(results: Iterable[Result]) -> str:
    """Format one SRT subtitle per number, prefixed with its channel if there are several channels."""
    numbers = sorted((number for result in results for number in result.numbers), key=lambda number: number.start)
    prefix = "[channel {}] " if len({number.channel for number in numbers}) > 1 else ""
    return "".join(
        f"{index}\n{_format_timestamp(number.start)} --> {_format_timestamp(number.end)}\n"
        f"{prefix.format(number.channel)}{number.digits}\n\n"
        for index, number in enumerate(numbers, 1)
    )


def _format_timestamp(time: Seconds) -> str:
    minutes, milliseconds = divmod(round(1000 * time), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds // 1000:02},{milliseconds % 1000:03}"


def write_result_textgrid(path: Path, results: Iterable[tuple[Utterance, Result]], duration: Seconds) -> None:
    """Write the results of one recording's utterances, with number, word and variant tiers per speaker or channel."""
    parts = []
    for utterance, result in results:
        channels = sorted({word.channel for word in result.words})
        for channel in channels:
            numbers = [number for number in result.numbers if number.channel == channel]
            words = [word for word in result.words if word.channel == channel]
            tiers = {
                "numbers": [Label(number.start, number.end, number.digits) for number in numbers],
                "words": [Label(word.start, word.end, word.word) for word in words],
                "variants": [Label(word.start, word.end, word.variant) for word in words],
            }
            speaker = utterance.speaker if len(channels) == 1 else None
            parts.append((speaker or f"channel {channel}", tiers))
    write_textgrid(path, merge_speaker_tiers(parts) or {"numbers": [], "words": [], "variants": []}, duration)
