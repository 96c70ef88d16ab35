"""The command `rescore`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from decoder.cli import options
from decoder.cli.destination import ResultFormat, ResultWriter
from decoder.cli.output import exit_on_errors, print_info, track_progress
from decoder.cli.output_paths import plan_output_files, write_text

RescoreFormat = StrEnum("RescoreFormat", [*ResultFormat, "slf"])  # type: ignore[misc]
_DEFAULT_FORMAT = RescoreFormat("text")


@options.add_options(options.RECOGNIZER | options.POSTERIORS)
def rescore(
    context: typer.Context,
    lattices: Annotated[
        list[Path], typer.Argument(metavar="LATTICE...", help="HTK SLF files or directories, or Kaldi text archives.")
    ],
    audio: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Add acoustic scores from the recordings here, by file stem.")
    ] = None,
    manifest: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The speaker, group, grammar and text of each file stem.")
    ] = None,
    acoustic_scale: Annotated[
        float | None, typer.Option(min=0, metavar="X", help="The scale of the lattices' acoustic scores.")
    ] = None,
    fit: Annotated[bool, typer.Option("--fit", help="Fit the scales to the manifest's text, and print them.")] = False,
    words: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Kaldi's words.txt. Default: the one beside the lattices.")
    ] = None,
    frame_shift: Annotated[
        float, typer.Option(metavar="SECONDS", help="The frame shift of Kaldi lattices; 0.03 for chain models.")
    ] = 0.01,
    format: Annotated[
        RescoreFormat, typer.Option(case_sensitive=False, help="The output format; slf writes the rescored lattices.")
    ] = _DEFAULT_FORMAT,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE|DIR", help="The output file, or directory for slf, srt and textgrid.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Rescore lattices from any decoder with a decision rule, lexicon and speaker."""
    from corpora import Utterance
    from decoder.output.lattices import format_slf
    from decoder.rescoring.fitting import fit_scales
    from decoder.rescoring.rescorer import Rescorer
    from decoder.rescoring.stored_lattice import StoredLattice

    if format == "slf" and out is None:
        raise typer.BadParameter("--format slf requires an output directory", param_hint="--out")
    recognizer, posteriors = options.build_recognizer(context), options.load_posteriors(context)
    rescorer = Rescorer(recognizer, audio, posteriors, manifest, acoustic_scale, words, frame_shift)
    items = list(rescorer.read_lattices(lattices))
    stored_lattices = [item for item in items if isinstance(item, StoredLattice)]
    utterances = [Utterance(Path(stored.name)) for stored in stored_lattices]
    if format == "slf":
        assert out
        files = plan_output_files(context, utterances, out, ".slf")
    else:
        writer = ResultWriter(context, ResultFormat(format), out, utterances)
    if fit:
        rescorer = fit_scales(rescorer, stored_lattices)
        posterior_option = f" --posterior-scale {rescorer.posteriors.scale}" if rescorer.posteriors else ""
        print_info(f"Fitted: --acoustic-scale {rescorer.acoustic_scale}{posterior_option}")
    outputs = map(rescorer.try_rescore, items)
    if format != "slf":
        results = (output.result for output in outputs)
        raise typer.Exit(writer.write(track_progress(results, "Rescoring", len(items)) if out else results))
    errors = []
    for result, _, lattice in track_progress(outputs, "Rescoring", len(items)):
        if lattice:
            write_text(files[str(Path(result.path))], format_slf(lattice))
        errors += [result.error] if result.error else []
    exit_on_errors(errors)
