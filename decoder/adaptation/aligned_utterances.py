"""Forced alignment of adaptation speech, discarding the words and utterances that do not match their transcripts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, pairwise

import numpy as np

from corpora import Audio, Utterance
from decoder.acoustic.tying import SILENCE_STATE, UNKNOWN_STATE
from decoder.adaptation.config import DEFAULT_CONFIG, AdaptationConfig
from decoder.adaptation.likelihoods import NON_WORD_VARIANTS, SpeakerKey, VariantScorer, WordToken
from decoder.features.logmel import Frames
from decoder.features.segment_features import SegmentFeatures
from decoder.features.segmentation import trim_silence
from decoder.graph.background import FILLER
from decoder.graph.transcript import FillerPlacement
from decoder.model.combination import ScorerCombination
from decoder.model.model import Model
from decoder.recognition.aligner import format_utterance_error
from decoder.recognition.pipeline import recognize_segments
from decoder.recognition.recognizer import Recognizer
from decoder.recognition.scores import ScoreCache
from decoder.runtime.arrays import IntArray
from decoder.runtime.errors import USER_ERRORS, DecoderError
from decoder.search import alignment
from decoder.search.alignment import AlignedToken, TranscriptMismatchError
from lexicon import Lexicon, UnknownWordError, Variant, estimate_variant_probabilities
from lexicon.entries import SOURCE_TAUGHT, USED_FOR_COUNTS

_MAX_PHONE_FRAMES = 20
_TOKEN_PADDING_FRAMES = 10
"""How many frames of an adjacent pause are added to each side of a token."""


@dataclass(eq=False)
class AlignedUtterance:
    """An utterance with its forced alignment."""

    utterance: Utterance
    fingerprint: str
    uses: set[str]
    """The uses that the database has already recorded for this audio."""
    score_cache: ScoreCache
    words: list[str]
    tokens: list[AlignedToken]
    """The words that match the audio, each padded into the adjacent pauses."""
    mismatch_count: int
    """The number of words that do not match the audio."""
    states: IntArray
    """The HMM state of each frame; `UNKNOWN_STATE` for out-of-grammar speech and mismatched words."""
    pause_count: int
    is_numeric: bool
    """Whether every word is a numeral."""
    held_out: bool = False

    @property
    def speaker_key(self) -> SpeakerKey:
        """The utterance's speaker and group."""
        return SpeakerKey(self.utterance.speaker, self.utterance.group)


@dataclass
class StatisticsCollector:
    """An aligner of adaptation speech, and the source of its tokens' acoustic scores.

    Alignment uses the speaker's adapted scorers. Variants are scored with the unadapted ones, so that counts do not
    depend on the adaptation.
    """

    recognizer: Recognizer
    requested_uses: frozenset[str] = frozenset([USED_FOR_COUNTS])
    """What this run uses recordings for: `USED_FOR_COUNTS`, and the fingerprint of each scorer to adapt."""
    config: AdaptationConfig = DEFAULT_CONFIG

    @property
    def model(self) -> Model:
        """The recognizer's model."""
        return Model.load(self.recognizer.model)

    @property
    def combination(self) -> ScorerCombination:
        """The scorers of the recognizer's final pass."""
        return self.recognizer.scorers.final_pass

    def try_align(self, utterance: Utterance) -> AlignedUtterance | Exception | None:
        """Align an utterance with its transcript, or with its recognition result if it has no transcript.

        Returns:
            The alignment; None if the audio has already had all `requested_uses`; or, if the utterance is unusable, an
            error that names it.
        """
        try:
            audio, store = utterance.read_audio(), self.recognizer.snapshot.store
            uses = store.get_recording_uses(audio.fingerprint) if store else set()
            if uses >= self.requested_uses:
                return None
            score_cache = self.build_score_cache(audio)
            words = self.model.language.tokenize(utterance.text or "") or self._recognize_words(score_cache, utterance)
            return self.align_utterance(utterance, audio.fingerprint, uses, score_cache, words)
        except USER_ERRORS as error:
            error_type = TranscriptMismatchError if isinstance(error, TranscriptMismatchError) else DecoderError
            return error_type(format_utterance_error(utterance, error))

    def build_score_cache(self, audio: Audio) -> ScoreCache:
        """Return a cache of the unadapted scores of `audio`, with its silence trimmed."""
        return ScoreCache(SegmentFeatures.from_segment(trim_silence(audio)), self.model.scorer)

    def align_utterance(
        self, utterance: Utterance, fingerprint: str, uses: set[str], score_cache: ScoreCache, words: list[str]
    ) -> AlignedUtterance:
        """Align an utterance with `words`, and keep the tokens that match the audio.

        Raises:
            TranscriptMismatchError: If the audio is silent, or too few of the words match it.
            UnknownWordError: If a word has no pronunciation.
        """
        network, tying = alignment.build_transcript_network(words, self.model.language), self.model.tying
        if score_cache.features.is_silent:
            raise TranscriptMismatchError("the recording is silent")
        scorers = self.recognizer.snapshot.get_adapted_scorers(utterance.speaker, utterance.group)
        scores = score_cache.with_scorers(scorers).get_alignment_scores(self.combination, tying)
        log_weights = self._compute_log_weights(sorted(network.words))
        path = alignment.align_transcript(network, log_weights, scores, tying, FillerPlacement.ANYWHERE)
        words = [token.variant.word for token in path.tokens if token.variant != FILLER]
        states = tying.get_states(path.contexts)
        numeric = all(word in self.model.language.numerals.word_ids for word in words)
        aligned = path.tokens if numeric else _merge_short_fillers(path.tokens)
        padded = _pad_tokens(aligned, len(scores))
        tokens = list(compress(padded, self._verify_tokens(aligned, scores, states)))
        # A long wrong transcript matches many of its words somewhere, by covering the speech between them with fillers.
        mismatches, inner_fillers = len(words) - len(tokens), sum(token.variant == FILLER for token in padded[1:-1])
        # A word with no pause between it and a filler may be a fragment of that out-of-grammar speech.
        filler_edges = {edge for variant, start, stop in aligned if variant == FILLER for edge in (start, stop)}
        isolated = set(compress(padded, (not filler_edges & {start, stop} for _, start, stop in aligned)))
        tokens = [token for token in tokens if token in isolated]
        if 2 * len(tokens) < len(words) or (mismatches and 4 * (mismatches + inner_fillers) > len(words)):
            raise TranscriptMismatchError("the recording does not sound like its transcript")
        for _, start, stop in set(padded) - set(tokens):
            states[start:stop] = UNKNOWN_STATE
        states[(states == SILENCE_STATE) & (scores[:, UNKNOWN_STATE] > scores[:, SILENCE_STATE])] = UNKNOWN_STATE
        word_tokens = (token for token in aligned if token.variant != FILLER)
        pauses = sum(left.stop < right.start for left, right in pairwise(word_tokens))
        # Keep only the embeddings: the scores are far larger, and cheap to recompute.
        cache = replace(score_cache.with_scorers(self.model.scorer), features=replace(score_cache.features, audio=None))
        return AlignedUtterance(utterance, fingerprint, uses, cache, words, tokens, mismatches, states, pauses, numeric)

    def score_tokens(self, samples: Sequence[AlignedUtterance]) -> Iterator[tuple[WordToken, Frames]]:
        """Yield each token of `samples` with its unadapted scores, of shape (frames, states)."""
        for sample in samples:
            unadapted = sample.score_cache.with_scorers(self.model.scorer)
            scores = unadapted.get_alignment_scores(self.combination, self.model.tying)
            for variant, start, stop in sample.tokens:
                yield WordToken(variant.word, sample.speaker_key, sample.fingerprint), scores[start:stop]

    def load_entries(self, words: Sequence[str]) -> Lexicon:
        """Load the variants of `words`. Taught variants are included only for a word that has no others."""
        stored = self.recognizer.snapshot.load_entries(words)
        untaught = stored.filter_variants(variant for variant in stored.variants if variant.source != SOURCE_TAUGHT)
        untaught = untaught.with_variants(self.model.language.look_up_variants(sorted(set(words) - {*untaught.words})))
        taught = (variant for variant in stored.variants if variant.word not in untaught.word_ids)
        return stored.filter_variants([*untaught.variants, *taught])

    def _compute_log_weights(self, words: Sequence[str]) -> dict[Variant, float]:
        lexicon = self.load_entries(words)
        if missing := set(words) - set(lexicon.words):
            raise UnknownWordError(missing)
        return dict(zip(lexicon.variants, np.log(estimate_variant_probabilities(lexicon)).tolist(), strict=True))

    def _verify_tokens(self, tokens: Sequence[AlignedToken], scores: Frames, states: IntArray) -> Iterator[bool]:
        """Yield whether each token is a word that scores close enough to its best competitor.

        An adjacent filler may be the rest of a competing word, so it is scored together with the token.
        """
        path_scores = scores[np.arange(len(scores)), states] - scores.max(axis=1)
        ratio, margin = self.config.mismatch_ratio, self.config.mismatch_margin
        for index, token in enumerate(_pad_tokens(tokens, len(scores))):
            fillers = [other for other in tokens[max(index - 1, 0) : index + 2] if other.variant == FILLER]
            parts = [token, *(other for other in fillers if other.start <= token.stop and token.start <= other.stop)]
            span = slice(min(part.start for part in parts), max(part.stop for part in parts))
            score = path_scores[span].sum() + alignment.FILLER_LOG_WEIGHT * (len(parts) - 1)
            yield token.variant != FILLER and score >= ratio * self._competitor_scorer(scores[span]).max() - margin

    @cached_property
    def _competitor_scorer(self) -> VariantScorer:
        language = self.model.language
        canonical = [language.numerals.get_variants(word)[0] for word in language.number_words]
        return VariantScorer([*canonical, *NON_WORD_VARIANTS], self.model.tying)

    def _recognize_words(self, score_cache: ScoreCache, utterance: Utterance) -> list[str]:
        context = replace(self.recognizer.build_context(utterance), threshold=self.config.min_confidence)
        result = recognize_segments([score_cache.with_scorers(context.get_scorer)], context).result
        if not result.accepted:
            raise DecoderError(f"there is no transcript, and no number has a confidence of {context.threshold} or more")
        return result.text.split()


def _merge_short_fillers(tokens: Sequence[AlignedToken]) -> list[AlignedToken]:
    """Merge each phone-length filler into the word that it touches: in a sentence, it is a substituted phone."""
    merged = list(tokens[:1])
    for token in tokens[1:]:
        previous = merged[-1]
        filler, word = (previous, token) if previous.variant == FILLER else (token, previous)
        is_short_filler = filler.variant == FILLER and filler.stop - filler.start <= _MAX_PHONE_FRAMES
        if is_short_filler and previous.stop == token.start:
            merged[-1] = AlignedToken(word.variant, previous.start, token.stop)
        else:
            merged.append(token)
    return merged


def _pad_tokens(tokens: Sequence[AlignedToken], frame_count: int) -> list[AlignedToken]:
    """Extend each token into the adjacent pauses, to which alignment assigns a substituted initial or final phone."""
    min_starts = [0, *(token.stop for token in tokens)]
    max_stops = [*(token.start for token in tokens[1:]), frame_count]
    return [
        AlignedToken(variant, max(low, start - _TOKEN_PADDING_FRAMES), min(high, stop + _TOKEN_PADDING_FRAMES))
        for (variant, start, stop), low, high in zip(tokens, min_starts, max_stops, strict=False)
    ]


def group_by_speaker(samples: Sequence[AlignedUtterance]) -> dict[SpeakerKey, list[AlignedUtterance]]:
    """Group `samples` by speaker and group, in order of first occurrence."""
    grouped = defaultdict(list)
    for sample in samples:
        grouped[sample.speaker_key].append(sample)
    return dict(grouped)


def mark_held_out(samples: Sequence[AlignedUtterance], interval: int) -> None:
    """Set `held_out` on one in `interval` of each speaker's utterances, stratified by transcript."""
    for group in group_by_speaker(samples).values():
        for sample in sorted(group, key=lambda sample: (sample.words, sample.fingerprint))[interval // 2 :: interval]:
            sample.held_out = True
