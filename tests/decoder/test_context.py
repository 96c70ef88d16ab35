"""The speech around an answer is decoded with the general bigram, and reported in `transcript`."""

import csv
import io
import json

import numpy as np
import pytest

from corpora import SAMPLE_RATE, Audio
from decoder import Recognizer, Result
from tests.recordings import build_call, encode_pcm, encode_wav

GREETING, PIN = "good morning", "oh seven forty two"


@pytest.fixture(scope="module")
def recognizer():
    return Recognizer()


@pytest.mark.parametrize("pause", [0.1, 12.0])
def test_transcript_has_the_context_and_text_only_the_answer(recognizer, pause):
    result = recognizer.recognize(encode_wav(build_call("greeting", pause, "pin", pause, "greeting")))
    assert (result.digits, result.text, result.transcript) == ("0742", PIN, f"{GREETING} {PIN} {GREETING}")


def test_transcript_of_a_sentence(recognizer, synthesize_phrase):
    phrase = "my number is five nine one thank you"
    result = recognizer.with_options(reject=False).recognize(synthesize_phrase(phrase))
    assert (result.digits, result.transcript) == ("591", phrase)


def test_transcript_is_in_channel_order(recognizer):
    late, early = build_call(4.0, "greeting"), build_call("pin")
    samples = np.column_stack([late, np.pad(early, (0, len(late) - len(early)))])
    result = recognizer.recognize(encode_wav(samples))
    assert (result.digits, result.numbers[0].channel, result.transcript) == ("0742", 1, f"{GREETING} {PIN}")


@pytest.mark.parametrize(
    ("parts", "options", "reason", "transcript"),
    [
        (["greeting"], {}, "other-speech", GREETING),
        (["greeting"], {"grammar": "spot"}, "other-speech", GREETING),
        (["greeting", "pin"], {"length": 8}, "too-short", f"{GREETING} {PIN}"),
        (["greeting", "pin"], {"threshold": 1.0}, "unsure", f"{GREETING} {PIN}"),
        ([1.0], {}, None, ""),
    ],
)
def test_result_without_an_answer_has_a_transcript(recognizer, parts, options, reason, transcript):
    result = recognizer.with_options(**options).recognize(Audio.from_samples(build_call(*parts), SAMPLE_RATE))
    assert (result.accepted, result.text, result.reason, result.transcript) == (False, "", reason, transcript)


def test_stream_results_have_transcripts(recognizer):
    stream = recognizer.stream(SAMPLE_RATE)
    results = stream.feed(encode_pcm(build_call(0.5, "greeting", 4.0, "greeting", "pin", 1.0))) + stream.finish()
    expected = [("other-speech", "", GREETING), (None, "0742", f"{GREETING} {PIN}")]
    assert [(result.reason, result.digits, result.transcript) for result in results] == expected


def test_json_and_csv_have_the_transcript(run_cli, tmp_path):
    paths, expected = [tmp_path / "answer.wav", tmp_path / "refusal.wav"], [f"{GREETING} {PIN}", GREETING]
    for path, parts in zip(paths, [("greeting", "pin"), ("greeting",)], strict=True):
        path.write_bytes(encode_wav(build_call(*parts)))
    records = list(map(json.loads, run_cli("recognize", *paths, "--format", "jsonl")[1].splitlines()))
    assert [record["transcript"] for record in records] == expected
    assert [Result.from_json(record).transcript for record in records] == expected
    rows = csv.reader(io.StringIO(run_cli("recognize", *paths, "--format", "csv")[1]))
    assert [row[-1] for row in rows] == ["transcript", *expected]


@pytest.mark.parametrize(
    ("phrase", "expected"),
    [("million", None), ("twenty", None), ("airport", None), ("thank you", None), ("eight", "8")],
)
def test_clear_speech_is_not_forced_into_a_digit_without_rejection(recognizer, synthesize_phrase, phrase, expected):
    result = recognizer.with_options(grammar="digits", reject=False).recognize(synthesize_phrase(phrase))
    assert (result.status, result.answer) == ("match" if expected else "no-match", expected)


@pytest.mark.parametrize(
    ("phrase", "expected"),
    [
        ("i want my savings account please", "savings account"),
        ("checking account no savings account", None),
    ],
)
def test_users_phrase_of_common_words_is_not_context(recognizer, synthesize_phrase, tmp_path, phrase, expected):
    path = tmp_path / "accounts.jsgf"
    path.write_text("#JSGF V1.0;\ngrammar accounts;\npublic <account> = (checking | savings) account;\n")
    for grammar in (path, ("checking account", "savings account")):
        result = recognizer.with_options(grammar=grammar, threshold=0.3).recognize(synthesize_phrase(phrase))
        assert result.answer == expected
