"""The command `align`."""

import sys
from collections import defaultdict
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from decoder.cli import options
from decoder.cli.output import print_error, print_info, print_json, print_line, track_progress
from decoder.cli.output_paths import confirm_writable, plan_output_files
from decoder.runtime import defaults


class AlignmentFormat(StrEnum):
    """The values of `--format` for alignments."""

    text = "text"
    jsonl = "jsonl"
    ctm = "ctm"
    textgrid = "textgrid"


def align(
    context: typer.Context,
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="A corpus, or an audio file with --text.")],
    text: Annotated[str | None, typer.Option(help="The transcript of the audio file.")] = None,
    model: options.Model = defaults.MODEL,
    scorer: Annotated[str | None, typer.Option(metavar="NAME", help="The acoustic scorer.")] = None,
    lexicon: options.Lexicon = None,
    jobs: options.Jobs = 1,
    format: Annotated[
        AlignmentFormat, typer.Option(case_sensitive=False, help="The output format.")
    ] = AlignmentFormat.text,
    out: options.OutputDirectory = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Force-align transcripts: the times and pronunciation variant of each word."""
    from corpora import read_corpus
    from corpora.audio import measure_duration
    from corpora.labels import Label, TimedWord, merge_speaker_tiers, sort_ctm_lines, write_textgrid
    from decoder.output.formats import CtmFormatter
    from decoder.recognition.aligner import Aligner

    options.check_output_directory(out, format is AlignmentFormat.textgrid)
    utterances = read_corpus(source, need_text=True) if text is None else options.read_utterances([source], text)
    files = plan_output_files(context, utterances, out, ".TextGrid") if out else {}
    results = Aligner(model=model, scorer=scorer, lexicon=lexicon).align_all(utterances, jobs=jobs)
    failed_paths, ctm_lines = set(), []
    ctm_formatter, tiers_by_path = CtmFormatter(utterances), defaultdict(list)
    prints_to_terminal = sys.stdout.isatty() and not out
    tracked_results = results if prints_to_terminal else track_progress(results, "Aligning", len(utterances))
    for utterance, result in zip(utterances, tracked_results, strict=True):
        if result.error:
            failed_paths.add(result.path)
            print_error(result.error)
        elif not result.fits:
            print_info(f"{utterance.origin or result.path}: the recording does not sound like its transcript")
        if format is AlignmentFormat.jsonl:
            print_json(asdict(result))
        elif format is AlignmentFormat.ctm:
            words = (TimedWord(word.word, word.start, word.end) for word in result.words)
            ctm_lines += ctm_formatter.format_words(utterance, words, utterance.channel or 0)
        elif format is AlignmentFormat.text:
            for word in result.words:
                times = f"{word.start:.2f}", f"{word.end:.2f}"
                print_line(result.path, *times, word.word, word.variant, f"{word.fit:.2f}")
        elif not result.error:
            phones = [Label(phone.start, phone.end, phone.phone) for word in result.words for phone in word.phones]
            tiers = {"words": [Label(word.start, word.end, word.word) for word in result.words], "phones": phones}
            tiers_by_path[result.path].append((utterance.speaker or f"channel {utterance.channel or 0}", tiers))
    sys.stdout.writelines(f"{line}\n" for line in sort_ctm_lines(ctm_lines))
    for path, speaker_tiers in tiers_by_path.items():
        if confirm_writable(files[path], has_failures=path in failed_paths):
            write_textgrid(files[path], merge_speaker_tiers(speaker_tiers), measure_duration(path))
    raise typer.Exit(int(bool(failed_paths)))
