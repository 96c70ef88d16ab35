"""The fields that `rules=true` adds to a result: each rule's result, and the variants of the recognised words."""

import math
from collections.abc import Sequence
from typing import Any

from decoder.recognition.pipeline import recognize_segments
from decoder.recognition.recognizer import Recognizer
from decoder.recognition.result import Result, round_probability
from decoder.recognition.scores import ScoreCache
from lexicon import Rule


def build_rule_details(recognizer: Recognizer, segments: Sequence[ScoreCache], result: Result) -> dict[str, Any]:
    """Return the `rules` and `variants` fields for `result`, which `recognizer` produced from `segments`.

    The segments cache their acoustic scores, so the audio is scored once for all rules. Without segments, every rule
    gets `result`.
    """
    results = dict.fromkeys(Rule, result)
    for rule in Rule:
        if segments and rule != recognizer.build_context().weighted_graph.rule:
            results[rule] = recognize_segments(segments, recognizer.with_options(rule=rule).build_context()).result
    return {
        "rules": {rule.value: results[rule].to_json() for rule in Rule},
        "variants": _rank_variants(recognizer, {word.word for word in result.words}),
    }


def _rank_variants(recognizer: Recognizer, words: set[str]) -> dict[str, list[dict[str, Any]]]:
    """Return each word's variants by decreasing probability for the recogniser's speaker, which is R2's weight."""
    weighted_graph = recognizer.with_options(rule=Rule.R2, max_normalize=False).build_context().weighted_graph
    variants, log_weights = weighted_graph.graph.grammar_lexicon.variants, weighted_graph.pronunciation.tolist()
    by_word: dict[str, list[dict[str, Any]]] = {}
    for variant, log_weight in zip(variants, log_weights, strict=True):
        if variant.word in words:
            entry = {"variant": variant.pronunciation, "probability": round_probability(math.exp(log_weight))}
            by_word.setdefault(variant.word, []).append(entry)
    return {word: sorted(entries, key=lambda entry: -entry["probability"]) for word, entries in by_word.items()}
