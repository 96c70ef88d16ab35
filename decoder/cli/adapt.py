"""The command `adapt`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from decoder.cli import options
from decoder.cli.output import exit_on_errors, print_info, print_table, track_progress
from decoder.runtime import defaults

if TYPE_CHECKING:
    from decoder.adaptation.adapt import AdaptationReport

_MAX_TABLE_ROWS = 15


def adapt(
    manifest: Annotated[
        Path, typer.Argument(metavar="MANIFEST", help="A manifest, or a directory of untranscribed audio.")
    ],
    lexicon: options.WritableLexicon,
    model: options.Model = defaults.MODEL,
    scorer: options.Scorer = None,
    grammar: options.Grammar = None,
    speaker: options.Speaker = None,
    group: options.Group = None,
    variants: Annotated[bool, typer.Option(help="Estimate pronunciation and pause probabilities.")] = True,
    discover: Annotated[bool, typer.Option(help="Discover pronunciation variants that the lexicon lacks.")] = True,
    acoustic: Annotated[bool, typer.Option(help="Fit an acoustic transform for each speaker.")] = True,
    rewrites: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Phonological rewrite rules to use instead of the language's.")
    ] = None,
    test: Annotated[
        list[Path] | None,
        typer.Option(metavar="MANIFEST", help="A test set to score before and after; may be repeated."),
    ] = None,
    jobs: options.Jobs = defaults.CPU_COUNT,
    scheduler: options.Scheduler = None,
) -> None:
    """Adapt the pronunciation probabilities and acoustic scores to new speakers."""
    from decoder.adaptation.adapt import adapt
    from decoder.runtime.parallel import create_executor

    # On one machine threads are faster than processes here, because the acoustic scores are costly to serialise.
    with create_executor(1, scheduler) as (worker_count, executor):
        report = adapt(
            manifest,
            lexicon,
            model=model,
            scorer=scorer,
            grammar=grammar,
            speaker=speaker,
            group=group,
            variants=variants,
            discover=discover,
            acoustic=acoustic,
            rewrites=rewrites,
            tests=test or (),
            jobs=max(jobs, worker_count),
            executor=executor,
            progress=track_progress,
        )
    for reason in report.skipped:
        print_info(f"skipped: {reason}")
    if report.duplicate_count:
        print(f"{report.duplicate_count} recordings had been learned from already, and were not counted again.")
    if report.run is not None:
        _print_changes(report)
    _print_checks(report)
    if report.refusal:
        exit_on_errors([f"{manifest}: nothing was stored: {report.refusal}"])
    elif report.run is None and not report.duplicate_count:
        exit_on_errors([f"{manifest}: no recording could be learned from"])


def _print_changes(report: AdaptationReport) -> None:
    print(f"Run {report.run} learned from {report.recording_count} recordings", end=" ")
    print(f"({report.seconds / 60:.1f} minutes) of {report.speaker_count} speakers.", end=" ")
    print("`soundscheme lexicon undo` reverts it.")
    if report.new_variants:
        print(f"\n{len(report.new_variants)} new variants:")
        rows = [(variant.word, variant.pronunciation, variant.source) for variant in report.new_variants]
        print_table(["word", "variant", "source"], rows[:_MAX_TABLE_ROWS], text_columns=3)
    if report.shifts:
        print("\nThe variants whose probability rose most:")
        gains = [
            (key.speaker or key.group or "anyone", variant.word, variant.pronunciation, before, after)
            for key, variant, before, after in report.shifts
        ]
        print_table(["for", "word", "variant", "before", "after"], gains[:_MAX_TABLE_ROWS], text_columns=3)
    if not report.shared:
        print("\nOther speakers would have got worse, so what was learned from each speaker applies to them alone.")


def _print_checks(report: AdaptationReport) -> None:
    rows = [
        (check.name, check.verdict, *check[1:4], check.interval and "{:+.1f} to {:+.1f}".format(*check.interval))
        for check in report.checks
    ]
    if rows:
        print("\nError on speech that was not learned from:")
        print_table(["on", "the change is", "count", "before %", "after %", "95% interval"], rows, text_columns=2)
    elif report.run is not None:
        print("There were too few transcribed numbers to hold any out and measure the change.")
