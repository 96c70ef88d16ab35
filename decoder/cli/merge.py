"""The commands `rover` and `weak`."""

from pathlib import Path
from typing import Annotated

import typer

from decoder.cli import options
from decoder.cli.output import format_line, print_table, track_progress
from decoder.runtime import defaults


def rover(
    files: Annotated[
        list[Path], typer.Argument(metavar="CTM...", help="One CTM file per system, the best system first.")
    ],
    vote_share: Annotated[float, typer.Option(min=0, max=1, help="The weight of votes against confidence.")] = 1.0,
    empty_confidence: Annotated[float, typer.Option(min=0, max=1, help="The confidence of the null word.")] = 0.5,
) -> None:
    """Combine several systems' CTM files by ROVER voting, and print the result as CTM."""
    from corpora.labels import format_ctm_lines, sort_ctm_lines
    from decoder.lattice.rover import combine_ctm_files

    merged = combine_ctm_files(files, vote_weight=vote_share, empty_confidence=empty_confidence)
    lines = (line for (name, channel), words in merged.items() for line in format_ctm_lines(name, words, channel))
    for line in sort_ctm_lines(lines):
        print(line)


def weak(
    train: Annotated[list[Path], typer.Option(metavar="MANIFEST", help="Training speech and noise; may be repeated.")],
    test: Annotated[list[Path], typer.Option(metavar="MANIFEST", help="A test set; may be repeated.")],
    model: options.Model = defaults.MODEL,
    jobs: options.Jobs = defaults.CPU_COUNT,
) -> None:
    """Train weak recognisers, and compare state-level combination with ROVER and with larger GMMs."""
    from decoder.training.weak import compare_weak_recognizers

    systems = compare_weak_recognizers(train, test, model=model, jobs=jobs, progress=track_progress)
    names = [f"{format_line(evaluation.name)}\nword error %" for evaluation in next(iter(systems.values()))]
    rows = [(name, *(evaluation.word_error for evaluation in evaluations)) for name, evaluations in systems.items()]
    print_table(["system", *names], rows)
