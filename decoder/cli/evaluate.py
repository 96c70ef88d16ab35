"""The commands `evaluate` and `compare`."""

from enum import StrEnum
from operator import itemgetter
from pathlib import Path
from typing import Annotated

import typer

from decoder.cli import options
from decoder.cli.options import ReportFormat
from decoder.cli.output import exit_on_errors, print_info, print_json, print_line, print_table, track_progress
from decoder.cli.output_paths import check_outputs
from decoder.runtime import defaults

_RATE_COLUMNS = {
    "clips": "clips",
    "right": "right\n%",
    "wrong": "wrong\n%",
    "refused": "refused\n%",
    "digit_error": "digit\nerror %",
    "digit_error_interval": "95%\ninterval",
    "word_error": "word\nerror %",
    "oracle_word_error": "lattice\noracle %",
    "calibration_error": "ECE",
}
"""The column headings of `evaluate`'s table, by key in the JSON report."""


class Breakdown(StrEnum):
    """The values of `--by`."""

    set = "set"
    group = "group"
    speaker = "speaker"


@options.add_options(options.RECOGNIZER | options.POSTERIORS)
def evaluate(
    context: typer.Context,
    manifests: options.Manifests,
    by: Annotated[Breakdown, typer.Option(help="The level at which each set is broken down.")] = Breakdown.group,
    jobs: options.Jobs = 1,
    scheduler: options.Scheduler = None,
    format: ReportFormat = ReportFormat.text,
) -> None:
    """Measure digit and word error rates, and the shares of right, wrong and refused answers."""
    from decoder.evaluation.evaluate import evaluate
    from decoder.runtime.parallel import create_executor

    recognizer = options.build_scoring_recognizer(context)
    with create_executor(jobs, scheduler) as (worker_count, executor):
        evaluations = [
            evaluate(manifest, recognizer, jobs=worker_count, executor=executor, progress=track_progress)
            for manifest in manifests
        ]
    reports = [evaluation.to_json() for evaluation in evaluations]
    if format is ReportFormat.json:
        print_json(reports, indent=1)
    else:
        rows = []
        for report in reports:
            if bounds := report["digit_error_interval"]:
                report["digit_error_interval"] = "{:.1f}-{:.1f}".format(*bounds)
            rows.append((report["set"], *map(report.get, _RATE_COLUMNS)))
            if len(subsets := report.get(f"{by}s", {})) > 1:
                rows += [(f"  {name}", *map(rates.get, _RATE_COLUMNS)) for name, rates in subsets.items()]
        digit_errors = [report["digit_error"] for report in reports if report["digit_error"] is not None]
        if len(digit_errors) > 1:
            rows.append(("mean", *[""] * 4, sum(digit_errors) / len(digit_errors)))
        print_table(["set", *_RATE_COLUMNS.values()], rows)
        for report in reports:
            if report["numeral_f1"] is not None:
                print_line(f"{report['set']}: F1 over numeral words is {report['numeral_f1']:.3f}")
        if recognizer.reject:
            print_info("A refused number counts as deleted digits; --no-reject measures recognition alone.")
    exit_on_errors([problem for evaluation in evaluations for problem in evaluation.problems])


@options.add_options(options.POSTERIORS)
def compare(
    context: typer.Context,
    manifests: options.Manifests,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The output directory.")],
    grammar: options.Grammar = None,
    model: options.Model = defaults.MODEL,
    scorer: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME[,NAME...]", help="Scorers to decode with; repeat to compare several."),
    ] = None,
    lexicon: Annotated[
        list[str] | None, typer.Option(metavar="FILE|URL", help="A lexicon database or dictionary; may be repeated.")
    ] = None,
    prune: Annotated[
        list[float] | None,
        typer.Option(
            min=0, max=1, help=f"R3's pruning threshold ({defaults.PRUNE_THRESHOLD}); repeat to compare several."
        ),
    ] = None,
    rule: Annotated[
        list[str] | None, typer.Option(metavar="MODULE:NAME", help="A custom rule to add to R0-R3; may be repeated.")
    ] = None,
    max_normalize: options.MaxNormalize = False,
    nested: Annotated[
        bool, typer.Option("--nested", help="Also prune each lexicon to 1.3, 1.9 and 3.1 variants per word.")
    ] = False,
    split: Annotated[
        bool, typer.Option("--split", help="Also test speaker subsets S1, S2 and S3, of increasing variability.")
    ] = False,
    embed_audio: Annotated[
        bool, typer.Option("--embed-audio", help="Embed in the report the recordings on which the rules disagree.")
    ] = False,
    jobs: options.Jobs = 1,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Compare the decision rules on each test set, and write results.json, variants.csv and report.html."""
    from decoder.evaluation.compare import OUTPUT_FILES, compare
    from decoder.runtime.parallel import create_executor
    from lexicon import CustomRule

    posteriors = options.load_posteriors(context)
    custom_rules = [resolved for resolved in map(options.resolve_rule, rule or ()) if isinstance(resolved, CustomRule)]
    check_outputs(context, [out / name for name in OUTPUT_FILES])
    with create_executor(jobs, scheduler) as (worker_count, executor):
        comparison = compare(
            manifests,
            out,
            grammar=grammar,
            model=model,
            scorers=[*(scorer or ()), *([posteriors] if posteriors else ())] or [None],
            rules=custom_rules,
            embed_audio=embed_audio,
            lexicons=lexicon or [None],
            prunes=prune or [defaults.PRUNE_THRESHOLD],
            max_normalize=max_normalize,
            nested=nested,
            split=split,
            overwrite=overwrite,
            jobs=worker_count,
            executor=executor,
            progress=track_progress,
        )
    rows = map(itemgetter("set", "scorer", "lexicon", "label", "verdict", "digit_error"), comparison.records)
    print_table(["set", "scorer", "lexicon", "rule", "against R0", "digit error %"], rows, text_columns=5)
    if comparison.records and not comparison.problems:
        print_info(f"Wrote {out / 'results.json'} and {out / 'report.html'}.")
    exit_on_errors(comparison.problems)
