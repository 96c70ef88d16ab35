"""Enrollment utterances for teaching: loading them, proposing pronunciations, and locating their words."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from corpora import Utterance
from decoder.acoustic.tying import STATES_PER_PHONE, UNKNOWN_STATE
from decoder.adaptation.config import AdaptationConfig
from decoder.adaptation.likelihoods import ScoredTokens, SpeakerKey, VariantScorer, WordToken, decode_phone_strings
from decoder.features.logmel import Frames
from decoder.features.segment_features import SegmentFeatures
from decoder.features.segmentation import trim_silence
from decoder.graph.transcript import FillerPlacement
from decoder.model.model import Model
from decoder.recognition.scores import ScoreCache
from decoder.runtime.arrays import IntArray
from decoder.runtime.errors import DecoderError
from decoder.search.alignment import align_transcript
from lexicon import Language, Phones, Variant, WordFst
from lexicon.entries import SOURCE_TAUGHT
from lexicon.formats.entry import MAX_WORD_LENGTH
from lexicon.text import split_words

_SPAN_PADDING_FRAMES = 25
"""How many frames of silence are kept on each side of a word."""
_MIN_RELATIVE_LOG_LIKELIHOOD = -60
"""The floor that stops one short or mistranscribed token from deciding its word's canonical variant."""

type _Filter = Callable[[str, list[Variant]], list[Variant]]
type FrameScorer = Callable[[ScoreCache], Frames]
"""Returns an utterance's scores, of shape (frames, states)."""


@dataclass(eq=False)
class EnrollmentUtterance:
    """A recording of one or more words to teach."""

    utterance: Utterance
    fingerprint: str
    words: list[str]
    score_cache: ScoreCache
    spans: list[slice]
    """The frames of each word, padded with adjacent silence."""

    @property
    def speaker_key(self) -> SpeakerKey:
        """The utterance's speaker and group."""
        return SpeakerKey(self.utterance.speaker, self.utterance.group)


def parse_word_digits(utterances: Sequence[Utterance], language: Language) -> dict[str, str]:
    """Return each word's digit string from the manifest column `digits`, which need only be set once per word.

    Raises:
        DecoderError: If `digits` cannot be split among an utterance's words, or a word has two digit strings.
    """
    digits_by_word: dict[str, str] = {}
    for utterance in utterances:
        if not utterance.digits:
            continue
        words, parts = language.tokenize(utterance.text or ""), split_words(utterance.digits)
        origin = utterance.origin or utterance.path
        if len(parts) != len(words):
            parts = ["".join(parts)] if len(words) == 1 else list("".join(parts))
        if len(parts) != len(words) or not all(map(str.isdecimal, parts)):
            requirement = f"must give each of the {len(words)} words a digit string, separated by spaces"
            raise DecoderError(f"{origin}: digits={utterance.digits[:50]!r} {requirement}")
        for word, digits in zip(words, parts, strict=True):
            if (previous := digits_by_word.setdefault(word, digits)) != digits:
                raise DecoderError(f"{origin}: {word!r} has digits={digits} here, but digits={previous} earlier")
    return digits_by_word


def load_enrollment(utterance: Utterance, model: Model, scorer: FrameScorer) -> EnrollmentUtterance:
    """Load an utterance, with an initial estimate of its word boundaries.

    Raises:
        DecoderError: If the text has no words or an overlong one, or the audio has fewer phones than words.
    """
    words = model.language.tokenize(utterance.text or "")
    if not words or max(map(len, words)) > MAX_WORD_LENGTH:
        raise DecoderError(f"`text` must have at least one word, and no word of more than {MAX_WORD_LENGTH} characters")
    audio = utterance.read_audio()
    cache = ScoreCache(SegmentFeatures.from_segment(trim_silence(audio)), model.scorer)
    phones = [] if cache.features.is_silent else model.phone_loop.recognize(scorer(cache))
    if len(phones) < len(words):
        raise DecoderError(f"the recording has too little speech: {len(phones)} phones for {len(words)} words")
    # Split at the longest pauses, preferring positions that make word lengths proportional to their spellings.
    expected = np.cumsum([len(word) for word in words[:-1]]) * len(phones) / sum(map(len, words))
    deviations = np.abs(np.arange(1, len(phones))[:, None] - expected).min(axis=1, initial=len(phones))
    split_scores = np.array([right[1] - left[2] for left, right in pairwise(phones)]) - deviations
    splits = [0, *sorted(1 + np.argsort(-split_scores, kind="stable")[: len(words) - 1]), len(phones)]
    spans = _pad_spans([(phones[start][1], phones[stop - 1][2]) for start, stop in pairwise(splits)], cache)
    cache = replace(cache.with_scorers(model.scorer), features=replace(cache.features, audio=None))
    return EnrollmentUtterance(utterance, audio.fingerprint, words, cache, spans)


def score_tokens(enrollments: Sequence[EnrollmentUtterance], scorer: FrameScorer) -> Iterator[tuple[WordToken, Frames]]:
    """Yield each word token of `enrollments` with its scores, of shape (frames, states)."""
    for enrollment in enrollments:
        scores = scorer(enrollment.score_cache)
        for word, span in zip(enrollment.words, enrollment.spans, strict=True):
            yield WordToken(word, enrollment.speaker_key, enrollment.fingerprint), scores[span]


def propose_candidates(tokens: ScoredTokens, model: Model, config: AdaptationConfig) -> dict[str, list[Variant]]:
    """Return each word's decoded phone strings, sorted by their sum of reciprocal ranks in its tokens' n-best lists."""
    votes: dict[str, Counter[Phones]] = defaultdict(Counter)
    token_counts: Counter[str] = Counter()
    for token, scores in tokens:
        token_counts[token.word] += 1
        if token_counts[token.word] <= config.max_decoded_tokens:
            nbest = decode_phone_strings(scores, model.phone_loop, config.teaching_nbest_size)
            for rank, phones in enumerate(nbest, 1):
                votes[token.word][phones] += 1 / rank  # type: ignore[assignment]
    return {
        word: [Variant(word, phones, SOURCE_TAUGHT) for phones, _ in counts.most_common(config.max_taught_candidates)]
        for word, counts in votes.items()
    }


def compute_word_likelihoods(
    tokens: ScoredTokens, variants_by_word: dict[str, list[Variant]], model: Model
) -> dict[str, Frames]:
    """Return each word's log likelihoods, of shape (the word's tokens, the word's variants)."""
    scorers = {word: VariantScorer(variants, model.tying) for word, variants in variants_by_word.items()}
    likelihoods = defaultdict(list)
    for token, scores in tokens:
        if token.word in scorers:
            likelihoods[token.word].append(scorers[token.word](scores))
    return {word: np.array(values) for word, values in likelihoods.items()}


def align_words(
    items: list[EnrollmentUtterance], model: Model, scorer: FrameScorer, choose: _Filter, config: AdaptationConfig
) -> tuple[dict[str, Variant], list[IntArray]]:
    """Choose each word's canonical variant from `choose(word, candidates)`, and align the utterances.

    If an utterance has several words, the two steps are iterated and its `spans` are updated in place.

    Returns:
        The variant of each word with the highest total likelihood, and the HMM state of each utterance's frames.

    Raises:
        DecoderError: If a word has no candidate.
    """
    for _ in range(config.alignment_iterations if any(len(item.words) > 1 for item in items) else 1):
        decoded = propose_candidates(score_tokens(items, scorer), model, config)
        allowed = {word: choose(word, decoded.get(word, [])) for item in items for word in item.words}
        if missing := [word for word, variants in allowed.items() if not variants]:
            raise DecoderError(f"no pronunciation could be found for {missing[0]!r}; record it again")
        canonical = {}
        for word, table in compute_word_likelihoods(score_tokens(items, scorer), allowed, model).items():
            totals = np.maximum(table - table.max(axis=1, keepdims=True), _MIN_RELATIVE_LOG_LIKELIHOOD).sum(axis=0)
            canonical[word] = allowed[word][int(totals.argmax())]
        states = [_realign(enrollment, canonical, model, scorer) for enrollment in items]
    return canonical, states


def _realign(item: EnrollmentUtterance, canonical: dict[str, Variant], model: Model, scorer: FrameScorer) -> IntArray:
    """Return the HMM state of each frame under the canonical variants, and update `item.spans`."""
    scores = scorer(item.score_cache)
    if sum(STATES_PER_PHONE * len(canonical[word].phones) for word in item.words) > len(scores):
        return np.full(len(scores), UNKNOWN_STATE)
    weights = {canonical[word]: 0.0 for word in item.words}
    alignment = align_transcript(WordFst.from_words(item.words), weights, scores, model.tying, FillerPlacement.NOWHERE)
    if len(item.words) > 1:
        item.spans = _pad_spans([(start, stop) for _, start, stop in alignment.tokens], item.score_cache)
    return model.tying.get_states(alignment.contexts)


def _pad_spans(spans: Sequence[tuple[int, int]], score_cache: ScoreCache) -> list[slice]:
    """Extend each span into the adjacent pauses, at most to their midpoints."""
    limits = [0, *((left[1] + right[0]) // 2 for left, right in pairwise(spans)), len(score_cache.features.mel)]
    padded = ((start - _SPAN_PADDING_FRAMES, stop + _SPAN_PADDING_FRAMES) for start, stop in spans)
    pairs = zip(padded, pairwise(limits), strict=True)
    return [slice(max(low, start), min(high, stop)) for (start, stop), (low, high) in pairs]
