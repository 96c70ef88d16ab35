"""One segment's log-mel features, and the mapping between its frames and the times in its file."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from corpora import SAMPLE_RATE, Audio, AudioSource, Seconds, Utterance, read_audio
from corpora.audio import MAX_IN_MEMORY_DURATION
from corpora.blocks import check_duration
from decoder.features import logmel
from decoder.features.dtmf import DtmfEvent, detect_dtmf, mute_dtmf
from decoder.features.logmel import FRAME_SHIFT, HOP_SAMPLES, LOG_FLOOR, PADDING_FRAMES, Frames, compute_log_mel
from decoder.features.segmentation import AudioSegment
from decoder.runtime.arrays import FloatArray, IntArray

_SILENCE_THRESHOLD = 0.7 * LOG_FLOOR
"""A frame whose maximum is below this counts as digital silence."""


@dataclass(frozen=True, eq=False)
class SegmentFeatures:
    """The features of a recording, or of one segment of it."""

    name: str
    duration: Seconds
    mel: Frames
    """(frames, bins), with `PADDING_FRAMES` of padding at each end."""
    offset: Seconds = 0.0
    """The start time in the source file."""
    audio: Audio | None = None
    """None if the features were not extracted from audio."""
    source_frames: IntArray | None = None
    """If long pauses were shortened, the original index of each frame between the padding."""
    is_whole_channel: bool = True
    """Whether this is the only segment of its channel."""
    dtmf_events: Sequence[DtmfEvent] = ()
    """The key presses in the segment, whose tones are muted."""

    @classmethod
    def from_source(cls, source: AudioSource | Utterance) -> SegmentFeatures:
        """Extract every frame of a recording, with its channels mixed."""
        audio = source.read_audio() if isinstance(source, Utterance) else read_audio(source)
        check_duration(audio.name, audio.duration, MAX_IN_MEMORY_DURATION)
        return cls(audio.name, audio.duration, compute_log_mel(audio), audio.offset, audio)

    @classmethod
    def from_segment(cls, segment: AudioSegment) -> SegmentFeatures:
        """Extract the frames of a segment's speech spans, with DTMF tones muted."""
        audio, spans, is_whole_channel = segment
        events = detect_dtmf(audio)
        audio = mute_dtmf(audio, events)
        speech, frames = audio, None
        if len(spans) > 1:
            speech = Audio(np.concatenate([audio.samples[start:stop] for start, stop in spans]))
            frames = np.concatenate([np.arange(start // HOP_SAMPLES, -(-stop // HOP_SAMPLES)) for start, stop in spans])
        mel = compute_log_mel(speech)
        return cls(audio.name, audio.duration, mel, audio.offset, audio, frames, is_whole_channel, events)

    @classmethod
    def from_duration(cls, utterance: Utterance, duration: Seconds) -> SegmentFeatures:
        """Build placeholder features, for scorers that look an utterance up by name. `duration` is its file's."""
        duration = max(min(utterance.end or duration, duration) - utterance.start, 0.0)
        check_duration(str(utterance.path), duration, MAX_IN_MEMORY_DURATION)
        mel = np.zeros((round(duration / FRAME_SHIFT) + 2 * PADDING_FRAMES, 1), np.float32)
        return cls(str(utterance.path), duration, mel, utterance.start)

    @property
    def channel(self) -> int:
        """The zero-based channel index in the source file."""
        return self.audio.channel if self.audio else 0

    @cached_property
    def times(self) -> FloatArray:
        """The start time of each frame in the file, in seconds, with a few more after the last frame."""
        frames = np.arange(-PADDING_FRAMES, len(self.mel))
        if self.source_frames is not None:
            trailing = self.source_frames[-1] + 1 + np.arange(2 * PADDING_FRAMES)
            frames = np.concatenate([frames[:PADDING_FRAMES], self.source_frames, trailing])
        return np.round(self.offset + np.clip(frames * FRAME_SHIFT, 0.0, self.duration), 3)

    @cached_property
    def word_times(self) -> FloatArray:
        """The start time and the end time, (2, frames), of a word that has its boundary at each frame.

        The networks are trained to let a trimmed word extend into digital silence, so boundaries move to the nearest
        non-silent frame inside the word.
        """
        indices = np.arange(len(self.times))
        non_silent = np.flatnonzero(self.mel.max(axis=1) > _SILENCE_THRESHOLD)
        next_index = np.searchsorted(non_silent, indices)
        starts = self.times[non_silent[np.minimum(next_index, len(non_silent) - 1)]]
        ends = self.times[non_silent[np.maximum(next_index - 1, 0)]] + FRAME_SHIFT
        return np.round(np.minimum([starts, ends], self.offset + self.duration), 3)

    def frame_to_time(self, frame: int) -> Seconds:
        """Return the start time of `frame` in the file."""
        return float(self.times[min(frame, len(self.times) - 1)])

    def time_to_frame(self, time: Seconds) -> int:
        """Return the frame that starts nearest to `time` seconds in the file."""
        source_frame = round((time - self.offset) * SAMPLE_RATE / HOP_SAMPLES)
        frame = source_frame if self.source_frames is None else int(np.searchsorted(self.source_frames, source_frame))
        return min(max(frame + PADDING_FRAMES, 0), len(self.mel) - 1)

    @property
    def is_silent(self) -> bool:
        """Whether the audio was empty or all zeros."""
        return logmel.is_silent(self.mel)
