"""The command `listen`."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from decoder.cli import options
from decoder.cli.destination import PER_RECORDING_SUFFIXES, ResultFormat, ResultWriter
from decoder.cli.output import print_info
from decoder.runtime import defaults

if TYPE_CHECKING:
    from decoder.recognition.result import Result

_CLEAR_LINE = "\r\x1b[K"
_PARTIAL_WIDTH = 70
"""The number of trailing characters of the partial hypothesis that are displayed."""


@options.add_options(options.RECOGNIZER)
def listen(
    context: typer.Context,
    device: Annotated[
        str | None, typer.Option(metavar="NAME|N", help="A microphone's index or partial name. Default: the system's.")
    ] = None,
    pause: options.Pause = defaults.PAUSE,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Report no-input after this long without an answer.")
    ] = None,
    once: Annotated[bool, typer.Option("--once", help="Stop after the first result.")] = False,
    format: Annotated[
        ResultFormat, typer.Option(case_sensitive=False, metavar="text|jsonl|csv|ctm", help="The output format.")
    ] = ResultFormat.text,
) -> None:
    """Recognise from the microphone, and print each result at the end of its utterance."""
    from decoder.recognition.streaming import warm_up
    from decoder.recognition.streaming.microphone import Microphone

    if format in PER_RECORDING_SUFFIXES:
        raise typer.BadParameter(f"must be text, jsonl, csv or ctm, got {format}", param_hint="--format")
    microphone, recognizer = Microphone(device), options.build_recognizer(context)
    stream = recognizer.stream(microphone.rate, pause=pause, timeout=timeout)
    warm_up(recognizer)

    def iter_results() -> Iterator[Result]:
        print_info(f"Listening to {microphone.name}. Ctrl-C stops.")
        for chunk in microphone.iter_chunks():
            results = stream.feed(chunk)
            if sys.stderr.isatty():
                partial_text = "" if results else stream.partial[-_PARTIAL_WIDTH:]
                print(_CLEAR_LINE + partial_text, end="", file=sys.stderr, flush=True)
            yield from (replace(result, path="microphone") for result in results)

    raise typer.Exit(ResultWriter(context, format).write(islice(iter_results(), 1 if once else None)))
