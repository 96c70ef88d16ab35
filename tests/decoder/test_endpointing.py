"""One turn of a caller gives one result, at a cost that is linear in its duration."""

import numpy as np
import pytest

from corpora import SAMPLE_RATE, Audio
from decoder import Recognizer
from decoder.recognition import pipeline
from decoder.recognition.streaming.config import EndpointConfig
from decoder.recognition.streaming.stream import Stream
from tests.recordings import add_echo, build_call, load_clip, synthesize_dtmf

YES, THATS_RIGHT = np.split(load_clip("page/yesno"), [round(0.67 * SAMPLE_RATE)])


@pytest.fixture(scope="module")
def recognizer():
    return Recognizer()


def run_stream(recognizer, samples, **config):
    stream = Stream(recognizer.build_context, SAMPLE_RATE, config=EndpointConfig(**config))
    return [result.answer or result.reason for result in stream.feed(samples) + stream.finish()]


@pytest.mark.parametrize("gap", [0.5, 0.8, 1.2])
@pytest.mark.parametrize("next_grammar", ["yesno", "amount"])
def test_trailing_words_neither_answer_nor_interrupt_the_next_prompt(recognizer, gap, next_grammar):
    stream, answers = recognizer.with_options(grammar="yesno").stream(SAMPLE_RATE), []
    for chunk in np.array_split(build_call(0.5, YES, gap, THATS_RIGHT, 2), 100):
        for result in stream.feed(chunk):
            answers.append(result.answer or result.reason)
            stream.ask(recognizer.with_options(grammar=next_grammar))
        assert not (answers and stream.speaking)
    assert answers == ["yes"]
    assert [result.accepted for result in stream.feed(build_call(f"page/{next_grammar}", 2))] == [True]


def test_end_turn_makes_a_repeated_answer_count(recognizer):
    stream = recognizer.with_options(grammar="yesno").stream(SAMPLE_RATE)
    for _ in range(2):
        assert [result.answer for result in stream.feed(build_call(0.2, YES, 0.7))] == ["yes"]
        stream.end_turn()


def test_immediate_answer_under_the_next_grammar_is_kept(recognizer):
    stream = recognizer.with_options(grammar="yesno").stream(SAMPLE_RATE)
    assert [result.answer for result in stream.feed(build_call(0.5, YES, 0.8))] == ["yes"]
    stream.ask(recognizer.with_options(length=4))
    assert [result.answer for result in stream.feed(build_call("page/pin", 1, "page/pin", 2))] == ["5816", "5816"]


@pytest.mark.parametrize("gap", [0.9, 2.0])
@pytest.mark.parametrize(("name", "options"), [("page/pin", {}), ("page/code", {"grammar": "code"})])
def test_the_tail_of_a_too_long_answer_is_not_accepted(recognizer, name, options, gap):
    samples = build_call(name, name, gap, name, 3.5, name, 1.5)
    answers = run_stream(recognizer.with_options(length=4, **options), samples)
    assert answers == ["too-long", "BK47" if options else "5816"]


def test_the_tail_of_an_utterance_past_the_duration_limit_is_not_accepted(recognizer):
    samples = build_call(*["page/code", 0.9] * 4, 3)
    config = {"long_utterance_frames": 300, "max_utterance_frames": 400}
    assert run_stream(recognizer.with_options(grammar="code"), samples, **config) == ["too-long"]


def test_decoding_cost_is_linear_in_the_number_of_pauses(recognizer, monkeypatch):
    durations, extract_features = [], pipeline.extract_segment_features

    def record_duration(audio, *arguments):
        durations.append(audio.duration)
        return extract_features(audio, *arguments)

    monkeypatch.setattr(pipeline, "extract_segment_features", record_duration)
    samples = build_call(*[load_clip("page/pin")[: SAMPLE_RATE // 2], 0.7] * 24, 3)
    assert len(run_stream(recognizer.with_options(grammar="amount"), samples)) == 1
    assert 1 < sum(durations) / (len(samples) / SAMPLE_RATE) < 6


@pytest.mark.parametrize("delay", [0.06, 0.2, 0.5])
def test_dtmf_with_dropouts_and_echoes_is_detected_once(recognizer, delay):
    samples = synthesize_dtmf("11590#", duration=0.2, gap=0.21)
    for start in np.flatnonzero(np.diff(np.convolve(samples != 0, np.ones(50)) > 0, prepend=False))[::2]:
        samples[start + 1200 : start + 1680] = 0
    samples = build_call(add_echo(samples, delay, 22), 2)
    assert run_stream(recognizer, samples) == [recognizer.recognize(Audio(samples)).answer] == ["11590"]


@pytest.mark.parametrize("noise_level", [0, 0.001])
@pytest.mark.parametrize("cut", [0.15, 0.3, 0.6, 0.9])
def test_word_times_do_not_span_a_removed_silence(recognizer, cut, noise_level):
    head, tail = np.split(load_clip("page/pin"), [round(cut * SAMPLE_RATE)])
    words = (
        recognizer.with_options(reject=False)
        .recognize(Audio(build_call(0.3, head, 5, tail, 0.3, noise_level=noise_level)))
        .words
    )
    assert len(words) >= 4
    assert all(0 < word.end - word.start < 1 for word in words)
