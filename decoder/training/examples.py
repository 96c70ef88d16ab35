"""Generation of labeled training examples by cutting and splicing aligned speech.

The corpora contain few numerals, and almost none by children or learners. So segments of running speech are
supplemented with numerals cut from it, and with numerals concatenated from each speaker's phones.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from decoder.acoustic.tying import SILENCE_STATE, STATES_PER_PHONE, UNKNOWN_PHONE, StateTying
from decoder.features.logmel import LOG_FLOOR, MEL_BIN_COUNT, PADDING_FRAMES, to_relative_log
from decoder.search.alignment import AlignedToken, Alignment
from decoder.training.augment import LOG_POWER_PER_DB, Augmenter
from decoder.training.balance import compute_corpus_weight, group_by_source
from decoder.training.corpus import TrainingUtterance
from decoder.training.distortion import Distorter
from decoder.training.example import Example, concatenate_examples
from lexicon import Language, Variant

_MAX_FRAMES = 480
_MAX_ATTEMPTS = 50
"""A speaker may lack the phones of a numeral; in a tiny corpus, every speaker may."""
_MIN_FRAMES_PER_PHONE = 6
"""A word that is spoken faster than this in a sentence does not resemble its citation form."""
_MIN_WORD_FRAMES = 20
_SHORT_ONSET_FRAMES = 4
_MAX_WEIGHTED_WORDS = 120
"""A speaker's sampling weight is proportional to their word count, up to this limit."""
_MAX_PAUSE_LOG_POWER = -3.5
"""A pause that comes within 15 dB of the peak is likely to be misaligned speech."""
_DIGIT_WEIGHT = 6.0
_MINIMAL_PAIR_WEIGHT = 2.5
"""Sampling weights, relative to any other numeral."""


class _Span(NamedTuple):
    """A range of frames of one aligned utterance."""

    mel: np.ndarray
    alignment: Alignment
    start: int
    stop: int


class _SpeakerIndex:
    """One speaker's pauses, words and phones, indexed for splicing."""

    def __init__(self) -> None:
        self.pauses: list[_Span] = []
        self.numerals: dict[str, list[_Span]] = defaultdict(list)
        self.words: list[tuple[_Span, AlignedToken]] = []
        self.phone_positions: dict[str, list[tuple[int, int]]] = defaultdict(list)
        """For each phone: the index in `words` and the position in that word."""


class ExampleGenerator:
    """A random generator of undistorted examples. Apply `distorter` to them for training.

    Args:
        utterances: Speech. Unaligned utterances are ignored.
        noises: Recordings without speech.
        tying: The state tying, for the labels of assembled words.
        language: The language, whose numerals are spliced.
        seed: The seed of `rng`.
        running_speech_factor: A factor on the sampling weight of running speech.
    """

    def __init__(
        self,
        utterances: Sequence[TrainingUtterance],
        noises: Sequence[TrainingUtterance],
        tying: StateTying,
        language: Language,
        seed: int,
        running_speech_factor: float = 1.0,
    ) -> None:
        self._running_weight = 0.29 * running_speech_factor
        self.rng = np.random.default_rng(seed)
        self.tying = tying
        self._language = language
        self._noises = [utterance.mel for utterance in noises]
        self._minimal_pairs = find_minimal_pairs(language)
        augmenter = Augmenter(self._noises, self.rng)
        self.distorter = Distorter(augmenter, self.sample_running_speech, self.rng, self._minimal_pairs)
        corpora = group_by_source(utterance for utterance in utterances if utterance.alignment)
        # A corpus with a small vocabulary is a poor sample of running speech, whatever its duration.
        sizes = [len({word for utterance in group for word in utterance.words}) for group in corpora]
        self._corpora = _repeat_by_weight(
            (group, 20 * compute_corpus_weight(group) * size**0.25) for group, size in zip(corpora, sizes, strict=True)
        )
        number_corpora = group_by_source(item for item in utterances if item.alignment and item.mostly_numerals)
        weighted = [(group, 20 * compute_corpus_weight(group)) for group in number_corpora]
        self._number_corpora = _repeat_by_weight(weighted) or self._corpora
        numerals = language.numerals
        speakers: dict[str, _SpeakerIndex] = defaultdict(_SpeakerIndex)
        self._homophones = {form.phones: form.word for form in reversed(numerals.variants) if form.source == "standard"}
        for utterance in utterances:
            if utterance.alignment:
                self._index_utterance(speakers[utterance.speaker], utterance.mel, utterance.alignment)
        indexes = speakers.values()
        # Many speakers have only a word or two, and would displace those that can be spliced.
        self._speakers = _repeat_by_weight(
            (speaker, min(len(speaker.words), _MAX_WEIGHTED_WORDS) / 3) for speaker in indexes if speaker.words
        )
        self._numeral_speakers = _repeat_by_weight(
            (speaker, len(speaker.numerals) ** 2 / 20) for speaker in indexes if speaker.numerals
        )
        # The words of a minimal pair share their speakers, so that accent does not predict the word.
        self._speakers_by_word = {
            word: [speaker for speaker in indexes if speaker.numerals.keys() & {word, self._minimal_pairs.get(word)}]
            for word in numerals.words
        }
        self._numerals = language.number_words
        weights = dict.fromkeys(self._minimal_pairs, _MINIMAL_PAIR_WEIGHT)
        for word in language.get_fst("digits").words:
            weights[word] = _DIGIT_WEIGHT * language.word_weights.get(word, 1.0) ** 0.5
        priors = np.array([weights.get(word, 1.0) for word in self._numerals])
        self._numeral_priors = priors / priors.sum()

    def _index_utterance(self, speaker: _SpeakerIndex, mel: np.ndarray, alignment: Alignment) -> None:
        edges = [PADDING_FRAMES, *(edge for token in alignment.tokens for edge in token[1:]), len(mel) - PADDING_FRAMES]
        gaps = zip(edges[::2], edges[1::2], strict=True)
        pauses = [_Span(mel, alignment, start + 3, stop - 3) for start, stop in gaps if stop - start > 16]
        speaker.pauses += [pause for pause in pauses if mel[pause.start : pause.stop].max() < _MAX_PAUSE_LOG_POWER]
        for token in alignment.tokens:
            word, phones = token.variant.word, token.variant.phones
            if UNKNOWN_PHONE in phones:
                continue
            span = _Span(mel, alignment, token.start, token.stop)
            for position, phone in enumerate(phones):
                speaker.phone_positions[phone].append((len(speaker.words), position))
            speaker.words.append((span, token))
            numeral = word if word in self._language.numerals.ids_by_word else self._homophones.get(phones)
            if numeral and _has_citation_duration(token):
                speaker.numerals[numeral].append(span)

    def iter_examples(self) -> Iterator[Example]:
        """Yield undistorted examples of every kind indefinitely, in the proportions used for training."""
        kinds: list[tuple[Callable[[], Example], float]] = [
            (self.sample_running_speech, self._running_weight),
            (self.sample_running_numbers, 0.145),
            (self.sample_word, 0.085),
            (lambda: self.sample_numeral(assembly_probability=0.3), 0.31),
            (self.sample_number_string, 0.12),
            (self.sample_noise, 0.025),
            (self.sample_line_sound, 0.025),
        ]
        samplers, weights = zip(*kinds, strict=True)
        probabilities = np.divide(weights, sum(weights))
        while True:
            yield samplers[self.rng.choice(len(samplers), p=probabilities)]()

    def sample_numeral(self, *, assembly_probability: float) -> Example:
        """Return one isolated numeral, which is concatenated from phones with `assembly_probability`."""
        for _ in range(_MAX_ATTEMPTS):
            word = self._choose_numeral()
            if self.rng.random() > self._language.isolated_word_weights.get(word, 1.0) ** 0.5:
                continue
            use_token = self.rng.random() >= assembly_probability and bool(self._speakers_by_word[word])
            speaker = self._choose(self._speakers_by_word[word] if use_token else self._speakers)
            if example := self._splice_numeral(word, speaker) if use_token else self._assemble(word, speaker):
                return self._pad_with_silence([self._vary_prosody(example, word, is_final=True)], speaker)
        return self.sample_word()

    def sample_number_string(self) -> Example:
        """Return two to six numerals by one speaker, with random pauses between them."""
        for _ in range(_MAX_ATTEMPTS):
            speaker = self._choose(self._choose([self._speakers, self._numeral_speakers or self._speakers]))
            words = [self._choose_numeral() for _ in range(self.rng.integers(2, 7))]
            words[1:] = [previous if self.rng.random() < 0.1 else word for previous, word in pairwise(words)]
            pause_probability, max_pause = self.rng.choice([0.2, 0.9]), self.rng.choice([15, 30, 60])
            parts = []
            for word in words:
                if example := self._splice_numeral(word, speaker):
                    pause = self.rng.integers(3, max_pause) * (self.rng.random() < pause_probability)
                    parts.append(self._vary_prosody(example, word, is_final=bool(pause)))
                    parts.append(self._sample_silence(speaker, int(pause)))
            if len(parts) > 2:
                return self._pad_with_silence(parts[:-1], speaker)
        return self.sample_running_speech()

    def sample_word(self) -> Example:
        """Return any word in isolation, preferring one that is slow enough to resemble its citation form."""
        speaker = self._choose(self._speakers)
        candidates = [self._choose(speaker.words) for _ in range(10)]
        span, token = next((pair for pair in candidates if _has_citation_duration(pair[1])), candidates[0])
        word = self._homophones.get(token.variant.phones, token.variant.word)
        return self._pad_with_silence([self._vary_prosody(self._extract_span(span), word, is_final=True)], speaker)

    def sample_noise(self) -> Example:
        """Return recorded noise or a speaker's pauses, labeled as silence."""
        length = int(self.rng.integers(30, _MAX_FRAMES))
        if not self._noises or self.rng.random() < 0.2:
            return self._sample_silence(self._choose(self._speakers), length)
        recording = self._choose(self._noises)[PADDING_FRAMES:-PADDING_FRAMES]
        peak = int(recording.max(axis=1).argmax())
        start = max(0, peak - int(self.rng.integers(length)))
        mel = recording[start : start + length].astype(np.float32)
        return Example(mel, np.full(len(mel), SILENCE_STATE))

    def sample_line_sound(self) -> Example:
        """Return a tone, music or a click within a pause, labeled as silence."""
        sound = self.distorter.sample_line_sound()
        before, after = self.rng.integers(40, size=2)
        pause = self._sample_silence(self._choose(self._speakers), before + len(sound) + after)
        return pause._replace(mel=to_relative_log(np.exp(pause.mel) + np.pad(sound, ((before, after), (0, 0)))))

    def sample_running_speech(self) -> Example:
        """Return a segment of running speech from any corpus."""
        return self._sample_segment(self._choose(self._corpora))

    def sample_running_numbers(self) -> Example:
        """Return a segment of an utterance that consists mostly of numerals, if there are any."""
        return self._sample_segment(self._choose(self._number_corpora))

    def _sample_segment(self, utterances: Sequence[TrainingUtterance]) -> Example:
        utterance = self._choose(utterances)
        mel, alignment = utterance.mel, utterance.alignment
        assert alignment
        tokens = alignment.tokens
        first = last = max(0, int(self.rng.integers(-2, len(tokens))))
        target_length = self.rng.integers(50, _MAX_FRAMES - 60)
        while last + 1 < len(tokens) and tokens[last + 1].stop - tokens[first].start < target_length:
            last += 1
        earliest = tokens[first - 1].stop if first else PADDING_FRAMES
        latest = tokens[last + 1].start if last + 1 < len(tokens) else len(mel) - PADDING_FRAMES
        start = min(tokens[first].start, max(earliest, tokens[first].start - int(self.rng.integers(50))))
        stop = max(tokens[last].stop, min(latest, tokens[last].stop + int(self.rng.integers(50))))
        example = self._extract_span(_Span(mel, alignment, start, min(stop, start + _MAX_FRAMES)))
        example = example._replace(words=tuple(token.variant.word for token in tokens[first : last + 1]))
        return example.with_length(max(4, round(len(example.mel) * np.exp(self.rng.uniform(-0.3, 0.25)))))

    def _splice_numeral(self, word: str, speaker: _SpeakerIndex) -> Example | None:
        """Return one of the speaker's tokens of `word`, or assemble one if there is none."""
        tokens = speaker.numerals.get(word)
        return self._extract_span(self._choose(tokens)) if tokens else self._assemble(word, speaker)

    def _assemble(self, word: str, speaker: _SpeakerIndex) -> Example | None:
        """Concatenate `word` from the speaker's other words, preferring long matching phone sequences."""
        all_variants = self._language.numerals.get_variants(word)
        variants = [variant for variant in all_variants if speaker.phone_positions.keys() >= set(variant.phones)]
        if all_variants[0] not in variants:
            return None
        priors = np.array([variant.prior for variant in variants]) ** 2
        variant: Variant = variants[self.rng.choice(len(variants), p=priors / priors.sum())]
        phones = variant.phones
        chain = self.tying.compute_contexts(variant)
        parts, offset = [], 0
        while offset < len(phones):
            occurrences = speaker.phone_positions[phones[offset]]
            best, best_score = (0, 0, 0), -np.inf
            for choice in self.rng.choice(len(occurrences), min(len(occurrences), 32), replace=False).tolist():
                index, position = occurrences[choice]
                token = speaker.words[index][1]
                token_phones = token.variant.phones
                length = 1
                while (
                    phones[offset + length : offset + length + 1]
                    == token_phones[position + length : position + length + 1]
                    != ()
                ):
                    length += 1
                same_start = (position == 0) == (offset == 0)
                same_end = (position + length == len(token_phones)) == (offset + length == len(phones))
                if not same_end and length > 2 and word in self._minimal_pairs:
                    # The last syllable must come from the same position: "thirty" ends as "twenty" does, and lacks
                    # the long, nasalized vowel of "thirteen".
                    length -= 2
                    same_end = True
                duration_bonus = min((token.stop - token.start) / len(token_phones), 14) / 7
                score = length + 0.7 * same_start + 1.5 * same_end + duration_bonus
                if score > best_score:
                    best, best_score = (index, position, length), score
            index, position, length = best
            span = speaker.words[index][0]
            contexts = span.alignment.contexts[span.start : span.stop]
            step = np.cumsum(np.diff(contexts, prepend=contexts[0]) != 0) - position * STATES_PER_PHONE
            inside = (step >= 0) & (step < length * STATES_PER_PHONE)
            mel = span.mel[span.start : span.stop][inside].astype(np.float32)
            parts.append(Example(mel, chain[offset * STATES_PER_PHONE + step[inside]]))
            offset += length
        return concatenate_examples(parts)

    def _vary_prosody(self, example: Example, word: str, *, is_final: bool) -> Example:
        """Give a word cut from a sentence the duration of a citation form, and a final decay if `is_final`."""
        rng, frame_count = self.rng, len(example.mel)
        # Duration is a cue to a minimal pair, so it varies less.
        log_scale = rng.uniform(-0.15, 0.25) if word in self._minimal_pairs else rng.uniform(-0.45, 0.4)
        length = max(8, round(max(frame_count, np.sqrt(frame_count * 45)) * np.exp(log_scale)))
        if is_final and frame_count >= 8 and rng.random() < 0.5:
            # Before a pause, the last syllable lengthens and fades.
            head, tail = example.split(frame_count * 3 // 5)
            tail = tail.with_length(round(length * rng.uniform(0.4, 0.65)))
            decay = rng.uniform(0, 18) * LOG_POWER_PER_DB * np.linspace(0, 1, len(tail.mel))[:, None] ** 2
            tail = tail._replace(mel=np.maximum(tail.mel - decay, LOG_FLOOR).astype(np.float32))
            example = concatenate_examples([head.with_length(round(0.55 * length)), tail])
        else:
            example = example.with_length(length)
        return (_shorten_onset(example) if rng.random() < 0.15 else example)._replace(words=(word,))

    def _pad_with_silence(self, parts: list[Example], speaker: _SpeakerIndex) -> Example:
        max_length = self.rng.choice([1, 12, 45], p=[0.2, 0.2, 0.6])
        before, after = (self._sample_silence(speaker, int(self.rng.integers(max_length))) for _ in range(2))
        return concatenate_examples([before, *parts, after])

    def _sample_silence(self, speaker: _SpeakerIndex, length: int) -> Example:
        mel = np.full((0 if speaker.pauses else length, MEL_BIN_COUNT), LOG_FLOOR, np.float32)
        while len(mel) < length:
            pause = self._choose(speaker.pauses)
            mel = np.concatenate([mel, pause.mel[int(self.rng.integers(pause.start, pause.stop)) : pause.stop]])
        return Example(mel[:length], np.full(length, SILENCE_STATE))

    def _extract_span(self, span: _Span) -> Example:
        frames = slice(span.start, span.stop)
        return Example(span.mel[frames].astype(np.float32), span.alignment.contexts[frames])

    def _choose_numeral(self) -> str:
        return self._numerals[self.rng.choice(len(self._numerals), p=self._numeral_priors)]

    def _choose[Item](self, items: Sequence[Item]) -> Item:
        return items[int(self.rng.integers(len(items)))]


def find_minimal_pairs(language: Language) -> dict[str, str]:
    """Return, in both directions, the numerals above nine that differ only by a final phone: "thirty", "thirteen"."""
    digits = language.get_fst("digits").words
    numerals = [word for word in language.number_words if word not in digits]
    words = {language.numerals.get_variants(word)[0].phones: word for word in numerals}
    pairs = {word: words[phones[:-1]] for phones, word in words.items() if phones[:-1] in words}
    return pairs | {shorter: longer for longer, shorter in pairs.items()}


def _repeat_by_weight[Item](items: Iterable[tuple[Item, float]]) -> list[Item]:
    """Repeat each item by its rounded weight, and at least once."""
    return [item for item, weight in items for _ in range(max(1, round(weight)))]


def _shorten_onset(word: Example) -> Example:
    """Compress the first of several phones to a few frames, to simulate an unaspirated stop."""
    changes = np.flatnonzero(np.diff(word.contexts // STATES_PER_PHONE)) + 1
    if not len(changes) or changes[0] <= _SHORT_ONSET_FRAMES:
        return word
    onset, rest = word.split(changes[0])
    return concatenate_examples([onset.with_length(_SHORT_ONSET_FRAMES), rest])


def _has_citation_duration(token: AlignedToken) -> bool:
    return token.stop - token.start >= max(_MIN_WORD_FRAMES, _MIN_FRAMES_PER_PHONE * len(token.variant.phones))
