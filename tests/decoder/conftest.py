import shutil
import subprocess

import pytest
from filelock import FileLock

from corpora import read_audio
from decoder import Model, train
from decoder.model.combination import ScorerCombination
from decoder.recognition.demo import DEMO_MANIFEST
from tests import toy

TUNING_TRIAL_COUNT = 60


@pytest.fixture
def few_tuning_trials(monkeypatch):
    """Cap the trials that `train` decodes. Its minimum count is meant for real speech, and dominates a toy run."""
    monkeypatch.setattr("decoder.training.pipeline._MAX_TRIALS", TUNING_TRIAL_COUNT)


@pytest.fixture
def small_example_sample(monkeypatch):
    """Estimate a network's state priors from few examples, and synthesise few line sounds."""
    pytest.importorskip("torch", reason="needs the extra `train`")
    monkeypatch.setattr("decoder.training.neural.fitting._SAMPLE_SIZE", 500)
    monkeypatch.setattr("decoder.training.distortion._LINE_SOUND_COUNT", 50)


@pytest.fixture(scope="session")
def toy_manifest(shared_directory):
    manifest = shared_directory / "toy-speech" / "train.tsv"
    with FileLock(shared_directory / "toy-speech.lock"):
        if not manifest.exists():
            manifest.parent.mkdir(exist_ok=True)
            rows = []
            for index in range(6):
                rows += toy.generate_digit_strings(20, f"s{index}", shift=0.98 + index / 125, seed=index)
            toy.write_corpus(manifest, rows)
    return manifest


@pytest.fixture(scope="session")
def toy_model(toy_manifest, shared_directory):
    """A GMM with fixed weights: confidences and variant gains depend on them, and tuning on toy speech is noisy."""
    directory = toy_manifest.parent / "model"
    with FileLock(shared_directory / "toy-model.lock"), pytest.MonkeyPatch.context() as patch:
        if not directory.exists():
            patch.setattr("decoder.training.pipeline._MAX_TRIALS", TUNING_TRIAL_COUNT)
            model = train([toy_manifest], directory, scorers=["gmm"]).model
            model.set_combination(ScorerCombination({"gmm": 0.4}, word_penalty=0.0))
            model.save()
    return Model.load(directory)


@pytest.fixture(scope="session")
def toy_test_manifest(tmp_path_factory):
    rows = toy.generate_digit_strings(15, "new", seed=99)
    return toy.write_corpus(tmp_path_factory.mktemp("toy") / "test.tsv", rows, seed=99)


@pytest.fixture(scope="session")
def pin_path():
    """A synthesised "oh seven forty two"."""
    return DEMO_MANIFEST.with_name("pin.opus")


@pytest.fixture
def synthesize_phrase(tmp_path):
    """Return a function from a phrase to its audio in an espeak-ng voice."""
    if not shutil.which("espeak-ng"):
        pytest.skip("needs espeak-ng")

    def run_espeak(phrase, words_per_minute=150):
        path = tmp_path / "a.wav"
        subprocess.run(["espeak-ng", "-v", "en-us+m3", "-s", str(words_per_minute), "-w", path, phrase], check=True)
        return read_audio(path)

    return run_espeak
