"""Example generation and batching, on aligned clips whose features identify each frame's source word."""

import itertools
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from corpora import Utterance
from decoder import Model
from decoder.acoustic.tying import SILENCE_STATE
from decoder.features.logmel import LOG_FLOOR, MEL_BIN_COUNT, PADDING_FRAMES
from decoder.search.alignment import AlignedToken, Alignment
from decoder.training.corpus import TrainingUtterance
from decoder.training.example import Example
from decoder.training.examples import ExampleGenerator, find_minimal_pairs
from decoder.training.plan import ScorerSpec

FRAMES_PER_STATE = 4


@pytest.fixture(scope="module")
def model():
    return Model.load()


@pytest.fixture(scope="module")
def counting_clip(model):
    """One to twenty. Bin `index` of the frames of word `index` is 0, and all other cells are far lower."""
    words = [word for word in model.language.number_words[:22] if word not in ("zero", "oh")]
    contexts, tokens = [SILENCE_STATE] * PADDING_FRAMES, []
    for word in words:
        variant, start = model.language.numerals.get_variants(word)[0], len(contexts)
        contexts += np.repeat(model.tying.compute_contexts(variant), FRAMES_PER_STATE).tolist()
        tokens.append(AlignedToken(variant, start, len(contexts)))
    contexts += [SILENCE_STATE] * PADDING_FRAMES
    mel = np.full((len(contexts), MEL_BIN_COUNT), LOG_FLOOR, np.float16)
    for index, token in enumerate(tokens):
        mel[token.start : token.stop, index] = 0
    alignment = Alignment(tokens, np.array(contexts), {}, 0.0)
    return TrainingUtterance(Utterance(Path("counting"), " ".join(words), "ann"), words, mel, True, alignment=alignment)


@pytest.fixture
def generator(model, counting_clip, monkeypatch):
    monkeypatch.setattr("decoder.training.distortion._LINE_SOUND_COUNT", 10)
    return ExampleGenerator([counting_clip], [], model.tying, model.language, seed=0)


def test_minimal_pairs_are_the_teens_and_tens(english):
    pairs = find_minimal_pairs(english)
    assert len(pairs) == 14
    assert (pairs["thirteen"], pairs["eighty"]) == ("thirty", "eighteen")


def test_tens_are_balanced_with_teens_and_end_as_twenty_does(generator, counting_clip):
    examples = [generator.sample_numeral(assembly_probability=0) for _ in range(1500)]
    teens = [example for example in examples if example.words[0].endswith("teen")]
    tens = [example for example in examples if example.words[0].endswith("ty") and example.words[0] != "twenty"]
    assert 0.7 < len(tens) / len(teens) < 1.4
    sources = Counter(
        counting_clip.words[example.mel[example.contexts != SILENCE_STATE][-3].argmax()] for example in tens
    )
    assert sources["twenty"] > 0.7 * len(tens)


def test_trimming_keeps_the_weak_final_phone_of_a_teen(generator):
    mel = np.repeat([[0.0], [-9.0]], [40, 20], axis=0).repeat(MEL_BIN_COUNT, axis=1).astype(np.float32)

    def get_min_length(word):
        example = Example(mel, np.arange(100, 160), (word,))
        return min(len(generator.distorter._trim(example)[0]) for _ in range(50))

    assert get_min_length("thirteen") == 60
    assert get_min_length("seven") <= 40


def test_worker_processes_generate_different_batches(generator):
    pytest.importorskip("torch", reason="needs the extra `train`")
    from decoder.training.neural.fitting import BatchStream, _create_gpu_loader

    batches = list(itertools.islice(_create_gpu_loader(BatchStream(generator, 300), jobs=3), 4))
    assert len({batch.mel.numpy().tobytes() for batch in batches}) == 4
    for batch in batches:
        assert batch.mel.shape == (*batch.contexts.shape, MEL_BIN_COUNT)
        assert np.array_equal(batch.states, generator.tying.get_states(batch.contexts))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "max_error"), [("conversation", 0.1), ("conversation-fast", 0.9)])
def test_conversation_networks_start_from_their_parents(model, counting_clip, pin_path, monkeypatch, name, max_error):
    pytest.importorskip("torch", reason="needs the extra `train`")
    from decoder.features.logmel import compute_log_mel
    from decoder.runtime.progress import no_progress
    from decoder.training.neural import catalogue, fitting

    monkeypatch.setattr(fitting, "_SAMPLE_SIZE", 100)
    monkeypatch.setattr(catalogue.NETWORKS[name], "batch_frames", 200)
    monkeypatch.setattr("decoder.training.distortion._LINE_SOUND_COUNT", 10)
    spec = ScorerSpec(name, hours=2 / 3600)
    # `base` has the architecture of `conversation`.
    parents = {parent: model.scorer(parent.replace("conversation", "base")) for parent in spec.parents.names}
    scorer = catalogue.train_network(
        spec, [counting_clip], [], model.tying, model.language, parents=parents, jobs=1, progress=no_progress
    )
    mel = compute_log_mel(Utterance(pin_path).read_audio())
    expected, actual = (
        network.compute_posteriors(network.embed(mel)) for network in (parents[spec.parents.initializer], scorer)
    )
    assert np.abs(actual - expected).max() > 1e-3
    assert np.mean(expected.argmax(axis=1) != actual.argmax(axis=1)) < max_error
