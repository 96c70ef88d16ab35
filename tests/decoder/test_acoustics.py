import kaldi_native_fbank as knf
import numpy as np
import pytest

from corpora import SAMPLE_RATE, Audio
from decoder.acoustic.gmm import ACOUSTIC_SCALE, GmmScorer, Mixture
from decoder.acoustic.tying import WORD_BOUNDARY, StateTying
from decoder.features.logmel import (
    BIN_FREQUENCIES,
    MEL_BIN_COUNT,
    PADDING_FRAMES,
    build_fbank_options,
    compute_log_mel,
    to_relative_log,
)
from decoder.features.segment_features import SegmentFeatures
from decoder.training.mixtures import estimate_lda_mllt, fit_mixture
from decoder.training.regression import CandidateSet, fit_log_linear
from decoder.training.tree import build_state_tying


def test_features_are_deterministic_and_gain_invariant():
    samples = np.random.default_rng(0).normal(0, 0.1, SAMPLE_RATE).astype(np.float32)
    mel = compute_log_mel(Audio(samples))
    assert mel.shape == (100 + 2 * PADDING_FRAMES, MEL_BIN_COUNT)
    assert mel.tobytes() == compute_log_mel(Audio(samples.copy())).tobytes()
    assert compute_log_mel(Audio(samples * np.float32(1e-3))) == pytest.approx(mel, abs=1e-3)


@pytest.mark.parametrize("length", [81, 399, 4000, 90_079, 90_080])
def test_features_match_kaldi_native_fbank(length):
    samples = np.random.default_rng(length).normal(0, 0.1, length).astype(np.float32)
    fbank = knf.OnlineFbank(build_fbank_options())
    fbank.accept_waveform(SAMPLE_RATE, memoryview(samples))
    fbank.input_finished()
    power = np.array([fbank.get_frame(frame) for frame in range(fbank.num_frames_ready)])
    assert np.allclose(
        compute_log_mel(Audio(samples))[PADDING_FRAMES:-PADDING_FRAMES], to_relative_log(power), atol=1e-3
    )


@pytest.mark.parametrize("frequency", [300, 1500, 6100])
def test_tone_peaks_at_its_frame_and_mel_bin(frequency):
    time = np.arange(SAMPLE_RATE) / SAMPLE_RATE
    mel = compute_log_mel(
        Audio.from_samples(np.sin(2 * np.pi * frequency * time) * np.exp(-(((time - 0.405) / 0.02) ** 2)), SAMPLE_RATE)
    )
    frame, band = np.unravel_index(mel.argmax(), mel.shape)
    assert (
        SegmentFeatures("", 1.0, np.zeros((100 + 2 * PADDING_FRAMES, MEL_BIN_COUNT))).frame_to_time(frame),
        band,
    ) == (
        0.4,
        np.abs(BIN_FREQUENCIES - frequency).argmin(),
    )


def test_gmm_scores_match_the_reference_formula():
    rng = np.random.default_rng(0)
    component_counts = np.array([2, 1, 3])
    mixture = Mixture(np.log([0.3, 0.7, 1, 0.2, 0.3, 0.5]), rng.normal(size=(6, 4)), rng.uniform(0.5, 2, (6, 4)))
    frames = rng.normal(size=(300, 4)).astype(np.float32)
    distances = (frames[:, None] - mixture.means) ** 2 / mixture.variances + np.log(2 * np.pi * mixture.variances)
    densities = mixture.log_weights - 0.5 * distances.sum(axis=2)
    expected = ACOUSTIC_SCALE * np.column_stack([part.max(axis=1) for part in np.split(densities, [2, 3], axis=1)])
    scorer = GmmScorer(np.eye(4), mixture, component_counts)
    assert scorer.compute_state_scores(frames) == pytest.approx(expected, abs=1e-4)
    assert scorer.compute_state_scores(frames, np.array([0, 2])) == pytest.approx(expected[:, [0, 2]], abs=1e-4)


def test_em_recovers_known_mixture_parameters():
    rng = np.random.default_rng(0)
    frames = np.concatenate([rng.normal(-3, 1, (3000, 8)), rng.normal(3, 0.5, (1000, 8))]).astype(np.float32)
    mixture = fit_mixture(frames, 2, np.ones(8), rng)
    order = mixture.means[:, 0].argsort()
    assert np.exp(mixture.log_weights[order]) == pytest.approx([0.75, 0.25], abs=0.02)
    assert mixture.means[order].mean(axis=1) == pytest.approx([-3, 3], abs=0.1)
    assert mixture.variances[order].mean(axis=1) == pytest.approx([1, 0.25], abs=0.1)


def test_lda_finds_the_discriminant_direction():
    rng = np.random.default_rng(0)
    classes = [rng.normal([0, center, 0], [10, 1, 5], (2000, 3)) for center in (-2, 2)]
    assert np.abs(estimate_lda_mllt(classes, 1)[:, 0]) == pytest.approx([0, 1, 0], abs=0.05)


def test_tree_splits_on_the_informative_context():
    tying = StateTying.from_monophones(("a", "b", "c"))
    a, b, c = (tying.phone_ids[phone] for phone in "abc")
    contexts = [(a, left, right, 0) for left in (WORD_BOUNDARY, b, c) for right in (b, c)]
    means = np.array([5.0 * (left == b) for _, left, _, _ in contexts])
    moments = 1000 * np.column_stack([means, means**2 + 1, np.ones(len(contexts))])
    table = build_state_tying(
        tying, np.ravel_multi_index(np.transpose(contexts), tying.table.shape), moments, tying.state_count + 1
    ).table
    assert table[a, b, b, 0] == table[a, b, c, 0] != table[a, c, b, 0] == table[a, WORD_BOUNDARY, c, 0]
    assert table.max() == tying.state_count


def test_log_linear_fit_recovers_known_coefficients():
    rng = np.random.default_rng(0)
    features, offsets = rng.normal(size=(3000, 4, 3)), rng.normal(size=(3000, 4))
    correct_indices = (features @ [2, -1, 0.5] + offsets + rng.gumbel(size=offsets.shape)).argmax(axis=1)
    candidate_sets = list(map(CandidateSet, features, offsets, correct_indices, strict=True))
    assert fit_log_linear(candidate_sets, np.zeros(3), np.full(3, 0.1)) == pytest.approx([2, -1, 0.5], abs=0.15)
