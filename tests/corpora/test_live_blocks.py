"""Live input gets the length checks of file mode."""

import subprocess

import pytest

from corpora import AudioError
from corpora.codecs import decode_live_blocks
from tests.recordings import build_call, encode_wav

SAMPLES = build_call("pin")


@pytest.fixture(params=["pipe", "redirected file"])
def count_frames(request, tmp_path):
    def count(content, rate=None):
        (path := tmp_path / "input").write_bytes(content)
        with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as process, path.open("rb") as file:
            source = process.stdout if request.param == "pipe" else file
            return sum(len(block.samples) for block in decode_live_blocks(source, "-", rate))

    return count


def set_data_size(content, size):
    index = content.index(b"data") + 4
    return content[:index] + size.to_bytes(4, "little") + content[index + 4 :]


@pytest.mark.parametrize(("container", "subtype"), [("WAV", "PCM_16"), ("WAV", "ULAW"), ("AU", "PCM_16")])
def test_truncated_input_is_rejected(count_frames, container, subtype):
    content = encode_wav(SAMPLES, subtype=subtype, format=container)
    assert count_frames(content) == len(SAMPLES)
    with pytest.raises(AudioError, match="truncated"):
        count_frames(content[: len(content) * 2 // 3])


def test_unknown_length_metadata_and_raw_samples_are_accepted(count_frames):
    content = encode_wav(SAMPLES)
    for size in (0x7FFFFFFF, 0x7FFFF000, 0x80000000, 0xFFFFFFFF):
        assert count_frames(set_data_size(content, size)) == len(SAMPLES)
    assert count_frames(content + b"LIST" + (200).to_bytes(4, "little") + b"x" * 200) == len(SAMPLES)
    assert count_frames(content[44:], 8000) == len(SAMPLES)


@pytest.mark.parametrize("size", [0, 20_000])
def test_audio_past_the_declared_length_is_never_dropped(count_frames, size):
    try:
        outcome = count_frames(set_data_size(encode_wav(SAMPLES), size))
    except AudioError as error:
        outcome = str(error)
    assert outcome in (len(SAMPLES), "-: the audio continues past the length that its header declares")
