"""Synthesize what callers say, for the words that the speech corpora lack.

    python recipes/synthesize.py train OUT --styles DIR   voices to train on; DIR holds Kokoro's voice files
    python recipes/synthesize.py test OUT      cardinals in another voice, at 8 and 16 kHz, with and without pauses
    python recipes/synthesize.py demo OUT      the clips of `soundscheme demo`
    python recipes/synthesize.py page OUT      the examples on the server's page

Needs the extra `recipes`, and espeak-ng on the PATH. Every Piper voice here was trained on public-domain speech, and
Kokoro is under the Apache License 2.0. `train` keeps the clips that an interrupted run wrote.
"""

import argparse
import random
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import soundfile
import soxr
from phrases import insert_pauses, sample_cardinal, sample_phrase, sample_scarce_numerals
from rich.progress import track
from voices import Synthesizer, create_kokoro_voice, load_piper_voice, synthesize_espeak

from corpora import SAMPLE_RATE, Utterance, write_manifest

KOKORO_VOICE_COUNT = 100


def _synthesize_clips(
    output_directory: Path, voice: str, synthesize: Synthesizer, clip_count: int, numeral_list_interval: int
) -> Iterator[Utterance]:
    """Yield clips of four phrases; every `numeral_list_interval`-th clip is a list of isolated numerals."""
    for index in range(clip_count):
        rng, path = random.Random(f"{voice} {index}"), output_directory / f"{voice}-{index:03}.flac"
        # Several phrases per clip, since the silence around a clip costs Kokoro as much as speech does.
        texts = [sample_phrase(rng) for _ in range(4)] if index % numeral_list_interval else sample_scarce_numerals(rng)
        if not path.exists():
            sentences = [insert_pauses(text, rng.choice([0, 0, 0.2, 0.8]), rng).rstrip(",") for text in texts]
            # The synthesizers read the letter A as the article, and end a sentence only before a capital.
            spoken = ". ".join(re.sub(r"\bA\b", "eigh", sentence).capitalize() for sentence in sentences)
            unfinished = output_directory / "unfinished.flac"
            soundfile.write(unfinished, 0.7 * synthesize(spoken, rng), SAMPLE_RATE)
            unfinished.rename(path)
        yield Utterance(path, " ".join(texts).lower(), voice, "synthetic")


def build_training_set(style_directory: Path, output_directory: Path, rng: random.Random) -> Iterator[Utterance]:
    """Synthesize training utterances with espeak-ng, Piper and Kokoro voices."""
    yield from _synthesize_clips(output_directory, "espeak", synthesize_espeak, 150, 5)
    for voice in track(["en_US-ljspeech-medium", "en_US-john-medium"], "Synthesizing with Piper"):
        yield from _synthesize_clips(output_directory, voice, load_piper_voice(voice), 100, 8)
    for number in track(range(KOKORO_VOICE_COUNT), "Synthesizing with Kokoro"):
        yield from _synthesize_clips(
            output_directory, f"kokoro-{number:03}", create_kokoro_voice(style_directory, rng), 2, 2
        )


def build_test_set(output_directory: Path, rng: random.Random) -> Iterator[Utterance]:
    """Synthesize 100 cardinals, alternately fluent and with pauses, at 8 and 16 kHz."""
    voice = "en_GB-cori-high"
    for index in track(range(100), "Synthesizing"):
        text = sample_cardinal(rng)
        style, pause_probability = [("fluent", 0.0), ("paused", 1.0)][index % 2]
        samples = 0.7 * load_piper_voice(voice)(insert_pauses(text, pause_probability, rng), rng)
        for rate in (8000, 16000):
            path = output_directory / f"{index:04}-{rate}.flac"
            soundfile.write(path, soxr.resample(samples, SAMPLE_RATE, rate), rate)
            yield Utterance(path, text, voice, f"{style}-{rate // 1000}k", "cardinal")


def build_demo_set(output_directory: Path, rng: random.Random) -> Iterator[Utterance]:
    """Synthesize the recordings of `soundscheme demo`."""
    texts = {
        "pin": "oh seven forty two",
        "amount": "twelve thousand three hundred and five",
        "phone": "nine one, double four, six eight two",
        "greeting": "good morning",
        "decimal": "minus three point two five",
    }
    for utterance in write_opus_files(texts, output_directory, rng):
        yield replace(utterance, grammar="decimal" if utterance.path.stem == "decimal" else "numbers")


def build_page_set(output_directory: Path, rng: random.Random) -> Iterator[Utterance]:
    """Synthesize the page's examples. Piper is random, and the shipped files were selected for clarity."""
    texts = {
        "numbers": "twelve thousand three hundred and five",
        "pin": "five eight one six",
        "card": "four five three nine, one four eight eight, zero three four three, six four six seven",
        "amount": "eighteen pounds forty",
        "date": "March the third, nineteen eighty four",
        "time": "half past six in the evening",
        "expiry": "April twenty twenty nine",
        "phone": "four one five, five five five, zero one three six",
        "code": "bravo kilo, four seven",
        "yesno": "yes, that's right",
    }
    return write_opus_files(texts, output_directory, rng, compression=0.93)


def write_opus_files(
    texts: dict[str, str], output_directory: Path, rng: random.Random, compression: float | None = None
) -> Iterator[Utterance]:
    """Synthesize each of `texts` to an Opus file named after its key, and yield its utterance."""
    voice = "en_GB-cori-high"
    for name, text in texts.items():
        path, samples = output_directory / f"{name}.opus", 0.7 * load_piper_voice(voice)(text, rng)
        soundfile.write(path, samples, SAMPLE_RATE, "OPUS", format="OGG", compression_level=compression)
        yield Utterance(path, text, voice, "synthetic")


def main() -> None:
    """Synthesize the requested set, and write its manifest."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("purpose", choices=["train", "test", "demo", "page"])
    parser.add_argument("out", type=Path)
    parser.add_argument("--styles", type=Path, default=Path("voices"))
    arguments = parser.parse_args()
    builders = {
        "train": partial(build_training_set, arguments.styles),
        "test": build_test_set,
        "demo": build_demo_set,
        "page": build_page_set,
    }
    arguments.out.mkdir(parents=True, exist_ok=True)
    utterances = list(builders[arguments.purpose](arguments.out, random.Random(arguments.purpose)))
    write_manifest(arguments.out / f"{arguments.purpose}-synthetic.tsv", utterances)


if __name__ == "__main__":
    main()
