"""Reading a corpus of any layout as a list of utterances, and splitting such a list."""

import logging
import os
import zlib
from collections.abc import Sequence
from pathlib import Path

from corpora.directories import AUDIO_SUFFIXES, find_audio_files
from corpora.errors import CorpusError, ManifestError
from corpora.layouts.json_lines import read_json_lines
from corpora.layouts.published import DIRECTORY_READERS, read_common_voice, read_spoken_digits
from corpora.layouts.sidecars import read_sidecars
from corpora.manifest import read_manifest
from corpora.utterance import Utterance

_TABLE_SUFFIXES = {".tsv", ".csv", ".txt"}
_JSON_SUFFIXES = {".json", ".jsonl"}
_MAX_REPORTED_FILES = 10


def read_corpus(source: str | os.PathLike[str], *, need_text: bool = False) -> list[Utterance]:
    """Read the utterances of a corpus.

    Args:
        source: A manifest of any supported format, a directory in any supported layout, or one audio file.
        need_text: Whether every utterance must have a transcript.

    Raises:
        CorpusError: The corpus is malformed or empty, or a required transcript is missing.
    """
    path = Path(source)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if path.is_dir():
        utterances = _read_directory(path, need_text)
    elif suffix in _JSON_SUFFIXES:
        utterances = list(read_json_lines(path))
    elif suffix in _TABLE_SUFFIXES or (need_text and suffix not in AUDIO_SUFFIXES):
        utterances = list(read_common_voice(path)) or read_manifest(path, need_text=need_text)
    else:
        utterances = [Utterance(path)]
    if not utterances:
        raise CorpusError(f"{path}: no audio files found")
    for utterance in utterances:
        if need_text and utterance.text is None:
            raise ManifestError(f"{utterance.origin or utterance.path}: the recording has no transcript")
    return utterances


def _read_directory(directory: Path, need_text: bool) -> list[Utterance]:
    files = find_audio_files(directory)
    utterances = _read_known_layout(directory, files) or list(read_sidecars(directory, files))
    if not any(utterance.text is not None or utterance.origin for utterance in utterances):
        utterances = list(read_spoken_digits(directory, files)) or utterances
    if files != (paths := [utterance.path for utterance in utterances]):
        used = set(map(os.path.realpath, paths))
        if used and (unlisted := [file for file in files if os.path.realpath(file) not in used]):
            _warn_about_files(f"{directory}: files skipped, because the corpus does not list them", unlisted)
    segmented_paths = {item.path for item in utterances if item.end and item.origin.lower().endswith(".textgrid")}
    if segmented_paths and not need_text:
        _warn_about_files(f"{directory}: only intervals with TextGrid labels are used", sorted(segmented_paths))
    return utterances


def _read_known_layout(directory: Path, files: list[Path]) -> list[Utterance]:
    """Read a directory that has a published corpus's layout or Lhotse manifests. Otherwise return an empty list."""
    for reader in DIRECTORY_READERS:
        if utterances := list(reader(directory, files)):
            return utterances
    manifests = sorted(directory.glob("*cuts*.json*")) or sorted(directory.glob("*supervisions*.json*"))
    return [utterance for manifest in manifests for utterance in read_json_lines(manifest)]


def _warn_about_files(message: str, files: list[Path]) -> None:
    remainder = f" and {len(files) - _MAX_REPORTED_FILES} more" if len(files) > _MAX_REPORTED_FILES else ""
    names = ", ".join(file.name for file in files[:_MAX_REPORTED_FILES])
    logging.getLogger(__name__).warning("%s: %s%s", message, names, remainder)


def split_by_speaker(utterances: Sequence[Utterance], test_fraction: float) -> tuple[list[Utterance], list[Utterance]]:
    """Split utterances into a training set and a test set that share no speaker.

    The split is deterministic, and stratified by group: about `test_fraction` of each group's speakers are tested.

    Raises:
        CorpusError: There are fewer than two speakers.
    """
    groups = {utterance.speaker_id: utterance.group or "" for utterance in utterances}
    if len(groups) < 2:
        raise CorpusError(f"a split by speaker requires two speakers or more, got {len(groups)}")
    speakers = sorted(groups, key=lambda speaker: (groups[speaker], zlib.crc32(speaker.encode(errors="replace"))))
    test_count = min(max(1, round(test_fraction * len(speakers))), len(speakers) - 1)
    test_speakers = {speakers[int((index + 0.5) * len(speakers) / test_count)] for index in range(test_count)}
    training = [utterance for utterance in utterances if utterance.speaker_id not in test_speakers]
    return training, [utterance for utterance in utterances if utterance.speaker_id in test_speakers]
