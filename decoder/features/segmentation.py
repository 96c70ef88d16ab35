"""Energy-based segmentation of recordings of any length, which splits at pauses and drops long silences."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from corpora import SAMPLE_RATE, Audio, Seconds
from corpora.audio import MAX_CHANNEL_SECONDS, concatenate_audio
from corpora.blocks import Samples
from decoder.runtime.arrays import BoolArray, FloatArray

MAX_SEGMENT_DURATION: Seconds = 30.0
"""The maximum total duration of the spans of one segment."""
_HOP = SAMPLE_RATE // 20
"""Power is measured in frames of 50 ms."""
_MAX_FRAMES = round(MAX_SEGMENT_DURATION * SAMPLE_RATE / _HOP)
_PAUSE_FRAMES = 20
"""A longer pause ends a segment."""
_MARGIN_FRAMES = 3
"""Kept on each side of a sound."""
_BACKGROUND_FRAMES = 30
"""The background power is the minimum within this radius."""
_MAX_BUFFER_DURATION: Seconds = 300.0
_MIN_TRIM_DURATION: Seconds = 2.0
_MIN_SNR = 10 ** (np.array([5.0, 4.0]) / 10)
"""Power ratios over the background: of the samples, and of their differences, which suppress hum and rumble."""
_MIN_RELATIVE_POWER = 2e-3
"""Relative to the maximum power nearby."""
_DIGITAL_SILENCE_POWER = 1e-9
"""Relative to the maximum power of the recording."""

Span = tuple[int, int]
"""A start and a stop index, in samples."""


class AudioSegment(NamedTuple):
    """A part of one channel that is decoded as one utterance."""

    audio: Audio
    spans: Sequence[Span]
    """The ranges of `audio.samples` that hold sound, with their margins."""
    is_whole_channel: bool
    """Whether this is the only segment of its channel."""


def segment_audio(blocks: Iterable[Sequence[Audio]]) -> Iterator[AudioSegment]:
    """Split a recording at its pauses. A channel with at most `MAX_SEGMENT_DURATION` of sound is one segment.

    Args:
        blocks: Consecutive blocks, each with one `Audio` for each distinct channel.
    """
    buffers: dict[int, list[Audio]] = defaultdict(list)
    split_channels = set()
    for block in (block for channels in blocks for block in channels):
        buffer = buffers[block.channel]
        buffer.append(block)
        if sum(part.duration for part in buffer) > min(_MAX_BUFFER_DURATION, MAX_CHANNEL_SECONDS / len(buffers)):
            audio = concatenate_audio(buffer)
            groups = _group_spans(_find_sound_spans(audio.samples))
            # A segment near the end may continue in the next block.
            boundary = len(audio.samples) - (_PAUSE_FRAMES + _BACKGROUND_FRAMES) * _HOP
            keep_from = min([boundary, *(spans[0][0] for spans in groups if spans[-1][1] > boundary)])
            for spans in groups:
                if spans[-1][1] <= boundary:
                    split_channels.add(block.channel)
                    yield _build_segment(audio, spans, False)
            offset = audio.offset + keep_from / SAMPLE_RATE
            buffer[:] = [replace(audio, samples=audio.samples[keep_from:].copy(), offset=offset)]
    for channel, buffer in buffers.items():
        audio = concatenate_audio(buffer)
        is_split = channel in split_channels
        spans = _find_sound_spans(audio.samples) if is_split or audio.duration > _MIN_TRIM_DURATION else []
        if not is_split and sum(stop - start for start, stop in spans) <= _MAX_FRAMES * _HOP:
            # A stationary sound is also decoded, up to the maximum duration, in case it is speech.
            yield _build_segment(audio, spans or [(0, min(len(audio.samples), _MAX_FRAMES * _HOP))], True)
        else:
            yield from (_build_segment(audio, group, False) for group in _group_spans(spans))


def trim_silence(audio: Audio) -> AudioSegment:
    """Return `audio` as one segment of any length, whose spans exclude its long silences."""
    spans = _find_sound_spans(audio.samples) if audio.duration > _MIN_TRIM_DURATION else []
    return _build_segment(audio, spans or [(0, len(audio.samples))], True)


def is_stationary(samples: Samples) -> bool:
    """Return whether no frame's power rises significantly above the background."""
    powers = _compute_powers(samples)
    return not len(powers) or bool((powers.max(axis=0) <= powers.min(axis=0) * _MIN_SNR + 1e-20).all())


def _build_segment(audio: Audio, spans: Sequence[Span], is_whole_channel: bool) -> AudioSegment:
    offset = spans[0][0]
    relative_spans = [(start - offset, stop - offset) for start, stop in spans]
    return AudioSegment(audio.extract_range(offset, spans[-1][1]), relative_spans, is_whole_channel)


def _group_spans(spans: Sequence[Span]) -> list[list[Span]]:
    """Group spans into segments, which end at a pause or at the maximum duration."""
    groups: list[list[Span]] = []
    max_gap = (_PAUSE_FRAMES - 2 * _MARGIN_FRAMES) * _HOP
    for start, stop in spans:
        if not groups or start - groups[-1][-1][1] > max_gap or stop - groups[-1][0][0] > _MAX_FRAMES * _HOP:
            groups.append([])
        groups[-1].append((start, stop))
    return groups


def _compute_powers(samples: Samples) -> FloatArray:
    """Return each frame's energy about its mean, and that of its first differences, (frames, 2)."""
    frames = samples[: len(samples) // _HOP * _HOP].reshape(-1, _HOP)
    parts = frames - frames.mean(axis=1, keepdims=True), frames[:, 1:] - frames[:, :-1]
    return np.column_stack([np.einsum("ij,ij->i", part, part) for part in parts])


def _find_sound_spans(samples: Samples) -> list[Span]:
    """Return the spans of sound, with margins. A span that is too long is split where its power is lowest."""
    powers = _compute_powers(samples)
    if not len(powers):
        return []
    has_signal = powers[:, 0] > _DIGITAL_SILENCE_POWER * powers[:, 0].max()
    active = np.flatnonzero(_detect_activity(powers, has_signal))
    spans = []
    for run in np.split(active, np.flatnonzero(np.diff(active) > 2 * _MARGIN_FRAMES + 1) + 1) if len(active) else []:
        start, stop = max(0, run[0] - _MARGIN_FRAMES), min(len(powers), run[-1] + 1 + _MARGIN_FRAMES)
        while stop - start > _MAX_FRAMES:
            smoothed = np.convolve(powers[start + _MAX_FRAMES // 2 : start + _MAX_FRAMES, 0], np.ones(7), "valid")
            split = start + _MAX_FRAMES // 2 + 3 + int(smoothed.argmin())
            spans.append((start, split))
            start = split
        spans.append((start, stop))
    return [(int(start) * _HOP, int(stop) * _HOP if stop < len(powers) else len(samples)) for start, stop in spans]


def _detect_activity(powers: FloatArray, has_signal: BoolArray) -> BoolArray:
    """Mark the frames above the local background and not far below the local peak. Digital silence is no background."""
    background = _filter_extremum(np.minimum, np.where(has_signal[:, None], powers, np.inf), _BACKGROUND_FRAMES)
    peak = _filter_extremum(np.maximum, powers, 2 * _BACKGROUND_FRAMES)
    return ((powers > background * _MIN_SNR) & (powers > peak * _MIN_RELATIVE_POWER)).any(axis=1) & has_signal


def _filter_extremum(extremum: np.ufunc, values: FloatArray, radius: int) -> FloatArray:
    """Apply a sliding minimum or maximum over `radius` frames on each side, by repeatedly doubling the window."""
    values, covered = values[np.arange(-radius, len(values) + radius).clip(0, len(values) - 1)], 1
    while (shift := min(covered, 2 * radius + 1 - covered)) > 0:
        values, covered = extremum(values[:-shift], values[shift:]), covered + shift
    return values
