"""Time-aligned labels: TIMIT's .wrd and .phn files, Praat's TextGrids, and NIST's CTM."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from corpora.atomic_write import stage_file
from corpora.audio import SAMPLE_RATE, Seconds
from corpora.errors import ManifestError
from corpora.textfile import read_numbered_lines, read_text

_TIER_KINDS = {
    **dict.fromkeys(("phones", "phone", "phonemes", "phoneme", "segments", "phn", "mau"), "phones"),
    **dict.fromkeys(("words", "word", "ort-mau"), "words"),
    **dict.fromkeys(("utterances", "utterance"), "turns"),
    **dict.fromkeys(("numbers", "variants", "notes"), "other"),
}


class Label(NamedTuple):
    """A labelled time interval."""

    start: Seconds
    end: Seconds
    text: str


class TimedWord(NamedTuple):
    """A word with its time interval and confidence, as on a line of a CTM file."""

    word: str
    start: Seconds
    end: Seconds
    confidence: float = 1.0


def read_ctm(path: Path) -> dict[tuple[str, str], list[TimedWord]]:
    """Return the words of a CTM file by (recording, channel). The channels A and B are renamed 1 and 2.

    Raises:
        ManifestError: The file is unreadable, or a line is malformed.
    """
    recordings = defaultdict(list)
    for origin, line in read_numbered_lines(path):
        if line.startswith((";;", "#")):
            continue
        try:
            name, channel, start_text, duration_text, word, *rest = line.split()
            score = rest[0] if rest and rest[0].upper() != "NA" else "1"
            start, duration, confidence = (float(text.replace(",", ".")) for text in (start_text, duration_text, score))
            if not (0 <= start < 1e9 and 0 <= duration < 1e9 and math.isfinite(confidence)):
                raise ValueError
        except ValueError:
            raise ManifestError(f"{origin}: expected a recording, a channel, a start, a duration and a word") from None
        key = name, {"A": "1", "B": "2"}.get(channel.upper(), channel)
        recordings[key].append(TimedWord(word, start, start + duration, confidence))
    return dict(recordings)


def format_ctm_lines(recording: str, words: Iterable[TimedWord], channel: str = "1") -> list[str]:
    """Format words as CTM lines. Whitespace in `recording` becomes underscores."""
    name = "_".join(recording.split())
    return [f"{name} {channel} {start:.2f} {end - start:.2f} {word} {score:.2f}" for word, start, end, score in words]


def sort_ctm_lines(lines: Iterable[str]) -> list[str]:
    """Sort by recording, channel and start time, as NIST's sclite requires."""
    return sorted(lines, key=lambda line: (line.split()[:2], float(line.split()[2])))


def read_timit(path: Path) -> list[Label]:
    """Read a .wrd or .phn file, whose lines hold a start sample, an end sample and a label, at 16 kHz.

    Raises:
        ManifestError: The file is unreadable, or a line is malformed.
    """
    labels = []
    for origin, line in read_numbered_lines(path):
        fields = line.split(maxsplit=2)
        if len(fields) < 3 or not all(field.isdecimal() and len(field) < 13 for field in fields[:2]):
            raise ManifestError(f"{origin}: expected a start sample, an end sample and a label")
        labels.append(Label(int(fields[0]) / SAMPLE_RATE, int(fields[1]) / SAMPLE_RATE, fields[2]))
    return labels


def find_phone_label_files(audio_path: Path) -> list[Path]:
    """Return the .phn and TextGrid files that have the same stem as `audio_path`."""
    suffixes = (".phn", ".PHN", ".TextGrid", ".textgrid", ".TEXTGRID")
    return [path for path in map(audio_path.with_suffix, suffixes) if path.is_file()]


def read_phone_labels(audio_path: Path, speaker: str | None = None) -> list[Label] | None:
    """Read the phone labels of `audio_path` from a .phn file or a TextGrid, or return None if it has none.

    A TextGrid gives the phone tier of `speaker` if it has one, and otherwise all its phone tiers merged.
    """
    for path in find_phone_label_files(audio_path):
        if path.suffix.lower() == ".phn":
            return read_timit(path)
        tiers = [(*parse_tier_name(name), labels) for name, labels in read_textgrid(path).items()]
        if phones := {owner: labels for owner, kind, labels in reversed(tiers) if kind == "phones"}:
            return phones[speaker] if speaker in phones else sorted(itertools.chain(*phones.values()))
    return None


def parse_tier_name(tier: str) -> tuple[str, str]:
    """Return the speaker and the kind ("phones", "words", "turns" or "other") of a tier.

    Known names are like `words`, or `ann - words` as the Montreal Forced Aligner writes them. Any other name is a
    speaker's, and the tier holds that speaker's turns.
    """
    name = re.sub(r" \(\d+\)$", "", tier.strip())
    speaker, _, kind = name.rpartition(" - ")
    return (speaker, _TIER_KINDS[kind.lower()]) if kind.lower() in _TIER_KINDS else (name, "turns")


def read_textgrid(path: Path) -> dict[str, list[Label]]:
    """Return the non-empty labels of each interval tier, by tier name.

    Raises:
        ManifestError: The file is unreadable or malformed.
    """
    from praatio.utilities.errors import PraatioException
    from praatio.utilities.textgrid_io import parseTextgridStr

    tiers: dict[str, list[Label]] = {}
    try:
        for tier in parseTextgridStr(read_text(path), includeEmptyIntervals=False)["tiers"]:
            if tier["class"] == "IntervalTier":
                labels = [Label(float(start), float(end), text.strip()) for start, end, text in tier["entries"]]
                tiers.setdefault(tier["name"], []).extend(label for label in labels if label.text)
    except (PraatioException, ValueError, IndexError, KeyError, AttributeError, TypeError) as error:
        raise ManifestError(f"{path}: not readable as a TextGrid ({error})") from None
    return tiers


def merge_speaker_tiers(segments: Sequence[tuple[str, Mapping[str, Sequence[Label]]]]) -> dict[str, list[Label]]:
    """Merge the (speaker, tiers) of several segments. With several speakers, tiers are named `speaker - tier`."""
    is_multi_speaker = len({speaker for speaker, _ in segments}) > 1
    tiers: dict[str, list[Label]] = defaultdict(list)
    for speaker, segment_tiers in segments:
        for name, labels in segment_tiers.items():
            tiers[f"{speaker} - {name}" if is_multi_speaker and speaker else name].extend(labels)
    return tiers


def write_textgrid(path: Path, tiers: Mapping[str, Sequence[Label]], duration: Seconds) -> None:
    """Write interval tiers atomically. Overlapping labels go to additional tiers, such as `words (2)`."""
    from praatio import textgrid

    end = max(duration, 0.01, *(label.end for labels in tiers.values() for label in labels))
    grid = textgrid.Textgrid()
    for name, labels in tiers.items():
        layers: list[list[Label]] = [[]]
        for label in sorted(label for label in labels if label.start < label.end):
            layer = next((layer for layer in layers if not layer or layer[-1].end <= label.start), None)
            if layer is None:
                layers.append(layer := [])
            layer.append(label)
        for number, layer in enumerate(layers, start=1):
            grid.addTier(textgrid.IntervalTier(f"{name} ({number})" if number > 1 else name, layer, 0, end))
    with stage_file(path) as temporary:
        grid.save(str(temporary), format="long_textgrid", includeBlankSpaces=True)
