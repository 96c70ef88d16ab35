"""Variant discovery. A new variant must reduce the errors on held-out speakers, and not resemble another word."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import kaldialign
import numpy as np

from decoder.adaptation.config import AdaptationConfig
from decoder.adaptation.likelihoods import LikelihoodTable, ScoredTokens, WordToken, decode_phone_strings
from decoder.adaptation.selection import estimate_soft_counts, prune_by_error_reduction
from decoder.evaluation.scoring import count_edit_errors
from decoder.model.model import Model
from lexicon import Count, Language, Lexicon, Phones, Variant, estimate_variant_probabilities
from lexicon.entries import SOURCE_CARRIED_OVER, SOURCE_DECODED, SOURCE_REWRITTEN
from lexicon.estimation import MAP_PRIOR_COUNT
from lexicon.rewriting import RewriteRule


class DecodedToken(NamedTuple):
    """A word token with the n-best phone strings of a free phone loop, best first."""

    token: WordToken
    nbest: list[Phones]


def decode_tokens(tokens: ScoredTokens, model: Model, config: AdaptationConfig) -> list[DecodedToken]:
    """Decode each token with the phone loop: an n-best list for a numeral, and the best string for any other word."""
    sizes = dict.fromkeys(model.language.numerals.words, config.discovery_nbest_size)
    loop = model.phone_loop
    return [DecodedToken(item, decode_phone_strings(scores, loop, sizes.get(item.word, 1))) for item, scores in tokens]


def propose_variants(
    tokens: list[DecodedToken], lexicon: Lexicon, language: Language, rules: list[RewriteRule], config: AdaptationConfig
) -> list[Variant]:
    """Return candidate variants for the words of `lexicon` that occur in `tokens`.

    Candidates come from applying `rules` to canonical and observed variants, and from phone strings that occur in
    several tokens' n-best lists. Those that are ordinals, or confusable with another word, are excluded.
    """
    from lexicon.transducers import apply_rewrite_rules

    counts_by_word: dict[str, Counter[Phones]] = defaultdict(Counter)
    for token, nbest in tokens:
        if token.word in lexicon.word_ids:
            counts_by_word[token.word].update(nbest)
    variants = (pair for word in counts_by_word for pair in enumerate(lexicon.get_variants(word)))
    bases = [variant for rank, variant in variants if not rank or variant.phones in counts_by_word[variant.word]]
    rewritten = apply_rewrite_rules([base.phones for base in bases], rules, language.phones) if bases and rules else []
    candidates = [
        Variant(base.word, phones, SOURCE_REWRITTEN, config.new_variant_prior)
        for base, outputs in zip(bases, rewritten, strict=False)
        for phones in sorted(outputs)
    ]
    for word, counts in counts_by_word.items():
        top = counts.most_common(config.max_decoded_candidates)
        frequent = (phones for phones, count in top if count >= config.min_decoded_tokens)
        candidates += [Variant(word, phones, SOURCE_DECODED, config.new_variant_prior) for phones in frequent]
    ordinal_words = sorted(language.ordinal_parser.words - set(lexicon.words))
    ordinals = {variant.phones for variant in language.look_up_variants(ordinal_words)}
    new_variants = (variant for variant in dict.fromkeys(candidates) if variant not in lexicon.ids)
    return [variant for variant in new_variants if not (variant.phones in ordinals or is_confusable(variant, lexicon))]


def select_variants(
    candidates: list[Variant], lexicon: Lexicon, likelihoods: LikelihoodTable, scale: float, config: AdaptationConfig
) -> list[Variant]:
    """Return the candidates with the highest EM counts that also reduce the errors on held-out speakers.

    `likelihoods` must cover both `candidates` and `lexicon`. `scale` is the acoustic scale of the posteriors.
    """
    if not candidates:
        return []
    priors = dict(zip(lexicon.variants, MAP_PRIOR_COUNT * estimate_variant_probabilities(lexicon), strict=True))
    priors |= dict.fromkeys(candidates, 1e-6)
    extended, old_size = lexicon.with_variants(candidates), len(lexicon.variants)
    counts = estimate_soft_counts(likelihoods, extended, np.array(list(priors.values()))).sum(axis=0)
    frequent: list[Variant] = []
    for word in dict.fromkeys(candidate.word for candidate in candidates):
        ids = sorted((i for i in extended.ids_by_word[word] if i >= old_size), key=lambda i: -counts[i])
        top_ids = ids[: config.max_new_variants]
        frequent += [extended.variants[i] for i in top_ids if counts[i] >= config.min_variant_count]
    extended = lexicon.with_variants(frequent)
    pseudo_counts = np.array([priors[variant] for variant in extended.variants])
    pruned = prune_by_error_reduction(likelihoods, extended, pseudo_counts, {*frequent}, scale, config.min_errors_saved)
    for variant in pruned[old_size:]:
        if not is_confusable(variant, lexicon):
            lexicon = lexicon.with_variants([variant])
    return list(lexicon.variants[old_size:])


def is_confusable(candidate: Variant, lexicon: Lexicon) -> bool:
    """Return whether `candidate` resembles other words of `lexicon`.

    It does if it is the concatenation of two variants, has a smaller edit distance to another word than to its own,
    or is one edit from another word's variant to which no variant of its own word is that close.
    """
    other_words = {variant.phones for variant in lexicon.variants if variant.word != candidate.word}
    same_word = {variant.phones for variant in lexicon.get_variants(candidate.word)}
    phones, all_words = candidate.phones, other_words | same_word
    if any(phones[:split] in all_words and phones[split:] in all_words for split in range(1, len(phones))):
        return True
    min_distance = min(_count_edits(phones, variant) for variant in same_word)
    for other in other_words:
        if abs(len(other) - len(phones)) < max(min_distance, 2):
            distance = _count_edits(phones, other)
            if distance < min_distance or (distance == 1 and all(_count_edits(v, other) > 1 for v in same_word)):
                return True
    return False


def _count_edits(reference: Phones, hypothesis: Phones) -> int:
    return count_edit_errors(reference, hypothesis).errors


def causes_new_errors(candidate: Variant, lexicon: Lexicon, likelihoods: LikelihoodTable) -> bool:
    """Return whether `candidate` outscores the correct word on a token on which its word's other variants do not."""
    existing_scores = likelihoods.get_columns(lexicon.get_variants(candidate.word)).max(axis=1)
    candidate_scores = likelihoods.get_columns([candidate])[:, 0]
    for word in set(likelihoods.words.tolist()) - {candidate.word}:
        mask = likelihoods.words == word
        correct_scores = likelihoods.get_columns(lexicon.get_variants(word), mask).max(axis=1)
        if ((correct_scores > existing_scores[mask]) & (correct_scores < candidate_scores[mask])).any():
            return True
    return False


class PhoneSubstitution(NamedTuple):
    """The replacement of phone `old` by `new`, or its word-final deletion if `new` is empty."""

    old: str
    new: str

    def apply_to(self, phones: Phones) -> Phones:
        """Return `phones` with the substitution applied. A word's only phone is never deleted."""
        if self.new:
            return tuple(self.new if phone == self.old else phone for phone in phones)
        return phones[:-1] if phones[-1] == self.old and len(phones) > 1 else phones


def infer_substitution_counts(
    tokens: list[DecodedToken], lexicon: Lexicon, language: Language, rules: list[RewriteRule], config: AdaptationConfig
) -> Iterator[tuple[Count, Count]]:
    """Generalize one speaker's frequent phone substitutions to the numerals that they have not said.

    `lexicon` must contain the numerals with the speaker's counts, and the words of `tokens`.

    Yields:
        The inferred counts of a substituted variant and of the canonical variant that it derives from.
    """
    # A word-final deletion is often only a misplaced boundary, so a rewrite rule must allow it.
    deletable = {phone for rule in rules if not rule.new and len(rule.old) == 1 for phone in rule.old[0]}
    key = tokens[0].token.speaker_key
    observed = {count.variant.word for count in lexicon.counts if count.speaker == key.speaker}
    observed |= {token.word for token, _ in tokens}
    for change, rate in estimate_substitution_rates(tokens, lexicon, config).items():
        for word in language.number_words if change.new or change.old in deletable else ():
            for base in lexicon.get_variants(word)[:1]:
                variant = Variant(word, change.apply_to(base.phones), SOURCE_CARRIED_OVER, config.new_variant_prior)
                if word not in observed and variant != base:
                    count = Count(variant, config.inferred_count * rate, *key, inferred=True)
                    yield count, count._replace(variant=base, amount=config.inferred_count * (1 - rate))


def estimate_substitution_rates(
    decoded: list[DecodedToken], lexicon: Lexicon, config: AdaptationConfig
) -> dict[PhoneSubstitution, float]:
    """Return the rates of the frequent substitutions between each token's nearest variant and its best phone string."""
    counts: Counter[PhoneSubstitution] = Counter()
    totals: Counter[str] = Counter()
    final_totals: Counter[str] = Counter()
    for token, nbest in decoded:
        for best in nbest[:1]:
            variants = lexicon.get_variants(token.word)
            phones = min((variant.phones for variant in variants), key=partial(_count_edits, best))
            pairs = [pair for pair in kaldialign.align(phones, best, "") if pair[0]]
            totals.update(phones)
            final_totals[phones[-1]] += 1
            counts.update(PhoneSubstitution(old, new) for old, new in pairs if new and old != new)
            if not pairs[-1][1]:
                counts[PhoneSubstitution(*pairs[-1])] += 1
    frequent = (change for change, count in counts.items() if count >= config.min_substitution_count)
    rates = {change: counts[change] / (totals if change.new else final_totals)[change.old] for change in frequent}
    return {change: rate for change, rate in rates.items() if rate >= config.min_substitution_rate}
