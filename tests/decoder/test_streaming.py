"""Streaming recognition: chunking, partial results, endpointing, timeouts and DTMF."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pytest
import soxr

from corpora import SAMPLE_RATE, Audio, AudioError, read_audio, read_corpus
from decoder import Recognizer
from decoder.evaluation.scoring import compute_percent, count_edit_errors
from decoder.recognition.streaming.config import EndpointConfig
from decoder.recognition.streaming.stream import Stream
from decoder.runtime.errors import DecoderError
from tests.recordings import build_call, encode_pcm, encode_wav, synthesize_dtmf


@pytest.fixture(scope="module")
def recognizer():
    return Recognizer()


def feed_chunks(stream, content, size):
    chunks = (content[offset : offset + size] for offset in range(0, len(content), size))
    return [result for chunk in chunks for result in stream.feed(chunk)] + stream.finish()


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_chunks_of_any_size_give_the_same_results(recognizer, rate):
    content = encode_pcm(soxr.resample(build_call("pin", 2, "greeting", 2, "amount"), SAMPLE_RATE, rate))
    outcomes = [feed_chunks(recognizer.stream(rate), content, size) for size in (33, 3200, len(content))]
    assert [[result.digits for result in results] for results in outcomes] == [["0742", "", "12305"]] * 3
    starts = [results[2].numbers[0].start for results in outcomes]
    assert starts == pytest.approx([starts[0]] * 3, abs=0.03)


def test_partials_grow_and_the_result_follows_the_trailing_silence(recognizer):
    samples, stream, partials = build_call(1, "amount", 3), recognizer.stream(SAMPLE_RATE), []
    for offset in range(0, len(samples), 160):
        if results := stream.feed(samples[offset : offset + 160]):
            break
        partials.append(stream.partial)
    [number] = results[0].numbers
    assert offset / SAMPLE_RATE - number.end == pytest.approx(0.7, abs=0.15)
    assert number.start == pytest.approx(recognizer.recognize(Audio(samples)).numbers[0].start, abs=0.05)
    assert (partials[50], partials[-1], stream.partial) == ("", "twelve thousand three hundred and five", "")
    assert len(set(partials)) >= 4


def feed_with_times(stream, samples):
    """Return each result with the audio time at which it was returned."""
    steps = range(0, len(samples), 320)
    return [
        (result, (offset + 320) / SAMPLE_RATE)
        for offset in steps
        for result in stream.feed(samples[offset : offset + 320])
    ]


def synthesize_music(seconds, note=0.3, seed=0):
    """Chords of decaying notes with overtones."""
    times, random = np.arange(round(note * SAMPLE_RATE)) / SAMPLE_RATE, np.random.default_rng(seed)
    chords = 220 * 2 ** (random.choice([0, 2, 4, 7, 9, 12], (round(seconds / note), 2)) / 12)
    waves = sum(np.sin(2 * np.pi * overtone * chords[..., None] * times) / overtone for overtone in range(1, 7))
    return (0.1 * waves.sum(axis=1) * np.exp(-3 * times) * np.minimum(times * 200, 1)).ravel().astype("f")


def test_card_number_in_groups_is_one_result_with_low_latency(recognizer):
    stream = recognizer.with_options(length=16).stream(SAMPLE_RATE)
    [(result, _)] = feed_with_times(stream, build_call(*["page/pin", 2] * 4))
    assert result.answer == "5816" * 4
    stream = recognizer.with_options(length=16, luhn=True).stream(SAMPLE_RATE)
    [(result, time)] = feed_with_times(stream, build_call("page/card", 1))
    assert (result.answer, time - result.words[-1].end < 0.55) == ("4539148803436467", True)


def test_a_number_that_stays_too_short_is_reported(recognizer):
    [(result, time)] = feed_with_times(recognizer.with_options(length=8).stream(SAMPLE_RATE), build_call("page/pin", 4))
    assert (result.reason, result.refused[0].digits) == ("too-short", "5816")
    assert time - result.refused[0].end == pytest.approx(2.8, abs=0.2)


def test_speech_onset_is_detected_within_half_a_second(recognizer):
    stream, samples = recognizer.stream(SAMPLE_RATE), build_call(1, "amount", 1.5)
    start = recognizer.recognize(Audio(samples)).words[0].start
    onset, deadline = round(start * SAMPLE_RATE), round((start + 0.5) * SAMPLE_RATE)
    states = [(len(stream.feed(part)), stream.speaking) for part in np.split(samples, [onset, deadline])]
    assert states == [(0, False), (0, True), (1, False)]


def test_no_input_comes_after_the_timeout_and_never_during_an_answer(recognizer):
    timed_results = feed_with_times(recognizer.stream(SAMPLE_RATE, timeout=1.5), build_call(2.5, "amount", 2.6))
    assert [result.status for result, _ in timed_results] == ["no-input", "match", "no-input"]
    assert (timed_results[0][1], timed_results[2][1] - timed_results[1][1]) == pytest.approx((1.6, 1.6), abs=0.15)


def test_tones_and_music_neither_start_nor_mask_an_utterance(recognizer):
    times = np.arange(SAMPLE_RATE // 2) / SAMPLE_RATE
    busy = (0.1 * (np.sin(2 * np.pi * 480 * times) + np.sin(2 * np.pi * 620 * times))).astype("f")
    stream = recognizer.stream(SAMPLE_RATE)
    for part in np.array_split(build_call(0.5, busy, 0.5, busy, 0.5, synthesize_music(6), 1), 90):
        assert (stream.feed(part), stream.speaking) == ([], False)
    assert [
        result.answer for result in feed_chunks(stream, build_call(busy, 0.3, "amount", 1, synthesize_music(3)), 1600)
    ] == ["12305"]


def test_ask_switches_the_grammar(recognizer):
    stream, answers = recognizer.stream(SAMPLE_RATE), []
    for name in ("amount", "date", "code", "yesno"):
        stream.ask(recognizer.with_options(grammar=name))
        answers += [result.answer for result in stream.feed(build_call(f"page/{name}", 2))]
    assert answers == ["18.40", "1984-03-03", "BK47", "yes"]


def test_silence_gives_no_result_and_is_not_buffered(recognizer):
    stream = recognizer.stream(SAMPLE_RATE)
    assert not stream.feed(build_call(60)) + stream.feed(np.zeros(99999)) + stream.feed(b"") + stream.finish()
    assert sum(map(len, stream._chunks)) < 2 * SAMPLE_RATE


def create_stream(recognizer, **config):
    return Stream(recognizer.build_context, SAMPLE_RATE, config=EndpointConfig(**config))


def test_long_number_is_never_truncated(recognizer):
    stream = create_stream(recognizer, long_utterance_frames=300)
    assert [result.answer for result in feed_chunks(stream, build_call(*["page/pin"] * 5), 16000)] == ["5816" * 5]
    stream = create_stream(recognizer, long_utterance_frames=300, max_utterance_frames=400)
    results = feed_chunks(stream, build_call(*["page/pin"] * 5, 1, "amount"), 16000)
    assert [result.answer or result.reason for result in results] == ["too-long", "12305"]


def test_long_utterance_ends_in_an_interval_without_a_number(recognizer):
    stream = create_stream(recognizer, long_utterance_frames=200)
    results = feed_chunks(stream, build_call("page/pin", *["page/yesno"] * 3, "amount"), 16000)
    assert [result.answer for result in results if result.accepted] == ["5816", "12305"]


@pytest.mark.parametrize("size", [160, 10**6])
def test_dtmf_entry_ends_by_terminator_length_or_timeout(recognizer, size):
    def collect_answers(samples, **options):
        stream = recognizer.with_options(**options).stream(SAMPLE_RATE)
        results = [
            result for offset in range(0, len(samples), size) for result in stream.feed(samples[offset : offset + size])
        ]
        return [(result.answer or result.reason, result.mode) for result in results]

    assert collect_answers(build_call(synthesize_dtmf("1100#42#"), 0.5)) == [("1100", "keys"), ("42", "keys")]
    assert collect_answers(build_call(synthesize_dtmf("1590#", duration=1.5), 0.5), length=4) == [("1590", "keys")]
    assert collect_answers(build_call(synthesize_dtmf("159#"), 0.5), length=4) == [("too-short", "keys")]
    assert collect_answers(build_call(synthesize_dtmf("15"), 2, synthesize_dtmf("9"), 4.5)) == [("159", "keys")]
    assert collect_answers(build_call(synthesize_dtmf("2"), 0.5), grammar="yesno") == [("no", "keys")]
    assert collect_answers(build_call("page/pin", synthesize_dtmf("#"), 0.25), length="4-8") == [("5816", "voice")]


def test_out_of_band_dtmf(recognizer):
    stream = recognizer.with_options(grammar="amount").stream(8000)
    assert (stream.press("18*"), stream.speaking, stream.partial) == ([], True, "18*")
    assert [result.value for result in stream.press("40#")] == [Decimal("18.40")]
    assert [result.reason for result in stream.press("1" * 150) + stream.press("1" * 150 + "#")] == ["too-long"]
    stream.ask(recognizer.with_options(grammar="expiry"))
    assert [result.answer for result in stream.press("0429042031")] == ["2029-04", "2031-04"]
    with pytest.raises(DecoderError, match="keys are"):
        stream.press("x")


def test_nan_samples_raise_an_audio_error(recognizer):
    with pytest.raises(AudioError, match="NaN"):
        recognizer.stream(8000).feed([np.nan])


def test_streams_share_a_recognizer(recognizer):
    with ThreadPoolExecutor(4) as pool:
        outcomes = list(
            pool.map(lambda _: feed_chunks(recognizer.stream(SAMPLE_RATE), build_call("phone", 1), 800), range(8))
        )
    assert outcomes == [outcomes[0]] * 8
    assert outcomes[0][0].digits == "9144682"


@pytest.mark.parametrize("raw", [False, True])
def test_pipe_results_are_printed_before_end_of_file(raw):
    samples = build_call("pin", 2, "amount", 0.1)
    content = encode_pcm(samples) if raw else encode_wav(samples)
    command = [sys.executable, "-m", "decoder", "recognize", "-", "--live", "--format", "jsonl"]
    command += ["--rate", "16000"] if raw else []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(content[:-2000])
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["digits"] == "0742"
        assert json.loads(process.communicate(content[-2000:])[0])["digits"] == "12305"


def test_streaming_error_rate_is_close_to_that_of_files(speech_directory, english):
    utterances = (
        read_corpus(speech_directory / "dev-noisy.tsv")[::2] + read_corpus(speech_directory / "dev-crowd.tsv")[::3]
    )
    recognizer = Recognizer(reject=False)
    stream_error_rate, file_error_rate = (
        compute_percent(
            count_edit_errors(english.extract_digits(utterance.text), recognize(read_audio(utterance.path)))
            for utterance in utterances
        )
        for recognize in (
            lambda audio: "".join(
                result.digits for result in feed_chunks(recognizer.stream(SAMPLE_RATE), audio.samples, 1600)
            ),
            lambda audio: recognizer.recognize(audio).digits,
        )
    )
    assert stream_error_rate <= file_error_rate + 1.5
