"""Checks that a file's audio data has its declared size. Decoders silently stop at the shorter of the two."""

import os
import re
from typing import IO, Literal, NamedTuple

from corpora.errors import AudioError

_SIZE_TOLERANCE = 64
"""The bytes of padding that writers may add or omit."""
_MAX_PADDING_SIZE = 4096
"""The maximum number of zero bytes that may fill a file's last block."""
_PLACEHOLDER_SIZE = re.compile("7f0000..|7fff....|800000..|ffff....|[7f]f{13}..")
"""The placeholder sizes, in hexadecimal, that programs declare when they write to a pipe."""
_MAX_CHUNKS = 1000
_MAX_TRAILER_SIZE = 1 << 20


class _ChunkLayout(NamedTuple):
    """The chunk structure of a container. All sizes are in bytes."""

    first_offset: int
    id_length: int
    size_length: int
    byte_order: Literal["little", "big"]
    alignment: int
    size_includes_header: bool = False


_CHUNK_LAYOUTS = {
    b"RIFF": _ChunkLayout(12, 4, 4, "little", 2),
    b"RF64": _ChunkLayout(12, 4, 4, "little", 2),
    b"RIFX": _ChunkLayout(12, 4, 4, "big", 2),
    b"FORM": _ChunkLayout(12, 4, 4, "big", 2),
    b"caff": _ChunkLayout(8, 4, 8, "big", 1),
    b"riff": _ChunkLayout(40, 16, 8, "little", 8, size_includes_header=True),
}


def check_size(file: IO[bytes], name: str) -> bool:
    """Compare the size of the audio data with the size that the header declares.

    Returns:
        True for a WAV file whose audio continues past its declared end, which a recorder leaves when it is killed or is
        still writing. Its declared size must be ignored.

    Raises:
        AudioError: The file is truncated or concatenated, or it is not WAV and has undeclared audio.
    """
    header, file_size = read_at(file, 0, 1024), file.seek(0, os.SEEK_END)
    start, declared = _find_audio_data(file, header) or (file_size, 0)
    if declared > file_size - start + _SIZE_TOLERANCE and not _PLACEHOLDER_SIZE.fullmatch(f"{declared:x}"):
        present = max(0, file_size - start)
        raise AudioError(f"{name}: the file is truncated: it has {present} of {declared} declared bytes of audio")
    if declared >= file_size - start - _SIZE_TOLERANCE or header[:4] not in (*_CHUNK_LAYOUTS, b".snd"):
        return False
    if header[:4] in (b"FORM", b"riff") and not declared:
        return False  # AIFF and W64 from a pipe, which libsndfile reads to their end.
    trailer = read_at(file, start + declared, 24).lstrip(b"\0")
    if trailer.startswith(header[:4]):
        raise _build_concatenation_error(name)
    if _is_trailer(trailer, _CHUNK_LAYOUTS.get(header[:4], _CHUNK_LAYOUTS[b"FORM"]), file_size - start - declared):
        return False
    if header[8:12] != b"WAVE":
        raise AudioError(f"{name}: the header declares {declared} of the file's {file_size - start} bytes of audio")
    return True


def check_pipe_end(pipe: IO[bytes], name: str) -> None:
    """Read a pipe whose declared samples have been consumed, and raise `AudioError` if more audio follows."""
    rest = pipe.read(_MAX_TRAILER_SIZE)
    if len(rest) > _SIZE_TOLERANCE and not _is_trailer(rest[:24].lstrip(b"\0"), _CHUNK_LAYOUTS[b"RIFF"], len(rest)):
        raise AudioError(f"{name}: the audio continues past the length that its header declares")


def check_not_concatenated(file: IO[bytes], name: str) -> None:
    """Raise `AudioError` if a FLAC or MP4 file is followed by a second one."""
    header = read_at(file, 0, 12)
    if signature := re.search(rb"(?s)^fLaC....|ftyp....$", header):
        for position in range(len(header), file.seek(0, os.SEEK_END), 1 << 20):
            if signature[0] in read_at(file, position, (1 << 20) + 8):
                raise _build_concatenation_error(name)


def read_at(file: IO[bytes], position: int, size: int) -> bytes:
    """Read up to `size` bytes at the byte offset `position`."""
    file.seek(min(position, 1 << 40))
    return file.read(size)


def parse_sphere_field(header: bytes, field: str, default: int = 0) -> int:
    """Return an integer field of a NIST SPHERE header, or `default` if it is absent."""
    match = re.search(rb"\n%b -\w+ (\d{1,18})" % field.encode(), header)
    return int(match[1]) if match else default


def _find_audio_data(file: IO[bytes], header: bytes) -> tuple[int, int] | None:
    """Return the offset and the declared size of the audio data in bytes, or None if they are unknown."""
    if layout := _CHUNK_LAYOUTS.get(header[:4]):
        position, header_size = layout.first_offset, layout.id_length + layout.size_length
        for _ in range(_MAX_CHUNKS):
            if len(chunk := read_at(file, position, header_size)) < header_size:
                break
            size = int.from_bytes(chunk[layout.id_length :], layout.byte_order)
            size = max(0, size - header_size) if layout.size_includes_header else size
            if chunk[:4] in (b"data", b"SSND"):
                size = int.from_bytes(header[28:36], "little") if header[:4] == b"RF64" else size
                return position + header_size, size
            position += header_size + size + -size % layout.alignment
    elif header.startswith(b".snd"):
        return int.from_bytes(header[4:8]), int.from_bytes(header[8:12])
    elif header.startswith(b"NIST_1A") and b"embedded" not in header:
        frame_size = parse_sphere_field(header, "channel_count", 1) * parse_sphere_field(header, "sample_n_bytes", 1)
        return len(header), parse_sphere_field(header, "sample_count") * frame_size
    elif header.startswith((b"ID3", b"\xff")):
        tag_size = 10 + sum(byte << 7 * i for i, byte in enumerate(header[9:5:-1])) if header[:3] == b"ID3" else 0
        # An MP3's first frame may count the frames and the bytes.
        if counts := re.search(rb"(?s)(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f]....(....)", read_at(file, tag_size, 64)):
            return tag_size, int.from_bytes(counts[1])
    return None


def _is_trailer(prefix: bytes, layout: _ChunkLayout, remaining: int) -> bool:
    """Return whether the `remaining` bytes after the audio, which start with `prefix`, are padding or metadata."""
    if not prefix:
        return remaining <= _MAX_PADDING_SIZE
    size = int.from_bytes(prefix[layout.id_length : layout.id_length + layout.size_length], layout.byte_order)
    is_chunk = re.match(rb"[\w ]{4}", prefix) and size <= remaining
    return bool(is_chunk or re.match(rb"ID3[\2-\4]|TAG|APETAGEX", prefix))


def _build_concatenation_error(name: str) -> AudioError:
    return AudioError(f"{name}: the file is a concatenation of several files, which its format does not allow")
