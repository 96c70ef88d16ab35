"""Audio decoding: by libsndfile where it is faster and decodes the complete file, otherwise by FFmpeg."""

import io
import os
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import IO

import soundfile

from corpora.blocks import BLOCK_SAMPLES, MAX_DURATION, Block, Seconds, check_duration, check_rate
from corpora.errors import AudioError
from corpora.integrity import check_not_concatenated, check_pipe_end, check_size, read_at
from corpora.ogg import needs_ffmpeg

_SLN_RATES_KHZ = {"": 8, "12": 12, "16": 16, "24": 24, "32": 32, "44": 44.1, "48": 48, "96": 96, "192": 192}
HEADERLESS_FORMATS = {
    **{suffix: {"format": "mulaw", "sample_rate": "8000"} for suffix in (".ulaw", ".ul", ".ulw", ".mu", ".pcmu")},
    **{suffix: {"format": "alaw", "sample_rate": "8000"} for suffix in (".alaw", ".al", ".alw", ".pcma")},
    **{f".sln{tag}": {"format": "s16le", "sample_rate": f"{1000 * khz:.0f}"} for tag, khz in _SLN_RATES_KHZ.items()},
    **{f".{codec}": {"format": codec} for codec in ("gsm", "g722", "g729")},
}
"""FFmpeg's demuxer options for the formats of Asterisk and FreeSWITCH, which only the suffix identifies."""
_SIGNATURES = (b"RIFF", b"fLaC", b"OggS", b".snd", b"FORM", b"NIST_1A", b"ID3\3", b"ID3\4")
_MP3_SIGNATURES = (b"ID3", b"\xff")
"""MP3 goes to FFmpeg, because libsndfile stops at its estimate of the length, which may be too short."""
_OPEN_ENDED_SAMPLES = 0x7F000000 // 8
"""A header that declares this many samples was written to a pipe, by a program that could not know the length."""


def decode_blocks(
    file: IO[bytes], name: str, start: Seconds = 0.0, end: Seconds | None = None, max_duration: Seconds = MAX_DURATION
) -> Iterator[Block]:
    """Decode a file from `start` to `end` seconds, at its own sample rate and channel count.

    The format is detected from the content. The suffix of `name` decides only if the file has no header.

    Raises:
        AudioError: The file is empty, unreadable or damaged, ends before `start`, or exceeds `max_duration`.
    """
    if not (header := read_at(file, 0, 1024)):
        raise AudioError(f"{name}: the file is empty")
    options = None if header.startswith(_SIGNATURES) else HEADERLESS_FORMATS.get(Path(name).suffix.lower())
    is_whole_file = not start and end is None
    if not options:
        options = {"ignore_length": "1"} if check_size(file, name) else None
        if is_whole_file:
            check_not_concatenated(file, name)
    is_mp3, is_ogg = header.startswith(_MP3_SIGNATURES), header.startswith(b"OggS")
    use_ffmpeg = options or is_mp3 or (is_ogg and needs_ffmpeg(file, name, is_whole_file))
    if header.startswith(b"NIST_1A") and b"embedded-shorten" in header:
        from corpora.shorten import decode_shorten

        blocks = decode_shorten(file, name, start, end)
    elif not use_ffmpeg and (sound := _open_with_libsndfile(file)) is not None:
        blocks = _decode_with_libsndfile(sound, name, start, end, max_duration)
    else:
        from corpora.ffmpeg import decode_with_ffmpeg

        blocks = decode_with_ffmpeg(file, name, start, end, options or {})
    duration = 0.0
    with closing(blocks):
        for block in blocks:
            duration += len(block.samples) / block.rate
            check_duration(name, duration, max_duration)
            yield block
    if start and not duration:
        raise AudioError(f"{name}: the recording ends before {start} s")


def decode_live_blocks(pipe: IO[bytes], name: str, rate: int | None = None) -> Iterator[Block]:
    """Yield samples as they arrive: of a WAV or AU file, or with `rate`, headerless mono 16-bit samples.

    Raises:
        AudioError: The input is unreadable, or its length is not what its header declares.
    """
    if rate is not None:
        check_rate(name, rate)
    elif pipe.seekable():
        # libsndfile hides the declared length of a regular file, so it gets the checks of file mode.
        yield from decode_blocks(io.FileIO(pipe.fileno(), closefd=False), name)
        return
    raw_format = {} if rate is None else {"samplerate": rate, "channels": 1, "format": "RAW", "subtype": "PCM_16"}
    try:
        with soundfile.SoundFile(os.dup(pipe.fileno()), **raw_format) as sound:
            check_rate(name, sound.samplerate)
            frame_count, block_size = 0, sound.samplerate // 50
            # libsndfile would consume a whole block even past the declared end.
            while len(samples := sound.read(min(block_size, sound.frames - frame_count), "float32", always_2d=True)):
                frame_count += len(samples)
                yield Block(samples, sound.samplerate)
            if frame_count + block_size // 2 < sound.frames < _OPEN_ENDED_SAMPLES / sound.channels:
                actual, declared = frame_count / sound.samplerate, sound.frames / sound.samplerate
                raise AudioError(f"{name}: the file is truncated at {actual:.1f} s of {declared:.1f} s")
            check_pipe_end(pipe, name)
    except soundfile.LibsndfileError as error:
        raise AudioError(f"{name}: not readable as WAV ({error.error_string.rstrip('.')})") from None


def _open_with_libsndfile(file: IO[bytes]) -> soundfile.SoundFile | None:
    """Open `file` with libsndfile, or return None if FFmpeg must decode it."""
    file.seek(0)
    try:
        # libsndfile closes a descriptor that it fails to open, so it gets a duplicate.
        sound = soundfile.SoundFile(file if isinstance(file, io.BytesIO) else os.dup(file.fileno()))
    except soundfile.LibsndfileError:
        return None
    # FLAC from a pipe has no length, without which libsndfile fails at its end.
    if sound.subtype.startswith("MPEG") or sound.frames > 1 << 62:
        sound.close()
        return None
    return sound


def _decode_with_libsndfile(
    sound: soundfile.SoundFile, name: str, start: Seconds, end: Seconds | None, max_duration: Seconds
) -> Generator[Block]:
    with sound:
        check_rate(name, rate := sound.samplerate)
        start_frame, position = round(start * rate), 0
        end_frame = sound.frames if end is None else round(min(end * rate, sound.frames))
        check_duration(name, (end_frame - start_frame) / rate, max_duration)
        try:
            # GSM and some kinds of ADPCM can only be read from their start.
            if 0 < start_frame < end_frame and sound.seekable():
                position = sound.seek(start_frame)
            block_size = BLOCK_SAMPLES // sound.channels
            while max(start_frame, position) < end_frame:
                if not len(samples := sound.read(min(block_size, end_frame - position), "float32", always_2d=True)):
                    break
                if len(selected := samples[max(0, start_frame - position) :]):
                    yield Block(selected, rate)
                position += len(samples)
        except soundfile.LibsndfileError as error:
            raise AudioError(f"{name}: the file is damaged or truncated ({error.error_string.rstrip('.')})") from None
        if max(start_frame, position) < end_frame and sound.format == "FLAC":
            raise AudioError(f"{name}: the file is truncated at {position / rate:.1f} s of {sound.frames / rate:.1f} s")
