"""User-defined scorers, and scorer combinations."""

import pickle
import textwrap

import numpy as np
import pytest

from corpora import SAMPLE_RATE, Audio
from decoder import Aligner, DecoderError, Recognizer
from tests import toy


class PhoneScorer:
    """The toy model's scores as a user-defined scorer: per phone, at a lower frame rate."""

    def __init__(self, model, frame_rate=50):
        self.model, self.frame_rate, self.phones = model, frame_rate, model.tying.phones[::-1]

    def score(self, mel):
        scores, tying = self.model.scorer("gmm").score(mel)[:: 100 // self.frame_rate], self.model.tying
        columns = [scores[:, tying.phone_of_state == tying.phone_ids[phone]].max(axis=1) for phone in self.phones]
        return 0.3 * np.column_stack(columns)


@pytest.fixture(scope="module")
def audio():
    samples = toy.synthesize(map(toy.get_pronunciation, ["seven", "four", "nine"]), np.random.default_rng(0))
    return Audio.from_samples(samples, SAMPLE_RATE)


@pytest.mark.parametrize("rate", [100, 50, 25])
def test_external_scorer_decodes_and_aligns_at_its_frame_rate(toy_model, audio, rate):
    scorer = PhoneScorer(toy_model, rate)
    decoding = Recognizer(model=toy_model, scorer=scorer).decode(audio)
    assert (decoding.to_result().digits, decoding.lattice.subsampling_factor) == ("749", 100 // rate)
    actual, expected = (Aligner(model=toy_model, scorer=spec).align(audio, "749").words for spec in (scorer, None))
    assert [word.end for word in actual] == pytest.approx([word.end for word in expected], abs=0.05)


def test_external_scorer_in_a_combination_has_separate_scores_and_pickles(toy_model, audio):
    recognizer = Recognizer(model=toy_model, scorer=["gmm", PhoneScorer(toy_model)], reject=False)
    assert set(recognizer.decode(audio).lattice.acoustic) == {"gmm", "PhoneScorer"}
    assert pickle.loads(pickle.dumps(recognizer)).recognize(audio).digits == "749"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"frame_rate": 30}, "frame rate of 30"),
        ({"phones": ["AA"]}, "no phone '<sil>'"),
        ({"score": lambda mel: np.zeros((3, 3))}, r"must give \d+ by 41 log scores"),
        ({"score": lambda mel: np.full((len(mel) // 2, 41), np.nan)}, "log scores"),
    ],
)
def test_invalid_scorer_is_reported(toy_model, audio, overrides, message):
    scorer = PhoneScorer(toy_model)
    vars(scorer).update(overrides)
    with pytest.raises(DecoderError, match=message):
        Recognizer(model=toy_model, scorer=scorer).recognize(audio)


def test_scorer_is_loaded_from_an_entry_point(toy_model, audio, tmp_path, monkeypatch):
    (tmp_path / "plugin-1.dist-info").mkdir()
    (tmp_path / "plugin-1.dist-info" / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (tmp_path / "plugin-1.dist-info" / "entry_points.txt").write_text("[soundscheme.scorers]\nhalved = plugin:Halved\n")
    module = """
        class Halved:
            frame_rate = 50
            def __init__(self, model): self.gmm = model.scorer("gmm")
            def score(self, mel): return 0.3 * self.gmm.score(mel)[::2]
    """
    (tmp_path / "plugin.py").write_text(textwrap.dedent(module))
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("halved", "gmm,halved"):
        assert Recognizer(model=toy_model, scorer=name, reject=False).recognize(audio).digits == "749"


def test_scorer_order_does_not_affect_the_result(pin_path):
    forward, reverse = (Recognizer(scorer=key).recognize(pin_path) for key in ("gmm,small", "small,gmm"))
    assert forward == reverse


def test_only_uncertain_results_get_the_second_pass(pin_path):
    one_pass, two_pass = Recognizer(scorer="small"), Recognizer(scorer="small/large")
    outcomes = set()
    for path in pin_path.parent.glob("*.opus"):
        is_uncertain = one_pass.decode(path).decision.answers[0].posterior < 0.95
        assert set(two_pass.decode(path).lattice.acoustic) == ({"small", "large"} if is_uncertain else {"small"})
        outcomes.add(is_uncertain)
    assert outcomes == {True, False}
