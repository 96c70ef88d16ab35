"""The commands under `stops`."""

from collections import defaultdict
from enum import StrEnum
from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from decoder.cli import options
from decoder.cli.options import ReportFormat
from decoder.cli.output import exit_on_errors, print_info, print_json, print_line, print_table
from decoder.cli.output_paths import check_outputs, confirm_writable, iter_label_files, plan_output_files
from decoder.runtime import defaults

app = typer.Typer(name="stops", help="Measure and classify stop consonants.", no_args_is_help=True)

ClassifierFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The output of `stops fit`. Default: the shipped English one.")
]
Text = Annotated[str | None, typer.Option(help="The transcript, if the audio has no phone label file.")]


class MeasureFormat(StrEnum):
    """The values of `--format` for `stops measure`."""

    csv = "csv"
    jsonl = "jsonl"
    textgrid = "textgrid"


@app.command()
@options.add_options(options.SEGMENTER)
def measure(
    context: typer.Context,
    inputs: options.Recordings,
    text: Text = None,
    classifiers: ClassifierFile = None,
    jobs: options.Jobs = 1,
    format: Annotated[MeasureFormat, typer.Option(case_sensitive=False, help="The output format.")] = MeasureFormat.csv,
    out: options.OutputDirectory = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Report each stop's landmarks, acoustic measures and class, with the rules that fired."""
    from corpora.audio import measure_duration
    from corpora.labels import merge_speaker_tiers, write_textgrid
    from decoder.output.formats import format_csv_row
    from decoder.phonetics.stops.classifiers import StopClassifiers
    from decoder.phonetics.stops.output import COLUMNS, build_stop_rows, build_stop_tiers
    from decoder.phonetics.stops.tokens import find_stops

    options.check_output_directory(out, format is MeasureFormat.textgrid)
    segmenter, utterances = options.build_segmenter(context), options.read_utterances(inputs, text)
    stop_classifiers = StopClassifiers.load(classifiers)
    files = plan_output_files(context, utterances, out, ".TextGrid", iter_label_files(utterances)) if out else {}
    stops = find_stops(segmenter, utterances, stop_classifiers.network)
    if format is MeasureFormat.textgrid:
        stops_by_path = defaultdict(list)
        for stop in stops:
            stops_by_path[stop.path].append(stop)
        for name, recording_stops in stops_by_path.items():
            turns = groupby(recording_stops, lambda stop: stop.speaker)
            tiers = [(speaker, build_stop_tiers(list(turn), stop_classifiers)) for speaker, turn in turns]
            if confirm_writable(files[name], has_failures=bool(segmenter.errors)):
                write_textgrid(files[name], merge_speaker_tiers(tiers), measure_duration(name))
    elif format is MeasureFormat.csv:
        lines = [format_csv_row(row.values()) for row in build_stop_rows(stops, stop_classifiers)]
        print(format_csv_row(COLUMNS), *lines, sep="\n")
    else:
        for row in build_stop_rows(stops, stop_classifiers):
            print_json(row)
    exit_on_errors(segmenter.errors, segmenter.skipped)


@app.command()
@options.add_options(options.SEGMENTER)
def draw(
    context: typer.Context,
    audio: Annotated[Path, typer.Argument(metavar="AUDIO", help="An audio file.")],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A .png, .svg or .pdf file.")],
    at: Annotated[float, typer.Option(metavar="SECONDS", help="Plot the stop nearest to this time.")] = 0.0,
    text: Text = None,
    classifiers: ClassifierFile = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Plot one stop with its landmarks."""
    from corpora import read_audio
    from decoder.phonetics.stops.classifiers import StopClassifiers
    from decoder.phonetics.stops.output import draw_stop
    from decoder.phonetics.stops.tokens import find_stops

    utterances = options.read_utterances([audio], text)
    check_outputs(context, [out], utterances, iter_label_files(utterances))
    stop_classifiers = StopClassifiers.load(classifiers)
    stops = find_stops(options.build_segmenter(context), utterances, stop_classifiers.network)
    exit_on_errors([] if stops else [f"{audio}: no stop consonant was found"])
    nearest = min(stops, key=lambda stop: abs(stop.release - at))
    draw_stop(nearest, read_audio(nearest.path), stop_classifiers, out)


@app.command()
@options.add_options(options.SEGMENTER)
def fit(
    context: typer.Context,
    inputs: options.Manifests,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The output file for the thresholds and weights.")],
    jobs: options.Jobs = defaults.CPU_COUNT,
    overwrite: options.Overwrite = False,
) -> None:
    """Fit the rules' thresholds and the learned classifiers to a training set."""
    from decoder.phonetics.stops.classifiers import StopClassifiers
    from decoder.phonetics.stops.tokens import find_stops

    utterances = options.read_utterances(inputs)
    check_outputs(context, [out], utterances, iter_label_files(utterances))
    segmenter = options.build_segmenter(context)
    stops = find_stops(segmenter.for_training(), utterances)
    stop_classifiers = StopClassifiers.fit(stops)
    stop_classifiers.save(out)
    print_table(["threshold", "value"], stop_classifiers.rules.list_thresholds())
    print_line(f"Wrote {out}, from {len(stops)} stops.")
    exit_on_errors(segmenter.errors, segmenter.skipped)


@app.command()
@options.add_options(options.SEGMENTER)
def evaluate(
    context: typer.Context,
    train: Annotated[Path, typer.Option(metavar="MANIFEST", help="The training set.")],
    test: options.TestSet,
    jobs: options.Jobs = defaults.CPU_COUNT,
    format: ReportFormat = ReportFormat.text,
) -> None:
    """Report each classifier's accuracy on voicing, place of articulation, and the six stops."""
    from decoder.phonetics.stops.evaluation import evaluate_stops
    from decoder.phonetics.stops.tokens import find_stops

    segmenter = options.build_segmenter(context)
    train_stops = find_stops(segmenter.for_training(), train)
    report = evaluate_stops(train_stops, find_stops(segmenter, test))
    if format is ReportFormat.json:
        print_json(report, indent=1)
    else:
        keys = ("voicing", "place", "overall", "cross_validation")
        rows = [(name, *(rates[key] for key in keys)) for name, rates in report["classifiers"].items()]
        print_table(["classifier", "voicing %", "place %", "all six %", "all six, cross-validated %"], rows)
        print(f"{report['stops']} stops. Cross-validation on {report['train_stops']} others chose `{report['best']}`.")
    if overlap := report["shared_speakers"]:
        print_info(f"{len(overlap)} speakers are in both sets, which inflates the fitted classifiers' accuracy.")
    exit_on_errors(segmenter.errors, segmenter.skipped)
