"""The background model: the general vocabulary and the filler, which model the context around an answer."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from decoder.acoustic.tying import UNKNOWN_PHONE, StateTying
from decoder.graph.search_graph import HmmStateSequences, build_state_chains
from decoder.runtime.arrays import FloatArray, IntArray
from lexicon import Language, Lexicon, Variant
from lexicon.estimation import get_word_ids
from lexicon.grammar.base import OOV_WORD

FILLER = Variant(OOV_WORD, (UNKNOWN_PHONE,) * 3)
"""The garbage model for words outside the vocabulary. It matches any speech, at a cost for each frame."""
_FILLER_LOG_PROBABILITY = -6.0


@dataclass(frozen=True)
class ContextWeights:
    """Log weights that join the general bigram to a grammar. `tune` fits them, and model.json stores them.

    Attributes:
        word_bonus: Added to each word that the bigram predicts. It offsets the word penalty, which stands in for the
            probability of a digit.
        start: Of an utterance that begins with context, not with the answer. At most 0.
        entry: Added where the bigram predicts a word of the answer. A low value keeps an unclear digit
            from becoming context for the next one.
        entry_floor: Of going from any context to the grammar, whatever the bigram predicts. At most 0.
        exit: Of going from the answer to context. At most 0.
    """

    word_bonus: float = 1.6
    start: float = -1.0
    entry: float = -2.0
    entry_floor: float = -9.5
    exit: float = -4.5

    def __post_init__(self) -> None:
        if max(self.start, self.entry_floor, self.exit) > 0:
            raise ValueError(f"start, entry_floor and exit must not be positive, got {self}")


SPOTTING_WEIGHTS = ContextWeights(word_bonus=2.8, start=0.0, entry=0.5, entry_floor=-7.0, exit=0.0)
"""In running speech, context is the rule, and the bigram alone decides where the numbers are."""


class BackgroundModel(NamedTuple):
    """The filler, followed by the variants of the language's bigram. The lists and arrays have an entry for each.

    Attributes:
        lexicon: The variants. Their words are in brackets, so that they never equal a grammar's words.
        words: The spellings without brackets.
        word_ids: The word ids in the bigram. The filler has 0.
        log_weights: Unigram log probabilities.
        chains: The tied states.
    """

    lexicon: Lexicon
    words: list[str]
    word_ids: IntArray
    log_weights: FloatArray
    chains: HmmStateSequences


@lru_cache(8)
def build_background_model(language: Language, tying: StateTying) -> BackgroundModel:
    """Build the background model. For a language without a bigram it has only the filler."""
    bigram = language.bigram
    variants = bigram.lexicon.variants
    lexicon = Lexicon((FILLER, *(Variant(f"[{variant.word}]", variant.phones, variant.source) for variant in variants)))
    word_ids = get_word_ids(lexicon)
    log_weights = np.append(_FILLER_LOG_PROBABILITY, bigram.unigram[word_ids[1:]])
    words = [OOV_WORD, *(variant.word for variant in variants)]
    return BackgroundModel(lexicon, words, word_ids, log_weights, build_state_chains(lexicon, tying))
