"""The commands under `phones`."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from decoder.cli import options
from decoder.cli.options import ReportFormat
from decoder.cli.output import exit_on_errors, print_info, print_json, print_line, print_table
from decoder.cli.output_paths import check_outputs, confirm_writable, iter_label_files, plan_output_files

if TYPE_CHECKING:
    from decoder.phonetics.confusions import ConfusionMatrix

app = typer.Typer(name="phones", help="Recognise and classify phones, and describe speakers.", no_args_is_help=True)
_MAX_CONFUSED_PAIRS = 10


@app.command()
@options.add_options(options.SEGMENTER)
def recognize(
    context: typer.Context,
    inputs: options.Recordings,
    scorer: options.Scorer = None,
    jobs: options.Jobs = 1,
    format: ReportFormat = ReportFormat.text,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write a TextGrid for each recording.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Recognise phones without a lexicon, and report the phone error rate if there are references."""
    from corpora.audio import measure_duration
    from corpora.labels import Label, merge_speaker_tiers, write_textgrid
    from decoder.phonetics.recognition import recognize_phones

    segmenter, utterances = options.build_segmenter(context), options.read_utterances(inputs)
    files = plan_output_files(context, utterances, out, ".TextGrid", iter_label_files(utterances)) if out else {}
    report = recognize_phones(segmenter, utterances, scorer)
    tiers = defaultdict(list)
    for recording in report["recordings"]:
        labels = [Label(segment["start"], segment["end"], segment["phone"]) for segment in recording["phones"]]
        tiers[recording["path"]].append((recording["speaker"], {"phones": labels}))
        if format is ReportFormat.text:
            print_line(recording["path"], " ".join(segment["phone"] for segment in recording["phones"]))
    for name in files.keys() & tiers.keys():
        if confirm_writable(files[name], has_failures=bool(segmenter.errors)):
            write_textgrid(files[name], merge_speaker_tiers(tiers[name]), measure_duration(name))
    if format is ReportFormat.json:
        print_json(report, indent=1)
    elif report["phones"]:
        print_info(f"Phone error in percent, on {report['phones']} phones and pauses: {report['phone_error']}")
        print_info(f"Without the pauses: {report['phone_error_without_pauses']}")
    exit_on_errors(segmenter.errors, segmenter.skipped)


@app.command()
@options.add_options(options.SEGMENTER)
def classify(
    context: typer.Context,
    test: options.TestSet,
    train: Annotated[Path | None, typer.Option(metavar="MANIFEST", help="Train a GMM per phoneme on this.")] = None,
    scorer: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Classify with this scorer too; may be repeated.")
    ] = None,
    draw: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Plot the first classifier's confusion matrix.")
    ] = None,
    jobs: options.Jobs = 1,
    format: ReportFormat = ReportFormat.text,
    overwrite: options.Overwrite = False,
) -> None:
    """Classify labelled or aligned segments, and report per-phoneme accuracy and the most confused pairs."""
    from decoder.phonetics.classification import classify_phonemes

    if draw:
        check_outputs(context, [draw], options.read_utterances([test, train] if train else [test]))
    segmenter = options.build_segmenter(context)
    matrices = classify_phonemes(segmenter, train, test, scorer or [segmenter.model.alignment_scorer_name])
    name, first_matrix = next(iter(matrices.items()))
    if format is ReportFormat.json:
        print_json({name: matrix.to_json() for name, matrix in matrices.items()}, indent=1)
    else:
        rows = [
            (phone, count, *(matrix.get_percent(phone, phone) for matrix in matrices.values()))
            for phone, count in first_matrix.totals.items()
        ]
        rows += [("mean", "", *(matrix.mean_rate for matrix in matrices.values())), _build_summary_row(matrices)]
        print_table(["phoneme", "segments", *matrices], rows)
        print(f"\nThe pairs that {name} confuses most:")
        pairs = first_matrix.find_ambiguities()[:_MAX_CONFUSED_PAIRS]
        print_table(["i", "j", "i as j %", "j as i %"], pairs, text_columns=2)
    if draw:
        first_matrix.save_plot(draw)
    exit_on_errors(segmenter.errors, segmenter.skipped)


@app.command()
@options.add_options(options.SEGMENTER)
def operators(
    context: typer.Context, test: options.TestSet, jobs: options.Jobs = 1, format: ReportFormat = ReportFormat.text
) -> None:
    """Compare the Sobel operators of a model's TRAP scorers on each manner of articulation."""
    from decoder.phonetics.classification import compare_operators

    segmenter = options.build_segmenter(context)
    matrices = compare_operators(segmenter, test)
    if format is ReportFormat.json:
        print_json({name: matrix.to_json() for name, matrix in matrices.items()}, indent=1)
    else:
        by_manner = {name: matrix.split_by_manner() for name, matrix in matrices.items()}
        rows = [
            _build_summary_row({name: submatrices[manner] for name, submatrices in by_manner.items()}, manner)
            for manner in next(iter(by_manner.values()))
        ]
        print_table(["class", "segments", *matrices], [*rows, _build_summary_row(matrices)])
    exit_on_errors(segmenter.errors, segmenter.skipped)


@app.command()
@options.add_options(options.SEGMENTER)
def reclassify(
    context: typer.Context,
    train: Annotated[Path, typer.Option(metavar="MANIFEST", help="The training set of the merger.")],
    test: options.TestSet,
    hmm: Annotated[str, typer.Option(metavar="NAME", help="The scorer that finds the segments.")] = "gmm",
    trap: Annotated[str, typer.Option(metavar="NAME", help="The scorer applied at their centres.")] = "trap",
    jobs: options.Jobs = 1,
    format: ReportFormat = ReportFormat.text,
) -> None:
    """Reclassify the HMM's segments with centred TRAPs, and combine the two classifiers."""
    from decoder.phonetics.reclassification import reclassify

    segmenter = options.build_segmenter(context)
    report = reclassify(segmenter, train, test, hmm=hmm, trap=trap)
    if format is ReportFormat.json:
        print_json(report, indent=1)
    else:
        rows = [(phone, *cells.values()) for phone, cells in report["phonemes"].items()]
        print_table(["phoneme", "segments", "HMM %", "TRAP %", "merged %", "winner"], rows)
        print_table([f"of {report['segments']} segments", "%"], report["agreement"].items())
        print_table(["phone error", "%"], report["phone_error"].items())
    exit_on_errors(segmenter.errors, segmenter.skipped)


@app.command()
@options.add_options(options.SEGMENTER)
def speakers(
    context: typer.Context,
    inputs: options.Recordings,
    scorer: options.Scorer = None,
    jobs: options.Jobs = 1,
    format: ReportFormat = ReportFormat.text,
) -> None:
    """Report each speaker's mean phone durations and systematic substitutions."""
    from decoder.phonetics.speaker_profiles import build_speaker_profiles

    segmenter = options.build_segmenter(context)
    profiles = build_speaker_profiles(segmenter, options.read_utterances(inputs), scorer)
    if format is ReportFormat.json:
        print_json(profiles, indent=1)
    else:
        rows = [
            (speaker, phone, *statistics.values())
            for speaker, profile in profiles.items()
            for phone, statistics in profile["durations"].items()
        ]
        print_table(["speaker", "phone", "segments", "mean ms"], rows, text_columns=2)
        rows = [(name, *entry.values()) for name, profile in profiles.items() for entry in profile["substitutions"]]
        print_table(["speaker", "expected", "heard", "times", "of", "others %"], rows, text_columns=3)
    exit_on_errors(segmenter.errors, segmenter.skipped)


def _build_summary_row(matrices: dict[str, ConfusionMatrix], name: str = "all") -> tuple[object, ...]:
    """Return `name`, the segment count, and each classifier's accuracy."""
    return name, len(next(iter(matrices.values())).segments), *(matrix.rate for matrix in matrices.values())
