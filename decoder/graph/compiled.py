"""Composition of user grammars with a lexicon, cached on disk by content."""

import pickle
import subprocess
import sys
from typing import Any

import numpy as np

from decoder.graph.search_graph import SILENCE_ID
from decoder.runtime.cache import load_or_compute_arrays
from lexicon import Grammar, Lexicon, LexiconError, WordFst
from lexicon.grammar.compiler import MAX_COMPILE_BYTES, MAX_COMPILE_SECONDS
from lexicon.grammar.network import VariantGraph

_CACHE_VERSION = 1
"""Increment this when `load_or_compile_graph` changes what it returns."""


def load_or_compile_graph(grammar: Grammar, lexicon: Lexicon) -> VariantGraph:
    """Return L o G of a user grammar over all variants of `lexicon`, from the disk cache if possible.

    Raises:
        LexiconError: If compilation fails, or exceeds its time or memory limit.
    """
    fst = grammar.search_fst
    assert fst is not None

    def compile_arrays() -> dict[str, Any]:
        if grammar.is_language_model:  # An n-gram model is already deterministic, so determinization cannot blow up.
            return compile_graph(fst, lexicon)._asdict()
        return _compile_in_subprocess(grammar.name, fst, lexicon)._asdict()

    key = _CACHE_VERSION, fst.arcs, [variant.word for variant in lexicon.variants]
    return load_or_compute_arrays(
        "graphs", key, compile_arrays, lambda arrays: _validate_graph(VariantGraph(**arrays), len(lexicon.variants))
    )


def compile_graph(fst: WordFst, lexicon: Lexicon) -> VariantGraph:
    """Compile L o G with OpenFst in this process, without a time or memory limit."""
    from lexicon import transducers

    return transducers.build_variant_graph(fst, lexicon)


def _validate_graph(graph: VariantGraph, variant_count: int) -> VariantGraph:
    """Check the shapes and index ranges of a cached graph, because the search has no bounds checks."""
    arcs, weight, final = graph.arcs.astype(np.int32), graph.weight.astype(float), graph.final.astype(float)
    has_valid_shapes = final.ndim == weight.ndim == 1 and arcs.shape == (len(weight), 3)
    if not has_valid_shapes or ((arcs < (0, 0, SILENCE_ID)) | (arcs >= (len(final), len(final), variant_count))).any():
        raise ValueError("an array has the wrong shape, or an arc's node or variant id is out of range")
    if (np.diff(arcs[:, 0]) < 0).any() or not len(arcs):
        raise ValueError("arcs must be non-empty and sorted by source node")
    return VariantGraph(arcs, weight, final)


def _compile_in_subprocess(name: str, fst: WordFst, lexicon: Lexicon) -> VariantGraph:
    """Compile in a killable process: OpenFst cannot be interrupted, and a small grammar can take it days."""
    program = f"import sys; sys.path[:] = {sys.path!r}; from lexicon.grammar.compiler import main; main()"
    request = pickle.dumps((WordFst(fst.arcs), Lexicon(lexicon.variants)))
    try:
        process = subprocess.run(
            [sys.executable, "-c", program], input=request, capture_output=True, timeout=MAX_COMPILE_SECONDS, check=True
        )
    except subprocess.TimeoutExpired, subprocess.CalledProcessError:
        limits = f"{MAX_COMPILE_SECONDS} seconds or {MAX_COMPILE_BYTES >> 30} GB"
        raise LexiconError(f"{name}: compiling it takes more than the limit of {limits}") from None
    response: VariantGraph | str = pickle.loads(process.stdout)
    if isinstance(response, str):
        raise LexiconError(f"{name}: {response}")
    return response
