"""Estimation of a lexicon changeset from aligned speech: variants, counts, pauses and speaker transforms."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from decoder.acoustic.adapted import NO_ADAPTATION, AffineAdaptation
from decoder.acoustic.fitting import LabeledFrames, fit_adaptation
from decoder.adaptation import discovery
from decoder.adaptation.aligned_utterances import AlignedUtterance, StatisticsCollector, group_by_speaker
from decoder.adaptation.likelihoods import LikelihoodTable, SpeakerKey, VariantScorer, estimate_responsibilities
from decoder.recognition.lexicon_snapshot import LexiconSnapshot
from decoder.runtime.parallel import map_in_order
from decoder.runtime.progress import Progress, no_progress
from lexicon import Count, LexiconChangeset, PauseCounts, RecordingUsage, SpeakerTransform, Variant
from lexicon.entries import USED_FOR_COUNTS
from lexicon.estimation import estimate_variant_probabilities
from lexicon.rewriting import RewriteRule


class ProbabilityShift(NamedTuple):
    """A speaker's probability of a variant, before and after a changeset."""

    speaker_key: SpeakerKey
    variant: Variant
    before: float
    after: float


@dataclass
class UpdateEstimator:
    """A builder of changesets. `collector.requested_uses` selects whether to count, and which scorers to adapt."""

    collector: StatisticsCollector
    snapshot: LexiconSnapshot
    jobs: int = 1
    progress: Progress = no_progress
    _new_variants: list[Variant] = field(default_factory=list)
    _inferred_counts: list[Count] = field(default_factory=list)

    def discover_variants(
        self, samples: Sequence[AlignedUtterance], rules: list[RewriteRule], removed: Collection[Variant]
    ) -> None:
        """Find new variants of the numerals, other than `removed`, for every later `build_changeset` to add."""
        model, samples = self.snapshot.model, [sample for sample in samples if USED_FOR_COUNTS not in sample.uses]
        language, score_tokens, config = model.language, self.collector.score_tokens, self.collector.config
        size = sum(len(sample.tokens) for sample in samples)
        decoded = discovery.decode_tokens(self.progress(score_tokens(samples), "Decoding phones", size), model, config)
        lexicon = self.snapshot.load_entries(language.number_words)
        proposals = discovery.propose_variants(decoded, lexicon, language, rules, config)
        candidates = [variant for variant in proposals if variant not in removed]
        by_speaker = defaultdict(list)
        count_pairs: list[tuple[Count, Count]] = []
        for item in decoded:
            by_speaker[item.token.speaker_key].append(item)
        spoken = self.collector.load_entries(sorted({item.token.word for item in decoded}))
        for key, items in by_speaker.items():
            if key.speaker:
                entries = self.snapshot.load_entries(language.number_words, *key).with_variants(spoken.variants)
                count_pairs += discovery.infer_substitution_counts(items, entries, language, rules, config)
        inferred = dict.fromkeys(count.variant for count, _ in count_pairs if count.variant not in removed)
        extended = lexicon.with_variants([*candidates, *inferred])
        if len(extended.variants) > len(lexicon.variants):
            scored = self.progress(score_tokens(samples), "Scoring variants", size)
            table = LikelihoodTable.from_scores(scored, extended.variants, model.tying)
            scale = self.collector.combination.total_weight
            self._new_variants = discovery.select_variants(candidates, lexicon, table, scale, config)
            lexicon = lexicon.with_variants(self._new_variants)
            table = table.select_tokens(np.isin(table.words, lexicon.words))
            for variant in inferred:
                if variant in lexicon.ids or discovery.is_confusable(variant, lexicon):
                    continue
                if not discovery.causes_new_errors(variant, lexicon, table):
                    self._new_variants.append(variant)
                    lexicon = lexicon.with_variants([variant])
        self._inferred_counts = [count for pair in count_pairs if pair[0].variant in lexicon.ids for count in pair]

    def build_changeset(self, samples: Sequence[AlignedUtterance], summary: str) -> LexiconChangeset:
        """Estimate the counts and speaker transforms from `samples`, skipping the uses that each has already had."""
        counts, pauses = list(self._inferred_counts), []
        uses, min_count = self.collector.requested_uses, self.collector.config.min_stored_count
        for key, group in group_by_speaker(samples).items():
            uncounted = [sample for sample in group if USED_FOR_COUNTS in uses - sample.uses]
            # Pause rates in numbers differ greatly from those in sentences, so only the former are counted.
            numeric = [sample for sample in uncounted if sample.is_numeric]
            gap_count = sum(len(sample.words) - 1 for sample in numeric)
            # Stored even if zero, because it registers the speaker.
            pauses.append(PauseCounts(sum(sample.pause_count for sample in numeric), gap_count, *key))
            counts += [count for count in self._estimate_counts(key, uncounted) if count.amount >= min_count]
        by_owner = defaultdict(list)
        for sample in samples:
            by_owner[sample.utterance.speaker or sample.speaker_key].append(sample)
        fitted = map_in_order(lambda group: list(self._fit_transforms(group)), by_owner.values(), self.jobs)
        transforms = list(chain.from_iterable(self.progress(fitted, "Fitting the scorers", len(by_owner))))
        new_uses = ((sample, use) for sample in samples for use in sorted(uses - sample.uses))
        recordings = [RecordingUsage(sample.fingerprint, *sample.speaker_key, use) for sample, use in new_uses]
        return LexiconChangeset(summary, self._new_variants, (), counts, pauses, transforms, recordings)

    def compute_shifts(self, changeset: LexiconChangeset, speaker_key: SpeakerKey) -> list[ProbabilityShift]:
        """Return the shift of every variant of the words that `changeset` counts for the speaker."""
        counts = [count for count in changeset.counts if (count.speaker, count.group) == speaker_key]
        words = {count.variant.word for count in counts}
        before = self.snapshot.load_entries(words, *speaker_key)
        added = (variant for variant in changeset.added if variant.word in words)
        after = before.with_variants(added).with_counts(counts)
        old, new = (estimate_variant_probabilities(lexicon, **speaker_key._asdict()) for lexicon in (before, after))
        old_by_variant = dict(zip(before.variants, old.tolist(), strict=True))
        pairs = zip(after.variants, new.tolist(), strict=True)
        return [ProbabilityShift(speaker_key, variant, old_by_variant.get(variant, 0.0), p) for variant, p in pairs]

    def _estimate_counts(self, key: SpeakerKey, samples: Sequence[AlignedUtterance]) -> Iterator[Count]:
        """Yield soft counts only for the database's words, and in its order, so that they reveal no transcript."""
        stored = self.snapshot.load_entries({token.variant.word for sample in samples for token in sample.tokens}, *key)
        usable = self.collector.load_entries(stored.words).ids
        lexicon = stored.filter_variants([*filter(usable.__contains__, stored.variants), *self._new_variants])
        if not stored.variants:
            return
        scorer, likelihoods = VariantScorer(lexicon.variants, self.snapshot.model.tying), defaultdict(list)
        for token, scores in self.collector.score_tokens(samples):
            if token.word in lexicon.word_ids:
                likelihoods[token.word].append(scorer(scores, lexicon.ids_by_word[token.word]))
        prior = estimate_variant_probabilities(lexicon, speaker=key.speaker, group=key.group)
        for word, ids in lexicon.ids_by_word.items():
            if word in likelihoods:
                amounts = estimate_responsibilities(np.array(likelihoods[word]), prior[ids]).sum(axis=0).tolist()
                yield from (Count(lexicon.variants[i], amount, *key) for i, amount in zip(ids, amounts, strict=True))

    def _fit_transforms(self, samples: Sequence[AlignedUtterance]) -> Iterator[SpeakerTransform]:
        """Yield one speaker's updated transform for each scorer that has not used all of `samples`."""
        model, speaker_key, config = self.snapshot.model, samples[-1].speaker_key, self.collector.config
        for name in self.collector.recognizer.scorers.names:
            key, scorer = model.get_fingerprint(name), model.scorer(name)
            if not (unused := [sample for sample in samples if key in self.collector.requested_uses - sample.uses]):
                continue
            word_count = sum(len(sample.words) for sample in unused)
            numeric_fraction = sum(len(sample.words) for sample in unused if sample.is_numeric) / word_count
            transform = SpeakerTransform(key, b"", *speaker_key)
            stored = self.snapshot.store.get_transform(key, *transform.owner) if self.snapshot.store else None
            previous = AffineAdaptation.from_bytes(stored.correction) if stored else NO_ADAPTATION
            alignments = [(sample.score_cache.get_embedding(name), sample.states) for sample in unused]
            frames = LabeledFrames.from_alignments(alignments, scorer.subsampling_factor)
            update = fit_adaptation(scorer, frames, previous, config=config.affine)
            min_weight = config.sentence_interpolation_weight
            total = previous.add(update._replace(interpolation_weight=min_weight + (1 - min_weight) * numeric_fraction))
            group = speaker_key.group or (stored.group if stored else None)
            yield transform._replace(correction=total.to_bytes(), group=group, run=stored.run if stored else None)


def select_speakers(changeset: LexiconChangeset, speakers: Collection[str | None]) -> LexiconChangeset:
    """Return `changeset` with only the counts, pauses and transforms of `speakers`."""
    counts = [count for count in changeset.counts if count.speaker in speakers]
    pauses = [pauses for pauses in changeset.pauses if pauses.speaker in speakers]
    transforms = [transform for transform in changeset.transforms if transform.speaker in speakers]
    return replace(changeset, counts=counts, pauses=pauses, transforms=transforms)


def make_speaker_specific(changeset: LexiconChangeset) -> LexiconChangeset:
    """Return a changeset in which each speaker's updates affect neither their group nor the global estimates."""
    counts = [count._replace(inferred=True) for count in changeset.counts]
    pauses = [pauses._replace(paused=0.0, gaps=0.0) for pauses in changeset.pauses]
    transforms = [transform._replace(group=None) for transform in changeset.transforms]
    return replace(changeset, counts=counts, pauses=pauses, transforms=transforms)
