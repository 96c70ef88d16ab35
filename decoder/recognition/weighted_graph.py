"""A decoding graph weighted by one pronunciation rule and one speaker's probabilities."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from decoder.graph.decoding_graph import DecodingGraph
from decoder.graph.search_graph import SearchGraph, VariantWeights
from decoder.runtime import defaults
from decoder.runtime.arrays import FloatArray
from lexicon import (
    AnyRule,
    Lexicon,
    compute_variant_log_weights,
    estimate_pause_probability,
    estimate_variant_probabilities,
)


@dataclass(frozen=True, eq=False)
class WeightedGraph:
    """Weights on a shared `DecodingGraph`. A rule or a speaker only reweights and prunes its arcs.

    Attributes:
        graph: The unweighted graph.
        rule: The pronunciation rule.
        pronunciation: The log weight of each variant of `graph.grammar_lexicon`. Minus infinity prunes the variant.
        pause_probability: The probability of a pause after a word.
    """

    graph: DecodingGraph
    rule: AnyRule
    pronunciation: FloatArray
    pause_probability: float

    @classmethod
    def from_counts(
        cls,
        graph: DecodingGraph,
        lexicon: Lexicon,
        rule: AnyRule,
        *,
        speaker: str | None = None,
        group: str | None = None,
        prune: float = defaults.PRUNE_THRESHOLD,
        max_normalize: bool = False,
    ) -> WeightedGraph:
        """Weight `graph` by the counts of `lexicon`, which must have the variants of `graph.grammar_lexicon`.

        The keyword arguments are the options of `Recognizer` with the same names.
        """
        weights = np.zeros(len(lexicon.variants))
        # A taught word and its homograph in the language are two words, each with a separate distribution.
        for mask in filter(np.any, (graph.taught_mask, ~graph.taught_mask)):
            subset = lexicon.filter_variants(compress(lexicon.variants, mask))
            priors = estimate_variant_probabilities(subset, speaker=speaker, group=group)
            weights[mask] = compute_variant_log_weights(rule, subset, priors, prune=prune, max_normalize=max_normalize)
        return cls(graph, rule, weights, estimate_pause_probability(lexicon, speaker=speaker, group=group))

    @property
    def lexicon(self) -> Lexicon:
        """The lexicon that a lattice's variant and word ids refer to."""
        return self.graph.lexicon

    @property
    def open_vocabulary_graph(self) -> SearchGraph:
        """The graph that all rules and speakers share. The search skips the variants that they prune."""
        return self.graph.open_vocabulary_graph

    @cached_property
    def constrained_graph(self) -> SearchGraph:
        """`DecodingGraph.constrained_graph` without the pruned variants."""
        return self.graph.constrained_graph.filter_variants(np.isfinite(self._padded_pronunciation))

    def compute_weights(self, word_penalty: float) -> VariantWeights:
        """Return the search's weights with a word insertion penalty, from which an n-gram model's words are exempt."""
        # Each word is followed by a pause or not, so words carry P(no pause), and silence the odds of a pause.
        pause = self.pause_probability
        word_weights = self.graph.word_weights + np.log(1 - pause) - word_penalty
        if self.graph.grammar.is_language_model:
            word_weights[: len(self.pronunciation)] += word_penalty
        return VariantWeights(self._padded_pronunciation, np.append(word_weights, np.log(pause / (1 - pause))))

    @cached_property
    def _padded_pronunciation(self) -> FloatArray:
        """`pronunciation`, followed by zeros for the background model and silence."""
        return np.append(self.pronunciation, np.zeros(len(self.graph.background.words) + 1))
