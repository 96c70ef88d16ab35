"""The command `lexicon` and its subcommands."""

import sys
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from decoder.cli import options
from decoder.cli.output import exit_on_errors, format_line, print_info, print_line, print_table
from decoder.cli.output_paths import check_outputs
from decoder.runtime import defaults

if TYPE_CHECKING:
    from lexicon import Language, Lexicon, LexiconChangeset
    from lexicon.database import LexiconStore

app = typer.Typer(
    name="lexicon", help="Inspect and edit the words, pronunciation variants and counts.", no_args_is_help=True
)

Word = Annotated[str, typer.Argument(metavar="WORD", help="The word's spelling.")]
ExistingLexicon = Annotated[str, typer.Option(metavar="FILE|URL", help="The lexicon database.")]
_MAX_GROUP_COLUMNS = 8


class ShowFormat(StrEnum):
    """The values of `--format` for `lexicon show`."""

    text = "text"
    csv = "csv"


@app.command()
def show(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[WORD]...", help="Default: the numerals and the taught words.")
    ] = None,
    lexicon: options.Lexicon = None,
    speaker: Annotated[
        str | None, typer.Option(metavar="ID", help="Show this speaker's counts and probabilities.")
    ] = None,
    group: Annotated[str | None, typer.Option(metavar="ID", help="Show this group's counts and probabilities.")] = None,
    format: Annotated[
        ShowFormat, typer.Option(case_sensitive=False, help="csv has a row for each variant and group.")
    ] = ShowFormat.text,
    model: options.Model = defaults.MODEL,
) -> None:
    """List pronunciation variants with their source, count, and probability overall and in each group."""
    from decoder.model.model import Model
    from decoder.output.formats import format_csv_row
    from lexicon import estimate_variant_probabilities
    from lexicon.estimation import VariantFrequency, tabulate_frequencies
    from lexicon.formats.dictionary_loader import load_dictionary_file
    from lexicon.formats.entry import normalize_word

    loaded_model, requested_words = Model.load(model), list(map(normalize_word, words or ()))
    dictionary = load_dictionary_file(lexicon, loaded_model.language)
    if lexicon is not None and dictionary is None:
        with loaded_model.open_lexicon(lexicon) as store:
            full_lexicon = store.load_for_speaker(None, speaker, group) if speaker or group else store.load_by_group()
            default_words = [*loaded_model.language.numerals.words, *store.get_taught_words()]
    else:
        full_lexicon = dictionary or loaded_model.lexicon
        default_words = list(full_lexicon.words)
    default_words = [word for word in default_words if word in full_lexicon.word_ids]
    selection = full_lexicon.select_words(requested_words or default_words)
    _check_speaker_and_group(full_lexicon, speaker, group)
    all_frequencies = tabulate_frequencies(selection) if speaker is None else []
    frequencies = [entry for entry in all_frequencies if group in (None, entry.group)]
    if format is ShowFormat.csv:
        if speaker:
            raise typer.BadParameter("csv is by group; use `lexicon export` for --speaker", param_hint="--format")
        print(*map(format_csv_row, (VariantFrequency._fields, *frequencies)), sep="\n")
        return
    probabilities = estimate_variant_probabilities(selection, speaker=speaker, group=group).tolist()
    counts = selection.sum_counts(speaker=speaker, group=group)
    rows = [
        [variant.word, variant.pronunciation, variant.source, count, f"{probability:.3f}"]
        for variant, count, probability in zip(selection.variants, counts, probabilities, strict=True)
    ]
    groups = [] if group else list(dict.fromkeys(entry.group for entry in frequencies if entry.group))
    for name in groups[:_MAX_GROUP_COLUMNS]:
        for row, frequency in zip(rows, (entry for entry in frequencies if entry.group == name), strict=True):
            row.append(f"{frequency.probability:.3f}")
    header = ["word", "variant", "source", "count", "probability", *map(format_line, groups[:_MAX_GROUP_COLUMNS])]
    print_table(header, rows, text_columns=3)
    if groups[_MAX_GROUP_COLUMNS:]:
        print_info(f"--format csv has all {len(groups)} groups.")


@app.command()
def add(
    word: Word,
    phones: Annotated[list[str], typer.Argument(metavar="PHONE...", help="The variant's phones.")],
    lexicon: options.WritableLexicon,
    model: options.Model = defaults.MODEL,
) -> None:
    """Add a pronunciation variant. It takes effect at the next recognition."""
    from lexicon.editing import plan_addition
    from lexicon.formats.entry import normalize_word

    def plan(current: Lexicon, language: Language) -> LexiconChangeset:
        return plan_addition(current, normalize_word(word), language.phone_set.parse(" ".join(phones)))

    _apply_change(lexicon, model, plan, by_speaker=False)


@app.command()
def remove(
    word: Word,
    lexicon: options.WritableLexicon,
    phones: Annotated[list[str] | None, typer.Argument(metavar="[PHONE]...", help="Default: every variant.")] = None,
    model: options.Model = defaults.MODEL,
) -> None:
    """Remove a pronunciation variant, or a whole word."""
    from lexicon.editing import plan_removal
    from lexicon.formats.entry import normalize_word

    def plan(current: Lexicon, language: Language) -> LexiconChangeset:
        return plan_removal(
            current, normalize_word(word), language.phone_set.parse(" ".join(phones)) if phones else None
        )

    _apply_change(lexicon, model, plan, by_speaker=False)


@app.command()
def prune(
    lexicon: options.WritableLexicon,
    threshold: Annotated[
        float, typer.Option("--prune", min=0, max=1, help="Relative to the word's best variant.")
    ] = 0.1,
    model: options.Model = defaults.MODEL,
) -> None:
    """Remove the variants that are below the threshold overall, and for every group and speaker."""
    from lexicon.editing import plan_pruning

    _apply_change(lexicon, model, lambda current, _: plan_pruning(current, threshold))


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A dictionary in any export format except fst.")],
    lexicon: options.WritableLexicon,
    model: options.Model = defaults.MODEL,
) -> None:
    """Add a dictionary's variants, probabilities and counts."""
    from lexicon.editing import plan_import
    from lexicon.formats import read_dictionary

    def plan(current: Lexicon, language: Language) -> LexiconChangeset:
        return plan_import(current, read_dictionary(file, language), file.name)

    _apply_change(lexicon, model, plan)


@app.command()
def export(
    context: typer.Context,
    out: Annotated[
        Path | None, typer.Argument(metavar="[OUT]", help="A file, or a directory for fst. Default: standard output.")
    ] = None,
    format: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="table, cmudict, sphinx, kaldi, kaldi-prob, kaldi-silprob, mfa, htk, pls or fst."
        ),
    ] = "table",
    lexicon: options.Lexicon = None,
    speaker: Annotated[str | None, typer.Option(metavar="ID", help="Write this speaker's probabilities.")] = None,
    group: Annotated[str | None, typer.Option(metavar="ID", help="Write this group's probabilities.")] = None,
    rule: options.Rule = defaults.RULE,
    grammar: Annotated[str, typer.Option(metavar="NAME", help="The grammar of G, for fst.")] = defaults.GRAMMAR,
    prune: options.Prune = defaults.PRUNE_THRESHOLD,
    model: options.Model = defaults.MODEL,
    overwrite: options.Overwrite = False,
) -> None:
    """Export the lexicon as a dictionary, or the compiled L and G transducers as OpenFst files."""
    from corpora.atomic_write import open_atomic
    from lexicon import Rule, compute_variant_log_weights, estimate_variant_probabilities
    from lexicon.formats import format_dictionary

    full_lexicon, language = _read_lexicon(lexicon, model)
    _check_speaker_and_group(full_lexicon, speaker, group)
    if format.lower() != "fst":
        content = format_dictionary(full_lexicon, language, format.lower(), speaker=speaker, group=group).encode()
        if out is None:
            sys.stdout.buffer.write(content)
            return
        files = {out: content}
    elif out is None:
        raise typer.BadParameter("--format fst requires an output directory", param_hint="OUT")
    else:
        from decoder.model.model import Model
        from decoder.recognition.lexicon_snapshot import LexiconSnapshot
        from lexicon.formats.openfst import build_openfst_files

        graph = LexiconSnapshot(Model.load(model), full_lexicon).get_graph(grammar)
        grammar_fst = graph.grammar.build_acceptor()
        grammar_lexicon, decision_rule = graph.grammar_lexicon.select_words(grammar_fst.words), Rule.from_name(rule)
        probabilities = estimate_variant_probabilities(grammar_lexicon, speaker=speaker, group=group)
        log_weights = compute_variant_log_weights(decision_rule, grammar_lexicon, probabilities, prune=prune)
        contents = build_openfst_files(decision_rule, grammar_lexicon, log_weights, grammar_fst, language.phones)
        files = {out / name: content for name, content in contents.items()}
    check_outputs(context, files)
    for path, content in files.items():
        with open_atomic(path) as file:
            file.write(content)


@app.command()
def validate(lexicon: options.Lexicon = None, model: options.Model = defaults.MODEL) -> None:
    """Check for missing numerals, unknown phones, and homophonous numerals."""
    from lexicon.editing import validate_lexicon

    full_lexicon, language = _read_lexicon(lexicon, model)
    exit_on_errors(list(validate_lexicon(full_lexicon, language)))
    print(f"No faults in {len(full_lexicon.variants)} variants of {len(full_lexicon.words)} words.")


@app.command()
def history(lexicon: ExistingLexicon, model: options.Model = defaults.MODEL) -> None:
    """List the runs that changed the lexicon."""
    with _open_store(lexicon, model) as store:
        rows = [(run.id, run.time, run.summary, "undone" if run.undone else "") for run in store.list_runs()]
    print_table(["run", "time (UTC)", "change", ""], rows, text_columns=4)


@app.command()
def undo(
    lexicon: ExistingLexicon,
    run: Annotated[int | None, typer.Argument(metavar="[RUN]", help="Default: the latest.")] = None,
    model: options.Model = defaults.MODEL,
) -> None:
    """Revert the changes of one run."""
    with _open_store(lexicon, model) as store:
        undone_run = store.undo(run)
    print_line(f"Undid run {undone_run.id} ({undone_run.summary}).")


@app.command()
def forget(
    speaker: Annotated[str, typer.Argument(metavar="SPEAKER", help="The speaker ID.")],
    lexicon: ExistingLexicon,
    model: options.Model = defaults.MODEL,
) -> None:
    """Delete all stored data of a speaker. This cannot be undone."""
    with _open_store(lexicon, model) as store:
        rolled_back = store.forget(speaker)
    print_line(f"Deleted all stored data of {speaker}.")
    if rolled_back:
        print(
            "The taught words' correction from release 0.2.0 was rolled back to before this speaker's first run. "
            "Run `teach` on the other speakers' recordings to restore their part."
        )


def _open_store(location: str, model: str) -> LexiconStore:
    from decoder.model.model import Model

    return Model.load(model).open_lexicon(location)


def _read_lexicon(location: str | None, model: str) -> tuple[Lexicon, Language]:
    from decoder.model.model import Model

    loaded_model = Model.load(model)
    return loaded_model.read_lexicon(location), loaded_model.language


def _apply_change(
    location: str, model: str, plan: Callable[[Lexicon, Language], LexiconChangeset], *, by_speaker: bool = True
) -> None:
    """Apply the changeset that `plan` returns as one run, creating the database if it is missing."""
    from decoder.model.model import Model

    loaded_model = Model.load(model)
    with loaded_model.open_lexicon(location, create=True) as store:
        run, changeset = store.plan_and_apply(
            lambda current: plan(current, loaded_model.language), by_speaker=by_speaker
        )
    print_line(f"Run {run}: {changeset.summary}" if run else "There was nothing to change.")


def _check_speaker_and_group(lexicon: Lexicon, speaker: str | None, group: str | None) -> None:
    errors = []
    for kind, name, known_names in (("speaker", speaker, lexicon.speakers), ("group", group, lexicon.groups)):
        if name and name not in known_names:
            errors.append(f"the lexicon knows no {kind} {name!r}")
    exit_on_errors(errors)
