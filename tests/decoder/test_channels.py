"""The simulated rooms, lines and sounds that the networks are trained on."""

import numpy as np
import pytest
import soundfile

from corpora import read_manifest
from decoder import DecoderError
from decoder.acoustic.tying import SILENCE_STATE
from decoder.features.logmel import LOG_FLOOR, MEL_BIN_COUNT
from decoder.runtime.progress import no_progress
from decoder.training.augment import Augmenter
from decoder.training.channel import ChannelSimulator, read_impulse_responses
from decoder.training.copies import simulate_channel_copies
from decoder.training.corpus import TrainingCorpus
from decoder.training.distortion import Distorter
from decoder.training.example import Example


def test_channel_simulation_preserves_timing(tmp_path):
    rng = np.random.default_rng(0)
    impulse_response = np.concatenate(
        [np.zeros(900), [0.9], 0.01 * rng.standard_normal(1500) * np.linspace(1, 0, 1500)]
    )
    soundfile.write(tmp_path / "room.wav", impulse_response, 16000)
    channel = ChannelSimulator(read_impulse_responses(tmp_path))
    burst = np.pad(np.sin(0.3 * np.arange(1601)) + np.sin(0.7 * np.arange(1601)), (4000, 6000)).astype(np.float32)
    for seed in range(40):
        output = channel(burst, np.random.default_rng(seed))
        assert (output.shape, output.dtype) == (burst.shape, np.float32)
        assert np.flatnonzero(np.abs(output) > 0.5 * np.abs(output).max())[0] == pytest.approx(4000, abs=330)
        assert not np.allclose(output, burst / np.abs(burst).max(), atol=1e-3)


def test_directory_without_impulse_responses_is_rejected(tmp_path):
    with pytest.raises(DecoderError, match="no impulse responses"):
        read_impulse_responses(tmp_path)


def test_channel_copies_are_reproducible_new_speakers_of_equal_length(toy_manifest, toy_model):
    clips = TrainingCorpus.load(read_manifest(toy_manifest)[:2], toy_model.language).speech
    copies, cached = (
        simulate_channel_copies(clips, ChannelSimulator(), jobs=1, progress=no_progress) for _ in range(2)
    )
    assert [copy.mel.shape for copy in copies] == [clip.mel.shape for clip in clips for _ in range(3)]
    assert not {copy.speaker for copy in copies} & {clip.speaker for clip in clips}
    assert all(np.array_equal(copy.mel, cached_copy.mel) for copy, cached_copy in zip(copies, cached, strict=True))
    assert not np.array_equal(copies[0].mel, copies[1].mel)


def test_inserted_sounds_are_labelled_as_silence(monkeypatch):
    monkeypatch.setattr("decoder.training.distortion._LINE_SOUND_COUNT", 30)
    rng = np.random.default_rng(0)
    contexts = np.pad(np.arange(100, 300), 20)
    word = Example(
        np.where(contexts[:, None] != SILENCE_STATE, 0, np.full(MEL_BIN_COUNT, LOG_FLOOR)).astype(np.float32),
        contexts,
        ("a",),
    )
    distort = Distorter(Augmenter([], rng), lambda: word, rng)
    examples = [distort(word) for _ in range(150)]
    for mel, labels, _ in examples:
        assert labels[labels != SILENCE_STATE].tolist() == list(range(100, 300))
        assert (mel.shape, mel.dtype) == ((len(labels), MEL_BIN_COUNT), np.float32)
        assert LOG_FLOOR - 1e-3 <= mel.min() <= mel.max() <= 0
    assert max(len(example.mel) for example in examples) > len(contexts) + 50
