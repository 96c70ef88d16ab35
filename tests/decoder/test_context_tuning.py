"""`tune` fits the context weights, which all scorers share, only with the model's default scorer."""

from dataclasses import astuple

import pytest

from corpora import Utterance, write_manifest
from decoder import Model, tune
from tests.recordings import build_call, encode_wav


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    """The noise levels span the range in which a correct answer has competitors with another context."""
    directory, utterances = tmp_path_factory.mktemp("tuning"), []
    for clips, text in [(["greeting", "pin"], "good morning oh seven forty two"), (["greeting"], "good morning")]:
        for noise_level in (0.01, 0.02, 0.03, 0.04, 0.06, 0.1, 0.15):
            path = directory / f"{len(utterances)}.wav"
            path.write_bytes(encode_wav(build_call(*clips, noise_level=noise_level)))
            utterances.append(Utterance(path, text))
    write_manifest(directory / "tuning.tsv", utterances)
    return directory / "tuning.tsv"


def test_default_scorer_moves_and_stores_the_context_weights(manifest, tmp_path):
    shipped = Model.load()
    original = shipped.context_weights
    tune([manifest], tmp_path / "tuned", scorer=shipped.default_scorer_name)
    stored = Model.load(tmp_path / "tuned").context_weights
    assert stored != original
    assert astuple(stored) == pytest.approx(astuple(original), abs=1.0), "the prior bounds the effect of a few trials"
    assert Model.load().context_weights == original


def test_other_scorer_keeps_the_context_weights(manifest, tmp_path):
    shipped = Model.load()
    tune([manifest], tmp_path / "tuned", scorer="small")
    tuned = Model.load(tmp_path / "tuned")
    assert tuned.get_combination("small") != shipped.get_combination("small")
    assert tuned.context_weights == shipped.context_weights
