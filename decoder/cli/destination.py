"""Writing recognition results to standard output, one file, or one file per recording."""

import json
import sys
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from typer import Context

from decoder.cli.options import check_output_directory
from decoder.cli.output import format_line, print_error, print_info
from decoder.cli.output_paths import check_outputs, confirm_writable, plan_output_files, write_text
from decoder.runtime.journal import is_journal

if TYPE_CHECKING:
    from corpora import Utterance
    from decoder.recognition.result import Result


class ResultFormat(StrEnum):
    """The values of `--format` for recognition results."""

    text = "text"
    jsonl = "jsonl"
    csv = "csv"
    ctm = "ctm"
    srt = "srt"
    textgrid = "textgrid"


PER_RECORDING_SUFFIXES = {ResultFormat.srt: ".srt", ResultFormat.textgrid: ".TextGrid"}
"""The file suffix of each format that has one file per recording."""


class ResultWriter:
    """A writer of results in one format. The constructor checks the output paths, before any work is done.

    Attributes:
        journal: The file from which an interrupted batch resumes; None if the output is a stream.
    """

    def __init__(
        self, context: Context, format: ResultFormat, out: Path | None = None, utterances: Sequence[Utterance] = ()
    ):
        from corpora.atomic_write import is_stream

        self._format, self._out, self._utterances = format, out, utterances
        self._has_audio = context.command.name != "rescore" and not context.params.get("posteriors")
        self._failed_paths: set[str] = set()
        self._is_complete = True
        self._files: dict[str, Path] = {}
        self.journal: Path | None = None
        suffix, recording_count = PER_RECORDING_SUFFIXES.get(format), len({utterance.path for utterance in utterances})
        if suffix and (out or format is ResultFormat.textgrid or recording_count > 1):
            check_output_directory(out, is_required=True)
            assert out
            self._files, self.journal = plan_output_files(context, utterances, out, suffix), out / ".partial"
        elif out and not is_stream(out):
            check_outputs(context, [out], utterances)
            self.journal = out.with_name(f"{out.name}.partial")
        if self.journal and self.journal.exists() and is_journal(self.journal):
            print_info(f"Resuming from {self.journal}.")

    def write(self, results: Iterable[Result]) -> int:
        """Write `results` and return the exit status. If a file is not replaced, the journal keeps its results."""
        results = self._report_errors(results)
        if self._format in PER_RECORDING_SUFFIXES:
            self._write_per_recording(results)
        elif self._out:
            text = "".join(f"{line}\n" for line in self._format_lines(results))
            self._is_complete = confirm_writable(self._out, has_failures=bool(self._failed_paths))
            if self._is_complete:
                write_text(self._out, text)
        else:
            for line in self._format_lines(results):
                print(line, flush=True)
        if self.journal and self._is_complete and is_journal(self.journal):
            self.journal.unlink(missing_ok=True)
        return int(bool(self._failed_paths))

    def _report_errors(self, results: Iterable[Result]) -> Iterator[Result]:
        for result in results:
            if result.error:
                self._failed_paths.add(result.path)
                print_error(result.error)
            yield result

    def _pair_with_utterances(self, results: Iterable[Result]) -> Iterator[tuple[Utterance, Result]]:
        """Pair results with utterances in order. Live audio and an unreadable corpus get a placeholder utterance."""
        from corpora import Utterance

        pending = deque(self._utterances)
        for result in results:
            is_listed = pending and str(pending[0].path) == result.path
            yield pending.popleft() if is_listed else Utterance(Path(result.path)), result

    def _format_lines(self, results: Iterable[Result]) -> Iterator[str]:
        from corpora.labels import sort_ctm_lines
        from decoder.output import formats

        if self._format is ResultFormat.ctm:
            formatter = formats.CtmFormatter(self._utterances)
            lines = (line for pair in self._pair_with_utterances(results) for line in formatter.format_result(*pair))
            yield from sort_ctm_lines(lines) if self._utterances else lines  # Live results arrive in time order.
            return
        if self._format is ResultFormat.csv:
            yield formats.CSV_HEADER
        for result in results:
            if self._format is ResultFormat.jsonl:
                yield json.dumps(result.to_json(), ensure_ascii=False)
            elif self._format is ResultFormat.csv:
                yield formats.format_csv_result(result)
            elif not result.error:
                yield format_line(result.path, format_answer(result), result.text, f"{result.confidence:.2f}")

    def _write_per_recording(self, results: Iterable[Result]) -> None:
        from corpora.audio import measure_duration
        from decoder.output import formats

        pairs_by_path = defaultdict(list)
        for utterance, result in self._pair_with_utterances(results):
            if not result.error:
                pairs_by_path[result.path].append((utterance, result))
        for path, pairs in pairs_by_path.items():
            if self._out and not confirm_writable(self._files[path], has_failures=path in self._failed_paths):
                self._is_complete = False
            elif self._format is ResultFormat.textgrid:
                duration = measure_duration(path) if self._has_audio and Path(path).is_file() else 0
                formats.write_result_textgrid(self._files[path], pairs, duration)
            elif self._out:
                write_text(self._files[path], formats.format_srt(result for _, result in pairs))
            else:
                sys.stdout.write(formats.format_srt(result for _, result in pairs))


def format_answer(result: Result) -> str:
    """Return a field's answer; or the numbers, with "?" for each rejected segment; or the reason for having none."""
    if result.answer and (result.field or not result.numbers):
        return result.answer
    entries = [(number.start, number.digits) for number in result.numbers]
    entries += [(segment.start, "?") for segment in result.refused if result.numbers]
    text = " ".join(digits for _, digits in sorted(entries, key=lambda entry: entry[0]))
    return text or f"(no number: {result.reason or result.status})"
