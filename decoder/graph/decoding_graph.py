"""The decoding graph: L o G for a G that joins the active grammar to the language's general bigram.

An utterance is an *answer*, in the grammar's words, with *context* before and after it. G has these nodes:

- a history node for each word of the bigram (node 0 is the start), and two for words that it lacks: one after the
  filler, and one after a word of the grammar;
- an entry node for each word, from which its variants lead to its history node;
- the unigram node, from which every word does;
- the grammar node, from which the grammar's words do, or at which a compiled user grammar starts.

A history node has epsilon arcs to the entry nodes of its listed successors, to the unigram node with its back-off
weight, and to the grammar node. The last is free after a word of the answer, so a digit string is weighted by the
grammar alone. The graph is simple enough to build without an FST compiler.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from decoder.acoustic.tying import StateTying
from decoder.graph.background import BackgroundModel, ContextWeights
from decoder.graph.compiled import load_or_compile_graph
from decoder.graph.search_graph import SILENCE_ID, EpsilonArcs, HmmStateSequences, SearchGraph, build_state_chains
from decoder.runtime.arrays import BoolArray, FloatArray, IntArray
from lexicon import Grammar, Lexicon
from lexicon.bigram import BOUNDARY
from lexicon.entries import SOURCE_TAUGHT
from lexicon.estimation import get_word_ids
from lexicon.grammar.base import OOV_WORD
from lexicon.grammar.network import VariantGraph

# These log weights are relative to a plain digit's 0.
_QUANTITY_WORD_LOG_WEIGHT = -4.0
"""Of a quantity word that the grammar's word loop lacks."""
_HESITATION_LOG_WEIGHT = -3.0
"""Of a filled pause inside an answer."""
_CORRECTION_LOG_WEIGHT = -8.0
"""Of a self-correction inside an answer. As context it would cost so much that a word of the grammar replaced it."""
_DEFAULT_WORD_WEIGHT = 0.3
"""The linear weight of a word for which neither the grammar nor the language gives one."""


class _Nodes:
    """The node numbers of the graph over a bigram of `size` word ids. A word's history node is its id."""

    def __init__(self, size: int) -> None:
        self.after_filler, self.after_answer = size, size + 1
        self.history_count = self.first_entry = size + 2
        self.unigram, self.grammar = self.first_entry + size, self.first_entry + size + 1


@dataclass(frozen=True, eq=False)
class DecodingGraph:
    """A grammar's search graphs, built on first use. Variant ids number `grammar_lexicon`, then the background."""

    grammar: Grammar
    grammar_lexicon: Lexicon
    background: BackgroundModel
    tying: StateTying
    context_weights: ContextWeights

    @cached_property
    def lexicon(self) -> Lexicon:
        """All variants, in the order of their ids."""
        lexicon = self.grammar_lexicon
        return Lexicon(lexicon.variants + self.background.lexicon.variants, lexicon.counts, lexicon.pauses)

    @cached_property
    def spellings(self) -> list[str]:
        """The word of each variant, as a transcript has it."""
        return [*(variant.word for variant in self.grammar_lexicon.variants), *self.background.words]

    @cached_property
    def label_names(self) -> list[str]:
        """The output word of each label."""
        return list(dict.fromkeys([*self.grammar_lexicon.words, OOV_WORD, *sorted(self.grammar.language.corrections)]))

    @cached_property
    def labels(self) -> IntArray:
        """The output label of each variant, silence last.

        Hesitations map to silence, and background words other than self-corrections to `OOV_WORD`, so that n-best
        lists do not fill up with variations of the context.
        """
        language = self.grammar.language
        special_labels = {word: self.label_names.index(word) for word in language.corrections}
        special_labels |= dict.fromkeys(language.hesitations, SILENCE_ID)
        oov_label = self.label_names.index(OOV_WORD)
        background_labels = [special_labels.get(word, oov_label) for word in self.background.words]
        return np.array([*get_word_ids(self.grammar_lexicon), *background_labels, SILENCE_ID], np.int32)

    @cached_property
    def taught_mask(self) -> BoolArray:
        """True for the taught variants of `grammar_lexicon`. They use the second set of states of `TaughtScorer`."""
        return np.array([variant.source == SOURCE_TAUGHT for variant in self.grammar_lexicon.variants])

    @cached_property
    def word_weights(self) -> FloatArray:
        """The unigram log weight of each variant's word, relative to a plain digit's 0."""
        factors, overrides = self.grammar.language.word_weights, self.grammar.word_log_weights
        words = (variant.word for variant in self.grammar_lexicon.variants)
        log_weights = [overrides.get(word, math.log(factors.get(word, _DEFAULT_WORD_WEIGHT))) for word in words]
        return np.append(log_weights, self.background.log_weights + self.context_weights.word_bonus)

    @cached_property
    def answer_mask(self) -> BoolArray:
        """True for each node of `open_vocabulary_graph` that follows a word of the answer."""
        compiled_count = 0 if self._compiled is None else len(self._compiled.final)
        mask = np.arange(self._nodes.grammar + 1 + compiled_count) > self._nodes.grammar
        mask[self._bigram_ids[self._bigram_ids != BOUNDARY]] = mask[self._nodes.after_answer] = True
        return mask

    @cached_property
    def open_vocabulary_graph(self) -> SearchGraph:
        """The graph that accepts any mixture of the grammar's words and context."""
        bigram, nodes = self.grammar.language.bigram, self._nodes
        histories = np.arange(nodes.history_count)
        arcs = [*self._build_bigram_arcs(), *self._build_grammar_arcs(), _build_arcs(histories, histories, SILENCE_ID)]
        final = np.full(len(self.answer_mask), -np.inf)
        final[histories] = np.append(bigram.end_log_probabilities, [bigram.unigram[BOUNDARY]] * 2)
        final[0] = final[histories[self.answer_mask[histories]]] = 0.0
        return replace(self._build_search_graph(arcs, final), epsilons=self._build_epsilon_arcs())

    @cached_property
    def constrained_graph(self) -> SearchGraph:
        """The graph that accepts one or more of the grammar's words, and no others."""
        if self._compiled is not None:
            return SearchGraph.from_variant_graph(self._compiled, self._chains, self._word_ids)
        variant_ids = np.flatnonzero(self._build_mask(self.grammar.words))
        arcs = [_build_arcs(node, 1, variant_ids) for node in (0, 1)]
        arcs += [_build_arcs(node, node, np.array([SILENCE_ID])) for node in (0, 1)]
        return self._build_search_graph(arcs, np.array([-np.inf, 0.0]))

    @cached_property
    def _compiled(self) -> VariantGraph | None:
        return None if self.grammar.search_fst is None else load_or_compile_graph(self.grammar, self.grammar_lexicon)

    @cached_property
    def _chains(self) -> HmmStateSequences:
        chains = build_state_chains(self.grammar_lexicon, self.tying)
        offsets = np.append(self.taught_mask, False).repeat(chains.end - chains.begin) * self.tying.state_count
        return chains.with_states(chains.states + offsets).concatenate(self.background.chains)

    @cached_property
    def _word_ids(self) -> IntArray:
        return np.append(get_word_ids(self.grammar_lexicon), len(self.grammar_lexicon.words) + self.background.word_ids)

    @cached_property
    def _nodes(self) -> _Nodes:
        return _Nodes(len(self.grammar.language.bigram.unigram))

    @cached_property
    def _bigram_ids(self) -> IntArray:
        """For each variant of `grammar_lexicon`, its word's id in the bigram if the word is never context; else 0."""
        language = self.grammar.language
        ids = {word: language.bigram.word_ids.get(word, 0) for word in self.grammar.quantity_words}
        ids |= dict.fromkeys(language.interjections, 0)
        return np.array([ids.get(variant.word, 0) for variant in self.grammar_lexicon.variants])

    @cached_property
    def _hesitation_ids(self) -> IntArray:
        return np.flatnonzero(self.labels[:-1] == SILENCE_ID)

    def _build_bigram_arcs(self) -> list[FloatArray]:
        """Return the arcs of the words that the bigram predicts. Quantity words have the grammar's variants."""
        nodes, weights, background_ids = self._nodes, self.context_weights, self.background.word_ids
        word = np.append(self._bigram_ids, np.where(self.answer_mask[background_ids], BOUNDARY, background_ids))
        variant = np.flatnonzero(word != BOUNDARY)
        word, filler = word[variant], len(self._bigram_ids)
        # The search adds `word_weights` to every arc, and here the bigram's probability takes their place.
        weight = weights.word_bonus + weights.entry * self.answer_mask[word] - self.word_weights[variant]
        return [
            _build_arcs(nodes.first_entry + word, word, variant, weight),
            _build_arcs(nodes.unigram, word, variant, weight + self.grammar.language.bigram.unigram[word]),
            _build_arcs(nodes.unigram, nodes.after_filler, np.array([filler])),
        ]

    def _build_grammar_arcs(self) -> list[FloatArray]:
        """Return the arcs from the grammar node, and those of a compiled grammar."""
        nodes, compiled, hesitations = self._nodes, self._compiled, self._hesitation_ids
        in_loop = self._build_mask(self.grammar.words) & (compiled is None)
        variant = np.flatnonzero(in_loop | self._build_mask(self.grammar.quantity_words))
        target = np.where(self._bigram_ids == BOUNDARY, nodes.after_answer, self._bigram_ids)[variant]
        is_correction = np.isin(self.background.words, list(self.grammar.language.corrections - self.grammar.words))
        corrections = len(in_loop) + np.flatnonzero(is_correction)
        correction_weights = _CORRECTION_LOG_WEIGHT - self.word_weights[corrections]
        hesitation_weights = _HESITATION_LOG_WEIGHT - self.word_weights[hesitations]
        arcs = [
            _build_arcs(nodes.grammar, target, variant, np.where(in_loop[variant], 0.0, _QUANTITY_WORD_LOG_WEIGHT)),
            _build_arcs(nodes.grammar, nodes.after_answer, hesitations, hesitation_weights),
            _build_arcs(nodes.grammar, nodes.after_answer, corrections, correction_weights),
        ]
        if compiled is None:
            return arcs
        offset = nodes.grammar + 1
        (source, target, variant), weight, final = compiled.arcs.T, compiled.weight, compiled.final
        is_final_arc = (variant != SILENCE_ID) & np.isfinite(final[target])
        exits = _build_arcs(source + offset, nodes.after_answer, variant, weight + final[target])[is_final_arc]
        inner = np.vstack([_build_arcs(source + offset, target + offset, variant, weight), exits])
        entries = inner[(inner[:, 0] == offset) & (inner[:, 2] != SILENCE_ID)]
        entries[:, 0] = nodes.grammar
        pauses = offset + np.unique(target[variant == SILENCE_ID])
        loops = (_build_arcs(pauses, pauses, *arc) for arc in zip(hesitations, hesitation_weights, strict=True))
        return [*arcs, inner, entries, *loops]

    def _build_epsilon_arcs(self) -> EpsilonArcs:
        bigram, nodes, weights = self.grammar.language.bigram, self._nodes, self.context_weights
        histories = np.arange(nodes.history_count)
        is_answer = self.answer_mask[histories]
        to_bigram, to_grammar = np.where(is_answer, weights.exit, 0.0), np.where(is_answer, 0.0, weights.entry_floor)
        to_bigram[0], to_grammar[0] = weights.start, weights.entry_floor if self.grammar.is_spotting else 0.0
        is_word = bigram.successor != BOUNDARY
        history, successor, pair = bigram.history[is_word], bigram.successor[is_word], bigram.pair[is_word]
        tables = [
            np.broadcast_arrays(history, nodes.first_entry + successor, pair + to_bigram[history]),
            np.broadcast_arrays(histories, nodes.unigram, np.append(bigram.backoff, [0, 0]) + to_bigram),
            np.broadcast_arrays(histories, nodes.grammar, to_grammar),
        ]
        source, target, weight = map(np.concatenate, zip(*tables, strict=True))
        return EpsilonArcs.from_columns(source, target, weight, len(self.answer_mask))

    def _build_mask(self, words: frozenset[str]) -> BoolArray:
        """Return which variants of `grammar_lexicon` belong to `words`."""
        return np.array([variant.word in words for variant in self.grammar_lexicon.variants])

    def _build_search_graph(self, arc_tables: list[FloatArray], final: FloatArray) -> SearchGraph:
        arcs = np.vstack(arc_tables)
        arcs = arcs[np.argsort(arcs[:, 0], kind="stable")]
        graph = VariantGraph(arcs[:, :3].astype(np.int32), arcs[:, 3].astype(float), final.astype(float))
        return SearchGraph.from_variant_graph(graph, self._chains, self._word_ids)


def _build_arcs(
    source: IntArray | int, target: IntArray | int, variant: IntArray | int, weight: FloatArray | float = 0.0
) -> FloatArray:
    """Broadcast the arguments into a table of shape (arcs, 4)."""
    return np.column_stack(np.broadcast_arrays(source, target, variant, weight)).astype(float)
