"""The lexicon and the grammars as weighted transducers. This is the only module that imports pynini.

Label 0 is epsilon. Word labels are word ids plus 1. Among variants and phones, label 1 is silence and the
others are ids plus 2.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lexicon.entries import Lexicon, Phones
from lexicon.errors import LexiconError
from lexicon.grammar.network import END, START, VariantGraph, WordFst
from lexicon.rewriting import WORD_BOUNDARY, Pattern, RewriteRule
from lexicon.rules import Rule

try:
    import pynini
except ImportError:
    raise LexiconError(
        "compiling a graph needs pynini; where pip has no wheel for it: conda install -c conda-forge pynini"
    ) from None

SILENCE_LABEL = 1
FIRST_LABEL = 2
MAX_GRAMMAR_STATES = 20_000
MAX_GRAPH_ARCS = 2_000_000
_FIRST_CODE_POINT = 0x100
"""For rewriting, phone i is encoded as the character `_FIRST_CODE_POINT + i`."""
_MAX_REWRITE_OUTPUTS = 16
"""Per rule and pronunciation."""


def build_grammar_acceptor(word_fst: WordFst, lexicon: Lexicon) -> pynini.Fst:
    """Build G. It is deterministic, so that a word sequence has one path and R2 cannot sum over parses.

    Raises:
        LexiconError: G is empty, or reaches `MAX_GRAMMAR_STATES`.
    """
    acceptor = pynini.Fst()
    acceptor.add_states(1 + max(END, *(max(arc.source, arc.target) for arc in word_fst.arcs)))
    acceptor.set_start(START).set_final(END)
    for arc in word_fst.arcs:
        label = lexicon.word_ids[arc.word] + 1 if arc.word else 0
        acceptor.add_arc(arc.source, pynini.Arc(label, label, _to_weight(acceptor, arc.weight), arc.target))
    # Determinization can be exponential, and for some weighted grammars it does not terminate.
    acceptor = pynini.determinize(acceptor.rmepsilon(), nstate=MAX_GRAMMAR_STATES)
    if acceptor.num_states() >= MAX_GRAMMAR_STATES:
        raise LexiconError(f"the grammar needs more than the limit of {MAX_GRAMMAR_STATES} states")
    if acceptor.connect().num_states() == 0:
        raise LexiconError("the grammar accepts nothing")
    return acceptor.minimize()


def build_variant_transducer(
    lexicon: Lexicon, log_weights: NDArray[np.float64], arc_type: str = "standard"
) -> pynini.Fst:
    """Build the transducer from variants to words, with at most one silence before, between and after them."""
    transducer = pynini.Fst(arc_type)
    after_word, after_silence = transducer.add_state(), transducer.add_state()
    transducer.set_start(after_word).set_final(after_word).set_final(after_silence)
    transducer.add_arc(after_word, pynini.Arc(SILENCE_LABEL, 0, _to_weight(transducer, 0.0), after_silence))
    for index in np.flatnonzero(np.isfinite(log_weights)).tolist():
        word_id = lexicon.word_ids[lexicon.variants[index].word]
        arc = pynini.Arc(index + FIRST_LABEL, word_id + 1, _to_weight(transducer, log_weights[index]), after_word)
        transducer.add_arc(after_word, arc).add_arc(after_silence, arc)
    return transducer


def build_rule_transducer(
    rule: Rule, lexicon: Lexicon, log_weights: NDArray[np.float64], phones: Sequence[str]
) -> pynini.Fst:
    """Build L for `rule`, from phones to words. R2 is in the log semiring, and the other rules in the tropical one."""
    arc_type = "log64" if rule.sums_variants else "standard"
    labels = {phone: index + FIRST_LABEL for index, phone in enumerate(phones)}
    phone_fst = pynini.Fst(arc_type)
    unit_weight = _to_weight(phone_fst, 0.0)
    loop_state = phone_fst.add_state()
    phone_fst.set_start(loop_state).set_final(loop_state)
    phone_fst.add_arc(loop_state, pynini.Arc(SILENCE_LABEL, SILENCE_LABEL, unit_weight, loop_state))
    for index, variant in enumerate(lexicon.variants):
        states = [loop_state, *(phone_fst.add_state() for _ in variant.phones[1:]), loop_state]
        for position, phone in enumerate(variant.phones):
            output = 0 if position else index + FIRST_LABEL
            phone_fst.add_arc(states[position], pynini.Arc(labels[phone], output, unit_weight, states[position + 1]))
    return pynini.compose(phone_fst.arcsort("olabel"), build_variant_transducer(lexicon, log_weights, arc_type))


def build_variant_graph(word_fst: WordFst, lexicon: Lexicon) -> VariantGraph:
    """Build L o G over all variants, with G's weights alone, so that any rule and speaker can be applied afterwards.

    Raises:
        LexiconError: The graph exceeds `MAX_GRAPH_ARCS`, or G cannot be built.
    """
    variants = build_variant_transducer(lexicon, np.zeros(len(lexicon.variants))).arcsort("olabel")
    graph = pynini.compose(variants, build_grammar_acceptor(word_fst, lexicon))
    if sum(map(graph.num_arcs, graph.states())) > MAX_GRAPH_ARCS:
        raise LexiconError(f"the grammar needs more than the limit of {MAX_GRAPH_ARCS} arcs")
    arcs = [(node, arc) for node in graph.states() for arc in graph.arcs(node)]
    return VariantGraph(
        np.array([(node, arc.nextstate, arc.ilabel - FIRST_LABEL) for node, arc in arcs], np.int32).reshape(-1, 3),
        np.array([-float(arc.weight) for _, arc in arcs]),
        np.array([-float(graph.final(node)) for node in graph.states()]),
    )


def apply_rewrite_rules(
    pronunciations: Sequence[Phones], rules: Sequence[RewriteRule], phones: Sequence[str]
) -> list[set[Phones]]:
    """Return, for each pronunciation, the others that result from applying any one rule at one or more matches."""
    characters = {phone: chr(_FIRST_CODE_POINT + index) for index, phone in enumerate(phones)}

    def compile_phones(sequence: Phones) -> pynini.Fst:
        return pynini.accep("".join(characters[phone] for phone in sequence), token_type="utf8")

    def compile_pattern(pattern: Pattern, boundary: str = "") -> pynini.Fst:
        acceptor = compile_phones(())
        for options in pattern:
            fsts = (pynini.accep(boundary) if phone == WORD_BOUNDARY else compile_phones((phone,)) for phone in options)
            acceptor += pynini.union(*fsts)
        return acceptor

    sigma_star = compile_pattern((tuple(phones),)).closure().optimize()
    results: list[set[Phones]] = [set() for _ in pronunciations]
    for rule in rules:
        replacement = pynini.cross(compile_pattern(rule.old), compile_phones(rule.new))
        left, right = compile_pattern(rule.left, "[BOS]"), compile_pattern(rule.right, "[EOS]")
        transducer = pynini.cdrewrite(replacement, left, right, sigma_star, mode="opt")
        for original, rewrites in zip(pronunciations, results, strict=True):
            outputs = pynini.compose(compile_phones(original), transducer).project("output").rmepsilon()
            n_best = pynini.shortestpath(outputs, nshortest=_MAX_REWRITE_OUTPUTS, unique=True)
            for text in n_best.paths(output_token_type="utf8").ostrings():
                rewrites.add(tuple(phones[ord(character) - _FIRST_CODE_POINT] for character in text))
            rewrites -= {original, ()}
    return results


def build_labeled_transducer(arcs: Sequence[tuple[int, int, str, str, float]], finals: Sequence[int]) -> pynini.Fst:
    """Build an FST with symbol tables from (source, target, input, output, log weight). An empty label is epsilon."""
    transducer, tables = pynini.Fst(), [pynini.SymbolTable(), pynini.SymbolTable()]
    transducer.add_states(1 + max(finals))
    for table in tables:
        table.add_symbol("<eps>")
    for source, target, *symbols, weight in arcs:
        labels = [table.add_symbol(symbol or "<eps>") for table, symbol in zip(tables, symbols, strict=True)]
        transducer.add_arc(source, pynini.Arc(*labels, _to_weight(transducer, weight), target))
    for node in finals:
        transducer.set_final(node)
    return transducer.set_start(0).set_input_symbols(tables[0]).set_output_symbols(tables[1])


def _to_weight(transducer: pynini.Fst, log_weight: float) -> pynini.Weight:
    return pynini.Weight(transducer.weight_type(), -float(log_weight))
