import numpy as np
import pytest

from lexicon import (
    Count,
    Lexicon,
    PauseCounts,
    Rule,
    Variant,
    compute_variant_log_weights,
    estimate_pause_probability,
    estimate_variant_probabilities,
)
from lexicon.estimation import compute_observed_entropy

THREE, TREE, FREE = (Variant("three", (onset, "R", "IY")) for onset in ("TH", "T", "F"))
TWO = Variant("two", ("T", "UW"))
LEXICON = Lexicon((THREE, TREE, FREE, TWO), (Count(THREE, 90), Count(TREE, 10)))


def test_smoothing_adds_the_priors_to_the_counts():
    assert estimate_variant_probabilities(LEXICON) == pytest.approx([91 / 103, 11 / 103, 1 / 103, 1])
    assert estimate_variant_probabilities(LEXICON, smoothing=0) == pytest.approx([0.9, 0.1, 0, 1])


def test_speaker_backs_off_to_group_and_group_to_global():
    lexicon = LEXICON.with_counts([Count(TREE, 10, "sean", "irish"), Count(THREE, 1, "aoife", "irish")])

    def estimate_tree(**owner):
        return estimate_variant_probabilities(lexicon, **owner)[1]

    assert (
        estimate_tree(speaker="sean") > estimate_tree(group="irish") > estimate_tree(speaker="aoife") > estimate_tree()
    )
    assert estimate_tree(speaker="stranger", group="irish") == estimate_tree(group="irish")
    assert estimate_tree(speaker="stranger", group="strangers") == estimate_tree()


def test_ten_observations_outweigh_the_backoff_and_one_does_not():
    assert estimate_variant_probabilities(LEXICON.with_counts([Count(FREE, 10, "x")]), speaker="x")[2] > 0.7
    assert estimate_variant_probabilities(LEXICON.with_counts([Count(FREE, 1, "x")]), speaker="x")[0] > 0.7


def test_inferred_counts_affect_only_their_speaker():
    lexicon = LEXICON.with_counts([Count(FREE, 2, "x", "g", inferred=True)])
    assert estimate_variant_probabilities(lexicon, group="g") == pytest.approx(estimate_variant_probabilities(LEXICON))
    assert estimate_variant_probabilities(lexicon, speaker="x")[2] > 0.3


def test_pause_probability_backs_off():
    lexicon = LEXICON.with_counts([], [PauseCounts(100, 1000), PauseCounts(19, 20, "slow")])
    assert estimate_pause_probability(lexicon) == pytest.approx(0.12, abs=0.01)
    assert estimate_pause_probability(lexicon, speaker="slow") == pytest.approx(0.81, abs=0.01)


@pytest.mark.parametrize(
    ("rule", "options", "weights"),
    [
        (Rule.R0, {}, [1, 0, 0, 1]),
        (Rule.R1, {}, [1, 1, 1, 1]),
        (Rule.R2, {"prune": 0.1}, [0.2, 0.75, 0.05, 1]),
        (Rule.R3, {"prune": 0.1}, [0.2, 0.75, 0, 1]),
        (Rule.R3, {"prune": 0}, [0.2, 0.75, 0.05, 1]),
        (Rule.R3, {"prune": 0.1, "max_normalize": True}, [0.2 / 0.75, 1, 0, 1]),
    ],
)
def test_variant_weights_of_each_rule(rule, options, weights):
    assert np.exp(
        compute_variant_log_weights(rule, LEXICON, np.array([0.2, 0.75, 0.05, 1]), **options)
    ) == pytest.approx(weights)


def test_entropy_is_per_token():
    assert (
        compute_observed_entropy(Lexicon(LEXICON.variants, (Count(THREE, 5), Count(TREE, 5), Count(TWO, 30)))) == 0.25
    )
