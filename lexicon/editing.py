"""Changesets for users' edits of a lexicon, and lexicon validation.

A variant's *pseudo-count* is its prior plus its observed count.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from lexicon.entries import Count, Lexicon, LexiconChangeset, Phones, Variant
from lexicon.errors import LexiconError, UnknownWordError
from lexicon.estimation import estimate_variant_probabilities
from lexicon.formats.entry import DictionaryEntry
from lexicon.language import Language
from lexicon.rules import Rule, compute_variant_log_weights

_NEW_VARIANT_WEIGHT_RATIO = 0.25
"""The prior of an added variant relative to its word's largest pseudo-count, which lets it survive pruning."""
_NEARLY_ONE = 0.985
"""The MFA writes 0.99 for a word's most probable variant."""
_MIN_WEIGHT = 1e-6


def plan_addition(lexicon: Lexicon, word: str, phones: Phones) -> LexiconChangeset:
    """Return the changeset that adds a variant, or raises a rare one's prior to that of a new variant.

    Raises:
        LexiconError: The variant already has at least that weight.
    """
    variant = Variant(word, phones, "user")
    pseudo_counts = _compute_pseudo_counts(lexicon)
    prior = _compute_new_prior(lexicon.get_variants(word), pseudo_counts)
    if pseudo_counts.get(variant, 0.0) >= prior:
        raise LexiconError(f"the lexicon has {word!r} as {variant.pronunciation} already")
    return LexiconChangeset(f"add {word}: {variant.pronunciation}", added=[replace(variant, prior=prior)])


def plan_removal(lexicon: Lexicon, word: str, phones: Phones | None = None) -> LexiconChangeset:
    """Return the changeset that removes one variant, or the whole word. Its counts apply again if it is re-added.

    Raises:
        LexiconError: The word or the variant does not exist.
    """
    if word not in lexicon.ids_by_word:
        raise UnknownWordError([word])
    removed = [variant for variant in lexicon.get_variants(word) if phones in (None, variant.phones)]
    if not removed:
        raise LexiconError(f"the lexicon does not have {word!r} as {' '.join(phones or ())}")
    pronunciations = ", ".join(variant.pronunciation for variant in removed)
    return LexiconChangeset(f"remove {word}: {pronunciations}", removed=removed)


def plan_pruning(lexicon: Lexicon, threshold: float) -> LexiconChangeset:
    """Return the changeset that removes the non-canonical variants that R3 prunes for every speaker and group."""
    keep_mask = np.zeros(len(lexicon.variants), bool)
    keep_mask[[ids[0] for ids in lexicon.ids_by_word.values()]] = True
    for view, speaker, group in _iter_speaker_views(lexicon):
        probabilities = estimate_variant_probabilities(view, speaker=speaker, group=group)
        weights = compute_variant_log_weights(Rule.R3, view, probabilities, prune=threshold)
        keep_mask[[lexicon.ids[variant] for variant in view.variants]] |= np.isfinite(weights)
    removed = [lexicon.variants[index] for index in np.flatnonzero(~keep_mask)]
    return LexiconChangeset(f"prune at {threshold:g}: {len(removed)} variants", removed=removed)


def _iter_speaker_views(lexicon: Lexicon) -> Iterator[tuple[Lexicon, str | None, str | None]]:
    """Yield `lexicon`, then for each group and speaker a lexicon of their words, with all other counts aggregated."""
    yield lexicon, None, None
    totals = dict(zip(lexicon.variants, lexicon.sum_counts(), strict=True))
    group_totals: dict[tuple[str | None, Variant], float] = defaultdict(float)
    counts_by_owner: dict[tuple[str | None, str | None], list[Count]] = defaultdict(list)
    for count in lexicon.counts:
        if count.group is not None and not count.inferred:
            group_totals[count.group, count.variant] += count.amount
        for owner in {(count.speaker, count.group), (None, count.group)} - {(None, None)}:
            counts_by_owner[owner].append(count)
    for (speaker, group), counts in counts_by_owner.items():
        words = {count.variant.word for count in counts}
        variants = [variant for word in words for variant in lexicon.get_variants(word)]
        others = [Count(variant, totals[variant] - group_totals[group, variant]) for variant in variants]
        others += [Count(variant, group_totals[group, variant], None, group) for variant in variants]
        speaker_counts = counts if speaker else []
        others += [Count(count.variant, -count.amount, None, group) for count in speaker_counts if not count.inferred]
        yield Lexicon(tuple(variants), (*others, *speaker_counts)), speaker, group


def plan_import(lexicon: Lexicon, entries: Sequence[DictionaryEntry], name: str) -> LexiconChangeset:
    """Return the changeset that imports the `entries` of the dictionary file `name`. Importing is idempotent.

    Probabilities are converted to the priors that reproduce them. A count in the file replaces the lexicon's count for
    that variant and speaker.
    """
    pseudo_counts = _compute_pseudo_counts(lexicon)
    entries_by_word: dict[str, dict[Variant, DictionaryEntry]] = defaultdict(dict)
    for entry in entries:
        entries_by_word[entry.variant.word].setdefault(entry.variant, entry)

    added = []
    for word, word_entries in entries_by_word.items():
        existing = lexicon.get_variants(word)
        priors = {variant: variant.prior for variant in existing}
        weighted = {}
        for variant, entry in word_entries.items():
            if entry.has_prior:
                priors[variant] = variant.prior
                continue
            priors.setdefault(variant, 1.0 if entry.count else _compute_new_prior(existing, pseudo_counts))
            if entry.probability is not None and entry.count is None:
                weighted[variant] = entry
        if weighted:
            observed = {variant: pseudo_counts[variant] - variant.prior for variant in existing}
            priors = _solve_priors(weighted, priors, observed)
        for variant, prior in priors.items():
            current = lexicon.variants[lexicon.ids[variant]] if variant in lexicon.ids else None
            if current is None:
                added.append(variant if prior == variant.prior else replace(variant, prior=prior))
            elif not np.isclose(current.prior, prior):
                added.append(replace(current, prior=prior))

    imported = _sum_amounts([entry.count for entry in entries if entry.count])
    stored = _sum_amounts([count for count in lexicon.counts if not count.inferred])
    differences = [key._replace(amount=amount - stored.get(key, 0.0)) for key, amount in imported.items()]
    counts = [count for count in differences if abs(count.amount) > 1e-6]
    return LexiconChangeset(f"import {name}: {len(added)} variants, {len(counts)} counts", added=added, counts=counts)


def _solve_priors(
    entries: dict[Variant, DictionaryEntry], priors: dict[Variant, float], observed: dict[Variant, float]
) -> dict[Variant, float]:
    """Return the smallest priors that, with the `observed` counts, give one word's variants the ratios in `entries`.

    Variants that the file omits keep their ratios. If its probabilities are normalized, they share the remaining mass.
    If its probabilities are relative to an omitted most probable variant, that variant has 1.
    """
    weights = {variant: max(entry.probability or 0.0, _MIN_WEIGHT) for variant, entry in entries.items()}
    pseudo_counts = {variant: prior + observed.get(variant, 0.0) for variant, prior in priors.items()}
    omitted = {variant: amount for variant, amount in pseudo_counts.items() if variant not in entries}
    max_weight, total = max(weights.values()), sum(weights.values())
    if not omitted:
        weight_per_count = 1.0
    elif total < _NEARLY_ONE and any(entry.is_normalized for entry in entries.values()):
        weight_per_count = (1 - total) / sum(omitted.values())
    elif max_weight < _NEARLY_ONE and not _NEARLY_ONE <= total <= 1 / _NEARLY_ONE:
        weight_per_count = 1 / max(omitted.values())
    else:
        weight_per_count = max_weight / max(pseudo_counts[variant] for variant in (*omitted, *observed))
    # Counts are never lowered, so the variant with the largest count per weight sets the scale.
    scale = max(observed.get(variant, 0.0) / weight for variant, weight in weights.items())
    scale = max(scale, 1 / weight_per_count) if omitted else scale + len(entries) / total
    weights |= {variant: amount * weight_per_count for variant, amount in omitted.items()}
    return {variant: max(weights[variant] * scale - observed.get(variant, 0.0), _MIN_WEIGHT) for variant in priors}


def limit_variant_count(lexicon: Lexicon, variability: float) -> Lexicon:
    """Keep the canonical variants and the most probable others, up to a mean of `variability` per word.

    The result for a smaller `variability` is a subset of that for a larger one.
    """
    priority = estimate_variant_probabilities(lexicon)
    priority[[ids[0] for ids in lexicon.ids_by_word.values()]] = np.inf
    selected_ids = np.sort(np.argsort(-priority, kind="stable")[: round(max(variability, 1) * len(lexicon.words))])
    return lexicon.filter_variants(lexicon.variants[index] for index in selected_ids)


def validate_lexicon(lexicon: Lexicon, language: Language) -> Iterator[str]:
    """Yield a message for each missing numeral, unknown phone, and pronunciation shared by different numerals."""
    language_phones = set(language.phones)
    for word in language.number_words:
        # The language supplies rare numerals, such as "billion", that are newer than the lexicon.
        if word not in lexicon.ids_by_word:
            digits = dict(language.number_fst.match_prefixes([word])).get(1, "")
            if len(digits) in (1, 2):
                yield f"{word!r} has no pronunciation"
    for variant in lexicon.variants:
        for phone in set(variant.phones) - language_phones:
            yield f"{variant.word!r} has the phone {phone!r}, which the language lacks"
    homophones = defaultdict(list)
    for word in language.number_words:
        for variant in lexicon.get_variants(word):
            homophones[variant.pronunciation].append(word)
    for pronunciation, words in homophones.items():
        if len({language.extract_digits(word) or word for word in words}) > 1:
            yield f"{' and '.join(map(repr, words))} share the pronunciation {pronunciation}"


def _compute_new_prior(existing: Sequence[Variant], pseudo_counts: dict[Variant, float]) -> float:
    return _NEW_VARIANT_WEIGHT_RATIO * max(pseudo_counts[variant] for variant in existing) if existing else 1.0


def _compute_pseudo_counts(lexicon: Lexicon) -> dict[Variant, float]:
    totals = zip(lexicon.variants, lexicon.sum_counts(), strict=True)
    return {variant: variant.prior + total for variant, total in totals}


def _sum_amounts(counts: Sequence[Count]) -> dict[Count, float]:
    """Sum the counts that differ only in `amount`, which is 0 in the keys."""
    totals: dict[Count, float] = defaultdict(float)
    for count in counts:
        totals[count._replace(amount=0.0)] += count.amount
    return totals
