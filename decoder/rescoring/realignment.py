"""Acoustic rescoring of another decoder's lattice, whose word boundaries differ from those of the model's scorers."""

from dataclasses import replace

import numpy as np

from decoder.acoustic.tying import SILENCE_STATE
from decoder.features.logmel import FRAME_SHIFT
from decoder.graph.decoding_graph import DecodingGraph
from decoder.graph.search_graph import SILENCE_ID
from decoder.lattice.arc_viterbi import init_backward_viterbi, step_backward_viterbi
from decoder.lattice.timed import TimedLattice, compute_normalized_costs
from decoder.model.combination import ScorerCombination
from decoder.recognition.scores import ScoreCache
from decoder.rescoring.binding import isolate_final_node
from decoder.runtime.arrays import FloatArray, IntArray
from decoder.runtime.errors import DecoderError
from decoder.runtime.jit import jit_compile

_SHORT_ARC_PENALTY = 20.0
"""The cost, relative to the best states, of an arc with too few frames for its variant's HMM."""
_MAX_OVERRUN = 1.0
"""How far, in seconds, a lattice may extend past the end of its recording."""


def add_acoustic_scores(
    timed: TimedLattice, score_cache: ScoreCache, combination: ScorerCombination, graph: DecodingGraph, name: str
) -> TimedLattice:
    """Add the score of `combination` to each arc, and recompute the normalized acoustic costs from that score.

    Raises:
        DecoderError: If the lattice, called `name` in the message, has zero duration or is longer than the audio.
    """
    features, lattice_end = score_cache.features, timed.starts[-1]
    audio_end = features.offset + features.duration
    if not 0 < lattice_end < audio_end + _MAX_OVERRUN:
        durations = f"the lattice lasts {lattice_end:.2f} s, but {features.name} lasts {features.duration:.2f} s"
        raise DecoderError(f"{name}: {durations}")
    scores = score_cache.get_search_scores(combination, graph.tying)
    factor, best = scores.subsampling_factor, scores.cumulative_best
    # Take the first of the frames that share a time, so that an utterance-initial word includes the padding.
    frames = np.searchsorted(features.times[: len(features.mel)], timed.starts - FRAME_SHIFT / 2)
    output_frames = np.minimum((frames + factor // 2) // factor, len(scores.total))
    output_frames[timed.starts >= lattice_end] = len(scores.total)
    lattice = replace(timed.lattice, frame=output_frames * factor, subsampling_factor=factor)
    arcs = np.column_stack([lattice.variant, output_frames[lattice.source], output_frames[lattice.target]])
    segments, segment_ids = np.unique(arcs, axis=0, return_inverse=True)
    variant, start, stop = np.ascontiguousarray(segments.T)
    values = score_padded_segments(scores.total, variant, start, stop, *graph.open_vocabulary_graph.chains, factor)
    values = np.where(np.isfinite(values), values, best[stop] - best[start] - _SHORT_ARC_PENALTY)
    acoustic = {combination.key: values[segment_ids.ravel()]}
    costs = compute_normalized_costs(replace(lattice, acoustic=acoustic), best)
    lattice = replace(lattice, frame=isolate_final_node(lattice.frame, factor), acoustic=lattice.acoustic | acoustic)
    return TimedLattice(lattice, np.minimum(timed.starts, audio_end), np.minimum(timed.ends, audio_end), costs)


@jit_compile
def score_padded_segments(
    scores: FloatArray,
    variant: IntArray,
    start: IntArray,
    stop: IntArray,
    begin: IntArray,
    end: IntArray,
    states: IntArray,
    subsampling_factor: int,
) -> FloatArray:
    """Return the Viterbi score of each `variant` on output frames `start:stop`, with optional silence at both ends.

    `scores` has the shape (output frames, states). `begin`, `end` and `states` are the fields of `HmmStateSequences`.
    """
    result = np.empty(len(variant))
    suffix_scores = np.empty((end - begin).max() + 1)
    for arc in range(len(variant)):
        chain = states[begin[variant[arc]] : end[variant[arc]]]
        init_backward_viterbi(suffix_scores, len(chain))
        silence, best = 0.0, -np.inf
        for frame in range(stop[arc] - 1, start[arc] - 1, -1):
            suffix_scores[len(chain)] = silence
            step_backward_viterbi(suffix_scores, chain, scores[frame], subsampling_factor, -1e30)
            silence += scores[frame, SILENCE_STATE]
            best = max(best + scores[frame, SILENCE_STATE], suffix_scores[0])
        result[arc] = silence if variant[arc] == SILENCE_ID else best
    return result
