"""The search over epsilon arcs and shared prefixes, against a plain Viterbi pass over the same graph without either."""

import numpy as np
import pytest

from decoder.graph.search_graph import SILENCE_ID, EpsilonArcs, HmmStateSequences, SearchGraph, VariantWeights
from decoder.lattice.acceptor import find_best_path
from decoder.search.beam import run_beam_search

HISTORY_COUNT, HUB_COUNT, VARIANT_COUNT, STATE_COUNT = 3, 3, 6, 4


def build_random_case(seed):
    """Hubs have word arcs to histories, and histories epsilon arcs to hubs. With so few states, prefixes coincide."""
    rng, node_count = np.random.default_rng(seed), HISTORY_COUNT + HUB_COUNT
    chains = [rng.integers(1, STATE_COUNT, rng.integers(2, 6)).tolist() for _ in range(VARIANT_COUNT)]
    arcs = [(node, node, SILENCE_ID) for node in range(HISTORY_COUNT)]
    arcs += [(rng.integers(node_count), rng.integers(HISTORY_COUNT), rng.integers(VARIANT_COUNT)) for _ in range(14)]
    source, target, variant = np.array(sorted(arcs), np.int32).T.copy()
    history, hub = np.nonzero(rng.random((HISTORY_COUNT, HUB_COUNT)) < 0.7)
    graph = SearchGraph(
        source=source,
        target=target,
        variant=variant,
        weight=np.where(variant == SILENCE_ID, -0.2, rng.normal(-1, 1, len(arcs))),
        final=np.append(-rng.random(HISTORY_COUNT), np.full(HUB_COUNT, -np.inf)),
        chains=HmmStateSequences.from_lists([*chains, [0, 0, 0]]),
        word=np.append(np.arange(VARIANT_COUNT), SILENCE_ID).astype(np.int32),
        epsilons=EpsilonArcs.from_columns(history, HISTORY_COUNT + hub, -2 * rng.random(len(hub)), node_count),
    )
    return graph, rng.normal(0, 1, (14, STATE_COUNT)).astype(np.float32)


def score_chain(chain, scores, max_step):
    """Return the best alignment of `chain` with all of `scores`. Its first and last states each take a frame."""
    best = [float(scores[0, chain[0]])] + [-np.inf] * (len(chain) - 1)
    for frame in scores[1:]:
        best = [max(best[max(i - max_step, 0) : i + 1]) + float(frame[state]) for i, state in enumerate(chain)]
    return best[-1]


def compute_best_score(graph, scores, max_step, pronunciation):
    chains, (first, epsilon_target, epsilon_weight) = graph.chains.to_lists(), graph.epsilons
    best = np.full((len(scores) + 1, len(graph.final)), -np.inf)
    best[0, 0] = 0
    for start in range(len(scores)):
        for node in range(HISTORY_COUNT):
            hubs = slice(first[node], first[node + 1])
            np.maximum.at(best[start], epsilon_target[hubs], best[start, node] + epsilon_weight[hubs])
        for source, target, variant, weight in zip(
            graph.source, graph.target, graph.variant, graph.weight, strict=True
        ):
            for end in range(start + 1, len(scores) + 1):
                score = weight + pronunciation[variant] + score_chain(chains[variant], scores[start:end], max_step)
                best[end, target] = max(best[end, target], best[start, source] + score)
    return (best[-1] + graph.final).max()


@pytest.mark.parametrize("max_step", [1, 2])
@pytest.mark.parametrize("seed", range(12))
def test_best_lattice_path_has_the_viterbi_score(seed, max_step):
    graph, scores = build_random_case(seed)
    pronunciation = np.array([0, -0.5, -np.inf, 0, -1, 0, 0])
    weights = VariantWeights(pronunciation, np.zeros(VARIANT_COUNT + 1))
    lattice = run_beam_search(graph, weights, scores, beam=np.inf, lattice_beam=3, subsampling_factor=max_step)
    acceptor = lattice.to_acceptor()
    expected = compute_best_score(graph, scores, max_step, pronunciation)
    assert acceptor.weight[find_best_path(acceptor)].sum() == pytest.approx(expected, abs=1e-4)
    assert 2 not in lattice.variant
