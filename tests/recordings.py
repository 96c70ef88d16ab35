"""Test recordings built from the demo's synthesised clips."""

import io
from functools import cache

import av
import numpy as np
import soundfile

from corpora import SAMPLE_RATE, read_audio
from decoder.recognition.demo import DEMO_MANIFEST

EXAMPLES = DEMO_MANIFEST.parents[1] / "server" / "page" / "examples"


@cache
def load_clip(name):
    """Return the samples of a demo clip, or of one of the page's examples if `name` is like "page/date"."""
    path = EXAMPLES / name.removeprefix("page/") if name.startswith("page/") else DEMO_MANIFEST.with_name(name)
    return read_audio(path.with_suffix(".opus")).samples


def build_call(*parts, noise_level=0.001):
    """Concatenate clip names, sample arrays and pauses in seconds, and add white noise with RMS `noise_level`."""
    parts = [load_clip(part) if isinstance(part, str) else part for part in parts]
    samples = np.concatenate([part if np.ndim(part) else np.zeros(round(part * SAMPLE_RATE), "f") for part in parts])
    return samples + noise_level * np.random.default_rng(0).standard_normal(len(samples), np.float32)


def encode_pcm(samples):
    return (np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes()


def encode_wav(samples, rate=SAMPLE_RATE, subtype=None, format="WAV"):
    soundfile.write(buffer := io.BytesIO(), samples, rate, subtype, format=format)
    return buffer.getvalue()


def write_with_ffmpeg(path, samples, codec, rate=48000, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate, layout="stereo")
        frame = av.AudioFrame.from_ndarray(samples[None].astype("f"), "flt", "mono")
        frame.rate, frame.pts = SAMPLE_RATE, 0
        for packet in [*stream.encode(frame), *stream.encode(None)]:
            container.mux(packet)
    return path


def synthesize_dtmf(keys, *, duration=0.04, gap=0.04, level=-10, twist=0, detuning=(0, 0), rate=SAMPLE_RATE, seed=0):
    """Return key presses, each followed by a gap. The row tone is at `level` dBm0, and the column `twist` dB above."""
    rng, times = np.random.default_rng(seed), np.arange(round(duration * rate)) / rate
    parts = [np.zeros(rng.integers(rate // 20, rate // 10))]
    for key in keys:
        row, column = divmod("123A456B789C*0#D".index(key), 4)
        frequencies = np.array([(697, 770, 852, 941)[row], (1209, 1336, 1477, 1633)[column]]) * np.add(1, detuning)
        amplitudes = 10 ** ((np.array([level, level + twist]) - 3.14) / 20)
        parts += [amplitudes @ np.sin(2 * np.pi * (np.outer(frequencies, times) + rng.random((2, 1))))]
        parts += [np.zeros(round(gap * rate) + rng.integers(rate // 100))]
    return np.concatenate(parts).astype("f")


def add_echo(samples, delay, loss):
    """Add a copy that is `delay` seconds later and `loss` dB weaker."""
    shift = round(delay * SAMPLE_RATE)
    return np.pad(samples, (0, shift)) + np.float32(10 ** (-loss / 20)) * np.pad(samples, (shift, 0))
