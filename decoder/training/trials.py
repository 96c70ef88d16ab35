"""Tuning trials from held-out speech: cut and distorted, but never spliced within speech, which would bias the fit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from decoder.features.logmel import FRAME_SHIFT
from decoder.features.segment_features import SegmentFeatures
from decoder.model.model import Model
from decoder.recognition.scores import ScoreCache
from decoder.training.augment import Augmenter, to_padded_log_mel
from decoder.training.corpus import TrainingUtterance
from lexicon import Language

_MAX_FRAMES = 700
"""Longer utterances are excluded, because callers' turns are short."""
_MAX_RUN_WORDS = 4
_MIN_FRAMES_PER_WORD = 25
"""Faster numerals do not resemble an answer to a prompt."""
_STRING_UTTERANCE_COUNTS = range(6, 17)
"""How many of a speaker's utterances are joined into one long digit string."""
_DISTORTION_PROBABILITY = 0.4


class Trial(NamedTuple):
    """An utterance's features, its reference words, which need not be numbers, and the grammar to decode it with."""

    score_cache: ScoreCache
    words: tuple[str, ...]
    grammar: str


class _Segment(NamedTuple):
    mel: np.ndarray
    """Log-mel frames without padding."""
    words: tuple[str, ...]


def build_held_out_trials(
    speech: Sequence[TrainingUtterance], noises: Sequence[TrainingUtterance], model: Model, count: int
) -> list[Trial]:
    """Sample about `count` trials.

    They are numbers, long digit strings, runs of numerals cut from longer speech, single teens and tens, turns with a
    number in them, turns without one, other words cut from longer speech, and noise.
    """
    rng, language = np.random.default_rng(1), model.language
    augmenter = Augmenter([item.mel for item in noises], rng)
    numbers, digits, numerals = language.get_fst("numbers"), language.get_fst("digits"), set(language.number_words)
    whole = [_Segment(item.unpadded_mel, tuple(item.words)) for item in speech if len(item.mel) <= _MAX_FRAMES]
    runs = [segment for item in speech for segment in _iter_numeral_runs(item, language)]
    sentences = [segment for segment in whole if not numbers.accepts(segment.words)]
    other_words = [segment for item in speech for segment in _iter_other_words(item, language)]
    categories = [
        ([segment for segment in whole if numbers.accepts(segment.words)], 0.25),
        (list(_iter_digit_strings([item for item in speech if digits.accepts(item.words)], rng)), 0.05),
        (runs, 0.05),
        ([segment for segment in runs if len(segment.words) == 1 and not digits.accepts(segment.words)], 0.1),
        ([segment for segment in sentences if numerals.intersection(segment.words)], 0.13),
        ([segment for segment in sentences if not numerals.intersection(segment.words)], 0.25),
        (other_words, 0.15),
        ([_Segment(item.unpadded_mel[:_MAX_FRAMES], ()) for item in noises], 0.02),
    ]
    trials = []
    for segments, fraction in categories:
        order = rng.permutation(len(segments))
        for index in range(round(fraction * count) if segments else 0):
            frames, words = segments[order[index % len(segments)]]
            mel = frames.astype(np.float32)
            distort = index >= len(segments) or rng.random() < _DISTORTION_PROBABILITY
            mel = augmenter(mel) if distort else to_padded_log_mel(np.exp(mel))
            only_digits = (digits.accepts(words) or not numerals.intersection(words)) and rng.random() < 0.5
            score_cache = ScoreCache(SegmentFeatures("", len(mel) * FRAME_SHIFT, mel), model.scorer)
            trials.append(Trial(score_cache, words, "digits" if only_digits else "numbers"))
    return trials


def _iter_numeral_runs(utterance: TrainingUtterance, language: Language) -> Iterator[_Segment]:
    tokens = utterance.alignment.tokens if utterance.alignment else []
    for is_number, group in groupby(tokens, lambda token: token.variant.word in language.number_words):
        numerals = list(group) if is_number else []
        sizes = range(1, _MAX_RUN_WORDS + 1)
        for span in (numerals[start : start + size] for size in sizes for start in range(len(numerals) - size + 1)):
            words = tuple(token.variant.word for token in span)
            is_slow = span[-1].stop - span[0].start >= _MIN_FRAMES_PER_WORD * len(span)
            if is_slow and language.get_fst("numbers").accepts(words):
                yield _Segment(utterance.mel[span[0].start : span[-1].stop], words)


def _iter_other_words(utterance: TrainingUtterance, language: Language) -> Iterator[_Segment]:
    for token in utterance.alignment.tokens if utterance.alignment else []:
        is_slow = token.stop - token.start >= _MIN_FRAMES_PER_WORD
        sounds_like_numeral = any(token.variant.phones == variant.phones for variant in language.numerals.variants)
        if is_slow and not sounds_like_numeral and token.variant.word not in language.numerals.word_ids:
            yield _Segment(utterance.mel[token.start : token.stop], (token.variant.word,))


def _iter_digit_strings(utterances: Sequence[TrainingUtterance], rng: np.random.Generator) -> Iterator[_Segment]:
    """Join single digits of one speaker, as callers read a long number. The corpora have few long strings."""
    by_speaker = defaultdict(list)
    for utterance in utterances:
        if len(utterance.words) == 1:
            by_speaker[utterance.speaker].append(utterance)
    for recordings in by_speaker.values():
        for _ in range(len(recordings) // _STRING_UTTERANCE_COUNTS.start):
            parts = [recordings[i] for i in rng.integers(len(recordings), size=rng.choice(_STRING_UTTERANCE_COUNTS))]
            yield _Segment(
                np.concatenate([part.unpadded_mel for part in parts]), tuple(part.words[0] for part in parts)
            )
