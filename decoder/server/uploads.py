"""Recordings and options from an HTTP request."""

from typing import NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Message

from corpora import Audio, read_audio
from corpora.audio import MAX_IN_MEMORY_DURATION, check_channel_seconds
from corpora.blocks import check_duration
from decoder.runtime.errors import DecoderError

_MAX_FILE_COUNT = 20


class Upload(NamedTuple):
    """A request's options, from its query and form, and the name and content of each of its files."""

    options: dict[str, str]
    files: list[tuple[str, bytes]]

    def decode_recordings(self) -> list[Audio]:
        """Decode every file. The duration limits apply to their total."""
        if not (channel := self.options.get("channel", "0")).isdecimal() or len(channel) > 3:
            raise DecoderError(f"channel must be an integer from 0 to 999, got {channel[:20]!r}")
        channel_index = int(channel) if "channel" in self.options else None
        recordings: list[Audio] = []
        for name, content in self.files:
            recordings.append(read_audio(content, name=name, channel=channel_index))
            check_duration(name, sum(audio.duration for audio in recordings), MAX_IN_MEMORY_DURATION)
            check_channel_seconds(name, sum(audio.channel_seconds for audio in recordings))
        return recordings

    def decode_recording(self) -> Audio:
        """Decode the only file. Raise `DecoderError` if there are several."""
        if len(self.files) > 1:
            raise DecoderError(f"the form must contain one file, got {len(self.files)}")
        return self.decode_recordings()[0]


async def read_upload(request: Request, max_bytes: int) -> Upload:
    """Read a raw body or a multipart form. A form may also contain options, such as a list too long for the query.

    Raises:
        HTTPException: The body exceeds `max_bytes` (413), or the form is malformed or has no file (400).
    """
    received_bytes = 0

    def check_size(size: int) -> None:
        if size > max_bytes:
            raise HTTPException(413, f"the upload is larger than the limit of {max_bytes / 1e6:g} MB")

    async def receive_within_limit() -> Message:
        nonlocal received_bytes
        message = await request.receive()
        received_bytes += len(message.get("body", b""))
        check_size(received_bytes)
        return message

    check_size(int(request.headers.get("content-length", 0)))
    limited_request, options = Request(request.scope, receive_within_limit), dict(request.query_params)
    if not request.headers.get("content-type", "").startswith("multipart/form-data"):
        return Upload(options, [("upload", await limited_request.body())])
    files = []
    try:
        async with limited_request.form(max_files=_MAX_FILE_COUNT) as form:
            for name, field in form.multi_items():
                if not isinstance(field, str):
                    files.append((field.filename or "upload", await field.read()))
                else:
                    options[name] = field
    except ValueError as error:
        raise HTTPException(400, f"the form is malformed: {error}") from None
    if not files:
        raise HTTPException(400, "the form contains no file")
    return Upload(options, files)
