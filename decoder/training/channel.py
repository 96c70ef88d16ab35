"""Waveform simulation of rooms and telephone channels. Timing is preserved, so alignments remain valid."""

import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy import signal

from corpora import SAMPLE_RATE, read_audio
from corpora.directories import find_audio_files
from decoder.features.logmel import Frames
from decoder.runtime.errors import DecoderError

_TELEPHONE_RATE = 8000
_PACKET_SAMPLES = SAMPLE_RATE // 50
_CODEC_PRIORS = {("WAV", "ULAW"): 0.17, ("WAV", "ALAW"): 0.13, ("WAV", "GSM610"): 0.5, ("OGG", "OPUS"): 0.2}
"""The probability of each libsndfile (format, subtype)."""
_OPUS_LEVELS = (0.975, 1.0)
"""libsndfile's compression levels for about 12 and 6 kbit/s."""


def read_impulse_responses(directory: str | os.PathLike[str]) -> list[Frames]:
    """Read the room impulse responses in `directory`, each trimmed to start at its direct sound.

    Raises:
        DecoderError: The directory contains no audio file with a nonzero sample.
    """
    responses = [read_audio(path).samples for path in find_audio_files(Path(directory))]
    if not (trimmed := [response[np.abs(response).argmax() :] for response in responses if response.any()]):
        raise DecoderError(f"{directory}: the directory contains no impulse responses")
    return trimmed


@dataclass(frozen=True)
class ChannelSimulator:
    """Simulates a random room and telephone line. Generators in the same state give the same channel."""

    impulse_responses: Sequence[Frames] = ()

    def __call__(self, samples: Frames, rng: np.random.Generator) -> Frames:
        """Return 16 kHz `samples` after the channel, with their length unchanged."""
        # Draws that depend on the length use a separate generator, so that they do not alter the channel.
        event_rng = np.random.default_rng([int(rng.integers(2**32)), len(samples)])
        is_telephone = rng.random() < 0.75 or not self.impulse_responses
        if self.impulse_responses and rng.random() < (0.3 if is_telephone else 1):
            response = self.impulse_responses[int(rng.integers(len(self.impulse_responses)))]
            samples = _reverberate(samples, response, rng.uniform(0.2, 1))
        samples = samples / (np.abs(samples).max(initial=0) or np.float32(1))
        if rng.random() < 0.6:  # Background noise, added before the codec.
            pole = rng.uniform(0, 0.95)
            noise = signal.lfilter([np.sqrt(1 - pole**2)], [1, -pole], event_rng.standard_normal(len(samples)))
            samples = samples + (noise * 10 ** (-rng.uniform(30, 55) / 20)).astype(np.float32)
        if rng.random() < 0.25:
            samples = np.clip(samples * np.float32(10 ** (rng.uniform(3, 18) / 20)), -1, 1)
        if is_telephone:
            samples = _simulate_telephone(samples, rng)
            if rng.random() < 0.2:
                samples = _drop_packets(samples, rng.uniform(0.01, 0.06), float(rng.choice([0, 0.7])), event_rng)
        return samples


def _reverberate(samples: Frames, impulse_response: Frames, wet_gain: float) -> Frames:
    """Convolve with `impulse_response`. A `wet_gain` below 1 simulates a closer microphone."""
    response = np.concatenate([impulse_response[:1], wet_gain * impulse_response[1:]])
    return np.asarray(signal.oaconvolve(samples, response)[: len(samples)], np.float32)


def _simulate_telephone(samples: Frames, rng: np.random.Generator) -> Frames:
    band = signal.butter(3, (rng.uniform(60, 350), rng.uniform(3200, 3900)), "band", fs=_TELEPHONE_RATE, output="sos")
    narrow = signal.sosfilt(band, soxr.resample(samples, SAMPLE_RATE, _TELEPHONE_RATE))
    narrow *= 10 ** (-rng.uniform(1, 26) / 20) / (np.abs(narrow).max(initial=0) or 1)
    container, subtype = list(_CODEC_PRIORS)[rng.choice(len(_CODEC_PRIORS), p=list(_CODEC_PRIORS.values()))]
    level = rng.uniform(*_OPUS_LEVELS) if subtype == "OPUS" else None
    encoded = io.BytesIO()
    soundfile.write(encoded, narrow, _TELEPHONE_RATE, subtype, format=container, compression_level=level)
    decoded, _ = soundfile.read(io.BytesIO(encoded.getvalue()), dtype="float32")
    wide: Frames = soxr.resample(np.pad(decoded, (0, 1)), _TELEPHONE_RATE, SAMPLE_RATE)
    return wide[: len(samples)]


def _drop_packets(samples: Frames, loss_rate: float, concealment: float, rng: np.random.Generator) -> Frames:
    """Replace each lost packet with the previous one, scaled by `concealment`."""
    samples = samples.copy()
    packets = samples[: len(samples) // _PACKET_SAMPLES * _PACKET_SAMPLES].reshape(-1, _PACKET_SAMPLES)
    for index in np.flatnonzero(rng.random(len(packets)) < loss_rate).tolist():
        packets[index] = concealment * packets[max(0, index - 1)]
    return samples
