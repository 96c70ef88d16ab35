"""System combination: ROVER voting, and merging of state occupation probabilities."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpora.labels import TimedWord
from decoder.graph.search_graph import HmmStateSequences, SearchGraph, VariantWeights
from decoder.lattice.rover import combine_hypotheses
from decoder.search.state_merging import compute_log_occupation, decode_word_ids, merge_state_scores
from decoder.training.weak import compare_weak_recognizers

GRAPH = SearchGraph.build_loop(HmmStateSequences.from_lists([[1, 2], [3, 1], [0]]), np.arange(2))
WEIGHTS = VariantWeights(np.array([-0.3, -1.0, 0.0]), np.array([-0.5, -0.2, -0.1]))


def build_words(text, confidence=1.0, start=0.0):
    words = enumerate(text.split())
    return [TimedWord(word, start + 0.3 * index, start + 0.3 * (index + 1), confidence) for index, word in words]


def combine_texts(*systems, **options):
    hypotheses = [system if isinstance(system, list) else build_words(system) for system in systems]
    return " ".join(word.word for word in combine_hypotheses(hypotheses, **options))


def test_rover_corrects_one_error_in_each_system():
    assert combine_texts("one nine three four", "one two four", "one two three eight four") == "one two three four"


def test_rover_breaks_ties_by_system_order_or_confidence():
    assert combine_texts(build_words("five", 0.2), build_words("nine", 0.9)) == "five"
    assert combine_texts(build_words("five", 0.2), build_words("nine", 0.9), vote_weight=0.5) == "nine"


def test_rover_does_not_align_distant_words():
    assert combine_texts(build_words("one"), build_words("one", start=60), "") == ""


@given(*[st.lists(st.sampled_from("abc"), max_size=6).map(" ".join)] * 2)
def test_rover_majority_wins(majority, other):
    assert combine_texts(majority, majority, other) == majority


def test_rover_command_parses_ctm_dialects(run_cli, tmp_path):
    texts = [
        "\ufeff;; a comment\nr A 0.5 0.3 two\nr A 0.1 0.3 ONE\n",
        "r 1 0,1 0,3 one 0,9\r\n\r\nr 1 0.5 0.3 ten NA\r\n",
        "r\t1\t0.5\t0.3\ttwo",
    ]
    for name, text in zip("abc", texts, strict=True):
        (tmp_path / name).write_text(text, encoding="utf-8")
    expected = "r 1 0.10 0.30 ONE 0.67\nr 1 0.50 0.30 two 0.67\n"
    assert run_cli("rover", *(tmp_path / name for name in "abc"))[:2] == (0, expected)
    for text, message in (("r 1 0 1 one\nr 1 soon 1 two", "c:2: expected"), ("other 1 0 1 one", "shares no recording")):
        (tmp_path / "c").write_text(text)
        status, _, errors = run_cli("rover", *(tmp_path / name for name in "abc"))
        assert status == 1
        assert message in errors


@pytest.mark.parametrize("seed", range(5))
def test_occupation_matches_path_enumeration(seed):
    scores = np.random.default_rng(seed).normal(size=(5, 4))
    chains, expected = GRAPH.chains.to_lists(), np.zeros_like(scores)
    for count in range(1, 6):
        for variants in itertools.product(range(3), repeat=count):
            states = [state for variant in variants for state in chains[variant]]
            for transitions in itertools.combinations(range(1, 5), len(states) - 1):
                path = np.arange(5), np.repeat(states, np.diff([0, *transitions, 5]))
                expected[path] += np.exp(scores[path].sum() + sum(WEIGHTS)[list(variants)].sum())
    assert np.exp(compute_log_occupation(GRAPH, WEIGHTS, scores)) == pytest.approx(expected / expected[0].sum())


def test_output_probability_weighting_favors_the_best_matching_system():
    matching, mismatched = (np.log(np.eye(4)[[a, a, b, b]] + 1e-3) for a, b in ((1, 2), (3, 1)))
    systems = [matching, mismatched - 5, mismatched - 5]
    occupations = [compute_log_occupation(GRAPH, WEIGHTS, scores) for scores in systems]
    assert [decode_word_ids(GRAPH, merge_state_scores(occupations, systems, emphasis)) for emphasis in (0, 1)] == [
        [1],
        [0],
    ]


def test_weak_recognizers_are_trained_and_merged(toy_model, toy_manifest, toy_test_manifest):
    evaluations = compare_weak_recognizers([toy_manifest], [toy_test_manifest], model=toy_model)
    errors = {name: evaluation.word_error for name, [evaluation] in evaluations.items()}
    assert len(errors) == 9
    assert max(errors[name] for name in ("ROVER", "merged with output probability", "two Gaussians")) < 10
