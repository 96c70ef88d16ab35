"""A file is either decoded completely or rejected with the cause."""

import io

import av
import numpy as np
import pytest
import soundfile
import soxr

from corpora import SAMPLE_RATE, AudioError, read_audio
from tests.recordings import build_call, encode_wav, load_clip


def encode(
    format, codec, *tracks, rate=8000, layout="mono", video_seconds=0, options=None, codec_options=None, buffer=None
):
    with av.open(buffer := buffer or io.BytesIO(), "w", format, options=options) as container:
        streams = [container.add_stream(codec, rate, layout=layout, options=codec_options) for _ in tracks]
        if video_seconds:
            video_stream = container.add_stream("mpeg4", 5, width=16, height=16)
            for frame in [*(av.VideoFrame(16, 16, "yuv420p") for _ in range(5 * video_seconds)), None]:
                container.mux(video_stream.encode(frame))
        for stream, samples in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(samples[None].astype("f"), "flt", "mono")
            frame.rate, frame.pts = SAMPLE_RATE, 0
            container.mux([*stream.encode(frame), *stream.encode(None)])
    return buffer.getvalue()


def contains(audio, samples):
    """Return whether `samples` occur in `audio`, apart from codec noise."""
    decoded = getattr(audio, "samples", audio)
    size = 2 * max(len(decoded), len(samples))
    start = np.fft.irfft(np.fft.rfft(decoded, size) * np.fft.rfft(samples, size).conj()).argmax()
    excerpt = decoded[start : start + len(samples)]
    return len(excerpt) > len(samples) - 400 and np.corrcoef(excerpt, samples[: len(excerpt)])[0, 1] > 0.85


@pytest.mark.parametrize(
    ("suffix", "format", "codec", "rate"),
    [
        ("ulaw", "mulaw", "pcm_mulaw", 8000),
        ("PCMA", "alaw", "pcm_alaw", 8000),
        ("sln", "s16le", "pcm_s16le", 8000),
        ("sln16", "s16le", "pcm_s16le", 16000),
        ("sln44", "s16le", "pcm_s16le", 44100),
        ("g722", "g722", "g722", 16000),
        ("wav", "wav", "g722", 16000),
        ("wav", "wav", "g726", 8000),
        ("ulaw", "wav", "pcm_s16le", 16000),
    ],
)
def test_telephone_formats(tmp_path, suffix, format, codec, rate):
    (path := tmp_path / f"a.{suffix}").write_bytes(
        encode(format, codec, build_call(0.2, "pin", noise_level=0), rate=rate)
    )
    assert contains(read_audio(path), load_clip("pin"))


def test_headerless_gsm_and_time_ranges(tmp_path):
    narrowband = soxr.resample(build_call("pin", "amount"), SAMPLE_RATE, 8000)
    for name, format in (("a.gsm", "RAW"), ("a.wav49", "WAV")):
        (tmp_path / name).write_bytes(encode_wav(narrowband, 8000, "GSM610", format))
        excerpt = read_audio(tmp_path / name, start=len(load_clip("pin")) / SAMPLE_RATE)
        assert contains(excerpt, load_clip("amount"))
        assert len(excerpt.samples) == pytest.approx(len(load_clip("amount")), abs=1300)


@pytest.mark.parametrize(
    ("format", "codec", "rates"),
    [
        ("mp3", "mp3", (16000, 16000)),
        ("mp3", "mp3", (16000, 44100)),
        ("ogg", "libopus", (16000, 48000)),
        ("adts", "aac", (16000, 16000)),
    ],
)
def test_concatenated_files_are_read_completely(format, codec, rates):
    first, second = (
        encode(format, codec, build_call(0.3, name, 0.3), rate=rate)
        for name, rate in zip(("pin", "amount"), rates, strict=True)
    )
    assert contains(audio := read_audio(first + second), load_clip("pin"))
    assert contains(audio, load_clip("amount"))


@pytest.mark.parametrize(("format", "codec"), [("wav", "pcm_s16le"), ("flac", "flac"), ("mp4", "aac")])
def test_concatenation_is_rejected_if_the_format_forbids_it(format, codec):
    with pytest.raises(AudioError, match="concatenation of several files"):
        read_audio(encode(format, codec, load_clip("pin")) + encode(format, codec, load_clip("amount")))


def test_vbr_mp3_without_frame_count():
    samples = build_call("pin", 3, "amount", noise_level=0)
    codec_options = {"flags": "+qscale", "global_quality": "472"}
    content = encode("mp3", "mp3", samples, rate=44100, options={"write_xing": "0"}, codec_options=codec_options)
    assert contains(read_audio(content), samples)


@pytest.mark.parametrize("declared", [0, 20000])
def test_wav_with_stale_data_size(declared):
    content = encode_wav(load_clip("pin"))
    stale = content[:40] + declared.to_bytes(4, "little") + content[44:]
    assert np.array_equal(read_audio(stale).samples, read_audio(content).samples)


@pytest.mark.parametrize("tail", [b"LIST\x64\0\0\0" + b"x" * 100, b"TAG" + b"x" * 125])
def test_trailing_metadata_is_not_decoded(tail):
    assert len(read_audio(encode_wav(load_clip("pin")) + tail).samples) == len(load_clip("pin"))


@pytest.mark.parametrize(
    ("format", "codec"), [("aiff", "pcm_s16be"), ("au", "pcm_s16be"), ("w64", "pcm_s16le"), ("flac", "flac")]
)
def test_file_written_to_a_pipe(tmp_path, format, codec):
    class Unseekable(io.BytesIO):
        def seekable(self):
            return False

    content = encode(format, codec, load_clip("pin"), buffer=Unseekable())
    assert content != encode(format, codec, load_clip("pin"))
    (tmp_path / "a").write_bytes(content)
    assert contains(read_audio(tmp_path / "a"), load_clip("pin"))


def test_stale_au_header_is_rejected():
    content = encode_wav(load_clip("pin"), format="AU")
    with pytest.raises(AudioError, match=f"declares 2000 of the file's {2 * len(load_clip('pin'))} bytes"):
        read_audio(content[:8] + (2000).to_bytes(4) + content[12:])


@pytest.mark.parametrize(
    "write",
    [
        *(
            pytest.param(lambda samples, format=format: encode_wav(samples, format=format), id=format)
            for format in ("WAV", "AIFF", "FLAC", "NIST", "AU", "RF64", "W64", "CAF", "OGG", "MP3")
        ),
        pytest.param(lambda samples: encode("wav", "g722", samples, rate=16000), id="G.722"),
        pytest.param(lambda samples: encode("mp3", "mp3", samples), id="ID3"),
        pytest.param(lambda samples: encode("mp4", "aac", samples), id="M4A"),
        pytest.param(lambda samples: encode("webm", "libopus", samples), id="WebM"),
        pytest.param(lambda samples: encode("matroska", "libopus", samples, video_seconds=1), id="video"),
    ],
)
def test_truncated_file_is_rejected(write):
    content = write(load_clip("phone"))
    assert contains(read_audio(content), load_clip("phone"))
    with pytest.raises(AudioError, match=r"truncated|damaged"):
        read_audio(content[: len(content) * 4 // 5])


@pytest.mark.parametrize(("format", "codec"), [("ogg", "libopus"), ("mp3", "mp3"), ("flac", "flac")])
def test_zeroed_range_is_rejected(format, codec):
    content = encode(format, codec, build_call("phone", "pin"), rate=16000)
    third = len(content) // 3
    with pytest.raises(AudioError, match="damaged"):
        read_audio(content[:third] + bytes(third) + content[2 * third :])


@pytest.mark.parametrize("format", ["mov", "matroska"])
def test_tracks_become_channels_when_video_is_longer(format):
    audio = read_audio(encode(format, "aac", load_clip("pin"), build_call(3, "amount"), rate=16000, video_seconds=9))
    assert contains(audio.unmixed[:, 0], load_clip("pin"))
    assert contains(audio.unmixed[:, 1], load_clip("amount"))


def test_compressed_file_with_eight_channels():
    assert read_audio(encode("mp4", "aac", load_clip("pin"), layout="7.1")).unmixed.shape[1] == 8


@pytest.mark.parametrize(("format", "codec"), [("ogg", "libopus"), ("mp3", "mp3"), ("mp4", "aac")])
def test_seek_matches_sequential_decoding(format, codec):
    content = encode(format, codec, build_call(33, "pin", 1, noise_level=0))
    whole, excerpt = read_audio(content).samples, read_audio(content, start=33.0, end=35.0).samples
    assert len(excerpt) == 2 * SAMPLE_RATE
    assert np.abs(excerpt - whole[33 * SAMPLE_RATE : 35 * SAMPLE_RATE])[100:-100].max() < 0.03


@pytest.mark.parametrize(
    "codec_options", [{"application": "voip", "b": "16000"}, {"application": "lowdelay"}], ids=["SILK", "CELT"]
)
def test_opus_preserves_high_frequencies(codec_options):
    content = encode("ogg", "libopus", build_call("phone", noise_level=0.02), rate=16000, codec_options=codec_options)
    actual, reference = read_audio(content).samples, soundfile.read(io.BytesIO(content))[0]
    high_bands = [
        np.abs(np.fft.rfft(samples))[len(samples) * 7000 // SAMPLE_RATE : len(samples) * 7400 // SAMPLE_RATE]
        for samples in (actual, reference)
    ]
    assert high_bands[0].mean() == pytest.approx(high_bands[1].mean(), rel=0.05)


def test_non_utf8_tag_is_ignored():
    content = encode("mp4", "aac", load_clip("pin")).replace(b"Lavf", b"Caf\xe9")
    assert contains(read_audio(content), load_clip("pin"))
