"""Recognition across audio formats, timing in long recordings, and errors for damaged files."""

import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from corpora import SAMPLE_RATE, Audio, AudioError, read_audio
from decoder import Recognizer
from decoder.features.segmentation import MAX_SEGMENT_DURATION, _filter_extremum, segment_audio
from decoder.recognition.config import DecoderConfig
from decoder.recognition.result import Number, Result, Word
from decoder.recognition.result_merging import SegmentResult, merge_segment_results
from tests.recordings import build_call, encode_wav, load_clip, write_with_ffmpeg


@pytest.fixture(scope="module")
def recognizer():
    return Recognizer()


@pytest.mark.parametrize(
    ("rate", "subtype", "format"),
    [
        *((8000, subtype, "WAV") for subtype in ("PCM_U8", "ULAW", "ALAW", "GSM610", "IMA_ADPCM")),
        (11025, "PCM_S8", "AIFF"),
        (22050, "PCM_24", "FLAC"),
        (32000, "VORBIS", "OGG"),
        (44100, "MPEG_LAYER_III", "MP3"),
        (48000, "DOUBLE", "WAV"),
        (96000, "PCM_32", "WAVEX"),
    ],
)
def test_formats_with_wrong_suffix_and_non_latin_name(recognizer, tmp_path, rate, subtype, format):
    path = tmp_path / "رقم 番号 число.m4a"
    path.write_bytes(encode_wav(soxr.resample(0.9 * load_clip("amount"), SAMPLE_RATE, rate), rate, subtype, format))
    assert recognizer.recognize(path).digits == "12305"


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [("a.m4a", "aac", {}), ("a.aac", "aac", {}), ("a.webm", "libopus", {}), ("a.webm", "libopus", {"live": "1"})],
)
def test_formats_that_need_ffmpeg(recognizer, tmp_path, name, codec, options):
    path = write_with_ffmpeg(tmp_path / name, build_call(1, "amount"), codec, **options).rename(tmp_path / "a.wav")
    expected = recognizer.recognize(Audio(build_call(1, "amount"))).numbers[0]
    for source in (path, path.read_bytes()):
        [number] = recognizer.recognize(source).numbers
        assert (number.digits, number.end) == ("12305", pytest.approx(expected.end, abs=0.08))
    assert read_audio(path, start=0.5, end=1.5, channel=1).duration == pytest.approx(1, abs=0.001)


@pytest.mark.parametrize("noise_level", [0, 0.002])
def test_surrounding_silence_changes_only_the_times(recognizer, noise_level):
    recordings = (Audio(build_call(silence, "pin", silence, noise_level=noise_level)) for silence in (0.4, 320))
    [clean], [padded] = (recognizer.recognize(audio).numbers for audio in recordings)
    assert (padded.digits, padded.start) == ("0742", pytest.approx(clean.start + 319.6, abs=0.04))
    assert padded.confidence == pytest.approx(clean.confidence, abs=0.05)


def test_channel_option_selects_a_channel(run_cli, tmp_path):
    stereo = np.column_stack([build_call("pin", 3)[:64000], build_call("amount", 3)[:64000]])
    soundfile.write(tmp_path / "a.wav", stereo, SAMPLE_RATE)
    outputs = [run_cli("recognize", tmp_path / "a.wav", "--channel", channel) for channel in range(3)]
    assert [output[1].split("\t")[1] for output in outputs[:2]] == ["0742", "12305"]
    assert "there is no channel 2" in outputs[2][2]


@pytest.mark.parametrize("kind", ["WAV", "AIFF", "FLAC", "m4a", "webm"])
def test_truncated_file_is_rejected(recognizer, tmp_path, kind):
    if kind.isupper():
        content = encode_wav(load_clip("phone"), format=kind)
    else:
        codec = "aac" if kind == "m4a" else "libopus"
        content = write_with_ffmpeg(tmp_path / f"a.{kind}", load_clip("phone"), codec).read_bytes()
    with pytest.raises(AudioError, match=r"truncated|damaged"):
        recognizer.recognize(content[: len(content) // 2])


def test_wav_with_placeholder_size_is_read(recognizer):
    content = bytearray(encode_wav(load_clip("pin")))
    content[4:8] = content[40:44] = b"\xff" * 4
    assert recognizer.recognize(bytes(content)).digits == "0742"


def test_playlist_cannot_read_another_file(recognizer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_with_ffmpeg(tmp_path / "other.m4a", load_clip("pin"), "aac")
    (tmp_path / "list.m4a").write_text("ffconcat version 1.0\nfile other.m4a\n")
    with pytest.raises(AudioError, match="not readable"):
        recognizer.recognize(tmp_path / "list.m4a")


def test_long_recording_keeps_numbers_times_and_refusals(recognizer):
    samples = build_call("pin", 2, "greeting", 1.5, "amount", 6)
    result = recognizer.recognize(encode_wav(np.tile(samples, 25)), jobs=2)
    assert [number.digits for number in result.numbers] == ["0742", "12305"] * 25
    assert [refusal.reason for refusal in result.refused] == ["other-speech"] * 25
    assert result.numbers[0].end < result.refused[0].start < result.refused[0].end < result.numbers[1].start
    starts = np.array([number.start for number in result.numbers]).reshape(25, 2)
    assert starts - starts[0] == pytest.approx(np.outer(np.arange(25), [len(samples) / SAMPLE_RATE] * 2), abs=0.08)


def test_long_recording_without_pauses_is_one_number():
    result = Recognizer(reject=False).recognize(Audio(build_call(*["phone", 0.2] * 15)))
    assert [number.digits for number in result.numbers] == ["9144682" * 15]


def test_number_split_across_segments_is_merged(recognizer):
    def build_result(start, text, digits):
        words = tuple(Word(word, "", start + index, start + index + 1, 1.0) for index, word in enumerate(text.split()))
        numbers = (Number(digits, int(digits), start, words[-1].end, 1.0),)
        return Result("", accepted=True, text=text, digits=digits, confidence=1.0, numbers=numbers, words=words)

    results = [build_result(0, "five twenty", "520"), build_result(2.1, "one six", "16"), build_result(9, "two", "2")]
    segments = [SegmentResult(result, None) for result in results]
    result = merge_segment_results(segments, recognizer.build_context().grammar, None, DecoderConfig())
    assert (result.digits, [number.value for number in result.numbers]) == ("52162", [5216, 2])


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30), st.integers(0, 12))
def test_sliding_minimum_matches_each_window(values, radius):
    expected = [min(values[max(0, index - radius) : index + radius + 1]) for index in range(len(values))]
    assert _filter_extremum(np.minimum, np.array(values), radius).tolist() == expected


@settings(max_examples=15)
@given(st.lists(st.tuples(st.floats(0.2, 70), st.floats(0.3, 50)), min_size=1, max_size=8), st.integers(5, 400))
def test_every_sound_is_in_exactly_one_segment(durations, block_seconds):
    loud = np.concatenate([np.repeat([False, True], np.multiply(pair, SAMPLE_RATE).astype(int)) for pair in durations])
    pulse = np.arange(len(loud)) % 4000 < 2000
    gains = np.where(loud & pulse, 0.1, 0.001).astype("f")
    samples = np.random.default_rng(0).standard_normal(len(loud), np.float32) * gains
    size = block_seconds * SAMPLE_RATE
    coverage = np.zeros(len(loud), np.int8)
    blocks = ([Audio(samples[index : index + size], "", index / SAMPLE_RATE)] for index in range(0, len(loud), size))
    for audio, spans, _ in segment_audio(blocks):
        assert sum(stop - start for start, stop in spans) <= (MAX_SEGMENT_DURATION + 0.05) * SAMPLE_RATE
        for start, stop in spans:
            coverage[round(audio.offset * SAMPLE_RATE) :][start:stop] += 1
    assert coverage.max() == coverage[loud & pulse].min() == 1


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's measure of peak memory")
@pytest.mark.slow
def test_three_hours_take_less_than_500_mb(tmp_path):
    minute = soxr.resample(build_call("amount", 60)[: 60 * SAMPLE_RATE], SAMPLE_RATE, 8000)
    with soundfile.SoundFile(tmp_path / "a.wav", "w", 8000, 1, "ULAW") as file:
        for _ in range(180):
            file.write(minute)
    Recognizer().recognize(Audio(build_call("pin", 40, "pin")))  # Compiling the kernels takes additional memory.
    program = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read())); import decoder.__main__"
    stdout = subprocess.check_output(
        [sys.executable, "-c", program, "recognize", tmp_path / "a.wav", "--format", "jsonl"], text=True
    )
    numbers = json.loads(stdout.splitlines()[0])["numbers"]
    assert [number["digits"] for number in numbers] == ["12305"] * 180
    assert numbers[-1]["start"] - numbers[0]["start"] == pytest.approx(179 * 60, abs=0.05)
    assert int(stdout.partition("VmHWM:")[2].split()[0]) < 500_000


def test_in_memory_duration_is_limited():
    with pytest.raises(AudioError, match="limit of 10 minutes"):
        read_audio(encode_wav(np.zeros(8000 * 601, np.int16), 8000, "PCM_U8"))
