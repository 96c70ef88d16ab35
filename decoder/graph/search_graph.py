"""The search graph: L o G, in which each variant's arc stands for its chain of HMM states (H o C)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from decoder.acoustic.tying import SILENCE_STATE, STATES_PER_PHONE, StateTying
from decoder.graph.prefix_tree import PrefixTree, StateTransitions, build_prefix_tree
from decoder.runtime.arrays import BoolArray, FloatArray, IntArray
from lexicon import Lexicon
from lexicon.grammar.network import VariantGraph

SILENCE_ID = -1
"""The variant id of silence. Arrays indexed by variant id end with an entry for it."""


class HmmStateSequences(NamedTuple):
    """Left-to-right HMM chains. Variant v passes through `states[begin[v]:end[v]]`, for one frame or more in each."""

    begin: IntArray
    end: IntArray
    states: IntArray

    @classmethod
    def from_lists(cls, chains: list[list[int]]) -> HmmStateSequences:
        """Pack one list of states for each variant."""
        lengths = np.array([len(chain) for chain in chains], np.int32)
        end = np.cumsum(lengths, dtype=np.int32)
        return cls(end - lengths, end, np.array([state for chain in chains for state in chain], np.int32))

    def to_lists(self) -> list[list[int]]:
        """Return one list of states for each variant."""
        return [self.states[begin:end].tolist() for begin, end in zip(self.begin, self.end, strict=True)]

    def concatenate(self, other: HmmStateSequences) -> HmmStateSequences:
        """Return these chains without the final one, which is silence, followed by those of `other`."""
        offset = self.begin[SILENCE_ID]
        begin, end = np.append(self.begin[:-1], other.begin + offset), np.append(self.end[:-1], other.end + offset)
        return HmmStateSequences(begin, end, np.append(self.states[:offset], other.states))

    def with_states(self, states: IntArray) -> HmmStateSequences:
        """Return chains of the same lengths with other state ids."""
        return self._replace(states=states.astype(np.int32))


class VariantWeights(NamedTuple):
    """Log weights by variant id, silence last."""

    pronunciation: FloatArray
    grammar: FloatArray

    def compute_arc_weights(self, graph: SearchGraph) -> FloatArray:
        """Return the total log weight of each arc of `graph`."""
        return (self.pronunciation + self.grammar)[graph.variant] + graph.weight


class EpsilonArcs(NamedTuple):
    """Arcs that consume no audio. Those that leave node n are from `first[n]` up to `first[n + 1]`, sorted by target.

    No other kind of arc enters their targets, none of them leaves a target, and no weight is positive.
    """

    first: IntArray
    target: IntArray
    weight: FloatArray

    @classmethod
    def from_columns(cls, source: IntArray, target: IntArray, weight: FloatArray, node_count: int) -> EpsilonArcs:
        """Sort arcs that are given in any order."""
        order = np.argsort(source.astype(np.int64) * node_count + target, kind="stable")
        first = np.searchsorted(source[order], np.arange(node_count + 1))
        return cls(first, target[order].astype(np.int32), weight[order].astype(np.float64))


@dataclass(frozen=True, eq=False)
class SearchGraph:
    """A weighted acceptor of variants. Arcs are sorted by source, and node 0 is the start.

    Attributes:
        source: The source node of each arc.
        target: The target node of each arc.
        variant: The variant id of each arc.
        weight: The grammar's log weight on each arc.
        final: The final log weight of each node.
        chains: The HMM states of each variant.
        word: The word id of each variant; `SILENCE_ID` for silence.
        epsilons: The arcs without a variant.
    """

    source: IntArray
    target: IntArray
    variant: IntArray
    weight: FloatArray
    final: FloatArray
    chains: HmmStateSequences
    word: IntArray
    epsilons: EpsilonArcs

    @classmethod
    def from_variant_graph(cls, graph: VariantGraph, chains: HmmStateSequences, word_ids: IntArray) -> SearchGraph:
        """Attach HMM states to L o G. `word_ids` has an entry for each variant, and none for silence."""
        source, target, variant = (np.ascontiguousarray(column, np.int32) for column in graph.arcs.T)
        word_ids = np.append(word_ids, SILENCE_ID).astype(np.int32)
        no_epsilons = EpsilonArcs.from_columns(source[:0], target[:0], graph.weight[:0], len(graph.final))
        return cls(source, target, variant, graph.weight, graph.final, chains, word_ids, no_epsilons)

    @classmethod
    def build_loop(cls, chains: HmmStateSequences, word_ids: IntArray) -> SearchGraph:
        """Build a single-node graph with an unweighted self-loop for each variant and for silence."""
        arcs = np.array([(0, 0, variant) for variant in range(SILENCE_ID, len(word_ids))], np.int32)
        return cls.from_variant_graph(VariantGraph(arcs, np.zeros(len(arcs)), np.zeros(1)), chains, word_ids)

    def with_chains(self, chains: HmmStateSequences) -> SearchGraph:
        """Return the same graph with other HMM states."""
        return replace(self, chains=chains)

    def filter_variants(self, variant_mask: BoolArray) -> SearchGraph:
        """Return the graph with only the arcs whose variants are True in `variant_mask`."""
        mask = variant_mask[self.variant]
        source, target, variant, weight = self.source[mask], self.target[mask], self.variant[mask], self.weight[mask]
        return SearchGraph(source, target, variant, weight, self.final, self.chains, self.word, self.epsilons)

    @cached_property
    def spans(self) -> tuple[IntArray, IntArray]:
        """The start and end index of each arc's chain in `chains.states`."""
        return self.chains.begin[self.variant], self.chains.end[self.variant]

    @property
    def state_count(self) -> int:
        """The number of HMM states in all arcs."""
        return int((self.spans[1] - self.spans[0]).sum())

    @cached_property
    def max_chain_length(self) -> int:
        """The number of HMM states in the longest variant."""
        return int((self.chains.end - self.chains.begin).max())

    @cached_property
    def prefix_tree(self) -> PrefixTree:
        """The arcs' states, shared where they begin alike. Node n has the roots 2n for words and 2n + 1 for silence."""
        roots = (2 * self.source + (self.variant == SILENCE_ID)).astype(np.int32)
        return build_prefix_tree(roots, 2 * len(self.final), *self.spans, self.chains.states)

    @cached_property
    def state_transitions(self) -> StateTransitions:
        """The graph of HMM states on which the acoustic look-ahead runs."""
        return StateTransitions.from_tree(self.prefix_tree)


def build_context_chains(lexicon: Lexicon, tying: StateTying) -> HmmStateSequences:
    """Build each variant's chain, silence last, as untied context ids, which stay valid when states are retied."""
    lengths = np.array([*(len(variant.phones) for variant in lexicon.variants), 1], np.int32) * STATES_PER_PHONE
    contexts = np.append(tying.compute_contexts(*lexicon.variants), [SILENCE_STATE] * STATES_PER_PHONE)
    end = np.cumsum(lengths, dtype=np.int32)
    return HmmStateSequences(end - lengths, end, contexts.astype(np.int32))


def build_state_chains(lexicon: Lexicon, tying: StateTying) -> HmmStateSequences:
    """Build each variant's chain, silence last, as tied state ids."""
    chains = build_context_chains(lexicon, tying)
    return chains.with_states(tying.get_states(chains.states))
