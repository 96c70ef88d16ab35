"""The command `corpus` and its subcommands."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from decoder.cli import options
from decoder.cli.output import exit_on_errors, print_info, print_line, print_table, track_progress
from decoder.cli.output_paths import check_outputs
from decoder.runtime import defaults

if TYPE_CHECKING:
    from decoder.evaluation.inspection import CorpusInspection

app = typer.Typer(name="corpus", help="Check, summarise, split, convert and download corpora.", no_args_is_help=True)

Corpus = Annotated[Path, typer.Argument(metavar="CORPUS", help="A manifest, or a directory in a supported layout.")]


@app.command()
def validate(corpus: Corpus, language: options.Language = "en", jobs: options.Jobs = defaults.CPU_COUNT) -> None:
    """Find unreadable, silent or duplicate audio, and out-of-vocabulary words."""
    inspection = _inspect_corpus(corpus, language, jobs)
    missing = [f"the lexicon has no {word!r} ({count} times)" for word, count in inspection.unknown_words.most_common()]
    exit_on_errors([*inspection.errors, *missing])
    print(f"No faults in {len(inspection.durations)} recordings.")


@app.command()
def summary(corpus: Corpus, language: options.Language = "en", jobs: options.Jobs = defaults.CPU_COUNT) -> None:
    """Count clips, speakers, minutes and numerals."""
    inspection = _inspect_corpus(corpus, language, jobs)
    print_table(["group", "clips", "speakers", "minutes"], inspection.summarize_groups())
    print("\nNumerals:", ", ".join(f"{word} {count}" for word, count in inspection.numerals.items()))
    error_count, unknown_count = len(inspection.errors), len(inspection.unknown_words)
    if error_count or unknown_count:
        print_info(f"{error_count} faulty recordings and {unknown_count} unknown words: see validate.")


@app.command()
def split(
    context: typer.Context,
    corpus: Corpus,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The output directory for train.tsv and test.tsv.")],
    test: Annotated[float, typer.Option(min=0, max=1, help="The fraction of speakers in the test set.")] = 0.2,
    overwrite: options.Overwrite = False,
) -> None:
    """Split a corpus into speaker-disjoint training and test manifests."""
    from corpora import read_corpus, split_by_speaker, write_manifest

    utterances = read_corpus(corpus)
    splits = dict(zip((out / "train.tsv", out / "test.tsv"), split_by_speaker(utterances, test), strict=True))
    check_outputs(context, splits, utterances)
    for path, subset in splits.items():
        write_manifest(path, subset)
        speakers = {utterance.speaker for utterance in subset} - {None}
        print_line(f"{path}: {len(subset)} recordings of {len(speakers)} named speakers")


@app.command()
def convert(
    context: typer.Context,
    corpus: Corpus,
    out: Annotated[Path, typer.Argument(metavar="MANIFEST", help="The output manifest.")],
    overwrite: options.Overwrite = False,
) -> None:
    """Convert a corpus in any supported layout to a manifest."""
    from corpora import read_corpus, write_manifest

    utterances = read_corpus(corpus)
    check_outputs(context, [out], utterances)
    write_manifest(out, utterances)


@app.command()
def bigram(corpus: Corpus, language: options.Language = "en") -> None:
    """Print an ARPA bigram model of the transcripts, for --grammar."""
    from corpora import read_corpus
    from lexicon import load_language
    from lexicon.grammar.arpa import estimate_bigram

    loaded_language = load_language(language)
    transcripts = (loaded_language.tokenize(utterance.text or "") for utterance in read_corpus(corpus, need_text=True))
    print(estimate_bigram(map(loaded_language.verbalize, transcripts)), end="")


@app.command()
def download(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Omit it to list the corpora.")] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The download directory.")] = Path("data"),
    url: Annotated[str | None, typer.Option(help="A mirror of the same archive.")] = None,
) -> None:
    """Download an open corpus from its publisher, and print its directory."""
    from corpora.download import CORPUS_SOURCES, download_corpus

    if name is None:
        rows = [(key, source.licence) for key, source in CORPUS_SOURCES.items()]
        print_table(["corpus", "licence"], rows, text_columns=2)
    else:
        print_line(download_corpus(name, out, url=url, show_progress=sys.stderr.isatty()))


def _inspect_corpus(corpus: Path, language: str, jobs: int) -> CorpusInspection:
    from corpora import read_corpus
    from decoder.evaluation.inspection import inspect_corpus
    from lexicon import load_language

    return inspect_corpus(read_corpus(corpus), load_language(language), jobs=jobs, progress=track_progress)
