import io

import numpy as np
import pytest
import soundfile

from corpora import SAMPLE_RATE, Audio, AudioError, Pipe, read_audio
from corpora.audio import SampleConverter


def build_tone(rate):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(rate) / rate)


@pytest.mark.parametrize(
    ("rate", "channels", "subtype"),
    [(8000, 1, "ULAW"), (16000, 1, "PCM_16"), (22050, 2, "PCM_24"), (44100, 2, "FLOAT"), (96000, 6, "PCM_32")],
)
def test_sample_rates_and_channel_counts_give_equal_samples(tmp_path, rate, channels, subtype):
    soundfile.write(tmp_path / "a.wav", np.tile(build_tone(rate)[:, None], channels), rate, subtype)
    audio = read_audio(tmp_path / "a.wav")
    assert audio.duration == pytest.approx(1)
    assert np.abs(audio.samples - build_tone(SAMPLE_RATE))[200:-200].max() < 0.02


def test_downmix_does_not_cancel_inverted_channels():
    stereo = np.column_stack([build_tone(SAMPLE_RATE), -build_tone(SAMPLE_RATE)])
    assert np.abs(Audio.from_samples(stereo, SAMPLE_RATE).samples).max() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("name", ["really-flac.wav", "really-flac.raw", "\u0447\u0438\u0441\u043b\u043e"])
def test_format_is_detected_from_content(tmp_path, name):
    soundfile.write(tmp_path / name, build_tone(8000), 8000, format="FLAC")
    assert np.array_equal(read_audio(tmp_path / name).samples, read_audio((tmp_path / name).read_bytes()).samples)


def test_integers_are_scaled_and_dc_offset_is_removed():
    pcm = (build_tone(SAMPLE_RATE) * 32768 + 3000).astype("<i2").tobytes()
    assert np.allclose(read_audio(Pipe(io.BytesIO(pcm), rate=SAMPLE_RATE)).samples, build_tone(SAMPLE_RATE), atol=1e-3)


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "No such file"), (b"", "empty"), (b"hello" * 50, "not readable")]
)
def test_unreadable_file_error_names_the_file(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "bad.wav").write_bytes(content)
    with pytest.raises(AudioError, match=f"bad.wav: .*{cause}"):
        read_audio(tmp_path / "bad.wav")


@pytest.mark.parametrize(
    ("samples", "rate", "cause"),
    [
        ([0.0, np.nan], 16000, "NaN"),
        ([0.0], 0, "sample rate"),
        (np.zeros((2, 8000)), 8000, r"\(frames, channels\)"),
        (["one"], 8000, "must be numbers"),
    ],
)
def test_invalid_samples_are_rejected(samples, rate, cause):
    with pytest.raises(AudioError, match=cause):
        Audio.from_samples(samples, rate)


@pytest.mark.parametrize(
    "cast", [list, np.int16, np.int32, np.int64, lambda pcm: (pcm << 16).astype(np.int32), lambda pcm: pcm << 16]
)
def test_integer_scale_is_independent_of_dtype(cast):
    pcm, converter = (build_tone(SAMPLE_RATE) * 32768).astype(np.int64), SampleConverter(SAMPLE_RATE, "")
    streamed = np.concatenate([converter.convert(cast(part)) for part in np.split(pcm, 10)])
    for samples in (streamed, Audio.from_samples(cast(pcm), SAMPLE_RATE).samples):
        assert np.allclose(samples, build_tone(SAMPLE_RATE), atol=1e-3)
