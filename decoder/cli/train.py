"""The commands `train` and `tune`."""

from pathlib import Path
from typing import Annotated

import typer

from decoder.cli import options
from decoder.cli.output import exit_on_errors, print_info, print_line, print_table, track_progress
from decoder.runtime import defaults


def train(
    manifests: options.Manifests,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The output model directory.")],
    language: options.Language = "en",
    scorer: Annotated[
        str | None,
        typer.Option(
            metavar="NAME[=HOURS],...",
            help="The acoustic models to train: gmm, the shipped model's networks, or trap-FORM. "
            "Default: the shipped model's default.",
        ),
    ] = None,
    features: Annotated[
        str,
        typer.Option(metavar="NAME", help="GMM features: mfcc, long-mfcc, lpcc, plp, sub-bands, trajectories or fdlp."),
    ] = "mfcc",
    base: Annotated[
        str | None, typer.Option("--from", metavar="NAME|DIR", help="Start from this model, and add the scorers to it.")
    ] = None,
    rooms: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Room impulse responses, for data augmentation.")
    ] = None,
    overwrite: options.Overwrite = False,
    jobs: options.Jobs = defaults.CPU_COUNT,
) -> None:
    """Train a model on transcribed speech. Utterances with an empty transcript are used as noise."""
    from decoder.training.pipeline import train

    training = train(
        manifests,
        out,
        language=language,
        scorers=scorer.split(",") if scorer else None,
        features=features,
        base=base,
        rooms=rooms,
        overwrite=overwrite,
        jobs=jobs,
        progress=track_progress,
    )
    if training.unknown_words:
        most_frequent = ", ".join(word for word, _ in training.unknown_words.most_common(10))
        word_count = len(training.unknown_words)
        print_info(f"The lexicon lacks {word_count} words, treated as unknown speech. Most frequent: {most_frequent}")
    for note in training.notes:
        print_info(note)
    print_line(f"Wrote {out}, with the scorers {', '.join(training.model.scorer_kinds)}.")
    exit_on_errors(training.problems)


def tune(
    manifests: options.Manifests,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The output directory for the tuned model.")],
    scorer: Annotated[
        str, typer.Option(metavar="A,B|A+B", help="Scorers to combine: A,B fits weights; A+B trains a merger.")
    ],
    model: options.Model = defaults.MODEL,
    grammar: options.Grammar = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Fit scorer weights, the word insertion penalty and confidence calibration on held-out speech."""
    from decoder.training.pipeline import tune

    training = tune(
        manifests, out, scorer=scorer, model=model, grammar=grammar, overwrite=overwrite, progress=track_progress
    )
    combination = training.model.get_combination(scorer)
    print_table(["setting", "value"], [*combination.shares.items(), ("word penalty", combination.word_penalty)])
    print_line(f"Wrote {out}.")
    exit_on_errors(training.problems)
