"""Reading audio of any sample rate and channel count as 16 kHz float32 samples."""

import hashlib
import io
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import soxr
from numpy.typing import ArrayLike, NDArray

from corpora.blocks import MAX_CHANNELS, MAX_DURATION, Block, Samples, check_duration, check_rate
from corpora.blocks import Seconds as Seconds
from corpora.channels import downmix, find_distinct_channels
from corpora.codecs import decode_blocks
from corpora.errors import AudioError

SAMPLE_RATE = 16_000
MAX_IN_MEMORY_DURATION: Seconds = 600.0
"""The maximum duration of a recording that is read into memory at once."""
MAX_CHANNEL_SECONDS: Seconds = 3600.0
"""The most audio that is held in memory at once, summed over channels: 230 MB."""
_CHANNEL_COMPARISON_WINDOW: Seconds = 30.0
"""The minimum duration over which channels are compared."""
_PRE_ROLL_SAMPLES = SAMPLE_RATE
"""Taken from the previous block for a newly active channel, whose first word may have begun there."""


@dataclass(frozen=True, eq=False)
class Audio:
    """Mono float32 samples at `SAMPLE_RATE`, with full scale at 1."""

    samples: Samples
    name: str = "<samples>"
    """The name in results and error messages, usually the file's path."""
    offset: Seconds = 0.0
    """The start time in the source file."""
    channel: int = 0
    """The zero-based channel index in the source file."""
    unmixed: Samples | None = field(default=None, repr=False)
    """The original channels, (frames, channels), if `samples` is a downmix."""

    @property
    def duration(self) -> Seconds:
        """The duration in seconds."""
        return len(self.samples) / SAMPLE_RATE

    @property
    def channel_seconds(self) -> Seconds:
        """The duration times the number of channels in memory."""
        return (self.samples if self.unmixed is None else self.unmixed).size / SAMPLE_RATE

    @property
    def fingerprint(self) -> str:
        """A hash of the samples, independent of their file."""
        return hashlib.sha256(self.samples.tobytes()).hexdigest()[:32]

    @classmethod
    def from_samples(cls, samples: ArrayLike, rate: int, *, name: str = "<samples>") -> Audio:
        """Build audio from an array, which is scaled, resampled and downmixed.

        Args:
            samples: Integers or floats, (frames,) or (frames, channels).
            rate: The sample rate of `samples`, in Hz.
            name: The name in results and error messages.

        Raises:
            AudioError: `samples` has the wrong shape or type, is not finite or is too long, or `rate` is out of range.
        """
        converter, array = SampleConverter(rate, name), np.asarray(samples)
        check_duration(name, array.size and len(np.atleast_1d(array)) / rate, MAX_DURATION)
        return _build_audio(converter.convert_channels(array, final=True), name)

    def extract_range(self, start: int, stop: int) -> Audio:
        """Return the samples from index `start` up to `stop`, with their DC offset removed."""
        samples = self.samples[start:stop]
        return Audio(samples - _compute_mean(samples), self.name, self.offset + start / SAMPLE_RATE, self.channel)


@dataclass(frozen=True, eq=False)
class Pipe:
    """An open file or pipe that can be read only once."""

    file: IO[bytes]
    name: str = "-"
    rate: int | None = None
    """If set, `file` holds headerless mono 16-bit PCM at this sample rate, in Hz."""
    channel: int | None = None
    """The zero-based channel to read, or None for all."""


type AudioSource = Audio | Pipe | str | os.PathLike[str] | bytes | IO[bytes]


class SampleConverter:
    """A streaming converter that scales blocks of samples, removes their DC offset and resamples them.

    Args:
        rate: The input sample rate, in Hz.
        name: The name in error messages.
        channel: The zero-based channel to select, or None for all.
    """

    def __init__(self, rate: float, name: str, channel: int | None = None) -> None:
        check_rate(name, rate)
        self._rate, self._name, self._channel = rate, name, channel
        self._resampler: soxr.ResampleStream | None = None
        self._dc_offsets: Samples | None = None
        self._bits = 8

    def convert(self, samples: ArrayLike, *, final: bool = False) -> Samples:
        """Convert the next block and downmix it to (frames,). `final` flushes the resampler."""
        return downmix(self.convert_channels(samples, final=final))

    def convert_channels(self, samples: ArrayLike, *, final: bool = False) -> Samples:
        """Convert the next block to (frames, channels). `final` flushes the resampler."""
        scaled = self._scale(np.asarray(samples))
        if self._dc_offsets is None:
            if not len(scaled):
                return scaled
            self._dc_offsets = np.array([_compute_mean(channel) for channel in scaled.T])
            if self._rate != SAMPLE_RATE:
                self._resampler = soxr.ResampleStream(self._rate, SAMPLE_RATE, len(self._dc_offsets))
        if len(scaled) and scaled.shape[1] != len(self._dc_offsets):
            raise AudioError(f"{self._name}: expected {len(self._dc_offsets)} channels, got {scaled.shape[1]}")
        # Removed before resampling, which would turn a DC offset into a click at each end.
        centered = np.ascontiguousarray(scaled.reshape(-1, len(self._dc_offsets)) - self._dc_offsets)
        return self._resampler.resample_chunk(centered, final) if self._resampler else centered

    def _scale(self, array: NDArray[Any]) -> Samples:
        """Validate a block, select the channel, and return (frames, channels) with full scale at 1."""
        channels = array.shape[1] if array.ndim == 2 else 1
        if array.ndim not in (1, 2) or not 0 < channels <= MAX_CHANNELS or array.dtype.kind not in "iuf":
            actual = f"dtype={array.dtype}, shape={array.shape}"
            raise AudioError(f"{self._name}: samples must be numbers, (frames,) or (frames, channels), got {actual}")
        array = array.reshape(-1, channels)
        if self._channel is not None and len(array):
            if not 0 <= self._channel < channels:
                raise AudioError(f"{self._name}: there is no channel {self._channel} (range: 0-{channels - 1})")
            array = array[:, [self._channel]]
        scaled = array.astype(np.float32, copy=False)
        peak = np.abs(scaled).max(initial=0)
        if array.dtype.kind != "f":
            # A list or a wide array holds 16-bit samples until a value shows that they are wider.
            while self._bits < min(16, 8 * array.itemsize) or peak > 2.0**self._bits:
                self._bits *= 2
            return scaled / np.float32(2.0 ** (self._bits - 1))
        if not peak < 1e12:
            raise AudioError(f"{self._name}: samples must not be NaN, infinite or above 1e12, got peak={peak:g}")
        return scaled


def read_blocks(
    source: AudioSource,
    *,
    name: str | None = None,
    start: Seconds = 0.0,
    end: Seconds | None = None,
    channel: int | None = None,
    max_duration: Seconds = MAX_DURATION,
) -> Iterator[Audio]:
    """Yield the audio of `source` in blocks of about a minute or less. There is at least one block.

    The arguments are those of `read_audio`, but the duration limit is `max_duration`, in seconds.
    """
    if isinstance(source, Audio):
        yield source
        return
    name = name or get_source_name(source)
    if not isinstance(source, Pipe | str | os.PathLike | bytes):
        if not hasattr(source, "read") or isinstance(source, io.TextIOBase):
            raise AudioError(
                f"{name}: expected a path, a file's bytes or a file opened in binary mode; "
                "for an array of samples, pass corpora.Audio.from_samples(samples, rate)"
            )
        source = Pipe(source, name)
    try:
        with ExitStack() as stack:
            if isinstance(source, Pipe) and source.rate is not None:
                blocks = _read_pcm_blocks(source.file, source.rate)
            else:
                blocks = decode_blocks(_open_seekable(source, stack), name, start, end, max_duration=max_duration)
            yield from convert_blocks(blocks, name, start, source.channel if isinstance(source, Pipe) else channel)
    except OSError as error:
        raise AudioError(f"{name}: {error.strerror}") from None


def read_channel_blocks(source: AudioSource) -> Iterator[tuple[Audio, ...]]:
    """Yield the blocks of `source`, each with one `Audio` for each distinct channel."""
    return split_channels(read_blocks(source))


def split_channels(blocks: Iterable[Audio]) -> Iterator[tuple[Audio, ...]]:
    """Split each block into its distinct channels.

    A channel first appears in the block in which it differs from the others, and is in every later block.
    """
    active: list[int] = []
    previous_tail: Samples | None = None
    for block in _merge_short_blocks(blocks):
        if block.unmixed is None:
            yield (block,)
            continue
        samples = block.unmixed if previous_tail is None else np.concatenate([previous_tail, block.unmixed])
        pre_roll = len(samples) - len(block.unmixed)
        previously_active, active = active, find_distinct_channels(samples, active)
        starts = {index: pre_roll if index in previously_active else 0 for index in active}
        yield tuple(
            Audio(samples[start:, index].copy(), block.name, block.offset - (pre_roll - start) / SAMPLE_RATE, index)
            for index, start in starts.items()
        )
        previous_tail = samples[-_PRE_ROLL_SAMPLES:]


def convert_blocks(
    blocks: Iterable[Block], name: str, start: Seconds = 0.0, channel: int | None = None
) -> Iterator[Audio]:
    """Convert decoded blocks, of which the first begins at `start` seconds in the file, to `Audio`."""
    converter, frame_count = None, 0
    for block in blocks:
        converter = converter or SampleConverter(block.rate, name, channel)
        samples = converter.convert_channels(block.samples)
        yield _build_audio(samples, name, start + frame_count / SAMPLE_RATE, channel or 0)
        frame_count += len(samples)
    tail = np.zeros((0, 1), np.float32)
    tail = converter.convert_channels(tail, final=True) if converter else tail  # Flushes the resampler.
    yield _build_audio(tail, name, start + frame_count / SAMPLE_RATE, channel or 0)


def concatenate_audio(blocks: Iterable[Audio]) -> Audio:
    """Concatenate one or more consecutive blocks."""
    blocks = [block for index, block in enumerate(blocks) if len(block.samples) or not index]
    if len(blocks) == 1:
        return blocks[0]
    unmixed = [block.unmixed for block in blocks if block.unmixed is not None]
    samples = np.concatenate([block.samples for block in blocks])
    return replace(blocks[0], samples=samples, unmixed=np.concatenate(unmixed) if unmixed else None)


def read_audio(
    source: AudioSource,
    *,
    name: str | None = None,
    start: Seconds = 0.0,
    end: Seconds | None = None,
    channel: int | None = None,
) -> Audio:
    """Read a recording into memory. Its format is detected from its content, unless it is headerless.

    Args:
        source: A path, a file's bytes, a binary file or a `Pipe`. An `Audio` is returned unchanged.
        name: The name in results and error messages. The default is the path.
        start: The start time in seconds.
        end: The end time in seconds, or None for the end of the file.
        channel: The zero-based channel to read, or None to downmix all channels.

    Raises:
        AudioError: `source` is unreadable or damaged, or exceeds `MAX_IN_MEMORY_DURATION` or `MAX_CHANNEL_SECONDS`.
    """
    blocks, channel_seconds, limit = [], 0.0, MAX_IN_MEMORY_DURATION
    for block in read_blocks(source, name=name, start=start, end=end, channel=channel, max_duration=limit):
        blocks.append(block)
        channel_seconds += block.channel_seconds
        check_channel_seconds(block.name, channel_seconds)
    return concatenate_audio(blocks)


def check_channel_seconds(name: str, channel_seconds: Seconds) -> None:
    """Raise `AudioError` if `channel_seconds` exceeds `MAX_CHANNEL_SECONDS`."""
    if channel_seconds > MAX_CHANNEL_SECONDS + 1:
        raise AudioError(
            f"{name}: duration times channel count exceeds the limit of {MAX_CHANNEL_SECONDS / 60:g} minutes; "
            "select one channel"
        )


def get_source_name(source: AudioSource) -> str:
    """Return the name of `source` in results and errors: its path, or its type in angle brackets."""
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else f"<{type(source).__name__}>"


def measure_duration(path: str | os.PathLike[str]) -> Seconds:
    """Return a file's duration in seconds. The file is decoded, because not every header states it."""
    with Path(path).open("rb", buffering=0) as file:
        return sum(len(block.samples) / block.rate for block in decode_blocks(file, os.fspath(path)))


def _open_seekable(source: Pipe | str | os.PathLike[str] | bytes, stack: ExitStack) -> IO[bytes]:
    """Open `source` for random access, which most formats need. A pipe is copied to a temporary file."""
    if isinstance(source, bytes):
        return io.BytesIO(source)
    file = source.file if isinstance(source, Pipe) else stack.enter_context(Path(source).open("rb", buffering=0))  # noqa: SIM115
    if not isinstance(source, Pipe) and file.seekable():
        return file
    copy = stack.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    return copy


def _read_pcm_blocks(file: IO[bytes], rate: int) -> Iterator[Block]:
    while content := file.read(1 << 21):
        yield Block(np.frombuffer(content, "<i2", len(content) // 2)[:, None] / np.float32(32768), rate)


def _compute_mean(samples: Samples) -> np.float32:
    return np.float32(samples.sum(dtype=np.float64) / max(len(samples), 1))


def _build_audio(channels: Samples, name: str, offset: Seconds = 0.0, channel: int = 0) -> Audio:
    return Audio(downmix(channels), name, offset, channel, channels if channels.shape[1] > 1 else None)


def _merge_short_blocks(blocks: Iterable[Audio]) -> Iterator[Audio]:
    pending: list[Audio] = []
    for block in blocks:
        if block.duration > 1 and sum(part.duration for part in pending) > _CHANNEL_COMPARISON_WINDOW:
            yield concatenate_audio(pending)
            pending = []
        pending.append(block)
    yield concatenate_audio(pending)
