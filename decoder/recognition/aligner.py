"""The public forced aligner: word and phone times, and the pronunciation variant of each word."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np

from corpora import AudioSource, CorpusError, Seconds, Utterance
from decoder.acoustic.tying import STATES_PER_PHONE
from decoder.features.logmel import Frames
from decoder.features.segment_features import SegmentFeatures
from decoder.graph.background import FILLER
from decoder.graph.transcript import FillerPlacement
from decoder.model.model import Model
from decoder.recognition.scorers import ScorerChoice, Scorers
from decoder.recognition.scores import ScoreCache
from decoder.runtime import defaults
from decoder.runtime.arrays import IntArray
from decoder.runtime.errors import USER_ERRORS, DecoderError
from decoder.runtime.parallel import map_in_order
from decoder.search.alignment import AlignedToken, Alignment, align_transcript, build_transcript_network
from lexicon import Lexicon, UnknownWordError, Variant, estimate_variant_probabilities

_MIN_WORD_FIT = 0.4


@dataclass(frozen=True)
class AlignedPhone:
    """A phone and its time span."""

    phone: str
    start: Seconds
    end: Seconds


@dataclass(frozen=True)
class AlignedWord:
    """A word and its time span. `variant` is its pronunciation, as phones separated by spaces."""

    word: str
    variant: str
    start: Seconds
    end: Seconds
    phones: tuple[AlignedPhone, ...]
    fit: float = 1.0
    """From 0 to 1: the likelihood ratio of the aligned phone to the best phone, as a geometric mean over frames."""


@dataclass(frozen=True)
class AlignedRecording:
    """The alignment of one recording, or the `error` that prevented it."""

    path: str
    words: tuple[AlignedWord, ...] = ()
    error: str | None = None
    fits: bool = False
    """Whether the audio matches the transcript; see `matches_transcript`."""


class Aligner:
    """Aligns recordings with their transcripts.

    Args:
        model: A model, its name or its directory.
        scorer: As for `Recognizer`. By default, the model's alignment scorer.
        lexicon: By default, the model's. Words that it lacks are looked up in the language's general dictionary.
    """

    def __init__(
        self,
        *,
        model: Model | str | os.PathLike[str] = defaults.MODEL,
        scorer: ScorerChoice = None,
        lexicon: Lexicon | str | os.PathLike[str] | None = None,
    ) -> None:
        self.model = Model.load(model)
        self.scorers = Scorers.from_spec(self.model, scorer or self.model.alignment_scorer_name)
        self._lexicon = self.model.read_lexicon(lexicon)
        log_weights = np.log(estimate_variant_probabilities(self._lexicon)).tolist()
        self._log_weights = dict(zip(self._lexicon.variants, log_weights, strict=True))

    def align(self, source: AudioSource | Utterance, text: str) -> AlignedRecording:
        """Align a recording with `text`, skipping untranscribed speech before and after it.

        Raises:
            AudioError: If `source` cannot be read.
            DecoderError: If the recording is silent or too short for `text`, or `text` is too long.
            UnknownWordError: If a word has no pronunciation.
        """
        segment = ScoreCache(SegmentFeatures.from_source(source), partial(self.scorers.get_scorer, self.model.scorer))
        words = self.align_words(segment, text, allow_filler=True)
        return AlignedRecording(segment.features.name, words, fits=matches_transcript(words))

    def align_all(self, utterances: Iterable[Utterance], *, jobs: int = 1) -> Iterator[AlignedRecording]:
        """Align each utterance with its `text`, in order, on `jobs` threads. A failure sets that result's `error`."""

        def try_align(utterance: Utterance) -> AlignedRecording:
            try:
                return self.align(utterance, utterance.text or "")
            except USER_ERRORS as error:
                return AlignedRecording(str(utterance.path), error=format_utterance_error(utterance, error))

        return map_in_order(try_align, utterances, jobs)

    def align_words(self, score_cache: ScoreCache, text: str, *, allow_filler: bool = False) -> tuple[AlignedWord, ...]:
        """Align a segment with `text` as `align_frames` does, and return the words with times in seconds."""
        words, scores = self.model.language.tokenize(text), self.compute_scores(score_cache)
        alignment = self.align_frames(score_cache, words, scores, allow_filler=allow_filler)
        pairs = zip(alignment.tokens, self.compute_word_fits(alignment, scores), strict=True)
        return tuple(_build_aligned_word(token, alignment, score_cache.features, fit) for token, fit in pairs)

    def align_frames(
        self, score_cache: ScoreCache, words: Sequence[str], scores: Frames, *, allow_filler: bool = False
    ) -> Alignment:
        """Return the frame-level alignment of `words`, with the soft count of each variant.

        Args:
            score_cache: The segment.
            words: The tokenized transcript.
            scores: The segment's scores, from `compute_scores`.
            allow_filler: Allows untranscribed speech at the start and the end. It gets no token.
        """
        fst = build_transcript_network(words, self.model.language)
        if score_cache.features.is_silent and words:
            raise DecoderError("the recording is silent")
        weights: dict[Variant, float] = {}
        for variants in self.look_up_variants(fst.words).values():
            weights |= {variant: self._log_weights.get(variant, -np.log(len(variants))) for variant in variants}
        filler = FillerPlacement.AT_ENDS if allow_filler else FillerPlacement.NOWHERE
        alignment = align_transcript(fst, weights, scores, self.model.tying, filler)
        return alignment._replace(tokens=[token for token in alignment.tokens if token.variant != FILLER])

    def compute_scores(self, score_cache: ScoreCache) -> Frames:
        """Return the scores (frames, states) of the final pass's scorer combination."""
        return score_cache.get_alignment_scores(self.scorers.final_pass, self.model.tying)

    def compute_word_fits(self, alignment: Alignment, scores: Frames) -> list[float]:
        """Return `AlignedWord.fit` for each token, from `scores` (frames, states)."""
        phone_of_state = self.model.tying.phone_of_state
        aligned_phones = phone_of_state[self.model.tying.get_states(alignment.contexts)]

        def compute_fit(word_scores: Frames, phones: IntArray) -> float:
            phone_scores = np.where(phone_of_state == phones[:, None], word_scores, -np.inf).max(axis=1)
            return round(float(np.exp(-(word_scores.max(axis=1) - phone_scores).mean())), 3)

        return [compute_fit(scores[start:stop], aligned_phones[start:stop]) for _, start, stop in alignment.tokens]

    def look_up_variants(self, words: Iterable[str]) -> dict[str, list[Variant]]:
        """Return each word's variants, the canonical one first.

        Raises:
            UnknownWordError: If neither the lexicon nor the language has a word.
        """
        look_up = self.model.language.look_up_variants
        by_word = {word: self._lexicon.get_variants(word) or look_up([word]) for word in sorted(set(words))}
        if missing := [word for word, variants in by_word.items() if not variants]:
            raise UnknownWordError(missing)
        return by_word


def matches_transcript(words: Sequence[AlignedWord]) -> bool:
    """Return whether at most a quarter of `words` have a `fit` below `_MIN_WORD_FIT`."""
    return 4 * sum(word.fit < _MIN_WORD_FIT for word in words) <= len(words)


def format_utterance_error(utterance: Utterance, error: Exception) -> str:
    """Return the message of `error`, prefixed with the utterance's origin unless it already names the file."""
    prefix = f"{utterance.origin or utterance.path}: "
    return str(error) if isinstance(error, CorpusError) else prefix + str(error).removeprefix(prefix)


def _build_aligned_word(
    token: AlignedToken, alignment: Alignment, features: SegmentFeatures, fit: float
) -> AlignedWord:
    durations = [len(list(frames)) for _, frames in groupby(alignment.contexts[token.start : token.stop].tolist())]
    times = list(map(features.frame_to_time, np.cumsum([token.start, *durations])[::STATES_PER_PHONE].tolist()))
    phones = tuple(map(AlignedPhone, token.variant.phones, times, times[1:], strict=False))
    return AlignedWord(token.variant.word, token.variant.pronunciation, times[0], times[-1], phones, fit)
