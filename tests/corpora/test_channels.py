"""Duplicate channels are decoded once, and the two sides of a call separately."""

from itertools import combinations

import numpy as np
import pytest

from corpora import SAMPLE_RATE, Audio, AudioError, Pipe, Utterance, read_audio, read_corpus
from corpora.audio import concatenate_audio, read_channel_blocks
from corpora.channels import find_distinct_channels
from tests.recordings import build_call, encode_wav


def stack_channels(*sides):
    return np.column_stack([np.pad(side, (0, max(map(len, sides)) - len(side))) for side in sides])


def read_channels(source):
    blocks = [audio for block in read_channel_blocks(source) for audio in block]
    channels = {block.channel for block in blocks}
    return {channel: concatenate_audio(block for block in blocks if block.channel == channel) for channel in channels}


def build_noise(samples, level):
    return level * np.random.default_rng(1).standard_normal(len(samples), np.float32)


@pytest.mark.parametrize(
    ("sides", "channels"),
    [
        (lambda pin: (pin, pin), {0}),
        (lambda pin: (pin, -pin), {0}),
        (lambda pin: (0.6 * np.pad(pin, (40, 0)), pin + build_noise(pin, 0.003)), {0}),
        (lambda pin: (0 * pin, pin), {1}),
        (lambda pin: (build_noise(pin, 0.2), pin), {1}),
        (lambda pin: (0.05 * np.pad(pin, (600, 0)), pin), {1}),
        (lambda pin: (pin, build_call("amount")), {0, 1}),
        (lambda pin: (pin, 0.01 * build_call(4, "amount")), {0, 1}),
        (lambda pin: (pin, pin, 0 * pin, build_call("amount")), {0, 3}),
    ],
    ids=["dual", "inverted", "microphones", "silent", "noise", "echo", "simultaneous", "quiet caller", "four"],
)
def test_only_distinct_channels_are_read(sides, channels):
    samples = stack_channels(*sides(build_call(0.3, "pin", 0.3)))
    content = encode_wav(samples, subtype="FLOAT")
    for source in (content, read_audio(content), Audio.from_samples(samples, SAMPLE_RATE)):
        actual = read_channels(source)
        assert actual.keys() == channels
        for channel, audio in actual.items():
            assert np.allclose(audio.samples, samples[:, channel], atol=0.005)


@pytest.mark.parametrize("silence", [32.5, 32.7, 600])
def test_late_channel_is_complete_and_has_correct_offset(silence):
    samples = stack_channels(build_call("pin"), build_call(silence, "amount", 1, noise_level=0))
    late = read_channels(encode_wav(samples))[1]
    assert silence - 40 < late.offset < silence
    assert np.allclose(late.samples, samples[round(late.offset * SAMPLE_RATE) :, 1], atol=0.005)


def test_selected_channel_keeps_its_index(tmp_path):
    (path := tmp_path / "a.wav").write_bytes(encode_wav(stack_channels(build_call("pin"), build_call("amount")), 8000))
    assert [audio.channel for [audio] in Utterance(path, channel=1).read_channel_blocks()] == [1]
    with path.open("rb") as file:
        assert read_channels(Pipe(file, channel=1)).keys() == {1}


def test_simultaneous_different_digits_are_distinct_channels(speech_directory):
    utterances = read_corpus(speech_directory / "dev-accented.tsv")[::5]
    clips = [
        (utterance, build_call(0.2, utterance.read_audio().samples, 0.2, noise_level=0)) for utterance in utterances
    ]
    pairs = [
        stack_channels(first, second)
        for (utterance, first), (other, second) in combinations(clips, 2)
        if utterance.speaker == other.speaker and utterance.text != other.text
    ]
    assert len(pairs) > 1000
    assert sum(len(find_distinct_channels(pair)) == 1 for pair in pairs) < 0.005 * len(pairs)


def test_duration_times_channel_count_is_limited(monkeypatch):
    monkeypatch.setattr("corpora.audio.MAX_CHANNEL_SECONDS", 60)
    content = encode_wav(np.zeros((2 * SAMPLE_RATE, 64), np.int16))
    with pytest.raises(AudioError, match="duration times channel count exceeds the limit of 1 minutes"):
        read_audio(content)
    assert read_audio(content, channel=63).duration == 2
