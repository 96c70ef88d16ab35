"""Mapping of a stored lattice's words to a decoding graph's variants and weights."""

import re
from contextlib import suppress
from functools import cache, partial

import numpy as np

from decoder.features.logmel import FRAME_SHIFT
from decoder.graph.background import FILLER
from decoder.graph.decoding_graph import DecodingGraph
from decoder.graph.search_graph import SILENCE_ID
from decoder.lattice.lattice import Lattice
from decoder.lattice.timed import TimedLattice
from decoder.recognition.weighted_graph import WeightedGraph
from decoder.rescoring.stored_lattice import StoredLattice
from decoder.runtime.arrays import BoolArray, IntArray
from lexicon import Lexicon, LexiconError, Phones, Variant
from lexicon.estimation import get_word_ids
from lexicon.formats.entry import SOURCE_IMPORTED

_LATTICE_SCORE_KEY = "lattice"
"""The key of the file's acoustic scores in `Lattice.acoustic`."""
_NON_SPEECH = re.compile(r"|[!#].*|<(?!unk>|spoken_noise>).*>|\[.*\]|\+.*\+|sil|sp|silence|sent-(start|end)")
_NUMBERED_VARIANT = re.compile(r"(.+)\((\d{1,3})\)")


def bind_lattice(
    stored: StoredLattice, weighted_graph: WeightedGraph, scale: float, word_penalty: float, *, expand_variants: bool
) -> TimedLattice:
    """Convert a stored lattice's links to arcs of the lexicon's variants.

    Args:
        stored: The lattice. A link that identifies none of its word's variants becomes one arc per variant.
        weighted_graph: Provides the lexicon and the rule's pronunciation weights.
        scale: The factor on the links' acoustic scores.
        word_penalty: Used, with the grammar's word weights, only if `stored` has no language model scores.
        expand_variants: Whether every link of another toolkit's lattice becomes one arc per variant.
    """
    graph, links = weighted_graph.graph, stored.links
    find_variant_ids = cache(partial(_find_variant_ids, graph, stored.toolkit, expand_variants))
    ids_by_link = [find_variant_ids(link.word, link.variant_number, link.phones) for link in links]
    weights = weighted_graph.compute_weights(word_penalty)
    if stored.toolkit == "PocketSphinx":
        ids_by_link = _replace_pruned_variants(stored, ids_by_link, np.isfinite(weights.pronunciation), graph.lexicon)
    variant = np.array([index for ids in ids_by_link for index in ids], np.int32)
    columns = [(link.source, link.target, link.acoustic, link.language, link.normalized_cost) for link in links]
    arcs = np.repeat(columns, [len(ids) for ids in ids_by_link], axis=0)
    source, target, acoustic, grammar, costs = np.ascontiguousarray(arcs.T)
    if not stored.has_language_model:
        grammar = np.where(variant == SILENCE_ID, 0.0, weights.grammar[variant])
    starts = np.array(stored.starts)
    lattice = Lattice(
        source=source.astype(np.int32),
        target=target.astype(np.int32),
        frame=isolate_final_node(np.round(starts / FRAME_SHIFT).astype(np.int64), 1),
        variant=variant,
        word=np.append(get_word_ids(graph.lexicon), SILENCE_ID).astype(np.int32)[variant],
        acoustic={_LATTICE_SCORE_KEY: scale * acoustic},
        pronunciation=weights.pronunciation[variant],
        grammar=grammar,
    )
    return TimedLattice(lattice, starts, np.array(stored.ends), np.maximum(costs, 0.0))


def isolate_final_node(frames: IntArray, subsampling_factor: int) -> IntArray:
    """Move the last node at least one output frame past all others, because every node at the last frame is final."""
    return np.append(frames[:-1], max(frames[-1], frames[:-1].max() + subsampling_factor))


def _replace_pruned_variants(
    stored: StoredLattice, ids_by_link: list[list[int]], keep_mask: BoolArray, lexicon: Lexicon
) -> list[list[int]]:
    """Expand a link to all its word's variants if the rule prunes every variant of the word in that time span.

    PocketSphinx keeps only a word's best variant in each span, so pruning that variant would remove the word. The
    link's score is an upper bound on those of the other variants.
    """
    spans = [(link.word, stored.starts[link.source], stored.starts[link.target]) for link in stored.links]
    surviving_spans = {span for span, ids in zip(spans, ids_by_link, strict=True) if keep_mask[ids].any()}
    return [
        ids if span in surviving_spans else lexicon.ids_by_word[lexicon.variants[ids[0]].word]
        for span, ids in zip(spans, ids_by_link, strict=True)
    ]


def _find_variant_ids(
    graph: DecodingGraph, toolkit: str, expand_variants: bool, label: str, variant_number: int, phones: Phones
) -> list[int]:
    """Return the ids in `graph.lexicon` that a link may denote: variants of its word, the filler, or silence."""
    lexicon, language = graph.lexicon, graph.grammar.language
    word, is_native = label.lower(), toolkit == "soundscheme"
    if match := _NUMBERED_VARIANT.fullmatch(word):
        word, variant_number = match[1], int(match[2])
    if word not in graph.grammar_lexicon.word_ids:
        if _NON_SPEECH.fullmatch(word) and not (is_native and word.startswith("[")):
            return [SILENCE_ID]
        word = word.strip("[]")
        word = word if word in graph.grammar_lexicon.word_ids and not is_native else f"[{word}]"
    ids = lexicon.ids_by_word.get(word, [lexicon.ids[FILLER]])
    if expand_variants and not is_native:
        return ids
    if phones and not is_native:
        with suppress(LexiconError):
            phones = language.phone_set.parse(" ".join(p for p in phones if not _NON_SPEECH.fullmatch(p.lower())))
    elif not phones and variant_number and len(ids) > 1:
        variants = [lexicon.variants[index] for index in ids]
        # PocketSphinx numbers variants as in CMUdict, unless the user has imported the dictionary that it used.
        if toolkit == "PocketSphinx" and variants[0].source != SOURCE_IMPORTED:
            variants = language.get_dictionary_variants(word)
        phones = variants[variant_number - 1].phones if 0 < variant_number <= len(variants) else ()
    variant_id = lexicon.ids.get(Variant(word, phones))
    return ids if variant_id is None else [variant_id]
