"""The command `teach`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from decoder.cli import options
from decoder.cli.output import exit_on_errors, print_info, print_table, track_progress
from decoder.runtime import defaults

if TYPE_CHECKING:
    from decoder.adaptation.teach import TeachingReport


def teach(
    manifest: Annotated[
        Path,
        typer.Argument(metavar="MANIFEST", help="A manifest with path and text, and optionally speaker and digits."),
    ],
    lexicon: options.WritableLexicon,
    model: options.Model = defaults.MODEL,
    scorer: options.Scorer = None,
    speaker: options.Speaker = None,
    group: options.Group = None,
    acoustic: Annotated[bool, typer.Option(help="Adapt the acoustic scores to the taught words.")] = True,
    jobs: options.Jobs = defaults.CPU_COUNT,
) -> None:
    """Learn new words, in any language, from recordings. Recognise them with --grammar taught."""
    from decoder.adaptation.teach import teach

    report = teach(
        manifest,
        lexicon,
        model=model,
        scorer=scorer,
        speaker=speaker,
        group=group,
        acoustic=acoustic,
        jobs=jobs,
        progress=track_progress,
    )
    for reason in report.skipped:
        print_info(f"skipped: {reason}")
    if report.duplicate_count:
        print(f"{report.duplicate_count} recordings had been learned from already, and were not counted again.")
    if report.words:
        _print_words(report)
    elif report.run is not None:
        print(f"Run {report.run} changed what the words stand for.")
    elif not report.duplicate_count:
        exit_on_errors([f"{manifest}: no recording could be learned from"])


def _print_words(report: TeachingReport) -> None:
    print(f"Run {report.run} taught {len(report.words)} words from {report.recording_count} recordings", end=" ")
    print(f"of {report.speaker_count} speakers. `--grammar taught` recognises them.\n")
    rows = []
    for entry in report.words:
        counts = len(entry.variants), entry.token_count, entry.miss_count
        rows.append((entry.word, entry.digits, entry.variants[0].pronunciation, *counts))
    print_table(["word", "digits", "pronunciation", "variants", "tokens", "held-out errors"], rows, text_columns=3)
    if undersampled := [entry.word for entry in report.words if entry.needs_more_tokens]:
        print(f"\nThese words need more recordings, preferably from other speakers: {', '.join(undersampled)}")
    for (word, other_word), rate in report.confusable_pairs:
        print(f"Confusable: {word} and {other_word}, with an expected confusion rate of {rate:.0%}.")
