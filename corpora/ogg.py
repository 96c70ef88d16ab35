"""Ogg page parsing, for verifying checksums and selecting a decoder."""

import os
import zlib
from collections.abc import Iterator
from typing import IO

from corpora.errors import AudioError
from corpora.integrity import read_at

_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_MAX_PAGE_SIZE = 65307  # bytes
_BEGIN_OF_STREAM_FLAG = 2
_FIRST_CELT_MODE = 16


def needs_ffmpeg(file: IO[bytes], name: str, check_all_pages: bool) -> bool:
    """Return whether the file has several streams, of which libsndfile reads only one, or is Opus in CELT mode.

    FFmpeg decodes CELT twice as fast. On SILK it is no faster, and attenuates the top of the band.
    With `check_all_pages`, every page is verified, because both decoders silently skip a damaged page.

    Raises:
        AudioError: A page is damaged or truncated.
    """
    serials, mode = [], None
    for header, payload in _read_pages(file, name):
        if header[5] & _BEGIN_OF_STREAM_FLAG:
            serials.append(header[14:18])
            mode = None if payload.startswith(b"OpusHead") else 0
        elif mode is None and payload and int.from_bytes(header[6:14], "little", signed=True) > 0:
            mode = payload[0] >> 3
        if mode is not None and not check_all_pages:
            break
    tail = read_at(file, max(0, file.seek(0, os.SEEK_END) - _MAX_PAGE_SIZE), _MAX_PAGE_SIZE)
    last_serial = tail[tail.rfind(b"OggS") + 14 :][:4]
    return serials != [last_serial] or (mode or 0) >= _FIRST_CELT_MODE


def _read_pages(file: IO[bytes], name: str) -> Iterator[tuple[bytes, bytes]]:
    """Yield each page's header and payload, after verifying its checksum."""
    file.seek(0)
    while (header := file.read(27)).startswith(b"OggS"):
        sizes = file.read(header[-1])
        payload = file.read(sum(sizes))
        page = header[:22] + bytes(4) + header[26:] + sizes + payload
        # Ogg's checksum is zlib's with the bits in the other order, and not inverted.
        checksum = zlib.crc32(page.translate(_REVERSED_BITS), 0xFFFFFFFF) ^ 0xFFFFFFFF
        if checksum != int.from_bytes(header[22:26].translate(_REVERSED_BITS)):
            raise AudioError(f"{name}: the file is damaged or truncated at byte {file.tell()}")
        yield header, payload
    if b"OggS" in header + file.read(1 << 20):
        raise AudioError(f"{name}: the file is damaged between two of its pages")
