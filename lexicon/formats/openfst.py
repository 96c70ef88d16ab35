"""Export of the compiled L and G as OpenFst files."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lexicon.entries import Lexicon
from lexicon.grammar.network import WordFst
from lexicon.rules import Rule
from lexicon.transducers import build_grammar_acceptor, build_rule_transducer


def build_openfst_files(
    rule: Rule, lexicon: Lexicon, log_weights: NDArray[np.float64], word_fst: WordFst, phones: Sequence[str]
) -> dict[str, bytes]:
    """Return the content of L.fst, G.fst, phones.txt and words.txt, by name. G has L's arc type, so they compose."""
    from pynini import arcmap

    lexicon_fst = build_rule_transducer(rule, lexicon, log_weights, phones)
    grammar_fst = build_grammar_acceptor(word_fst, lexicon)
    if rule.sums_variants:
        grammar_fst = arcmap(grammar_fst, map_type="to_log64")

    def format_symbols(symbols: Sequence[str]) -> bytes:
        return "".join(f"{symbol} {label}\n" for label, symbol in enumerate(["<eps>", *symbols])).encode()

    return {
        "L.fst": lexicon_fst.arcsort("olabel").write_to_string(),
        "G.fst": grammar_fst.arcsort("ilabel").write_to_string(),
        "phones.txt": format_symbols(["<sil>", *phones]),
        "words.txt": format_symbols(lexicon.words),
    }
