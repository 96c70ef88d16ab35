import numpy as np
import pytest

from decoder.training.regression import CandidateSet, fit_log_linear, fit_phone_factors


def test_phone_factors_recover_those_that_generated_the_states():
    rng = np.random.default_rng(0)
    phone_of_state, expected = np.repeat([0, 1], 5), np.array([[1.5, 0.3], [0.3, 1.5]])
    scores = rng.standard_normal((2, 8000, 10)).astype(np.float32)
    logits = np.einsum("kfs,ks->fs", scores, expected[:, phone_of_state])
    states = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    assert fit_phone_factors(scores, states, phone_of_state) == pytest.approx(expected, abs=0.1)


def test_outlier_odds_resist_mislabelled_sets():
    """A margin of 1 is correct in 88% of the sets, so the coefficient is the log odds, 1.99."""

    def build_sets(margin, correct_index, count):
        return [CandidateSet(np.array([[margin], [0.0]]), np.zeros(2), correct_index)] * count

    def fit_coefficient(candidate_sets, outlier_odds):
        return fit_log_linear(candidate_sets, np.ones(1), np.zeros(1), outlier_odds).item()

    clean, mislabelled = build_sets(1.0, 0, 88) + build_sets(1.0, 1, 12), build_sets(20.0, 1, 2)
    assert fit_coefficient(clean, 0.0) == pytest.approx(np.log(88 / 12), abs=1e-3)
    assert fit_coefficient(clean + mislabelled, 0.0) == pytest.approx(0.1025, abs=1e-3)
    # The optimum of 88 log(p + 0.02) + 12 log(1.02 - p).
    posterior = 0.88 * 1.02 - 0.12 * 0.02
    assert fit_coefficient(clean + mislabelled, 0.02) == pytest.approx(np.log(posterior / (1 - posterior)), abs=1e-3)
