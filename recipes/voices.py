"""Speech synthesizers. Each voice is a function from text and a random generator to samples at 16 kHz."""

# ruff: noqa: RUF001

import io
import json
import random
import subprocess
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

import decoder  # noqa: F401  It turns off ONNX Runtime's telemetry, so it comes first.
from corpora import Audio

# isort: split
import onnxruntime
from piper import PiperVoice, SynthesisConfig
from piper.phonemize_espeak import EspeakPhonemizer

Synthesizer = Callable[[str, random.Random], NDArray[np.float32]]

ESPEAK_ACCENTS = ["en-us", "en-us", "en-gb", "en-gb-scotland", "en-gb-x-rp", "en-gb-x-gbclan", "en-029", "en-us-nyc"]
ESPEAK_VARIANTS = ["m1", "m2", "m3", "m4", "m6", "m7", "f1", "f2", "f3", "f4", "f5", "klatt", "klatt2", "klatt3"]

KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
_KOKORO_RATE = 24_000
_STYLE_WIDTH = 256
_KOKORO_SYMBOLS = "aɪ>I eɪ>A oʊ>O əʊ>Q aʊ>W ɔɪ>Y tʃ>ʧ dʒ>ʤ ɾ>T"
# For each accent: its weight, the initials of its voices' names, espeak-ng dialects, and phoneme substitutions.
ACCENTS = {
    "american": (4, "a", ["en-us"], ""),
    "british": (3, "b", ["en-gb-x-rp"], ""),
    "indian": (6, "h", ["en-gb-x-rp"], "t>ʈ d>ɖ θ>tʰ θ>t ð>d w>ʋ v>ʋ A>eː Q>oː ɹ>ɾ ɔː>oːɾ ɔː>oː iə>iː ʌ>ə ɛ>e"),
    "romance": (4, "efip", ["en-us", "en-gb-x-rp"], "θ>t θ>f ð>d ɪ>i ɹ>r ʌ>a Q>o O>o iə>e z>s"),
    "german": (2, "bfi", ["en-gb-x-rp"], "θ>s ð>z w>v ʌ>a Q>oː ɔː>oːɐ z>s Iv>If"),
    "asian": (2, "zj", ["en-us", "en-gb-x-rp"], "θ>s ð>d ɪ>i v>w"),
}


def _create_session(model_path: str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model_path, options)


@cache
def load_piper_voice(name: str) -> Synthesizer:
    """Download and load a Piper voice, such as "en_GB-cori-high"."""
    locale, speaker, quality = name.split("-")
    stem = f"en/{locale}/{speaker}/{quality}/{name}.onnx"
    model_path = hf_hub_download("rhasspy/piper-voices", stem)
    voice = PiperVoice.load(model_path, hf_hub_download("rhasspy/piper-voices", stem + ".json"))
    voice.session = _create_session(model_path)

    def synthesize(text: str, rng: random.Random) -> NDArray[np.float32]:
        config = SynthesisConfig(length_scale=rng.uniform(0.9, 1.3))
        chunks = voice.synthesize(text.rstrip(",") + ".", config)
        samples = np.concatenate([chunk.audio_float_array for chunk in chunks])
        return Audio.from_samples(samples, voice.config.sample_rate).samples

    return synthesize


def synthesize_espeak(text: str, rng: random.Random) -> NDArray[np.float32]:
    """Synthesize `text` with a random espeak-ng accent, voice, speed and pitch."""
    voice = f"{rng.choice(ESPEAK_ACCENTS)}+{rng.choice(ESPEAK_VARIANTS)}"
    command = ["espeak-ng", "-v", voice, "-s", str(rng.randint(130, 200)), "-p", str(rng.randint(25, 90)), "--stdout"]
    wave = subprocess.run([*command, text], capture_output=True, check=True).stdout
    samples, rate = soundfile.read(io.BytesIO(wave), dtype="float32")
    return Audio.from_samples(samples, rate).samples


@cache
def _load_kokoro() -> tuple[onnxruntime.InferenceSession, dict[str, int], EspeakPhonemizer]:
    symbols = json.loads(Path(hf_hub_download(KOKORO, "tokenizer.json")).read_bytes())["model"]["vocab"]
    return _create_session(hf_hub_download(KOKORO, "onnx/model.onnx")), symbols, EspeakPhonemizer()


def create_kokoro_voice(style_directory: Path, rng: random.Random) -> Synthesizer:
    """Blend two voices from `style_directory`, and apply some phoneme substitutions of a random accent."""
    _, initials, dialects, changes = rng.choices(list(ACCENTS.values()), [accent[0] for accent in ACCENTS.values()])[0]
    files = sorted(style_directory.glob("??_*.bin"))
    pair = rng.choice([file for file in files if file.name[0] in initials]), rng.choice(files)
    primary, secondary = (np.fromfile(file, np.float32).reshape(-1, 1, _STYLE_WIDTH) for file in pair)
    style = primary + np.float32(rng.uniform(0, 0.45)) * (secondary - primary)
    dialect = rng.choice(dialects)
    replacements = [*_KOKORO_SYMBOLS.split(), *(change for change in changes.split() if rng.random() < 0.6)]

    def synthesize(text: str, rng: random.Random) -> NDArray[np.float32]:
        session, symbols, phonemizer = _load_kokoro()
        phonemes = " ".join(map("".join, phonemizer.phonemize(dialect, text.rstrip(",") + ".")))
        for replacement in replacements:
            phonemes = phonemes.replace(*replacement.split(">"))
        ids = [symbols[phoneme] for phoneme in phonemes if phoneme in symbols]
        speed = np.array([rng.uniform(0.9, 1.3)], np.float32)
        [wave] = session.run(None, {"input_ids": np.array([[0, *ids, 0]]), "style": style[len(ids)], "speed": speed})
        return Audio.from_samples(wave[0] / np.abs(wave).max(), _KOKORO_RATE).samples

    return synthesize
