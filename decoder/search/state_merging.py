"""State-level combination of recognisers that share their tied states.

Each system's state occupation probabilities are weighted by its output probabilities and summed, and the sum is
decoded with Viterbi.
"""

from collections.abc import Sequence

import numpy as np

from decoder.graph.search_graph import SILENCE_ID, SearchGraph, VariantWeights
from decoder.lattice.acceptor import find_best_path, semiring_add
from decoder.runtime.arrays import FloatArray, IntArray
from decoder.runtime.jit import jit_compile
from decoder.search.beam import run_beam_search

_MIN_LOG_OCCUPATION = -100.0


def compute_log_occupation(
    graph: SearchGraph, weights: VariantWeights, scores: FloatArray, *, beam: float = np.inf
) -> FloatArray:
    """Return log L_j(t) of shape (frames, states): the posterior of tied state j at frame t, by forward-backward."""
    arcs = graph.source, graph.target, weights.compute_arc_weights(graph), *graph.spans, graph.chains.states
    return _run_forward_backward(scores, *arcs, graph.final, beam)


def merge_state_scores(
    occupations: Sequence[FloatArray], systems: Sequence[FloatArray], emphasis: float = 1.0
) -> FloatArray:
    """Return the log of the sum over systems of L_j(t) b_j(t)^emphasis, of shape (frames, states).

    The slides give no formula; this one is inferred. The output probability b distinguishes a state that matches the
    audio from one that the graph forces the path through.

    Args:
        occupations: Each system's log L, from `compute_log_occupation`.
        systems: Each system's log b.
        emphasis: The exponent of b.
    """
    pairs = zip(occupations, systems, strict=True)
    terms = [np.maximum(occupation, _MIN_LOG_OCCUPATION) + emphasis * scores for occupation, scores in pairs]
    return np.logaddexp.reduce(terms, dtype=np.float32)


def decode_word_ids(graph: SearchGraph, scores: FloatArray) -> list[int]:
    """Return the word ids on the best path through merged `scores`, which already include the variants' weights."""
    weights = VariantWeights(*np.zeros((2, len(graph.word))))
    lattice = run_beam_search(graph, weights, scores, beam=-2 * _MIN_LOG_OCCUPATION, lattice_beam=0.0)
    word_ids = lattice.word[find_best_path(lattice.to_acceptor())].tolist() if lattice else []
    return [word_id for word_id in word_ids if word_id != SILENCE_ID]


@jit_compile
def _run_forward_backward(
    scores: FloatArray,
    source: IntArray,
    target: IntArray,
    weight: FloatArray,
    begin: IntArray,
    end: IntArray,
    states: IntArray,
    final: FloatArray,
    beam: float,
) -> FloatArray:
    frame_count, last_token = len(scores), np.cumsum(end - begin) - 1
    first_token = last_token + 1 - (end - begin)
    alpha = np.full((frame_count + 1, last_token[-1] + 1), -np.inf)
    node_alpha = np.full(len(final), -np.inf)
    node_alpha[0] = 0.0
    for frame in range(frame_count):
        next_alpha, cutoff = np.full(len(final), -np.inf), alpha[frame].max() - beam
        for arc in range(len(source)):
            incoming = node_alpha[source[arc]] + weight[arc]
            for token in range(first_token[arc], last_token[arc] + 1):
                if max(incoming, alpha[frame, token]) > cutoff:
                    emission = scores[frame, states[begin[arc] + token - first_token[arc]]]
                    alpha[frame + 1, token] = semiring_add(incoming, alpha[frame, token], True) + emission
                incoming = alpha[frame, token]
            next_alpha[target[arc]] = semiring_add(next_alpha[target[arc]], alpha[frame + 1, last_token[arc]], True)
        node_alpha = next_alpha
    total = -np.inf
    for score in node_alpha + final:
        total = semiring_add(total, score, True)

    occupation = np.full(scores.shape, -np.inf)
    # `token_beta` is the backward score of a token at the next frame, including its emission.
    token_beta, node_beta = np.full(last_token[-1] + 1, -np.inf), final.copy()
    for frame in range(frame_count - 1 if total > -np.inf else -1, -1, -1):
        new_beta = np.full(len(final), -np.inf)
        for arc in range(len(source)):
            for token in range(first_token[arc], last_token[arc] + 1):
                if alpha[frame + 1, token] == -np.inf:
                    token_beta[token] = -np.inf
                    continue
                state = states[begin[arc] + token - first_token[arc]]
                successor = token_beta[token + 1] if token < last_token[arc] else node_beta[target[arc]]
                beta = semiring_add(token_beta[token], successor, True)
                log_posterior = alpha[frame + 1, token] + beta - total
                occupation[frame, state] = semiring_add(occupation[frame, state], log_posterior, True)
                token_beta[token] = beta + scores[frame, state]
            outgoing = weight[arc] + token_beta[first_token[arc]]
            new_beta[source[arc]] = semiring_add(new_beta[source[arc]], outgoing, True)
        node_beta = new_beta
    return occupation
