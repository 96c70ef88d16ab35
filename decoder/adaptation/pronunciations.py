"""Estimation of taught words' variants, and of the affine adaptation that is used with them.

1. A word's canonical variant is the string from its tokens' phone lattices with the highest total likelihood.
2. Of its other strings, EM keeps the frequent ones, and of those the ones that reduce errors with unadapted scorers.
   The adaptation separates the words, so a word competes here only with the filler and silence, and its variants do
   not depend on what else is taught. If acoustic adaptation is disabled, all taught words compete.
3. The scorer is adapted to the canonical variants' states, on the new utterances and all stored ones.
4. For the report, each utterance is scored with an adaptation that was fitted without its speaker.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from decoder.acoustic.fitting import LabeledFrames
from decoder.acoustic.scorer import EmbeddingScorer
from decoder.adaptation import enrollment, selection
from decoder.adaptation.config import AdaptationConfig
from decoder.adaptation.enrollment import EnrollmentUtterance
from decoder.adaptation.likelihoods import NON_WORD_VARIANTS, LikelihoodTable, WordToken, estimate_responsibilities
from decoder.features.logmel import Frames
from decoder.model.model import Model
from decoder.recognition.scorers import Scorers
from decoder.recognition.scores import ScoreCache
from decoder.recognition.taught_correction import TeachingExample, fit_taught_correction
from decoder.runtime.arrays import FloatArray, IntArray
from decoder.runtime.progress import Progress
from lexicon import Count, Lexicon, RecordingUsage, Variant
from lexicon.database import LexiconStore
from lexicon.entries import SOURCE_TAUGHT, TAUGHT_FRAMES_PREFIX, TeachingData


class PronunciationEstimate(NamedTuple):
    """The result of `PronunciationEstimator.estimate`."""

    lexicon: Lexicon
    """All taught words, with the counts of earlier runs."""
    added: list[Variant]
    counts: dict[str, list[Count]]
    """The soft counts of each utterance, by fingerprint."""
    recordings: list[RecordingUsage]
    """The labeled frames of each utterance, for each scorer."""
    adaptations: list[tuple[str, bytes, TeachingData]]
    """The arguments of `LexiconStore.cache_correction`, for each scorer."""
    likelihoods: LikelihoodTable
    posteriors: FloatArray
    """Word posteriors with each token's speaker held out, of shape (tokens, words + 1)."""


@dataclass
class PronunciationEstimator:
    """An estimator of taught words' variants. It also adapts the scorers if `acoustic` is true."""

    model: Model
    scorers: Scorers
    acoustic: bool
    progress: Progress
    config: AdaptationConfig

    @cached_property
    def uses(self) -> set[str]:
        """The recording uses under which the labeled frames are stored, one per scorer."""
        return {TAUGHT_FRAMES_PREFIX + self.model.get_fingerprint(name) for name in self.scorers.names}

    def score_frames(self, score_cache: ScoreCache, scorers: Mapping[str, EmbeddingScorer] | None = None) -> Frames:
        """Return the scores of shape (frames, states) under `scorers`, by default the unadapted ones.

        They are not cached, being far larger than the embeddings and cheap to recompute.
        """
        score_cache = score_cache.with_scorers(scorers.__getitem__ if scorers else self.model.scorer)
        return score_cache.get_alignment_scores(self.scorers.final_pass, self.model.tying)

    def estimate(self, utterances: list[EnrollmentUtterance], store: LexiconStore) -> PronunciationEstimate:
        """Estimate variants, counts and adaptations from `utterances` and from `store`, which is only read."""
        words = {*store.get_taught_words(), *(word for utterance in utterances for word in utterance.words)}
        stored = store.load_for_speaker(words)
        taught = stored.filter_variants(variant for variant in stored.variants if variant.source == SOURCE_TAUGHT)
        # A phone string that has counts as a variant of an untaught homograph remains that word's.
        excluded = store.get_removed_variants(words) | ({count.variant for count in stored.counts} - taught.ids.keys())

        def choose(word: str, candidates: list[Variant]) -> list[Variant]:
            return taught.get_variants(word)[:1] or [variant for variant in candidates if variant not in excluded]

        canonical, states = enrollment.align_words(utterances, self.model, self.score_frames, choose, self.config)
        lexicon = taught.with_variants(canonical.values())
        counts: dict[str, list[Count]] = {utterance.fingerprint: [] for utterance in utterances}
        word_sets = [[word] for word in canonical] if self.acoustic else [list(lexicon.words)]
        for word_set in self.progress(word_sets, "Selecting variants", len(word_sets)):
            entries, table = self._select_variants(lexicon.select_words(word_set), utterances, excluded)
            lexicon = lexicon.with_variants(entries.variants)
            soft_counts = selection.estimate_soft_counts(table, entries, _get_pseudo_counts(entries))
            for (_, key, fingerprint), amounts in zip(table.tokens, soft_counts, strict=True):
                counts[fingerprint] += (Count(entries.variants[i], amounts[i], *key) for i in amounts.nonzero()[0])

        recordings, adaptations, fits = [], [], {}
        for name in self.progress(self.scorers.names, "Fitting the scorer", len(self.scorers.names)):
            scorer_key = self.model.get_fingerprint(name)
            data = store.get_teaching_data(scorer_key)
            stored_keys = {recording.fingerprint for recording in data.recordings}
            pairs = (pair for pair in zip(utterances, states, strict=True) if pair[0].fingerprint not in stored_keys)
            new_recordings = [self._label_frames(*pair, name) for pair in pairs]
            data = data._replace(recordings=data.recordings.union(new_recordings))
            fits[name] = fit_taught_correction(self.model, name, data)
            recordings += new_recordings
            adaptations.append((scorer_key, fits[name].correction.to_bytes(), data))

        def score_held_out() -> Iterator[tuple[WordToken, Frames]]:
            for utterance in utterances:
                scorers = {name: fit.held_out_scorers[utterance.fingerprint] for name, fit in fits.items()}
                yield from enrollment.score_tokens([utterance], partial(self.score_frames, scorers=scorers))

        scale = max(fit.correction.interpolation_weight for fit in fits.values())
        table = LikelihoodTable.from_scores(score_held_out(), lexicon.variants, self.model.tying)
        table.log_likelihoods[:, -len(NON_WORD_VARIANTS)] /= scale  # The filler's penalty is not scaled.
        scale *= self.scorers.final_pass.total_weight
        posteriors = selection.compute_held_out_posteriors(table, lexicon, _get_pseudo_counts(lexicon), scale)
        added = [variant for variant in lexicon.variants if variant not in taught.ids]
        return PronunciationEstimate(lexicon, added, counts, recordings, adaptations, table, posteriors)

    def _select_variants(
        self, entries: Lexicon, utterances: Sequence[EnrollmentUtterance], excluded: set[Variant]
    ) -> tuple[Lexicon, LikelihoodTable]:
        """Return `entries` with the new variants that reduce errors among its words, and their tokens' likelihoods."""
        config, word_ids = self.config, entries.word_ids
        utterances = [utterance for utterance in utterances if not word_ids.keys().isdisjoint(utterance.words)]

        def score_tokens() -> Iterator[tuple[WordToken, Frames]]:
            return (pair for pair in enrollment.score_tokens(utterances, self.score_frames) if pair[0].word in word_ids)

        candidates = {
            word: list(dict.fromkeys([*entries.get_variants(word), *(v for v in decoded if v not in excluded)]))
            for word, decoded in enrollment.propose_candidates(score_tokens(), self.model, config).items()
        }
        frequent: list[Variant] = []
        for word, scores in enrollment.compute_word_likelihoods(score_tokens(), candidates, self.model).items():
            totals = estimate_responsibilities(scores, np.full(scores.shape[1], 1 / scores.shape[1]), 1e-3).sum(axis=0)
            ranking = np.argsort(-totals)[: config.max_taught_variants]
            frequent += (candidates[word][index] for index in ranking if totals[index] >= config.min_taught_count)
        lexicon = entries.with_variants(replace(variant, prior=config.new_variant_prior) for variant in frequent)
        table = LikelihoodTable.from_scores(score_tokens(), lexicon.variants, self.model.tying)
        new_variants, scale = set(lexicon.variants) - set(entries.variants), self.scorers.final_pass.total_weight
        selected = selection.prune_by_error_reduction(
            table, lexicon, _get_pseudo_counts(lexicon), new_variants, scale, config.min_taught_errors_saved
        )
        return lexicon.filter_variants(selected), table

    def _label_frames(self, utterance: EnrollmentUtterance, states: IntArray, scorer_name: str) -> RecordingUsage:
        alignments = [(utterance.score_cache.get_embedding(scorer_name), states)]
        frames = LabeledFrames.from_alignments(alignments, self.model.scorer(scorer_name).subsampling_factor)
        example = TeachingExample(frames, utterance.words, self.acoustic)
        use = TAUGHT_FRAMES_PREFIX + self.model.get_fingerprint(scorer_name)
        return RecordingUsage(utterance.fingerprint, *utterance.speaker_key, use, example.to_bytes())


def _get_pseudo_counts(lexicon: Lexicon) -> FloatArray:
    """Return each variant's prior plus its stored counts."""
    return np.array([variant.prior for variant in lexicon.variants]) + lexicon.sum_counts()
