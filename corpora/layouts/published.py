"""Readers for the directory layouts of published corpora.

Each takes a directory and the audio files below it, and yields nothing if the directory has another layout.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from corpora.errors import ManifestError
from corpora.layouts.kaldi import read_kaldi
from corpora.table import DelimitedTable
from corpora.textfile import read_numbered_lines, read_text
from corpora.utterance import Utterance

_SPOKEN_DIGIT = re.compile(r"(?P<digit>\d)_(?P<speaker>[^_]+)_\d+")
_SPEECH_COMMAND = re.compile(r"(?P<speaker>[^_]+)_nohash_\d+")
_AN4_LINE = re.compile(r"(?:<s>)?(?P<text>.*?)(?:</s>)?\s*\((?P<name>[^-()]+-(?P<speaker>[^-()]+)-[^()]+)\)")


def read_kaldi_subsets(directory: Path, files: list[Path]) -> Iterator[Utterance]:
    """Read a Kaldi data directory, or several that are subdirectories, as in speechocean762."""
    top_level = directory / "wav.scp"
    for listing in [top_level] if top_level.exists() else sorted(directory.glob("*/wav.scp")):
        yield from read_kaldi(listing.parent)


def read_an4(directory: Path, files: list[Path]) -> Iterator[Utterance]:
    """Read the CMU AN4 corpus. Each transcription file is a group."""
    files_by_stem = {file.stem: file for file in files}
    for listing in sorted(directory.glob("etc/*.transcription")):
        for origin, line in read_numbered_lines(listing):
            if not (match := _AN4_LINE.fullmatch(line)):
                raise ManifestError(f"{origin}: expected a transcript followed by the recording's name in parentheses")
            path = files_by_stem.get(match["name"], directory / "wav" / match["name"])
            yield Utterance(path, match["text"].strip(), match["speaker"], listing.stem, origin=origin)


def read_librispeech(directory: Path, files: list[Path]) -> Iterator[Utterance]:
    """Read LibriSpeech."""
    for listing in sorted(directory.rglob("*.trans.txt")):
        for origin, line in read_numbered_lines(listing):
            name, _, text = line.partition(" ")
            yield Utterance(listing.parent / f"{name}.flac", text, name.partition("-")[0], origin=origin)


def read_spoken_digits(directory: Path, files: list[Path]) -> Iterator[Utterance]:
    """Read the Free Spoken Digit Dataset or AudioMNIST, whose files are all named DIGIT_SPEAKER_INDEX."""
    matches = [match for file in files if (match := _SPOKEN_DIGIT.fullmatch(file.stem))]
    if len(matches) == len(files):
        for file, match in zip(files, matches, strict=True):
            yield Utterance(file, match["digit"], match["speaker"])


def read_speech_commands(directory: Path, files: list[Path]) -> Iterator[Utterance]:
    """Read Speech Commands, in which each directory is named after its word."""
    for file in files:
        if match := _SPEECH_COMMAND.fullmatch(file.stem):
            yield Utterance(file, file.parent.name, match["speaker"])


def read_esc10(directory: Path, files: list[Path]) -> Iterator[Utterance]:
    """Read ESC-10, the subset of ESC-50 that allows commercial use. Its clips are noises with empty transcripts."""
    listing, columns = directory / "meta" / "esc50.csv", ("filename", "category", "esc10", "src_file")
    table = DelimitedTable.from_text(read_text(listing), str(listing), columns) if listing.exists() else None
    for _, row in table.iter_rows(columns, ManifestError) if table else ():
        if row["esc10"].lower() == "true":
            yield Utterance(directory / "audio" / row["filename"], "", row["src_file"], row["category"])


def read_common_voice_directory(directory: Path, files: list[Path]) -> Iterator[Utterance]:
    """Read the validated clips of a Common Voice release."""
    if (directory / "validated.tsv").exists() and (directory / "clips").is_dir():
        yield from read_common_voice(directory / "validated.tsv")


def read_common_voice(listing: Path) -> Iterator[Utterance]:
    """Read one Common Voice table, or yield nothing if `listing` lacks its columns."""
    text, columns = read_text(listing), ("client_id", "path", "sentence")
    table = DelimitedTable.from_text(text, str(listing), columns, {"accent": "accents"})
    for origin, row in table._replace(quoted=False).iter_rows(columns, ManifestError) if table else ():
        path = listing.parent / "clips" / row["path"]
        yield Utterance(path, row["sentence"], row["client_id"] or None, row["accents"] or None, origin=origin)


DIRECTORY_READERS = (
    read_kaldi_subsets, read_common_voice_directory, read_an4, read_librispeech, read_esc10, read_speech_commands
)  # fmt: skip
