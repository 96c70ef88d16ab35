"""Live audio: voice activity detection, endpointing, and a result for each utterance."""

from decoder.recognition.streaming.config import EndpointConfig
from decoder.recognition.streaming.stream import Stream, warm_up

__all__ = ["EndpointConfig", "Stream", "warm_up"]
