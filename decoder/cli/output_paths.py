"""Checks on output paths, which each command makes before it does any work."""

import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from typer import Context

from decoder.cli.output import exit_on_errors, print_info

if TYPE_CHECKING:
    from corpora import Utterance

_NON_INPUT_PARAMETERS = {"out", "draw", "format", "text", "speaker", "group", "rule", "scorer", "length", "range"}
"""The parameters whose value may equal a file name although the command does not read that file."""


def check_outputs(
    context: Context, paths: Iterable[Path], utterances: Sequence[Utterance] = (), extra_inputs: Iterable[Path] = ()
) -> None:
    """Lock `paths` until the command ends, and exit if one is an input, a directory, or exists without --overwrite.

    The inputs are the files that the command's parameters name, the source files of `utterances`, and `extra_inputs`.
    """
    from corpora.atomic_write import is_stream, lock_output

    files = {os.path.realpath(path): path for path in paths if not is_stream(path)}.values()
    for path in files:
        context.with_resource(lock_output(path))
    _check_replaceable(context, files, utterances, extra_inputs)


def plan_output_files(
    context: Context, utterances: Sequence[Utterance], directory: Path, suffix: str, extra_inputs: Iterable[Path] = ()
) -> dict[str, Path]:
    """Return each recording's output file, by audio path, after locking and checking as `check_outputs` does.

    The files below `directory` mirror the layout of the recordings below their common parent directory.
    """
    from corpora.atomic_write import lock_output

    sources = {str(utterance.path): Path(os.path.normpath(utterance.path.absolute())) for utterance in utterances}
    root = os.path.commonpath([source.parent for source in sources.values()] or [Path("/")])
    stem_counts = Counter(source.with_suffix("") for source in sources.values())
    files = {}
    for name, source in sources.items():
        # a.wav and a.flac keep their suffixes, so that their output files do not collide.
        stem = source if stem_counts[source.with_suffix("")] > 1 else source.with_suffix("")
        files[name] = directory / f"{stem.relative_to(root)}{suffix}"
    context.with_resource(lock_output(directory, is_directory=True))
    _check_replaceable(context, files.values(), utterances, extra_inputs)
    return files


def confirm_writable(path: Path, *, has_failures: bool) -> bool:
    """Return whether results may be written to `path`. Incomplete results never replace a file, which is reported."""
    if is_refused := has_failures and path.is_file():
        print_info(f"{path} was not replaced, because some inputs failed. Fix them, or delete the file, and run again.")
    return not is_refused


def write_text(path: Path, text: str) -> None:
    """Write `text` atomically as UTF-8, with surrogates from undecodable file names escaped."""
    from corpora.atomic_write import open_atomic

    with open_atomic(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def iter_label_files(utterances: Iterable[Utterance]) -> Iterator[Path]:
    """Yield the phone label files next to the recordings, which are inputs of the phonetics commands."""
    from corpora.labels import find_phone_label_files

    return (path for utterance in utterances for path in find_phone_label_files(utterance.path))


def _check_replaceable(
    context: Context, paths: Iterable[Path], utterances: Sequence[Utterance], extra_inputs: Iterable[Path]
) -> None:
    from corpora.atomic_write import is_stream

    existing = [path for path in paths if path.exists() and not is_stream(path)]
    if not existing:
        return
    input_ids = _get_file_ids([*_iter_parameter_files(context), *_iter_corpus_files(utterances), *extra_inputs])
    for path in existing:
        if path.is_dir():
            exit_on_errors([f"{path}: the output must be a file, but it is a directory"])
        if _get_file_ids([path]) & input_ids:
            exit_on_errors([f"{path}: it is one of the command's inputs, so it is never replaced"])
    if not context.params["overwrite"]:
        exit_on_errors([f"{existing[0]}: it exists; --overwrite replaces it"])


def _iter_parameter_files(context: Context) -> Iterator[Path | int]:
    """Yield the paths that the command's parameters may name, and standard input's descriptor for "-"."""
    for name, values in context.params.items():
        for value in values if isinstance(values, list | tuple) else [values]:
            if name in _NON_INPUT_PARAMETERS or not isinstance(value, str | Path):
                continue
            if value == "-":
                with suppress(OSError):
                    yield sys.stdin.fileno()
            elif name == "model":
                yield from Path(value).glob("*")
            elif name != "grammar" or not _is_built_in_grammar(str(value)):
                yield Path(str(value).removeprefix("sqlite:///"))


def _is_built_in_grammar(name: str) -> bool:
    from lexicon import load_language
    from lexicon.grammar.loader import list_built_in_grammars

    return name.lower() in list_built_in_grammars(load_language("en"))


def _iter_corpus_files(utterances: Sequence[Utterance]) -> Iterator[Path]:
    """Yield the recordings, their grammars, and the files that list or transcribe them."""
    yield from {Path(name) for utterance in utterances for name in (utterance.path, utterance.grammar) if name}
    origins = {utterance.origin for utterance in utterances if utterance.origin}
    listings = {Path(name) for origin in origins for name in (origin, origin.rpartition(":")[0])}
    yield from listings
    for directory in {listing.parent for listing in listings if listing.name in ("wav.scp", "segments")}:
        yield from (path for path in directory.iterdir() if path.suffix in ("", ".scp"))  # Kaldi's tables.


def _get_file_ids(paths: Iterable[Path | int]) -> set[tuple[int, int]]:
    """Return the (device, inode) of each existing file, which is the same through any link or path."""
    file_ids = set()
    for path in paths:
        with suppress(OSError, ValueError):
            status = os.stat(path)  # noqa: PTH116 (it may be a descriptor)
            file_ids.add((status.st_dev, status.st_ino))
    return file_ids
