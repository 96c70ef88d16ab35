"""Kaldi's data directories, which speechocean762 uses too."""

from collections.abc import Iterator
from pathlib import Path

from corpora.errors import ManifestError
from corpora.textfile import read_numbered_lines
from corpora.utterance import Utterance, parse_seconds, resolve_listed_path

_MIN_ADULT_AGE = 16


def read_kaldi(directory: Path) -> Iterator[Utterance]:
    """Yield the utterances of a Kaldi data directory.

    Raises:
        ManifestError: A line is malformed, or wav.scp holds a command.
    """
    recordings = _read_table(directory / "wav.scp")
    for origin, value in recordings.values():
        if value.endswith("|") or not value:
            raise ManifestError(f"{origin}: expected a file's path; commands in wav.scp are never run")
    texts, speakers, ages = (_read_table(directory / name) for name in ("text", "utt2spk", "spk2age"))
    nist_ids = {key: _parse_nist_id(*entry) for key, entry in _read_table(directory / "reco2file_and_channel").items()}
    segments = _read_table(directory / "segments")
    segments = segments or {key: (origin, f"{key} 0 -1") for key, (origin, _) in recordings.items()}
    for key, (origin, segment) in segments.items():
        recording, *times = segment.split() or [""]
        if recording not in recordings or len(times) not in (2, 3):
            raise ManifestError(f"{origin}: expected an utterance, a recording of wav.scp, a start and an end")
        start, end, *channel = (parse_seconds(time, origin) for time in times)
        speaker = speakers[key][1] if key in speakers else None
        age = ages[speaker][1] if speaker in ages else ""
        group = None
        if age.isdecimal():
            group = "child" if int(age) < _MIN_ADULT_AGE else "adult"
        yield Utterance(
            resolve_listed_path(recordings[recording][1], directory / "wav.scp"),
            texts[key][1] if key in texts else None,
            speaker,
            group,
            start=start,
            end=None if end == -1 else end,
            channel=int(channel[0]) if channel else None,
            nist_id=nist_ids.get(recording),
            origin=origin,
        )


def _parse_nist_id(origin: str, text: str) -> tuple[str, str]:
    if len(fields := text.split()) != 2:
        raise ManifestError(f"{origin}: expected a recording, a file's name and a channel")
    return fields[0], fields[1]


def _read_table(path: Path) -> dict[str, tuple[str, str]]:
    """Map each line's first field to the line's location and remainder. A missing file gives an empty table."""
    table: dict[str, tuple[str, str]] = {}
    for origin, line in read_numbered_lines(path) if path.exists() else ():
        key, *rest = line.split(maxsplit=1)
        if key in table:
            raise ManifestError(f"{origin}: {key!r} is listed twice")
        table[key] = origin, "".join(rest)
    return table
