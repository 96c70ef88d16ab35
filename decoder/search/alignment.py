"""Forced alignment: beam search on the graph of one transcript, with all pronunciation variants in parallel."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from decoder.acoustic.tying import StateTying
from decoder.features.logmel import Frames
from decoder.graph.background import FILLER
from decoder.graph.search_graph import SILENCE_ID, SearchGraph, VariantWeights, build_context_chains
from decoder.graph.transcript import FillerPlacement, build_transcript_graph
from decoder.lattice.acceptor import find_best_path
from decoder.lattice.lattice import Lattice
from decoder.lattice.rescoring import compute_variant_posteriors
from decoder.runtime.arrays import FloatArray, IntArray
from decoder.runtime.errors import DecoderError
from decoder.search.beam import run_beam_search
from decoder.search.windowing import WINDOW_FRAMES, split_into_windows
from lexicon import Language, Lexicon, Variant, WordFst
from lexicon.estimation import get_word_ids
from lexicon.text import is_numeric_literal

MAX_WORDS = 2000
FILLER_LOG_WEIGHT = -20.0
"""Added for each span of untranscribed speech: more than a mispronounced phone costs, and less than a word."""
_BEAM = 40.0
_WINDOWED_BEAM = 160.0
"""Wider, because only an unwindowed search detects that it pruned the correct path (it reaches no final node)."""
_LATTICE_BEAM = 5.0
_MAX_ARCS_PER_FRAME = 50.0


class TranscriptMismatchError(DecoderError):
    """A recording does not match its transcript."""


class AlignedToken(NamedTuple):
    """One word token, over the frames from `start` up to `stop`."""

    variant: Variant
    start: int
    stop: int


class Alignment(NamedTuple):
    """The result of a forced alignment.

    Attributes:
        tokens: The words on the best path, without silences.
        contexts: The context id of each frame. `StateTying.get_states` maps them to tied states.
        soft_counts: The expected count of each variant in the lattice.
        normalized_acoustic_cost: The sum over frames of the score of the transcript's best state minus that of the
            aligned state, divided by the number of speech frames.
    """

    tokens: list[AlignedToken]
    contexts: IntArray
    soft_counts: dict[Variant, float]
    normalized_acoustic_cost: float

    @property
    def pause_count(self) -> int:
        """The number of silences between tokens."""
        return sum(before.stop < after.start for before, after in pairwise(self.tokens))


@dataclass(frozen=True, eq=False)
class Transcript:
    """A compiled transcript. Its chains hold context ids, so it stays valid when states are retied."""

    lexicon: Lexicon
    graph: SearchGraph

    @classmethod
    def compile(
        cls, fst: WordFst, lexicon: Lexicon, tying: StateTying, filler: FillerPlacement = FillerPlacement.NOWHERE
    ) -> Transcript:
        """Build the search graph of `fst`. `lexicon` must have all its words."""
        variants = [variant for word in sorted(fst.words) for variant in lexicon.get_variants(word)]
        subset = Lexicon(tuple(variants if filler is FillerPlacement.NOWHERE else [*variants, FILLER]))
        graph = build_transcript_graph(fst, subset.ids_by_word, len(variants), filler)
        chains = build_context_chains(subset, tying)
        return cls(subset, SearchGraph.from_variant_graph(graph, chains, get_word_ids(subset)))

    def align(
        self, score: Callable[[IntArray], Frames], tying: StateTying, log_weights: Mapping[Variant, float]
    ) -> Alignment | None:
        """Find the best path through the transcript, and each variant's soft count.

        Args:
            score: Returns the log scores (frames, states) of the given tied states.
            tying: Maps the chains' contexts to tied states.
            log_weights: The pronunciation log weight of each variant.

        Returns:
            None if the recording is too short. Untranscribed speech has tokens of the variant `FILLER`, and no count.
        """
        contexts, variants = self.graph.chains.states, self.lexicon.variants
        states, columns = np.unique(tying.get_states(contexts), return_inverse=True)
        graph = self.graph.with_chains(self.graph.chains.with_states(columns))
        scores = score(states)
        pronunciation = [FILLER_LOG_WEIGHT if variant == FILLER else log_weights[variant] for variant in variants]
        weights = VariantWeights(np.array([*pronunciation, 0.0]), np.zeros(len(variants) + 1))
        beam = _BEAM if len(scores) <= WINDOW_FRAMES else _WINDOWED_BEAM

        def decode_window(window: SearchGraph, frames: slice) -> Lattice | None:
            return run_beam_search(
                window,
                weights,
                scores[frames],
                beam=beam,
                lattice_beam=_LATTICE_BEAM,
                max_arcs_per_frame=_MAX_ARCS_PER_FRAME,
            )

        tokens, positions, counts = [], np.zeros(len(scores), np.int32), np.zeros(len(variants))
        for window, frames in split_into_windows(graph, len(scores), decode_window):
            if (lattice := decode_window(window, frames)) is None:
                return None
            path = find_best_path(lattice.to_acceptor())
            positions[frames] = lattice.align_frames(path, scores[frames], graph.chains)
            for arc in path[lattice.variant[path] != SILENCE_ID]:
                start, stop = frames.start + lattice.frame[[lattice.source[arc], lattice.target[arc]]]
                tokens.append(AlignedToken(variants[lattice.variant[arc]], int(start), int(stop)))
            counts += compute_variant_posteriors(lattice, len(variants), beam=_LATTICE_BEAM)
        soft_counts = {variants[i]: count for i, count in enumerate(counts.tolist()) if count and variants[i] != FILLER}
        cost = _compute_normalized_cost(scores, columns[positions], tokens)
        return Alignment(tokens, contexts[positions], soft_counts, cost)


def build_transcript_network(words: Sequence[str], language: Language) -> WordFst:
    """Return the word sequences that a transcript allows: digit strings have all their verbalizations.

    Raises:
        DecoderError: If there are more than `MAX_WORDS` words, with each character of a digit string counted as one.
    """
    if sum(len(word) if is_numeric_literal(word) else 1 for word in words) > MAX_WORDS:
        raise DecoderError(f"the transcript is longer than the limit of {MAX_WORDS} words or digits")
    return language.build_transcript_fst(words)


def align_transcript(
    fst: WordFst, log_weights: Mapping[Variant, float], scores: Frames, tying: StateTying, filler: FillerPlacement
) -> Alignment:
    """Align `fst` with `scores` (frames, tied states), using the variants that are keys of `log_weights`.

    Raises:
        TranscriptMismatchError: If the recording is too short for the transcript.
    """
    transcript = Transcript.compile(fst, Lexicon(tuple(log_weights)), tying, filler)
    if alignment := transcript.align(lambda states: scores.take(states, axis=1), tying, log_weights):
        return alignment
    raise TranscriptMismatchError("the recording is too short for its transcript")


def _compute_normalized_cost(scores: FloatArray, columns: IntArray, tokens: list[AlignedToken]) -> float:
    cost = (scores.max(axis=1) - scores[np.arange(len(scores)), columns]).sum()
    return float(cost / (sum(token.stop - token.start for token in tokens) or len(scores)))
