"""DTMF key presses in a recording, parsed as answers."""

import numpy as np
import pytest

from corpora import SAMPLE_RATE, Audio
from decoder import Recognizer
from tests.recordings import build_call, synthesize_dtmf


@pytest.fixture(scope="module")
def recognizer():
    return Recognizer()


@pytest.mark.parametrize(
    ("keys", "options", "expected"),
    [
        ("0590#", {"length": 4}, "0590"),
        ("0590", {}, "0590"),
        ("059#", {"length": 4}, "too-short"),
        ("05901", {"length": 4}, "too-long"),
        ("059#0590#", {"length": 4}, "0590"),
        ("0590#0591#", {"length": 4}, "several-answers"),
        ("#", {}, "too-short"),
        ("40", {"range": "1-31"}, "not-allowed"),
        ("4242424242424241", {"luhn": True}, "check-digit"),
        ("3*25#", {}, "3.25"),
        ("3*25#", {"grammar": "digits"}, "not-allowed"),
        ("1A#", {}, "not-allowed"),
        ("1", {"grammar": "yesno"}, "yes"),
        ("3", {"grammar": "yesno"}, "not-allowed"),
        ("18*4#", {"grammar": "amount"}, "18.40"),
        ("19840303", {"grammar": "date"}, "1984-03-03"),
        ("19840231", {"grammar": "date"}, "not-allowed"),
    ],
)
def test_dtmf_is_parsed_by_the_active_grammar(recognizer, keys, options, expected):
    result = recognizer.with_options(**options).recognize(Audio(build_call(synthesize_dtmf(keys))))
    assert (result.answer or result.reason, result.mode) == (expected, "keys")


def test_dtmf_matches_digit_words_of_a_jsgf_grammar(recognizer, tmp_path):
    (grammar := tmp_path / "menu.jsgf").write_text("#JSGF V1.0; grammar m; public <m> = one | two | sales;")
    results = [
        recognizer.with_options(grammar=grammar).recognize(Audio(build_call(synthesize_dtmf(key)))) for key in "123"
    ]
    assert [result.answer or result.reason for result in results] == ["1", "2", "not-allowed"]


@pytest.mark.parametrize(
    ("parts", "options", "expected"),
    [
        (["page/pin", "#"], {}, ("5816", "voice")),
        (["greeting", "77#"], {}, ("77", "keys")),
        (["page/pin", "77#"], {}, ("several-answers", "keys")),
        (["page/pin", "7"], {"length": 4}, ("5816", "voice")),
        (["77#", "page/pin"], {"grammar": "spot"}, ("775816", "voice")),
    ],
)
def test_dtmf_is_merged_with_speech(recognizer, parts, options, expected):
    samples = build_call(*(part if part[0].islower() else synthesize_dtmf(part, duration=0.2) for part in parts))
    result = recognizer.with_options(**options).recognize(Audio(samples))
    assert (result.answer or result.reason, result.mode) == expected


def test_entries_have_their_times_and_channel(recognizer):
    right = build_call(1, synthesize_dtmf("12#"), 2, synthesize_dtmf("34"), 1)
    left = np.resize(build_call("greeting", 9), len(right))
    result = recognizer.recognize(Audio.from_samples(np.column_stack([left, right]), SAMPLE_RATE))
    entries = [(number.digits, round(number.start), number.channel) for number in result.numbers]
    assert entries == [("12", 1, 1), ("34", 3, 1)]
