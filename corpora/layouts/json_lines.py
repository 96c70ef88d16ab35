"""JSON manifests, as JSON Lines or one array: NeMo entries, and Lhotse cuts or supervisions."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from corpora.errors import ManifestError
from corpora.textfile import read_text
from corpora.utterance import Utterance, resolve_listed_path

_NEXT_VALUE = re.compile(r"[^\s\[,\]\ufeff]")
_IGNORED_TRANSFORMS = {"Resample", "Volume", "LoudnessNormalization"}
"""They change only the sample rate or the level, which the recognizer normalizes itself."""


def read_json_lines(path: Path) -> Iterator[Utterance]:
    """Yield the utterances of a NeMo or Lhotse manifest.

    Raises:
        ManifestError: An entry is malformed, or needs a source type or transform that is not supported.
    """
    recordings: dict[str, Any] = {}
    for origin, entry in _read_objects(path):
        try:
            if "audio_filepath" in entry:
                yield _parse_nemo(entry, path, origin)
            elif "recording" in entry:
                for supervision in entry.get("supervisions") or [
                    {"start": 0, "duration": entry["duration"], "channel": entry["channel"]}
                ]:
                    yield _parse_lhotse(supervision, entry["recording"], entry["start"], path, origin)
            elif "recording_id" in entry:
                recordings_path = path.with_name(path.name.replace("supervisions", "recordings"))
                recordings = recordings or {item.get("id"): item for _, item in _read_objects(recordings_path)}
                yield _parse_lhotse(entry, recordings[entry["recording_id"]], 0.0, path, origin)
            else:
                raise ManifestError(f"{origin}: neither a NeMo entry nor a Lhotse cut or supervision")
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise ManifestError(f"{origin}: a field is missing or has the wrong type ({error})") from None


def _read_objects(path: Path) -> Iterator[tuple[str, Any]]:
    """Yield the `file:line` location and the value of each JSON object."""
    text, decoder = read_text(path), json.JSONDecoder()
    line, previous_start, position = 1, 0, 0
    while match := _NEXT_VALUE.search(text, position):
        line, previous_start = line + text.count("\n", previous_start, match.start()), match.start()
        try:
            entry, position = decoder.raw_decode(text, match.start())
        except ValueError, RecursionError:
            entry = None
        if not isinstance(entry, dict):
            raise ManifestError(f"{path}:{line}: expected a JSON object")
        yield f"{path}:{line}", entry
    if text.lstrip().startswith("[") and "]" not in text[position:]:
        raise ManifestError(f"{path}: the JSON array is not closed; the file may be truncated")


def _get_text(entry: Any, *keys: str) -> str | None:
    """Return the value of the first of `keys` that `entry` has, as a string."""
    return next((str(entry[key]) for key in keys if entry.get(key) is not None), None)


def _parse_nemo(entry: Any, manifest: Path, origin: str) -> Utterance:
    # Without an offset the duration is only a rounded description of the whole file.
    start = float(entry.get("offset") or 0)
    end = start + float(entry["duration"]) if entry.get("offset") is not None and entry.get("duration") else None
    text, group, grammar = (_get_text(entry, key) for key in ("text", "group", "grammar"))
    path, speaker = resolve_listed_path(entry["audio_filepath"], manifest), _get_text(entry, "speaker", "speaker_id")
    return Utterance(path, text, speaker, group, grammar, start, end, origin=origin)


def _parse_lhotse(supervision: Any, recording: Any, offset: float, manifest: Path, origin: str) -> Utterance:
    channel = supervision.get("channel", 0)
    channels = channel if isinstance(channel, list) else [channel]
    source = next((source for source in recording["sources"] if channels[0] in source["channels"]), None)
    if source is None or source["type"] != "file":
        raise ManifestError(f"{origin}: only sources of type 'file' are read, never commands or URLs")
    for transform in recording.get("transforms") or ():
        if transform["name"] not in _IGNORED_TRANSFORMS:
            raise ManifestError(
                f"{origin}: the transform {transform['name']!r} is not applied; write the audio with save_audios()"
            )
    return Utterance(
        resolve_listed_path(source["source"], manifest),
        _get_text(supervision, "text"),
        _get_text(supervision, "speaker"),
        start=max(0.0, offset + supervision["start"]),
        end=offset + supervision["start"] + supervision["duration"],
        channel=source["channels"].index(channels[0]) if len(channels) < len(source["channels"]) else None,
        origin=origin,
    )
