"""Acceptance and rejection on audio: out-of-grammar speech, constraints, long recordings, channels and noise."""

import numpy as np
import pytest
import soxr

from corpora import SAMPLE_RATE, Audio
from decoder import Recognizer
from tests.recordings import build_call, encode_wav, load_clip


@pytest.fixture(scope="module")
def recognizer():
    return Recognizer()


def synthesize_tone(seconds, *frequencies):
    times = np.arange(seconds * SAMPLE_RATE) / SAMPLE_RATE
    return (0.2 * np.sin(2 * np.pi * np.outer(times, frequencies)).sum(axis=1)).astype("f")


def test_out_of_grammar_speech_around_the_answer_is_skipped(recognizer):
    result = recognizer.recognize(Audio(build_call("greeting", 0.3, "amount", 0.3, "greeting")))
    assert (result.answer, result.text) == ("12305", "twelve thousand three hundred and five")


def test_numbers_separated_by_out_of_grammar_speech_are_not_concatenated(recognizer):
    result = recognizer.recognize(Audio(build_call("phone", 0.3, "greeting", 0.3, "amount")))
    assert (result.status, result.reason, result.digits) == ("no-match", "several-answers", "")
    assert result.confidence < 0.1


@pytest.mark.parametrize(
    ("constraints", "reason"),
    [
        ({"length": 6}, "too-long"),
        ({"length": 8}, "too-short"),
        ({"length": 16, "luhn": True}, "too-short"),
        ({"range": "1-31"}, "not-allowed"),
        ({"values": ["9144683"]}, "not-allowed"),
        ({"luhn": True}, "check-digit"),
    ],
)
def test_constraint_violation_is_rejected_with_its_reason_and_candidate(recognizer, constraints, reason):
    result = recognizer.with_options(**constraints).recognize(Audio(build_call("phone")))
    assert (result.status, result.reason, result.refused[0].digits) == ("no-match", reason, "9144682")


def test_large_value_list(recognizer):
    accounts = [*range(9_000_000, 9_200_000, 2)]
    assert recognizer.with_options(values=accounts).recognize(Audio(build_call("phone"))).answer == "9144682"


@pytest.mark.parametrize("gap", [2, 40, 330])
def test_constraints_apply_across_segments(recognizer, gap):
    twice, groups = (Audio(build_call("phone", gap, second)) for second in ("phone", "amount"))
    assert recognizer.with_options(length=7).recognize(twice).answer == "9144682"
    assert recognizer.with_options(length=7).recognize(groups).reason == "too-long"
    assert recognizer.with_options(length=12).recognize(groups).answer == "914468212305"


def test_threshold_applies_to_the_joint_confidence_of_a_list(recognizer):
    audio = Audio(build_call(*["phone", 2] * 16))
    merged = recognizer.with_options(threshold=0).recognize(audio)
    min_confidence = min(number.confidence for number in merged.numbers)
    assert merged.confidence < min_confidence
    result = recognizer.with_options(threshold=(merged.confidence + min_confidence) / 2).recognize(audio)
    assert (result.reason, result.digits, result.numbers) == ("unsure", "", merged.numbers)


def test_distinct_channels_are_decoded_separately(recognizer):
    left, right = build_call("phone", 2)[:64000], build_call(0.2, "amount", 2)[:64000]
    stereo = encode_wav(np.column_stack([left, right]))
    result = recognizer.recognize(stereo)
    assert [(number.digits, number.channel) for number in result.numbers] == [("9144682", 0), ("12305", 1)]
    assert result.digits == result.answer == "9144682 12305"
    assert recognizer.with_options(length="5-7").recognize(stereo).reason == "several-answers"


def test_channel_without_a_number_does_not_reject_the_other(recognizer):
    stereo = encode_wav(np.column_stack([build_call("greeting", 4)[:64000], build_call("phone", 2)[:64000]]))
    result = recognizer.recognize(stereo)
    assert (result.answer, result.numbers[0].channel) == ("9144682", 1)
    assert [(refusal.reason, refusal.channel) for refusal in result.refused] == [("other-speech", 0)]


def test_tones_are_not_speech(recognizer):
    pause = np.zeros(SAMPLE_RATE // 2, "f")
    for sound in (synthesize_tone(3, 350, 440), np.tile(np.append(synthesize_tone(0.5, 480, 620), pause), 3)):
        assert not recognizer.recognize(Audio(sound)).accepted
    samples = np.concatenate([synthesize_tone(0.5, 440), pause, load_clip("phone")])
    assert recognizer.recognize(Audio(samples)).answer == "9144682"


def test_quiet_background_talker_causes_no_rejection(recognizer):
    samples = build_call(1.5, "phone", 1.5)
    background = 0.04 * np.resize(load_clip("greeting"), len(samples))
    assert recognizer.recognize(Audio(samples + background)).answer == "9144682"


@pytest.mark.parametrize("name", ["pin", "amount", "phone"])
@pytest.mark.parametrize(
    ("actual_rate", "declared_rate"), [(8000, 16000), (16000, 8000), (8000, 44100), (48000, 16000)]
)
def test_wrong_sample_rate_never_gives_a_wrong_answer(recognizer, name, actual_rate, declared_rate):
    expected = recognizer.with_options(reject=False).recognize(Audio(load_clip(name))).answer
    result = recognizer.recognize(
        Audio.from_samples(soxr.resample(load_clip(name), SAMPLE_RATE, actual_rate), declared_rate)
    )
    assert result.answer in (None, expected)
