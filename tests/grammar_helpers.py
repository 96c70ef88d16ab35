"""Interprets text under a grammar, without audio. `_` stands for out-of-grammar speech, and `...` for a pause."""

import math
from collections import Counter

from lexicon.grammar.base import OOV_WORD
from lexicon.grammar.interpretation import interpret_path


def interpret_text(grammar, text):
    words, starts, time = [], [], 0.0
    for token in text.split():
        if token == "...":
            time += 0.8
        for word in [OOV_WORD] if token == "_" else grammar.language.tokenize(token):
            words.append(word)
            starts.append(time)
            time += 0.25
    return interpret_path(grammar, words, starts, [start + 0.25 for start in starts])


def get_best_interpretation(grammar, text):
    return max(interpret_text(grammar, text), key=lambda interpretation: interpretation.weight)


def get_answer(grammar, text):
    """Return the answer or rejection reason that has at least 80% of the prior mass, or else "unsure"."""
    priors = Counter()
    for interpretation in interpret_text(grammar, text):
        priors[interpretation.reason or interpretation.answer] += math.exp(interpretation.weight)
    best, prior = priors.most_common(1)[0]
    return best if prior >= 0.8 * priors.total() else "unsure"
