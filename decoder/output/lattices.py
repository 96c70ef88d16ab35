"""Lattice export in HTK's Standard Lattice Format (SLF) and in OpenFst's binary format."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from decoder.lattice.timed import TimedLattice
from decoder.lattice.union import merge_lattices
from decoder.model.calibration import Calibration
from decoder.recognition.pipeline import Decoding, generate_lattice
from decoder.recognition.recognizer import Recognizer
from lexicon import Lexicon, Rule

_PRUNED_VARIANT_SCORE = -10_000.0
"""The finite pronunciation score that is written for a variant that the rule prunes."""


class ExportedLattice(NamedTuple):
    """A lattice with the lexicon, calibration and grammar name that are needed to rescore it."""

    timed: TimedLattice
    lexicon: Lexicon
    calibration: Calibration
    grammar: str

    @classmethod
    def from_decoding(cls, decoding: Decoding, recognizer: Recognizer) -> ExportedLattice:
        """Merge the decoding's lattice with those of the other rules, so that it can be rescored under any rule.

        The pronunciation scores are those of the decoding's rule.
        """
        score_cache, combination, weighted_graph = decoding.score_cache, decoding.combination, decoding.task
        contexts = [recognizer.with_options(rule=rule).build_context() for rule in Rule if rule != weighted_graph.rule]
        others = [
            generate_lattice(score_cache, context, combination, context.weighted_graph.open_vocabulary_graph)
            for context in contexts
        ]
        lattice = merge_lattices([decoding.lattice, *filter(None, others)])
        lattice = replace(lattice, pronunciation=weighted_graph.compute_weights(0.0).pronunciation[lattice.variant])
        cumulative_best = score_cache.get_search_scores(combination, weighted_graph.graph.tying).cumulative_best
        timed = TimedLattice.from_lattice(lattice, score_cache.features.word_times, cumulative_best)
        return cls(timed, weighted_graph.lexicon, combination.calibration, weighted_graph.graph.grammar.name)


def format_slf(export: ExportedLattice) -> str:
    """Format a lattice as SLF that HTK and SRILM accept.

    `a` is the scaled acoustic score, `l` the grammar's with the word penalty, and `r` the pronunciation's. The extra
    score `x1` is the normalized acoustic cost. The header fields `grammar` and `calibration` are extensions.
    """
    timed, lexicon, calibration, grammar = export
    lattice, pronunciation = timed.lattice, np.maximum(timed.lattice.pronunciation, _PRUNED_VARIANT_SCORE)
    columns = lattice.acoustic_total, lattice.grammar, pronunciation, timed.normalized_acoustic_costs
    # A word that lasts to the end of the audio ends one frame after the last possible start.
    times = np.where(timed.starts < timed.starts[-1], timed.starts, max(timed.starts[-1], timed.ends[-1]))
    arc_starts, arc_ends = timed.compute_arc_times(np.arange(len(lattice.variant)))
    nodes, links = [f"t={time:.3f} W=!NULL" for time in times], []
    word_nodes: dict[tuple[int, str], int] = {}
    for arc, (source, target, index) in enumerate(zip(lattice.source, lattice.target, lattice.variant, strict=True)):
        scores = "a={:.5f} l={:.5f} r={:.5f} x1={:.6f}".format(*(column[arc] for column in columns))
        if index < 0:
            links.append(f"S={source} E={target} W=!NULL {scores}")
            continue
        start = max(arc_starts[arc], times[source])
        if start > times[source]:  # The word starts after a silence that was removed before decoding.
            links.append(f"S={source} E={len(nodes)} W=!NULL")
            source = len(nodes)
            nodes.append(f"t={start:.3f} W=!NULL")
        # HTK stores the word and variant on a link's end node, so each variant that ends here needs its own node.
        variant = lexicon.variants[index]
        label = f"W={_escape_word(variant.word)} v={lexicon.ids_by_word[variant.word].index(index) + 1}"
        node = f"t={min(max(arc_ends[arc], start), times[target]):.3f} {label}"
        if (word_node := word_nodes.setdefault((target, node), len(nodes))) == len(nodes):
            nodes.append(node)
            links.append(f"S={word_node} E={target} W=!NULL")
        links.append(f"S={source} E={word_node} {label} d=:{':'.join(variant.phones)}: {scores}")
    # HTK requires a single final node.
    links += [f"S={node} E={len(nodes)} W=!NULL" for node in np.flatnonzero(lattice.frame == lattice.frame[-1])]
    nodes.append(f"t={times[-1]:.3f} W=!NULL")
    weights = ",".join(map(repr, map(float, (*calibration.weights, calibration.intercept))))
    grammar_field = f" grammar={grammar}" if grammar.isidentifier() else ""
    header = [f"VERSION=1.0 lmscale=1.0 calibration={weights}{grammar_field}", f"N={len(nodes)} L={len(links)}"]
    body = [f"{key}={index} {line}" for key, lines in (("I", nodes), ("J", links)) for index, line in enumerate(lines)]
    return "\n".join([*header, *body, ""])


def _escape_word(word: str) -> str:
    return re.sub(r"""^['"]|\\""", r"\\\g<0>", word)


def serialize_openfst(decoding: Decoding) -> bytes:
    """Serialize the lattice as a tropical variant-to-word FST with symbol tables, weighted by each arc's total cost."""
    from lexicon.transducers import build_labeled_transducer

    lattice, lexicon = decoding.lattice.to_acceptor(), decoding.task.lexicon
    names = [("_".join([variant.word, *variant.phones]), variant.word) for variant in lexicon.variants]
    columns = (column.tolist() for column in (lattice.source, lattice.target, lattice.label, lattice.weight))
    names.append(("<sil>", ""))  # Label -1.
    arcs = [(source, target, *names[label], weight) for source, target, label, weight in zip(*columns, strict=True)]
    return bytes(build_labeled_transducer(arcs, (lattice.final == 0).nonzero()[0].tolist()).write_to_string())
