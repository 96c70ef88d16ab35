"""The front ends, on signals with analytically known results."""

import numpy as np
import pytest
from scipy import linalg, signal

from corpora import SAMPLE_RATE, Audio
from decoder import Recognizer, evaluate, train
from decoder.features import allpole, auditory
from decoder.features.front_ends import FRONT_ENDS
from decoder.features.logmel import compute_log_mel


def apply_resonators(source, formants, bandwidth=80):
    radius = np.exp(-np.pi * bandwidth / SAMPLE_RATE)
    for frequency in formants:
        source = signal.lfilter([1], [1, -2 * radius * np.cos(2 * np.pi * frequency / SAMPLE_RATE), radius**2], source)
    return source / source.std()


def synthesize_vowel(seconds, formants=(500, 1500, 2500)):
    return apply_resonators((np.arange(round(seconds * SAMPLE_RATE)) % 133 == 0).astype(float), formants)


def test_gammatone_passes_its_frequency_and_rejects_the_octave():
    time = np.arange(4000) / SAMPLE_RATE
    gains = [
        auditory.apply_gammatone(np.sin(2 * np.pi * frequency * time).astype("f"), 2000.0)[2000:].std()
        for frequency in (2000, 4000)
    ]
    assert gains[0] == pytest.approx(0.5**0.5, rel=0.01)
    assert gains[1] < 1e-3


def test_firing_rate_rests_in_silence_and_adapts_to_a_tone():
    tone = 0.02 * np.sin(2 * np.pi * 1838 * np.arange(4800) / SAMPLE_RATE)
    output = auditory.cochleagram(np.concatenate([np.zeros(1600), tone]).astype("f"))
    assert output.rate[:50] == pytest.approx(auditory.RESTING_RATE, rel=1e-3)
    assert not output.alsd[:50].any()
    rate = output.rate[:, np.abs(auditory.CHANNEL_FREQUENCIES - 1838).argmin()]
    assert rate[50:70].max() > 2 * rate[-1] > 4 * auditory.RESTING_RATE


def test_synchrony_matches_its_formula():
    """At 500 Hz a period is 32 samples exactly, so the reference needs no interpolation."""
    firing = auditory.compute_firing_rate(auditory.apply_gammatone(auditory.at_level(synthesize_vowel(0.2)), 500.0))
    delayed = np.concatenate([np.full(32, auditory.RESTING_RATE), firing[:-32]])

    def compute_envelope(values):
        return signal.lfilter([1 - np.exp(-0.5)], [1, -np.exp(-0.5)], np.abs(values).reshape(-1, 32).mean(axis=1))

    ratio = (compute_envelope(firing + delayed) - 2.1 * auditory.RESTING_RATE) / (
        compute_envelope(firing - 0.999**32 * delayed) + 0.01 * auditory.RESTING_RATE
    )
    assert auditory.compute_synchrony(firing, 6)[30:] == pytest.approx(4 * np.arctan(ratio / 4)[30:], rel=1e-3)


def test_alsd_peaks_at_the_formants_and_has_fewer_false_peaks_than_gsd():
    output = auditory.cochleagram(auditory.at_level(signal.lfilter([1, -0.95], 1, synthesize_vowel(0.3)), 0.01))
    alsd, gsd = (
        auditory.CHANNEL_FREQUENCIES[signal.find_peaks(detector[50:].mean(axis=0), 0.1)[0]]
        for detector in (output.alsd, output.gsd)
    )
    assert alsd == pytest.approx([500, 1500, 2500], rel=0.06)
    assert len(gsd) >= len(alsd)


def test_band_power_matches_gammatone_output():
    samples = np.random.default_rng(0).normal(size=3210).astype("f")
    filtered = np.array(
        [auditory.apply_gammatone(samples, frequency)[:3200] for frequency in auditory.CHANNEL_FREQUENCIES]
    )
    expected = (filtered**2).reshape(len(filtered), -1, auditory.HOP_SAMPLES).mean(axis=2).T
    assert auditory.compute_band_power(samples) == pytest.approx(expected, rel=1e-3)


def test_linear_prediction_recovers_known_poles():
    poles = np.array([0.95 * np.exp(0.4j), 0.9 * np.exp(1.9j)])
    poles = np.append(poles, poles.conj())
    power = 3 * np.abs(signal.freqz(1, np.poly(poles), (np.arange(512) + 0.5) * np.pi / 512)[1]) ** 2
    predictor = np.empty(5)
    assert allpole.solve_levinson(allpole.compute_autocorrelation(power, 4), predictor) == pytest.approx(3, rel=1e-4)
    assert np.sort(np.roots(predictor)) == pytest.approx(np.sort(poles), abs=1e-4)
    cepstrum = [np.log(3), *((poles**n).sum().real / n for n in range(1, 5))]
    assert allpole.compute_all_pole_cepstra(power, 4) == pytest.approx(cepstrum, abs=1e-4)


@pytest.mark.parametrize("order", [1, 2, 7, 12])
def test_levinson_solves_the_normal_equations(order):
    lags = allpole.compute_autocorrelation(np.random.default_rng(order).uniform(0.1, 1, 40), order)
    predictor = np.empty(order + 1)
    allpole.solve_levinson(lags, predictor)
    assert predictor[1:] == pytest.approx(-linalg.solve_toeplitz(lags[:-1], lags[1:]), abs=1e-6)


def test_trajectory_cepstra_are_time_reversal_invariant_and_fdlp_is_not():
    early = 0.1 + np.exp(-((np.arange(2 * allpole.TRAJECTORY_CONTEXT_FRAMES + 1) - 6.0) ** 2))
    assert allpole.compute_trajectory_cepstra(early) == pytest.approx(
        allpole.compute_trajectory_cepstra(early[::-1]), abs=1e-4
    )
    assert allpole.compute_envelope_cepstra(early)[1] > 0.1 > -0.1 > allpole.compute_envelope_cepstra(early[::-1])[1]


@pytest.mark.parametrize("name", FRONT_ENDS)
def test_features_are_finite_even_in_silence(name):
    for samples in (synthesize_vowel(0.2), np.zeros(800)):
        features = FRONT_ENDS[name].compute(mel := compute_log_mel(Audio(samples.astype("f"))))
        assert features.shape == (len(mel), len(FRONT_ENDS[name].build_initial_projection()))
        assert np.isfinite(features).all()


@pytest.mark.slow
@pytest.mark.usefixtures("few_tuning_trials")
def test_model_records_its_front_end(toy_manifest, toy_test_manifest, tmp_path):
    train([toy_manifest], tmp_path / "m", scorers=["gmm"], features="FDLP")
    recognizer = Recognizer(model=tmp_path / "m", reject=False)
    assert recognizer.model.scorer("gmm").front_end_name == "fdlp"
    assert evaluate(toy_test_manifest, recognizer).digit_error < 5
