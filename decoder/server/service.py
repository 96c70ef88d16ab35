"""The state that the HTTP and WebSocket routes share: limits, thread pools and authorisation."""

import logging
import secrets
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

from corpora import Seconds
from decoder.runtime import defaults
from decoder.runtime.errors import DecoderError
from decoder.server.access import AccessPolicy
from decoder.server.options import RecognizerFactory

MIN_TOKEN_LENGTH = 16


@dataclass(frozen=True)
class ServerLimits:
    """The server's resource limits.

    Attributes:
        connections: The number of concurrent streams and uploads.
        upload_bytes: The size of an HTTP request's body.
        message_bytes: The size of a WebSocket message.
        stream_seconds: The duration of a stream, both in audio and in wall-clock time.
        upload_seconds: The timeout for receiving an upload.
    """

    connections: int = defaults.MAX_CONNECTIONS
    upload_bytes: int = 50_000_000
    message_bytes: int = 1_000_000
    stream_seconds: Seconds = 4 * 3600
    upload_seconds: Seconds = 300

    @property
    def stream_limit_message(self) -> str:
        """The error message for a stream that exceeds `stream_seconds`."""
        return f"the stream is longer than the limit of {self.stream_seconds:g} seconds"


class BusyError(Exception):
    """The server is at its connection limit."""


@dataclass(eq=False)
class Service:
    """The configuration and state of one server.

    Attributes:
        factory: The recognisers of clients that send `token`, which use the lexicon's speaker data.
        public_factory: The recognisers of all other clients.
        allow_learning: Whether clients may change the lexicon.
        jobs: The number of threads in each of the two pools.
    """

    factory: RecognizerFactory
    limits: ServerLimits = field(default_factory=ServerLimits)
    access: AccessPolicy = field(default_factory=AccessPolicy)
    allow_learning: bool = False
    jobs: int = defaults.CPU_COUNT
    token: str = field(default_factory=secrets.token_urlsafe, repr=False)

    def __post_init__(self) -> None:
        if len(self.token) < MIN_TOKEN_LENGTH:
            raise DecoderError(f"token must have at least {MIN_TOKEN_LENGTH} characters, got {len(self.token)}")
        self.public_factory = self.factory.without_speaker_data()
        self._connection_count = 0
        # Separate pools, so that a long upload does not delay the streams' commands and large messages.
        self.stream_executor, self.upload_executor = ThreadPoolExecutor(self.jobs), ThreadPoolExecutor(self.jobs)

    def get_factory(self, options: Mapping[str, str]) -> RecognizerFactory:
        """Return the recogniser factory for a client with these request `options`.

        Counts and speaker transforms show in every confidence, ranking and refusal, so without the token they are
        left out of recognition itself, and not only out of the reply.

        Raises:
            DecoderError: `options` has a wrong token.
        """
        if "token" not in options:
            return self.public_factory
        if not secrets.compare_digest(ascii(options["token"]), ascii(self.token)):
            raise DecoderError("the token is wrong")
        return self.factory

    def describe_error(self, error: Exception) -> tuple[int, str]:
        """Return the HTTP status and the message for a client. An error in one of the server's files is only logged."""
        names = self.factory.resource_names | self.public_factory.resource_names
        if any(name in str(error) for name in names):
            logging.getLogger("soundscheme").error("error: %s", error)
            return 503, "the server's lexicon, model or grammar cannot be used; its log has the cause"
        return 503 if isinstance(error, BusyError) else 400, str(error)

    @contextmanager
    def reserve_connection(self) -> Iterator[None]:
        """Hold one connection slot. Raise `BusyError` if none is free."""
        if self._connection_count >= self.limits.connections:
            raise BusyError(f"the server is at its limit of {self.limits.connections} connections")
        self._connection_count += 1
        try:
            yield
        finally:
            self._connection_count -= 1
