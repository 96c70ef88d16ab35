"""Download the open corpora and write training and test manifests like those that the docs' figures come from.

    python recipes/fetch_corpora.py DATA

The sets are of the same kinds and sizes, with different speaker samples, so results will differ slightly. rooms/ gets
the MIT IR Survey. Not made here: the sets from GetGoing, Hyke and MLEnd, and the expected answers of dev-bank, whose
speakers' turns are in dev-bank-turns. Needs the extra `recipes`, and git.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pooch
import soundfile
from kaldialign import edit_distance
from repositories import clone_subdirectory, extract_coswara_counting, read_harper_valley

from corpora import SAMPLE_RATE, CorpusError, Utterance, read_corpus, split_by_speaker, write_manifest
from corpora.download import download_corpus
from decoder import Recognizer
from lexicon import load_language

NOISY_SNR_DB = 10
TRAINING_WORDS = ("yes", "no", "up", "down", "left", "right", "stop")
ROOMS = "https://mcdermottlab.mit.edu/Reverb/IRMAudio/Audio.zip"
REPOSITORIES = {
    "audiomnist": ("https://github.com/soerenab/AudioMNIST", "data"),
    "harper-valley": ("https://github.com/cricketclub/gridspace-stanford-harper-valley", "data"),
    "coswara": ("https://github.com/iiscleap/Coswara-Data", "20200417"),
}
"""Each corpus's URL and subdirectory. One day of Coswara has 168 speakers."""
MAX_COUNTING_WORD_ERRORS = 5


def fetch_corpus(name: str, data_directory: Path) -> list[Utterance]:
    """Download a corpus below `data_directory`, unless it is there, and return its utterances."""
    if name not in REPOSITORIES:
        return read_corpus(download_corpus(name, data_directory, show_progress=True))
    directory = clone_subdirectory(*REPOSITORIES[name], data_directory / name)
    if name == "coswara":
        recognizer = Recognizer(grammar="spot", reject=False)
        utterances = extract_coswara_counting(directory, data_directory / "counting")
        return [utterance for utterance in utterances if matches_script(utterance, recognizer)]
    return list(read_harper_valley(directory)) if name == "harper-valley" else read_corpus(directory)


def matches_script(utterance: Utterance, recognizer: Recognizer) -> bool:
    """Return whether the recognized words are close to the transcript. Some volunteers stop early or record nothing."""
    try:
        words = recognizer.recognize(utterance).text.split()
    except CorpusError:
        return False
    return edit_distance(utterance.text.split(), words)["total"] <= MAX_COUNTING_WORD_ERRORS


def mix_noise(
    utterances: Sequence[Utterance], noises: Sequence[Utterance], output_directory: Path
) -> Iterator[Utterance]:
    """Write a copy of each utterance with noise at `NOISY_SNR_DB`, and yield it."""
    output_directory.mkdir(exist_ok=True)
    for index, utterance in enumerate(utterances):
        speech = utterance.read_audio().samples
        noise = np.resize(noises[index % len(noises)].read_audio().samples, len(speech))
        mixed = speech + noise * speech.std() / max(noise.std(), 1e-6) * 10 ** (-NOISY_SNR_DB / 20)
        path = output_directory / f"{utterance.path.stem}.flac"
        soundfile.write(path, mixed / np.abs(mixed).max() * 0.9, SAMPLE_RATE)
        yield replace(utterance, path=path, group="noisy")


def build_sets(load_corpus: Callable[[str], list[Utterance]], data_directory: Path) -> dict[str, list[Utterance]]:
    """Return the training, development and adaptation sets by name. `load_corpus` maps a name to its utterances."""
    english = load_language("en")

    def is_accepted(grammar: str, item: Utterance) -> bool:
        return english.get_fst(grammar).accepts(english.verbalize(english.tokenize(item.text or "")))

    def select_numbers(grammar: str, items: Sequence[Utterance]) -> list[Utterance]:
        return [replace(item, grammar=grammar) for item in items if is_accepted(grammar, item)]

    def subsample(items: list[Utterance], count: int) -> list[Utterance]:
        return items[:: max(1, len(items) // count)]

    an4, dev_an4 = split_by_speaker(load_corpus("an4"), 0.25)
    read, sentences = split_by_speaker(
        load_corpus("librispeech-dev-clean") + load_corpus("librispeech-test-clean"), 0.08
    )
    noise, dev_noise = split_by_speaker(load_corpus("esc10"), 0.25)
    words, commands = split_by_speaker(load_corpus("speech-commands"), 0.25)
    bank, dev_bank = split_by_speaker(load_corpus("harper-valley"), 0.4)
    learners = load_corpus("speechocean762")
    digit_speakers = {item.speaker for item in select_numbers("digits", learners)}
    fsdd, audiomnist = (
        [replace(item, text=english.verbalize([item.text])[0]) for item in load_corpus(name)]
        for name in ("fsdd", "audiomnist")
    )
    native = select_numbers("numbers", dev_an4)
    return {
        "train-an4": an4,
        "train-read": read,
        "train-learners": [item for item in learners if item.speaker not in digit_speakers],
        "train-words": subsample([item for item in words if item.text in TRAINING_WORDS], 4300),
        "train-noise": noise,
        "train-bank": subsample(bank, 3600),
        "train-digits": subsample([item for item in words if is_accepted("digits", item)], 7800)
        + subsample(audiomnist, 1800),
        "train-counting": load_corpus("coswara"),
        "dev-bank-turns": [replace(item, grammar="spot") for item in subsample(dev_bank, 1000)],
        "dev-an4": dev_an4,
        "dev-native": native,
        "dev-noisy": list(mix_noise(native, dev_noise, data_directory / "noisy")),
        "dev-accented": select_numbers("digits", subsample(fsdd[::2], 450)),
        "dev-crowd": subsample(select_numbers("digits", commands), 170),
        "dev-learners": select_numbers("digits", learners),
        "dev-other-words": subsample([item for item in commands if not is_accepted("digits", item)], 200),
        "dev-noise": dev_noise,
        "dev-sentences": subsample([item for item in sentences if english.extract_digits(item.text)], 125),
        "adapt-accented": subsample(fsdd[1::2], 300),
        "adapt-learners": [
            item for item in learners if item.speaker in digit_speakers and not is_accepted("digits", item)
        ],
    }


if __name__ == "__main__":
    data = Path(sys.argv[1])
    for name, utterances in build_sets(lambda name: fetch_corpus(name, data), data).items():
        write_manifest(data / f"{name}.tsv", utterances)
        print(f"{name}: {len(utterances)} recordings")
    pooch.retrieve(ROOMS, None, "rooms.zip", data, pooch.Unzip(extract_dir="rooms"), progressbar=True)
