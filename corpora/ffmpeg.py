"""FFmpeg decoding of compressed audio, video soundtracks and headerless telephone formats."""

import itertools
import logging
import os
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack
from typing import IO, Any

import av
import numpy as np

from corpora.blocks import MAX_DURATION, Block, Samples, Seconds, check_rate
from corpora.errors import AudioError
from corpora.integrity import read_at

_CONTAINERS = "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,nistsphere,ogg,w64,wav,wv"
"""The allowed demuxers. Formats that can refer to other files or URLs, such as playlists, are excluded."""
_PRE_ROLL: Seconds = 2.0
"""After a seek, decoding starts this long before `start`, so that the decoder's state has converged."""
_MIN_SEEK_TIME: Seconds = 30.0
"""An earlier `start` is reached by decoding from the beginning."""
_MIN_BLOCK_FRAMES = 1 << 16
_MAX_LOST_PACKETS = 4
"""This many consecutive packets are shorter than any word."""
_DURATION_TOLERANCE: Seconds = 0.25
_MAX_TRACKS = 16


class _FileView:
    """A view with an independent position in a file that several demuxers share."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._position, self._size = file, 0, file.seek(0, os.SEEK_END)

    def read(self, size: int) -> bytes:
        content = read_at(self._file, self._position, size)
        self._position += len(content)
        return content

    def seek(self, offset: int, whence: int) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def tell(self) -> int:
        return self._position


def has_audio_stream(file: IO[bytes]) -> bool:
    """Return whether `file` is a supported container with an audio track."""
    try:
        with _open_container(file, "", {}) as container:
            return bool(container.streams.audio)
    except AudioError:
        return False


def decode_with_ffmpeg(
    file: IO[bytes], name: str, start: Seconds, end: Seconds | None, options: Mapping[str, str]
) -> Generator[Block]:
    """Decode all audio tracks from `start` to `end` seconds, with their channels stacked.

    `options` are passed to the demuxer, which the key `format` may select.

    Raises:
        AudioError: The file is unreadable, damaged or truncated.
    """
    with ExitStack() as stack:
        container = stack.enter_context(_open_container(file, name, options))
        first, *others = _list_audio_streams(container, name)
        check_rate(name, rate := first.codec_context.sample_rate)
        streams = [first]
        streams += [stack.enter_context(_open_container(file, name, options)).streams[other.index] for other in others]
        tracks = [_decode_samples(stream, name, rate, start, end) for stream in streams]
        channel_counts = [stream.codec_context.layout.nb_channels for stream in streams]
        try:
            for samples in _stack_tracks(tracks, channel_counts) if others else tracks[0]:
                yield Block(samples, rate)
        except (av.FFmpegError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise AudioError(f"{name}: the file is damaged or truncated ({cause})") from None


def _open_container(file: IO[bytes], name: str, options: Mapping[str, str]) -> Any:
    settings = {"format_whitelist": options.get("format", _CONTAINERS), "protocol_whitelist": "none", **options}
    try:
        return av.open(_FileView(file), "r", format=settings.pop("format", None), container_options=settings)
    except av.FFmpegError, OSError:
        raise AudioError(f"{name}: not readable as audio, or damaged") from None


def _list_audio_streams(container: Any, name: str) -> list[Any]:
    streams = container.streams.audio
    decodable = [stream for stream in streams if stream.codec_context and stream.codec_context.layout.nb_channels]
    if not decodable:
        cause = "the audio is damaged, or its codec is unsupported" if streams else "the file has no audio track"
        raise AudioError(f"{name}: {cause}")
    if len(decodable) > _MAX_TRACKS:
        raise AudioError(f"{name}: more than {_MAX_TRACKS} audio tracks, got {len(decodable)}")
    if len(decodable) < len(streams):
        logging.getLogger(__name__).warning("%s: skipped an audio track with an unsupported codec", name)
    return decodable


def _decode_samples(stream: Any, name: str, rate: int, start: Seconds, end: Seconds | None) -> Iterator[Samples]:
    """Yield the samples of one track in blocks of (frames, channels)."""
    layout, start_pts, position = stream.codec_context.layout, stream.start_time or 0, 0
    frames = _decode_frames(stream, name)
    if start > _MIN_SEEK_TIME:
        stream.container.seek(start_pts + int((start - _PRE_ROLL) / stream.time_base), stream=stream)
        for frame in itertools.islice(frames, 1):
            frames = itertools.chain([frame], frames)
            position = round((frame.pts - start_pts) * stream.time_base * rate)
    start_frame, end_frame = round(start * rate), round(min(end or np.inf, start + 2 * MAX_DURATION) * rate)
    runs = itertools.groupby(_merge_frames(frames), lambda frame: (frame.rate, frame.layout.name, frame.format.name))
    for _, run in runs:
        resampler = av.AudioResampler("fltp", layout, rate)
        for merged in itertools.chain(run, [None]):
            for frame in resampler.resample(merged):
                if len(selected := frame.to_ndarray().T[max(0, start_frame - position) : max(0, end_frame - position)]):
                    yield selected
                if (position := position + frame.samples) >= end_frame:
                    return


def _merge_frames(frames: Iterator[Any]) -> Iterator[Any]:
    """Merge frames into long ones, because converting each short frame would cost as much as decoding it."""
    queue = av.AudioFifo()
    for frame in frames:
        frame.pts = None
        try:
            queue.write(frame)
        except ValueError:  # Concatenated files may differ in rate and channels.
            yield from queue.read_many(queue.samples or 1)
            (queue := av.AudioFifo()).write(frame)
        if queue.samples >= _MIN_BLOCK_FRAMES:
            yield queue.read()
    yield from queue.read_many(queue.samples or 1)


def _decode_frames(stream: Any, name: str) -> Iterator[Any]:
    """Yield a track's frames, and raise `AudioError` if enough packets are lost that a word may be missing."""
    decode, last_decoded, lost_bytes = stream.codec_context.decode, None, 0
    for packet in _demux_packets(stream, name):
        try:
            frames = decode(packet)
        except av.FFmpegError:
            lost_bytes += 0 if bytes(packet).startswith((b"ID3", b"TAG", b"APETAG")) else packet.size
            if last_decoded is not None and lost_bytes > _MAX_LOST_PACKETS * last_decoded.size:
                time = (last_decoded.pts or 0) * last_decoded.time_base
                raise AudioError(f"{name}: the file is damaged after {float(time):.1f} s") from None
            continue
        if frames:
            last_decoded, lost_bytes = packet, 0
        yield from frames
    if lost_bytes and last_decoded is None:
        raise AudioError(f"{name}: the audio track is damaged")


def _demux_packets(stream: Any, name: str) -> Iterator[Any]:
    """Yield a track's packets, and raise `AudioError` if they end before the container's declared duration."""
    container = stream.container
    if container.format.name.startswith("matroska"):
        # It declares only the length of its longest track, which may be the video.
        packets, declared = container.demux(), (container.duration or 0) / av.time_base
    elif container.format.name.startswith("mov"):
        packets, declared = container.demux(stream), float((stream.duration or 0) * stream.time_base)
    else:  # The length is an estimate.
        yield from container.demux(stream)
        return
    last_packets = {}
    for packet in packets:
        if packet.pts is not None:
            last_packets[packet.stream_index] = packet
        if packet.stream is stream:
            yield packet
    end_times = [(packet.pts + (packet.duration or 0)) * packet.time_base for packet in last_packets.values()]
    actual = float(max(end_times, default=0))
    if actual < declared - _DURATION_TOLERANCE:
        raise AudioError(f"{name}: the file is truncated at {actual:.1f} s of {declared:.1f} s")


def _stack_tracks(tracks: list[Iterator[Samples]], channel_counts: list[int]) -> Iterator[Samples]:
    """Stack the channels of `tracks`, padding the shorter tracks with silence."""
    pending: list[Samples] = [np.zeros((0, count), np.float32) for count in channel_counts]
    while True:
        pending = [part if len(part) else next(track, part) for part, track in zip(pending, tracks, strict=True)]
        if not (size := min((len(part) for part in pending if len(part)), default=0)):
            return
        yield np.hstack([part[:size] if len(part) else np.zeros((size, part.shape[1]), part.dtype) for part in pending])
        pending = [part[size:] for part in pending]
