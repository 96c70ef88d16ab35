"""Streaming recognition: audio chunks in, and a result at the end of each utterance or DTMF entry."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from corpora import SAMPLE_RATE, Audio, Pipe, Seconds, read_audio
from corpora.audio import SampleConverter, convert_blocks
from corpora.codecs import decode_live_blocks
from decoder.features.dtmf import DTMF_KEYS, DtmfEvent, EchoFilter, detect_dtmf
from decoder.features.logmel import FRAME_SHIFT, HOP_SAMPLES
from decoder.recognition import pipeline
from decoder.recognition.dtmf_input import INTERDIGIT_TIMEOUT, TERMINATOR_KEY, parse_dtmf_entry
from decoder.recognition.pipeline import DecodingContext
from decoder.recognition.result import Refusal, Result
from decoder.recognition.scores import ScoreCache
from decoder.recognition.streaming.config import EndpointConfig
from decoder.recognition.streaming.endpointing import compute_endpoint_timeout, has_all_keys, is_redundant, lacks_digits
from decoder.recognition.streaming.speech_tracker import WINDOW_FRAMES, SpeechTracker
from decoder.runtime import defaults
from decoder.runtime.errors import DecoderError
from lexicon.grammar.constraints import Reason

STREAM_NAME = "<stream>"
MAX_KEYS = 200
_WARM_UP_AUDIO = Path(__file__).parents[2] / "clips" / "pin.opus"
_IDLE_STEP_FRAMES = 20
"""The interval between analysis windows until speech is confirmed."""
_SPEECH_STEP_FRAMES = 40
_DTMF_DROPOUT_FRAMES = 6
"""Until this many frames after its end, a key press may still resume after a dropout."""


class ContextProvider(Protocol):
    """The part of `Recognizer` that a stream uses."""

    def build_context(self) -> DecodingContext:
        """Resolve the options against the current lexicon."""
        ...


class Stream:
    """A recognition session on live audio, created by `Recognizer.stream`. It is not thread-safe.

    Times are audio time since the start of the stream. Results do not depend on the sizes of the chunks.

    Attributes:
        segments: The features and scores of the last result, which can be decoded again in another context.
    """

    def __init__(
        self,
        build_context: Callable[[], DecodingContext],
        rate: float,
        *,
        pause: Seconds = defaults.PAUSE,
        timeout: Seconds | None = None,
        config: EndpointConfig | None = None,
    ) -> None:
        self._config = config or EndpointConfig()
        self._converter, self._odd_byte = SampleConverter(rate, STREAM_NAME), b""
        self._chunks, self._sample_count = [np.zeros(0, np.float32)], 0
        self._buffer_start = 0
        """The frame at which `_chunks` begins."""
        self._position = 0
        """The frame up to which the audio has been analysed."""
        self._keys: list[DtmfEvent] = []
        self._echo_filter = EchoFilter()
        self._last_key_time = self._last_entry_time = -np.inf
        self.segments: list[ScoreCache] = []
        self._tracker = SpeechTracker(build_context(), self._config)
        self._tentative: tuple[tuple[int, int], Result] | None = None
        """The tracker's span at the last decoding pass, and that pass's result."""
        self._is_too_long = False
        self._decoded_frames = 0
        """The total length of the decoding passes over this utterance."""
        self._previous_turn: tuple[Result, float] | None = None
        """The last answer, and the frame before which further speech continues its turn."""
        self._configure(build_context, pause, timeout)

    def feed(self, chunk: bytes | bytearray | memoryview | ArrayLike) -> list[Result]:
        """Process 16-bit little-endian bytes or an array of samples. Return a result for each utterance that ended.

        Raises:
            AudioError: If the samples are invalid, such as NaN.
        """
        if isinstance(chunk, bytes | bytearray | memoryview):
            content = self._odd_byte + bytes(chunk)
            chunk, self._odd_byte = np.frombuffer(content, "<i2", len(content) // 2), content[len(content) // 2 * 2 :]
        self._chunks.append(self._converter.convert(chunk))
        self._sample_count += len(self._chunks[-1])
        results = []
        while (frame := self._get_next_position()) <= self._frame_count:
            results += self._advance_to(frame) + self._check_endpoint()
        return results

    def press(self, keys: str) -> list[Result]:
        """Process DTMF keys that are signalled out of band. Return a result for each entry that ended.

        Raises:
            DecoderError: If `keys` has an invalid character, or more than `MAX_KEYS`.
        """
        if len(keys) > MAX_KEYS or not set(keys.upper()) <= set(DTMF_KEYS):
            raise DecoderError(f"keys are limited to {MAX_KEYS} of 0 to 9, *, # and A to D, got {keys[:20]!r}")
        time = _to_seconds(self._frame_count)
        return [result for key in keys.upper() for result in self._handle_key(DtmfEvent(key, time, time))]

    def finish(self) -> list[Result]:
        """End the current utterance or entry, as at the end of the audio, and return its result. Feeding may resume."""
        results = self._advance_to(self._frame_count, final=True) if self._frame_count > self._position else []
        results += self._end_entry() if self._keys else self._end_utterance()
        self._discard_audio_before(self._position)
        self.end_turn()
        return results

    def end_turn(self) -> None:
        """Treat the next speech as a new answer, however soon it comes. Call it after a time without feeding audio."""
        self._previous_turn = None

    def ask(self, recognizer: ContextProvider, *, pause: Seconds | None = None, timeout: Seconds | None = None) -> None:
        """Switch to the grammar and options of `recognizer`, also for the current utterance.

        Args:
            recognizer: A `Recognizer`.
            pause: The trailing silence that ends an utterance. None leaves it unchanged.
            timeout: The no-input timeout, which restarts now. None disables it.
        """
        self._configure(recognizer.build_context, self._pause_frames * FRAME_SHIFT if pause is None else pause, timeout)
        self._tracker.set_context(recognizer.build_context())
        self._tentative = None

    @property
    def speaking(self) -> bool:
        """Whether an answer has begun, by voice or by keys. A result will follow."""
        is_answering = self._tracker.speech_confirmed and not self._is_too_long and not self._get_continued_answer()
        return bool(self._keys) or is_answering

    @property
    def partial(self) -> str:
        """The words or keys of the unfinished answer. They may still change, or be rejected."""
        if self._keys:
            return "".join(event.key for event in self._keys)
        return " ".join(word for word, _ in self._tracker.words) if self.speaking else ""

    @property
    def _frame_count(self) -> int:
        return self._sample_count // HOP_SAMPLES

    def _get_continued_answer(self) -> Result | None:
        """Return the previous answer if the current utterance began within its turn."""
        span, turn = self._tracker.span, self._previous_turn
        return turn[0] if span and turn and span[0] < turn[1] else None

    def _configure(self, build_context: Callable[[], DecodingContext], pause: Seconds, timeout: Seconds | None) -> None:
        validate_timing(pause, timeout)
        self._build_context, self._pause_frames = build_context, _to_frame(pause)
        self._timeout_frames = np.inf if timeout is None else _to_frame(timeout)
        self._timeout_start = self._frame_count

    def _get_next_position(self) -> int:
        """Return the end frame of the next window. It is even, so that the windows' output frames line up."""
        frame = self._position + (_SPEECH_STEP_FRAMES if self._tracker.speech_confirmed else _IDLE_STEP_FRAMES)
        span = self._tracker.span
        if span and span[1] + self._config.complete_factor * self._pause_frames < frame:
            endpoint = span[1] + self._get_trailing_silence_frames()
            if self._position < endpoint < frame:
                frame = endpoint
        return frame + frame % 2

    def _advance_to(self, frame: int, *, final: bool = False) -> list[Result]:
        """Detect keys and speech in the window that ends at `frame`. Return the results that keys have ended."""
        new_start, self._position = self._position, frame
        start = max(self._buffer_start, frame - WINDOW_FRAMES)
        max_end_time = np.inf if final else (frame - _DTMF_DROPOUT_FRAMES) * FRAME_SHIFT
        min_end_time = self._last_key_time + FRAME_SHIFT
        events = [event for event in detect_dtmf(self._get_audio(start, frame)) if event.end > min_end_time]
        results = []
        for event in events:
            if event.end > max_end_time:
                break
            if self._echo_filter.is_echo(event):
                self._reset_utterance(_to_frame(event.end))
            else:
                results += self._handle_key(event)
        start = max(self._buffer_start, start)  # A key press discards the audio before its end.
        if not (self._keys or events) and frame - start >= _IDLE_STEP_FRAMES // 2:
            self._tracker.process_window(self._get_audio(start, frame), start, new_start)
        speech_start = self._tracker.span[0] if self._tracker.span else frame - WINDOW_FRAMES
        self._discard_audio_before(speech_start - self._config.pre_roll_frames)
        return results

    def _check_endpoint(self) -> list[Result]:
        """Return the result of an entry, an utterance or a no-input timeout that ends at the current position."""
        now, tracker, span, config = self._position, self._tracker, self._tracker.span, self._config
        if self._keys:
            return self._end_entry() if now * FRAME_SHIFT - self._last_key_time >= INTERDIGIT_TIMEOUT else []
        silence, min_silence = now - span[1] if span else 0, round(config.complete_factor * self._pause_frames)
        if span and silence >= min_silence and silence >= self._get_trailing_silence_frames():
            if not (self._is_too_long or tracker.is_music_only):
                tracker.extend_span(_to_frame(max((word.end for word in self._decode_utterance().words), default=0)))
            if span == tracker.span and silence >= self._get_trailing_silence_frames():
                return self._end_utterance()
        if span and now - span[0] >= config.long_utterance_frames and (results := self._limit_duration(span[0])):
            return results
        # An unconfirmed onset delays the timeout by one window, since it may be the start of an answer.
        is_idle = self._is_too_long or not self._tracker.speech_confirmed
        if is_idle and now >= self._timeout_start + self._timeout_frames + (WINDOW_FRAMES if span else 0):
            self._timeout_start, self.segments = now, []
            return [Result(STREAM_NAME)]
        return []

    def _get_trailing_silence_frames(self) -> int:
        """Return the trailing silence that ends the utterance, or that triggers a tentative decoding pass."""
        span, grammar = self._tracker.span, self._tracker.context.grammar
        config, pause = self._config, self._pause_frames
        assert span
        if grammar.is_list or self._tracker.is_music_only:
            return pause
        if self._tentative and self._tentative[0] == span and not self._is_too_long:
            timeout = _to_frame(compute_endpoint_timeout(self._tentative[1], grammar, pause * FRAME_SHIFT, config))
            return max(timeout, pause) if self._tracker.has_recent_energy else timeout
        # A decoding pass at every pause of a long utterance would cost quadratic time.
        skips_decoding = (
            self._is_too_long
            or self._decoded_frames > config.max_decoding_ratio * (span[1] - span[0])
            or lacks_digits([word for word, _ in self._tracker.words], grammar, config)
        )
        return round((config.max_factor if skips_decoding else config.complete_factor) * pause)

    def _decode_utterance(self, stop: int | None = None) -> Result:
        """Decode the utterance up to frame `stop`, or so far. The latter is cached until there is more speech."""
        span, context = self._tracker.span, self._tracker.context
        assert span
        if not (self._tentative and self._tentative[0] == span) or stop:
            start = max(self._buffer_start, span[0] - self._config.pre_roll_frames)
            audio = self._get_audio(start, stop or self._position)
            self._decoded_frames += span[1] - span[0]
            self.segments = list(pipeline.extract_segment_features(audio, context.get_scorer))
            self._tentative = span, pipeline.recognize_segments(self.segments, context).result
        return self._tentative[1]

    def _end_utterance(self, stop: int | None = None) -> list[Result]:
        """End the utterance at frame `stop`, or now. Unconfirmed speech is reported only if it is in the grammar."""
        if (span := self._tracker.span) is None:
            return []
        results = [] if self._is_too_long or self._tracker.is_music_only else [self._decode_utterance(stop)]
        if results and not results[0].accepted and results[0].reason in (None, "other-speech"):
            if not self._tracker.speech_confirmed:
                results = []
            elif results[0].reason is None:
                results = [_build_rejection("other-speech", *span)]
        turn_end = span[1] + self._config.continuation_factor * self._pause_frames
        if results and (previous := self._get_continued_answer()) and is_redundant(results[0], previous):
            results, self._previous_turn = [], (previous, turn_end)
        elif results:
            is_single_answer = results[0].accepted and not self._tracker.context.grammar.is_list
            self._previous_turn = (results[0], turn_end) if is_single_answer and not stop else None
        self._reset_utterance(stop or min(self._position, span[1] + _SPEECH_STEP_FRAMES))
        if results:
            self._timeout_start = self._position
        return results

    def _limit_duration(self, start: int) -> list[Result]:
        """End a long utterance in an interval without a number, or reject it, so that no number is truncated."""
        now, tracker, interval = self._position, self._tracker, self._config.number_free_frames
        if self._is_too_long:
            self._discard_audio_before(now - WINDOW_FRAMES)
        elif now - start >= self._config.max_utterance_frames:
            self._is_too_long, self.segments = True, []
            return [_build_rejection("too-long", start, now)]
        elif tracker.context.grammar.is_list and all(end < now - interval for _, end in tracker.words[-1:]):
            latest = pipeline.recognize(self._get_audio(now - interval, now), tracker.context).result
            if not latest.accepted and latest.reason in (None, "other-speech"):
                return self._end_utterance(now - interval // 2)
        return []

    def _handle_key(self, event: DtmfEvent) -> list[Result]:
        """Process one key press: # ends the utterance or the entry, and any other key discards pending speech."""
        self._last_key_time = event.end
        if event.key == TERMINATOR_KEY and not self._keys:
            results = self._end_utterance(min(self._position, _to_frame(event.start)))
            # Many callers press # after an entry that has already ended at its maximum length.
            if results or event.start - self._last_entry_time < INTERDIGIT_TIMEOUT:
                self._reset_utterance(_to_frame(event.end))
                return results
        self._keys.append(event)
        self._reset_utterance(_to_frame(event.end))
        is_complete = has_all_keys(self.partial, self._tracker.context.grammar)
        del self._keys[1:-MAX_KEYS]
        return self._end_entry() if event.key == TERMINATOR_KEY or is_complete else []

    def _end_entry(self) -> list[Result]:
        keys, self._keys, self.segments = self._keys, [], []
        self._last_entry_time = keys[-1].end
        self._timeout_start = max(self._position, _to_frame(keys[-1].end))
        if len(keys) > MAX_KEYS:
            return [replace(_build_rejection("too-long", _to_frame(keys[0].start), self._position), mode="keys")]
        return [parse_dtmf_entry(STREAM_NAME, keys, self._tracker.context.grammar)]

    def _reset_utterance(self, frame: int) -> None:
        """Start tracking a new utterance, which may begin at `frame` at the earliest."""
        self._discard_audio_before(min(frame, self._position))
        self._tracker = SpeechTracker(self._build_context(), self._config, self._tracker)
        self._tentative, self._is_too_long, self._decoded_frames = None, False, 0

    def _get_audio(self, start: int, stop: int) -> Audio:
        """Return the buffered audio from frame `start` up to frame `stop`."""
        self._chunks = [np.concatenate(self._chunks)] if len(self._chunks) > 1 else self._chunks
        offset = self._buffer_start
        buffer = Audio(self._chunks[0], STREAM_NAME, offset * HOP_SAMPLES / SAMPLE_RATE)
        return buffer.extract_range((start - offset) * HOP_SAMPLES, (max(stop, start) - offset) * HOP_SAMPLES)

    def _discard_audio_before(self, frame: int) -> None:
        frame -= frame % 2
        if frame > self._buffer_start:
            self._chunks[0], self._buffer_start = self._chunks[0][(frame - self._buffer_start) * HOP_SAMPLES :], frame


def warm_up(recognizer: ContextProvider) -> None:
    """Load and compile everything that a stream runs, so that the first caller has no added latency."""
    stream = Stream(recognizer.build_context, SAMPLE_RATE)
    stream.feed(read_audio(_WARM_UP_AUDIO).samples)
    stream.partial  # noqa: B018
    stream.finish()


def validate_timing(pause: Seconds, timeout: Seconds | None) -> None:
    """Raise `DecoderError` if a stream's `pause` or `timeout` is out of range."""
    if not 0.2 <= pause <= 10:
        raise DecoderError(f"pause must be from 0.2 to 10 seconds, got {pause}")
    if timeout is not None and not 0.2 <= timeout <= 3600:
        raise DecoderError(f"timeout must be from 0.2 to 3600 seconds, got {timeout}")


def recognize_pipe(
    build_context: Callable[[], DecodingContext], pipe: Pipe, *, pause: Seconds = defaults.PAUSE
) -> Iterator[Result]:
    """Yield the result of each utterance in `pipe` as soon as it ends."""
    stream = Stream(build_context, SAMPLE_RATE, pause=pause)
    for block in convert_blocks(decode_live_blocks(pipe.file, pipe.name, pipe.rate), pipe.name, channel=pipe.channel):
        yield from (replace(result, path=pipe.name) for result in stream.feed(block.samples))
    yield from (replace(result, path=pipe.name) for result in stream.finish())


def _to_frame(time: Seconds) -> int:
    return round(time / FRAME_SHIFT)


def _to_seconds(frame: int) -> Seconds:
    return round(frame * FRAME_SHIFT, 2)


def _build_rejection(reason: Reason, start: int, stop: int) -> Result:
    refusal = Refusal(reason, "", "", (), _to_seconds(start), _to_seconds(stop), 0.0)
    return Result(STREAM_NAME, reason=reason, refused=(refusal,))
