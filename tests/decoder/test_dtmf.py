from itertools import product

import numpy as np
import pytest

from corpora import SAMPLE_RATE, Audio, read_audio, read_corpus
from decoder.features.dtmf import DTMF_KEYS, EchoFilter, detect_dtmf
from tests.recordings import add_echo, build_call, encode_wav, synthesize_dtmf


def detect_keys(samples):
    echo_filter = EchoFilter()
    return "".join(event.key for event in detect_dtmf(Audio(samples)) if not echo_filter.is_echo(event))


@pytest.mark.parametrize("codec", ["ULAW", "ALAW"])
def test_presses_within_q24_limits_are_detected(codec):
    cases = product((-8, -28), (-8, 0, 4), product((-0.015, 0.015), repeat=2))
    for seed, (level, twist, detuning) in enumerate(cases):
        samples = synthesize_dtmf(DTMF_KEYS + "1100", level=level, twist=twist, detuning=detuning, rate=8000, seed=seed)
        samples += np.random.default_rng(seed).normal(0, 10 ** ((level - 6.15 - 15) / 20), len(samples))
        keys = detect_keys(read_audio(encode_wav(samples, 8000, codec)).samples)
        assert keys == DTMF_KEYS + "1100", (level, twist, detuning)


@pytest.mark.parametrize(
    "fault",
    [
        {"duration": 0.02},
        {"detuning": (0.035, 0)},
        {"detuning": (0, -0.035)},
        {"twist": -15},
        {"level": -25, "twist": 15},
        {"level": -55},
    ],
    ids=str,
)
def test_presses_outside_q24_limits_are_rejected(fault):
    assert detect_keys(synthesize_dtmf(DTMF_KEYS * 3, **fault)) == ""


def test_long_press_with_dropout_is_one_event_with_correct_times():
    samples = synthesize_dtmf("5", duration=1)
    start = np.flatnonzero(samples)[0] / SAMPLE_RATE
    samples[8050:8210] = 0
    [event] = detect_dtmf(Audio(samples, offset=10))
    assert (event.key, event[1:3]) == ("5", pytest.approx((10 + start, 11 + start), abs=0.011))


@pytest.mark.parametrize("duration", [0.06, 0.08, 0.15, 0.4])
@pytest.mark.parametrize("dropout", [0.01, 0.02, 0.03])
def test_dropout_neither_deletes_nor_doubles_a_key(duration, dropout):
    for seed, (position, level) in enumerate(product(np.linspace(0, 1, 9), (-8, -28))):
        tones = [
            np.trim_zeros(synthesize_dtmf(key, duration=duration, level=level, twist=2, seed=seed))
            for key in DTMF_KEYS + "D11"
        ]
        for tone in tones:
            tone[round(position * (duration - dropout) * SAMPLE_RATE) :][: round(dropout * SAMPLE_RATE)] = 0
        samples = build_call(
            *(part for tone in tones for part in (0.0413, tone)), 0.1, noise_level=10 ** ((level - 35) / 20)
        )
        assert detect_keys(samples) == DTMF_KEYS + "D11", (position, level)


@pytest.mark.parametrize("loss", [14, 20, 26, 34])
@pytest.mark.parametrize("timing", [(0.05, 0.05), (0.1, 0.1), (0.1, 0.4), (0.3, 0.3)], ids=str)
def test_echo_adds_no_key_and_repeated_keys_remain(loss, timing):
    samples = synthesize_dtmf("1159900##", duration=timing[0], gap=timing[1], level=-6)
    for delay in (0.02, 0.05, 0.08, 0.12, 0.2, 0.33, 0.6):
        assert detect_keys(build_call(add_echo(samples, delay, loss), noise_level=0.0003)) == "1159900##", delay


def test_quieter_presses_are_not_echoes():
    presses = [synthesize_dtmf(key, level=level) for key, level in zip("5565", (-10, -16, -30, -30), strict=True)]
    assert detect_keys(build_call(*presses[:3], 1, presses[3])) == "5565"


def test_call_progress_tones_and_speech_are_not_detected():
    times = np.arange(SAMPLE_RATE) / SAMPLE_RATE
    for tones in ((350, 440), (480, 620), (941,), (697, 941, 1336), (1100,)):
        assert detect_keys(sum(0.1 * np.sin(2 * np.pi * frequency * times) for frequency in tones).astype("f")) == ""
    vowel = {705: 0.02, 940: 0.035, 1195: 0.1}
    samples = sum(amplitude * np.sin(2 * np.pi * frequency * times) for frequency, amplitude in vowel.items())
    assert detect_keys(np.pad(samples, 999).astype("f")) == ""
    assert (
        detect_keys(build_call("pin", "amount", "phone", "greeting"))
        == detect_keys(np.zeros(0, "f"))
        == detect_keys(np.zeros(999, "f"))
        == ""
    )


def test_children_speech_is_not_detected(speech_directory):
    utterances = read_corpus(speech_directory / "dev-learners.tsv")
    assert not [utterance.path for utterance in utterances if detect_dtmf(utterance.read_audio())]
