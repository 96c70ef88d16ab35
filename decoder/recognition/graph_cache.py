"""Parsed grammars and their decoding graphs, cached by content. Counts affect neither, so they outlive a snapshot."""

import time
from dataclasses import dataclass, field
from functools import lru_cache

from decoder.graph.background import SPOTTING_WEIGHTS, build_background_model
from decoder.graph.decoding_graph import DecodingGraph
from decoder.model.model import Model
from decoder.runtime.fingerprint import compute_fingerprint
from lexicon import Grammar, Lexicon
from lexicon.grammar.loader import build_grammar

GRAMMAR_CACHE_SIZE = 32

type GrammarName = str | tuple[str, ...]
type TaughtDigits = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class _GraphKey:
    grammar: Grammar
    variants: tuple[object, ...]
    lexicon: Lexicon = field(compare=False)


class GraphCache:
    """Two LRU caches for one model. Both return the same object for the same content, so it can key other caches."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._grammars = lru_cache(GRAMMAR_CACHE_SIZE)(self._build_grammar)
        self._graphs = lru_cache(GRAMMAR_CACHE_SIZE)(self._build_graph)

    def get_grammar(self, name: GrammarName, taught: TaughtDigits) -> Grammar:
        """Return the grammar of a built-in name, a file or phrases. It is parsed again if any of its files changed."""
        grammar, fingerprint = self._grammars(name, taught)
        if fingerprint != compute_fingerprint(grammar.files):
            self._grammars.cache_clear()
            grammar, _ = self._grammars(name, taught)
        return grammar

    def get_graph(self, grammar: Grammar, lexicon: Lexicon) -> DecodingGraph:
        """Return the graph of `grammar` over the variants of `lexicon`. Its counts may be an earlier lexicon's."""
        variants = tuple((variant, variant.source, variant.prior) for variant in lexicon.variants)
        return self._graphs(_GraphKey(grammar, variants, lexicon))

    def _build_graph(self, key: _GraphKey) -> DecodingGraph:
        model = self._model
        background = build_background_model(model.language, model.tying)
        weights = SPOTTING_WEIGHTS if key.grammar.is_spotting else model.context_weights
        return DecodingGraph(key.grammar, key.lexicon, background, model.tying, weights)

    def _build_grammar(self, name: GrammarName, taught: TaughtDigits) -> tuple[Grammar, str | None]:
        start_time = time.time()
        grammar = build_grammar(name, self._model.language, lambda: dict(taught))
        fingerprint = compute_fingerprint(grammar.files)
        # If a file changed while it was parsed, the fingerprint may be of other content than the grammar.
        return grammar, None if any(path.stat().st_ctime > start_time for path in grammar.files) else fingerprint
