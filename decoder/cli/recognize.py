"""The commands `recognize`, `lattice` and `demo`."""

import sys
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from decoder.cli import options
from decoder.cli.destination import PER_RECORDING_SUFFIXES, ResultFormat, ResultWriter, format_answer
from decoder.cli.output import exit_on_errors, print_info, print_table, track_progress
from decoder.cli.output_paths import check_outputs, write_text
from decoder.runtime import defaults

if TYPE_CHECKING:
    from corpora import Pipe, Utterance
    from decoder.recognition.result import Result


@options.add_options(options.RECOGNIZER | options.POSTERIORS)
def recognize(
    context: typer.Context,
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="Audio files, corpora, or - for standard input.")
    ],
    channel: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Recognise only this channel, counted from 0.")
    ] = None,
    rate: Annotated[
        int | None, typer.Option(metavar="HZ", help="Read standard input as raw 16-bit PCM at this sample rate.")
    ] = None,
    live: Annotated[bool, typer.Option("--live", help="Print each utterance of standard input as it ends.")] = False,
    pause: options.Pause = defaults.PAUSE,
    jobs: options.Jobs = 1,
    scheduler: options.Scheduler = None,
    format: Annotated[ResultFormat, typer.Option(case_sensitive=False, help="The output format.")] = ResultFormat.text,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE|DIR",
            help="The output file, or directory for srt and textgrid. Rerun an interrupted command to resume it.",
        ),
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Recognise the numbers in recordings."""
    from corpora import Pipe, Utterance
    from decoder.recognition.result import Result
    from decoder.runtime.parallel import create_executor

    if live:
        if inputs != ["-"] or out or format in PER_RECORDING_SUFFIXES:
            raise typer.BadParameter(
                "requires - as the only input, no --out, and text, jsonl, csv or ctm", param_hint="--live"
            )
        from decoder.recognition.streaming.stream import recognize_pipe

        pipe = Pipe(sys.stdin.buffer, "-", rate, channel)
        live_results = recognize_pipe(options.build_recognizer(context).build_context, pipe, pause=pause)
        raise typer.Exit(ResultWriter(context, format).write(live_results))
    items = [item for name in inputs for item in _list_sources(name, rate, channel)]
    sources = [item for item in items if not isinstance(item, Result)]
    utterances = [source if isinstance(source, Utterance) else Utterance(Path(source.name)) for source in sources]
    writer = ResultWriter(context, format, out, utterances)
    recognizer = options.build_scoring_recognizer(context)
    # A pipe cannot be sent to another process, and the segments of a single recording are decoded in threads.
    is_in_process = "-" in inputs or len(sources) == 1
    with create_executor(1) if is_in_process else create_executor(jobs, scheduler) as (worker_count, executor):
        jobs = max(jobs, worker_count)
        recognized = recognizer.recognize_all(sources, jobs=jobs, executor=executor, journal=writer.journal)
        # Exhausting `recognized` closes the journal, which Windows cannot delete while it is open.
        results = chain((item if isinstance(item, Result) else next(recognized) for item in items), recognized)
        prints_to_terminal = sys.stdout.isatty() and not out
        status = writer.write(results if prints_to_terminal else track_progress(results, "Recognising", len(items)))
    raise typer.Exit(status)


@options.add_options(options.DECODING)
def lattice(
    context: typer.Context,
    audio: Annotated[Path, typer.Argument(metavar="AUDIO", help="An audio file.")],
    out: Annotated[
        list[Path], typer.Argument(metavar="OUT...", help=".slf for HTK, .fst for OpenFst; .png, .svg or .pdf to plot.")
    ],
    overwrite: options.Overwrite = False,
) -> None:
    """Write a recording's word lattice, or plot it under the spectrogram."""
    from corpora.atomic_write import open_atomic
    from decoder.output.lattices import ExportedLattice, format_slf, serialize_openfst
    from decoder.output.plot import plot_decoding

    check_outputs(context, out)
    recognizer = options.build_recognizer(context)
    decoding = recognizer.decode(audio)
    if decoding is None:
        return exit_on_errors([f"{audio}: the recording is silent, or too short for any word"])
    for path in out:
        if path.suffix.lower() == ".slf":
            write_text(path, format_slf(ExportedLattice.from_decoding(decoding, recognizer)))
        elif path.suffix.lower() == ".fst":
            with open_atomic(path) as file:
                file.write(serialize_openfst(decoding))
        else:
            plot_decoding(decoding, path)
    return None


def demo() -> None:
    """Recognise a few synthesised clips that come with the program."""
    from decoder.recognition import demo as demonstration

    print_info("These clips are synthesised, in a voice that the model was not trained on.")
    print_info("The first run compiles the search, which takes a few seconds.")
    rows = [
        (clip.path.name, clip.text, format_answer(result), result.confidence) for clip, result in demonstration.demo()
    ]
    print_table(["clip", "said", "recognised", "confidence"], rows, text_columns=3)
    print_info("Now try your own: soundscheme recognize FILE")


def _list_sources(name: str, rate: int | None, channel: int | None) -> list[Pipe | Utterance | Result]:
    """Return the recordings that the argument `name` refers to, or one error result if they cannot be listed."""
    from corpora import CorpusError, Pipe, read_corpus
    from decoder.recognition.result import Result

    if name == "-":
        return [Pipe(sys.stdin.buffer, name, rate, channel)]
    try:
        utterances = read_corpus(name)
    except CorpusError as error:
        return [Result(name, error=str(error))]
    return [utterance if channel is None else replace(utterance, channel=channel) for utterance in utterances]
