"""Audio capture from a microphone, through PortAudio."""

import queue
from collections.abc import Iterator
from typing import Any

from corpora import Seconds
from decoder.runtime.errors import DecoderError, require_extra

_CHUNK_DURATION: Seconds = 0.1
_READ_TIMEOUT: Seconds = 5.0


class Microphone:
    """An audio input device, with its `name` and its default sample `rate` in Hz.

    Args:
        device: The device's index or a part of its name. None selects the default device.

    Raises:
        DecoderError: If PortAudio is missing, or `device` does not match exactly one input device.
    """

    def __init__(self, device: str | None = None) -> None:
        try:
            with require_extra("listen", "listening"):
                import sounddevice
        except OSError:
            raise DecoderError("listening needs PortAudio; on Debian and Ubuntu, apt install libportaudio2") from None
        self._sounddevice = sounddevice
        try:
            info = sounddevice.query_devices(int(device) if device and device.isdecimal() else device, "input")
        except ValueError, OverflowError, sounddevice.PortAudioError:
            inputs = (info for info in sounddevice.query_devices() if info["max_input_channels"])
            choices = ", ".join(f"{info['index']} {info['name']}" for info in inputs)
            message = f"device {device!r} does not match exactly one microphone" if device else "there is no microphone"
            raise DecoderError(f"{message}; choose from {choices}" if choices else message) from None
        self.name: str = info["name"]
        self.rate, self._index = round(info["default_samplerate"]), info["index"]

    def iter_chunks(self) -> Iterator[bytes]:
        """Yield 16-bit mono samples. They are queued while the consumer is busy, so none is dropped.

        Raises:
            DecoderError: If the device fails, or sends nothing for `_READ_TIMEOUT` seconds.
        """
        chunks: queue.SimpleQueue[bytes] = queue.SimpleQueue()

        def enqueue_chunk(samples: Any, *_: object) -> None:
            chunks.put(bytes(samples))

        try:
            size = round(_CHUNK_DURATION * self.rate)
            with self._sounddevice.RawInputStream(self.rate, size, self._index, 1, "int16", callback=enqueue_chunk):
                while True:
                    yield chunks.get(timeout=_READ_TIMEOUT)
        except self._sounddevice.PortAudioError as error:
            raise DecoderError(f"{self.name}: {error.args[0]}") from None
        except queue.Empty:
            raise DecoderError(f"{self.name}: the microphone has stopped sending audio for {_READ_TIMEOUT} s") from None
