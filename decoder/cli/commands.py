"""The command registry. Each command imports the library lazily, so that `--help` starts quickly."""

import io
import sys
from itertools import chain
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from decoder.cli import (
    adapt,
    align,
    corpus,
    evaluate,
    interruption,
    lexicon,
    listen,
    merge,
    phones,
    recognize,
    rescore,
    serve,
    stops,
    teach,
    train,
)

_SECTIONS: dict[str, list[Any]] = {
    "Recognition": [recognize.demo, recognize.recognize, listen.listen, serve.serve, align.align],
    "Evaluation": [evaluate.evaluate, evaluate.compare],
    "Lexicon and adaptation": [adapt.adapt, teach.teach, lexicon.app],
    "Lattices and system combination": [recognize.lattice, rescore.rescore, merge.rover, merge.weak],
    "Training": [corpus.app, train.train, train.tune],
    "Phonetics": [phones.app, stops.app],
}
"""The command functions and subcommand groups under each heading of `--help`."""


class _SectionedGroup(TyperGroup):
    """A command group whose help has sections, which Typer itself supports only in its Rich help."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for heading, commands in _SECTIONS.items():
            names = [str(getattr(entry, "__name__", None) or entry.info.name) for entry in commands]
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), self.commands[name].get_short_help_str(200)) for name in names])


app = typer.Typer(
    cls=_SectionedGroup,
    name="soundscheme",
    help="Recognise spoken numbers, offline, and learn how your own speakers pronounce them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in chain(*_SECTIONS.values()):
    if isinstance(command, typer.Typer):
        app.add_typer(command)
    else:
        app.command()(command)


def _print_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        print(f"soundscheme {version('soundscheme')}")
        raise typer.Exit


@app.callback()
def _add_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Declare the options that precede a command."""


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A user error or `OSError` is printed as one line, with exit status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A file name may not be encodable for the terminal.
    try:
        app(arguments, prog_name="soundscheme")
    except Exception as error:
        from decoder.cli.output import print_error
        from decoder.runtime.errors import USER_ERRORS

        if interruption.received_signal or not isinstance(error, (*USER_ERRORS, OSError)):
            raise
        if isinstance(error, OSError) and error.filename:
            print_error(f"{error.filename}: {error.strerror}")
        else:
            print_error(str(error))
        sys.exit(1)
