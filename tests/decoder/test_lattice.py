"""Acceptor algorithms, checked against networkx's enumeration of paths."""

from collections import defaultdict
from itertools import groupby

import networkx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from decoder.evaluation.scoring import count_edit_errors
from decoder.lattice.acceptor import EPSILON, Acceptor, compute_arc_posteriors, find_best_path, find_n_best
from decoder.lattice.determinize import determinize
from decoder.lattice.oracle import compute_oracle_distance

NODE_COUNT = 6


def build_acceptor(arcs, node_count=NODE_COUNT):
    source, target, label, weight = zip(*sorted(arcs), strict=True)
    final = np.where(np.arange(node_count) == node_count - 1, 0.0, -np.inf)
    return Acceptor(*(np.array(column, np.int32) for column in (source, target, label)), np.array(weight), final)


spans = st.lists(st.integers(0, NODE_COUNT - 1), min_size=2, max_size=2, unique=True).map(sorted)
arcs = st.tuples(spans, st.integers(-1, 2), st.floats(-5, 5)).map(lambda arc: (*arc[0], *arc[1:]))
acceptors = st.lists(arcs, max_size=14).map(lambda extra: build_acceptor([(0, NODE_COUNT - 1, 0, -1.0), *extra]))


def get_labels(acceptor, arcs):
    return tuple(label for label in acceptor.label[arcs].tolist() if label != EPSILON)


def iter_paths(acceptor):
    graph = networkx.MultiDiGraph()
    graph.add_edges_from(
        (int(s), int(t), arc, {}) for arc, (s, t) in enumerate(zip(acceptor.source, acceptor.target, strict=True))
    )
    for path in networkx.all_simple_edge_paths(graph, 0, NODE_COUNT - 1):
        path_arcs = [arc for *_, arc in path]
        yield path_arcs, get_labels(acceptor, path_arcs), acceptor.weight[path_arcs].sum()


@given(acceptors, st.booleans())
def test_determinization_gives_each_sequence_one_path(acceptor, log_semiring):
    scores = defaultdict(list)
    for _, labels, score in iter_paths(acceptor):
        scores[labels].append(score)
    result = determinize(acceptor, log_semiring=log_semiring, beam=np.inf)
    n_best = [(get_labels(result, arcs), score) for score, arcs in find_n_best(result, 10_000)]
    assert len({*zip(result.source.tolist(), result.label.tolist(), strict=True)}) == len(result.source)
    assert len(n_best) == len(scores)
    assert dict(n_best) == pytest.approx(
        {key: np.logaddexp.reduce(terms) if log_semiring else max(terms) for key, terms in scores.items()}, abs=1e-3
    )


@given(acceptors, st.sampled_from([EPSILON, 0]))
def test_n_best_returns_the_best_paths_of_distinct_sequences(acceptor, collapsed_label):
    def collapse_runs(labels):
        return tuple(item for label, run in groupby(labels) for item in ([label] if label == collapsed_label else run))

    best = defaultdict(lambda: -np.inf)
    for _, labels, score in iter_paths(acceptor):
        best[collapse_runs(labels)] = max(best[collapse_runs(labels)], score)
    n_best = find_n_best(acceptor, 5, collapsed_label=collapsed_label)
    assert [score for score, _ in n_best] == pytest.approx(sorted(best.values(), reverse=True)[:5], abs=1e-6)
    assert len({collapse_runs(get_labels(acceptor, arcs)) for _, arcs in n_best}) == len(n_best)
    for score, arcs in n_best:
        assert (acceptor.weight[arcs].sum(), best[collapse_runs(get_labels(acceptor, arcs))]) == pytest.approx(
            (score,) * 2, abs=1e-6
        )


@given(acceptors)
def test_best_path_and_arc_posteriors(acceptor):
    all_paths = list(iter_paths(acceptor))
    ranked = sorted((score for *_, score in all_paths), reverse=True)
    assert acceptor.weight[find_best_path(acceptor)].sum() == pytest.approx(ranked[0])
    expected = np.zeros(len(acceptor.source))
    for path_arcs, _, score in all_paths:
        expected[path_arcs] += np.exp(score - np.logaddexp.reduce(ranked))
    assert compute_arc_posteriors(acceptor)[0] == pytest.approx(expected)


@given(acceptors, st.lists(st.integers(0, 3), min_size=1, max_size=6))
def test_oracle_distance_is_the_minimum_over_paths(acceptor, reference):
    expected = min(count_edit_errors(reference, labels).errors for _, labels, _ in iter_paths(acceptor))
    assert compute_oracle_distance(acceptor, np.array(reference)) == expected


def test_exponential_determinization_is_pruned_and_keeps_the_best_path():
    rng = np.random.default_rng(0)
    steps = [
        (node, node + length, label)
        for node in range(60)
        for length in (1, 2, 3)
        for label in range(3)
        if node + length <= 60
    ]
    acceptor = build_acceptor([(*step, rng.normal(0, 0.1)) for step in steps], node_count=61)
    result = determinize(acceptor, log_semiring=False, beam=np.inf)
    assert len(result.final) < 6000
    assert find_n_best(result, 1)[0][0] == pytest.approx(find_n_best(acceptor, 1)[0][0], abs=1e-2)
