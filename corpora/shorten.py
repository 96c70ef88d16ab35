"""SPHERE files compressed with shorten (Robinson, 1994), as the LDC ships them. FFmpeg lacks its mu-law."""

from collections.abc import Generator, Iterator
from typing import IO

import numpy as np
from numba import njit
from numpy.typing import NDArray

from corpora.blocks import MAX_CHANNELS, Block, Samples, Seconds, check_rate
from corpora.errors import AudioError
from corpora.integrity import parse_sphere_field, read_at

type Bytes = NDArray[np.uint8]
type Int64s = NDArray[np.int64]

# Commands. Those from 0 to 3 predict with a polynomial of that order.
_QUIT = 4
_BLOCK_SIZE = 5
_SHIFT = 6
_LPC = 7
_ZERO = 8
_VERBATIM = 9
_POLYNOMIALS = np.array([[0, 0, 0], [1, 0, 0], [2, -1, 0], [3, -3, 1]])

# Sample encodings.
_MU_LAW_1 = 0
_BIG_ENDIAN = 3
_LITTLE_ENDIAN = 5
_MU_LAW_2 = 8

_MAX_BLOCK = 1 << 16
_MIN_OUTPUT_FRAMES = 1 << 16
_HISTORY = 64
"""The maximum predictor order, and the maximum number of block means that are averaged."""


def _jit_compile[Function](function: Function) -> Function:
    """Compile without a disk cache, which takes two seconds in each process that reads such a file."""
    return njit(function, nogil=True)


def decode_shorten(file: IO[bytes], name: str, start: Seconds, end: Seconds | None) -> Generator[Block]:
    """Decode a shorten-compressed SPHERE file from `start` to `end` seconds.

    Raises:
        AudioError: The file is damaged or truncated.
    """
    header, content = read_at(file, 0, 1024), read_at(file, 1024, -1)
    check_rate(name, rate := parse_sphere_field(header, "sample_rate"))
    stream = np.frombuffer(content, np.uint8)[max(0, content.find(b"ajkg")) + 4 :]
    start_frame, end_frame, position = round(start * rate), round(min(end or np.inf, 1e9) * rate), 0
    try:
        for samples in _decode_stream(stream):
            if len(selected := samples[max(0, start_frame - position) : end_frame - position]):
                yield Block(selected, rate)
            if (position := position + len(samples)) >= end_frame:
                return
    except ValueError:
        raise AudioError(f"{name}: the file is damaged or truncated after {position / rate:.1f} s") from None


def _decode_stream(stream: Bytes) -> Iterator[Samples]:
    """Yield blocks of (frames, channels). Raise `ValueError` if the stream is damaged or truncated."""
    cursor = np.array([8])
    header = [_read_unsigned(stream, cursor, _read_unsigned(stream, cursor, 2)) for _ in range(6)]
    encoding, channels, size, _, mean_count, skip_count = header
    is_supported = encoding in (_MU_LAW_1, _BIG_ENDIAN, _LITTLE_ENDIAN, _MU_LAW_2) and stream[0] in (1, 2)
    if not (is_supported and 0 < channels <= MAX_CHANNELS and 0 <= mean_count <= _HISTORY and not skip_count):
        raise ValueError
    state, mu_law, frame_count = np.array([cursor[0], size, 0]), _build_mu_law_table(), _MIN_OUTPUT_FRAMES
    history = np.zeros((channels, _HISTORY + _MAX_BLOCK), np.int64)
    means = np.zeros((channels, mean_count), np.int64)
    while frame_count >= _MIN_OUTPUT_FRAMES:
        out = np.zeros((_MIN_OUTPUT_FRAMES + _MAX_BLOCK, channels), np.float32)
        frame_count = _decode_frames(out, stream, state, encoding, history, means, mu_law)
        yield out[:frame_count]


def _build_mu_law_table() -> Samples:
    """Return mu-law amplitudes, (shifts, magnitudes). A shift uses only the codes of multiples of 8 << shift."""
    codes, table = np.arange(128), np.zeros((13, 129), np.float32)
    edges, levels = (((codes % 16 * 8 + base) << codes // 16) - 132 for base in (128, 132))
    for shift, row in enumerate(table):
        used = np.unique(np.searchsorted(edges, np.arange(0, 32768, 8 << shift), "right") - 1)
        row[: len(used)] = levels[used] / 32768
    return table


@_jit_compile
def _read_unsigned(stream: Bytes, cursor: Int64s, bits: int) -> int:
    """Read a Rice code: the high part in unary, then `bits` low bits. `cursor[0]` is the position in bits."""
    position, value, remaining = cursor[0], 0, -1
    while remaining:
        if position >> 3 >= len(stream) or bits > 32:
            raise ValueError
        bit = stream[position >> 3] >> (7 - (position & 7)) & 1
        position += 1
        if remaining > 0:
            value, remaining = 2 * value + bit, remaining - 1
        elif bit:
            remaining = bits
        else:
            value += 1
    cursor[0] = position
    return value


@_jit_compile
def _read_signed(stream: Bytes, cursor: Int64s, bits: int) -> int:
    value = _read_unsigned(stream, cursor, bits + 1)
    return ~(value >> 1) if value & 1 else value >> 1


@_jit_compile
def _decode_frames(
    out: Samples, stream: Bytes, state: Int64s, encoding: int, history: Int64s, means: Int64s, mu_law: Samples
) -> int:
    """Decode at least `_MIN_OUTPUT_FRAMES` frames into `out`, or up to the end of the stream, and return their count.

    `state` (bit position, block size, shift), `history` and `means` carry the decoder's state between calls.
    """
    cursor, size, shift = state[:1], state[1], state[2]
    rounding, mean_count = stream[0] - 1, means.shape[1]  # Version 2 rounds its means and predictions.
    weights, channel, frame_count = np.zeros(_HISTORY, np.int64), 0, 0
    while channel or frame_count < _MIN_OUTPUT_FRAMES:
        command = _read_unsigned(stream, cursor, 2)
        if command == _QUIT:
            break
        if command == _BLOCK_SIZE:
            size = _read_unsigned(stream, cursor, _read_unsigned(stream, cursor, 2))
            continue
        if command == _SHIFT:
            shift = _read_unsigned(stream, cursor, 2)
            continue
        if command == _VERBATIM:
            for _ in range(_read_unsigned(stream, cursor, 5)):
                _read_unsigned(stream, cursor, 8)
            continue
        bits = 0 if command == _ZERO else _read_unsigned(stream, cursor, 3)
        order = _read_unsigned(stream, cursor, 2) if command == _LPC else 3
        if not (0 <= command <= _ZERO and 0 < size <= _MAX_BLOCK and 0 <= order <= _HISTORY and 0 <= shift < 16):
            raise ValueError
        for lag in range(order):
            weights[lag] = _read_signed(stream, cursor, 5) if command == _LPC else 32 * _POLYNOMIALS[command % 4, lag]
        mean = int((means[channel].sum() + rounding * (mean_count // 2)) / max(mean_count, 1)) >> shift * rounding
        samples, total = history[channel], rounding * (size // 2)
        for index in range(_HISTORY, _HISTORY + size):
            predicted = 32 * rounding if command == _LPC and order else 0
            for lag in range(order):
                predicted += weights[lag] * (samples[index - 1 - lag] - mean)
            value = 0 if command == _ZERO else _read_signed(stream, cursor, bits) + (predicted >> 5) + mean
            samples[index] = value
            total += value
            if encoding in (_BIG_ENDIAN, _LITTLE_ENDIAN):
                level = (value << shift) / 32768
            else:
                magnitude = min(abs(value + (value < 0 and encoding == _MU_LAW_2)), 128)
                level = mu_law[min(shift, 12), max(magnitude, 0)] * (-1 if value < 0 else 1)
            out[frame_count + index - _HISTORY, channel] = level
        for index in range(_HISTORY):
            samples[index] = samples[index + size]
        for index in range(mean_count - 1):
            means[channel, index] = means[channel, index + 1]
        if mean_count:
            means[channel, -1] = int(total / size) << shift * rounding
        channel = (channel + 1) % len(history)
        frame_count += 0 if channel else size
    state[1], state[2] = size, shift
    return frame_count
