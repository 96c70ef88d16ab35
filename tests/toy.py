"""Toy speech, in which each phone is a distinct chord, so the words and their variants are known exactly."""

import zlib

import numpy as np
import soundfile

from corpora import SAMPLE_RATE, Utterance, write_manifest
from lexicon import load_language

DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def get_pronunciation(word):
    """Return the canonical pronunciation of an English numeral."""
    return load_language("en").numerals.get_variants(word)[0].pronunciation


def synthesize(pronunciations, rng, shift=1.0, pause=0.08):
    """Return the samples of `pronunciations`. `shift` scales every frequency, as another vocal tract would."""
    parts = [np.zeros(round(0.15 * SAMPLE_RATE))]
    for pronunciation in pronunciations:
        for phone in pronunciation.split():
            chord = np.random.default_rng(zlib.crc32(phone.encode())).uniform([250, 1000, 2100], [900, 2000, 3300])
            time = np.arange(round(rng.uniform(0.06, 0.11) * SAMPLE_RATE)) / SAMPLE_RATE
            tones = np.sin(2 * np.pi * np.outer(time, shift * chord * rng.uniform(0.98, 1.02, 3)))
            parts.append(tones @ rng.uniform(0.1, 0.25, 3) * np.hanning(len(time)) ** 0.2)
        parts.append(np.zeros(round(pause * rng.uniform(0.5, 1.5) * SAMPLE_RATE)))
    samples = np.concatenate([*parts, parts[0]])
    return samples + rng.normal(0, 0.003, len(samples))


def write_corpus(manifest, rows, seed=0, grammar="digits"):
    """Write a manifest from rows of (words, their pronunciations, speaker, shift)."""
    rng = np.random.default_rng(seed)
    utterances = []
    for index, (words, pronunciations, speaker, shift) in enumerate(rows):
        path = manifest.with_name(f"{manifest.stem}-{index}.wav")
        soundfile.write(path, synthesize(pronunciations, rng, shift), SAMPLE_RATE)
        utterances.append(Utterance(path, " ".join(words), speaker, "toys", grammar))
    write_manifest(manifest, utterances)
    return manifest


def generate_digit_strings(
    count, speaker, *, shift=1.0, seed=0, length=3, pronounce=lambda word, rng: get_pronunciation(word)
):
    """Return `count` rows for `write_corpus`, each of `length` random digits."""
    rng = np.random.default_rng(seed)
    strings = [[DIGITS[index] for index in rng.integers(10, size=length)] for _ in range(count)]
    return [(words, [pronounce(word, rng) for word in words], speaker, shift) for words in strings]
