"""Files stored by earlier releases load without loss. make_*.py generated them and the expected results."""

import hashlib
import io
import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from corpora import read_corpus
from decoder import Model, Recognizer
from decoder.acoustic.adapted import AffineAdaptation
from decoder.phonetics.segments import Segmenter
from decoder.phonetics.stops.classifiers import StopClassifiers
from decoder.phonetics.stops.tokens import find_stops
from decoder.recognition.demo import DEMO_MANIFEST
from tests import toy

RELEASED = Path(__file__).with_name("0.1.0")
EXPECTED = json.loads((RELEASED / "expected.json").read_text())
DIRECTORIES = [RELEASED, RELEASED.with_name("0.2.0")]


@pytest.fixture
def database(tmp_path):
    """A copy, since opening may migrate it."""
    return shutil.copy(RELEASED / "lexicon.db", tmp_path)


def test_lexicon_keeps_its_variants_counts_runs_and_adaptations(run_cli, database):
    assert run_cli("lexicon", "export", "--lexicon", database)[1] == (RELEASED / "lexicon.tsv").read_text()
    expected = EXPECTED["lexicon"]
    with closing(sqlite3.connect(f"{(RELEASED / 'lexicon.db').as_uri()}?immutable=1", uri=True)) as original:
        fingerprints = [fingerprint for (fingerprint,) in original.execute("SELECT fingerprint FROM recordings")]
        corrections = dict(original.execute("SELECT scorer, correction FROM voices"))
    with Model.load().open_lexicon(database) as store:
        assert [bool(store.get_recording_uses(fingerprint)) for fingerprint in fingerprints] == [True] * expected[
            "recordings"
        ]
        assert [[run.id, run.summary, run.undone] for run in store.list_runs()] == expected["history"]
        for scorer, digest in expected["corrections"].items():
            [stored] = store.list_transforms(scorer, "cori", None)
            assert (hashlib.sha256(corrections[scorer]).hexdigest(), stored.group) == (digest, "british")
            old, new = np.load(io.BytesIO(corrections[scorer])), AffineAdaptation.from_bytes(stored.correction)
            assert (new.state_weights == old["matrix"]).all()
            assert (new.shift.any(), new.interpolation_weight) == (False, pytest.approx(old["trust"]))


def test_speaker_adaptation_still_applies(database):
    model, pin = Model.load(), DEMO_MANIFEST.with_name("pin.opus")
    names = {model.get_fingerprint(name): name for name in model.scorer_kinds}
    assert names.keys() >= EXPECTED["lexicon"]["corrections"].keys(), "an adapted network is no longer shipped"
    for scorer in map(names.get, EXPECTED["lexicon"]["corrections"]):
        # Under R0 only the acoustic adaptation depends on the speaker.
        recognizer = Recognizer(scorer=scorer, lexicon=database, rule="R0")
        unadapted, adapted = recognizer.recognize(pin), recognizer.with_options(speaker="cori").recognize(pin)
        assert adapted.digits == "0742"
        assert adapted.confidence != unadapted.confidence


def test_runs_can_still_be_undone(run_cli, database):
    assert "Z IY R OW" not in run_cli("lexicon", "show", "zero", "--lexicon", database)[1]
    assert run_cli("lexicon", "undo", "--lexicon", database)[0] == 0
    assert "Z IY R OW" in run_cli("lexicon", "show", "zero", "--lexicon", database)[1]


def read_expected(directory):
    return json.loads((directory / "expected.json").read_text())


@pytest.mark.parametrize("directory", DIRECTORIES, ids=lambda directory: directory.name)
def test_model_results_match_the_release(directory, tmp_path):
    test_corpus = read_corpus(
        toy.write_corpus(tmp_path / "test.tsv", toy.generate_digit_strings(15, "new", seed=99), seed=99)
    )
    for scorer, expected in read_expected(directory)["model"].items():
        results = Recognizer(model=directory / "model", scorer=scorer).recognize_all(test_corpus)
        assert [result.digits for result in results] == expected


@pytest.mark.parametrize("directory", DIRECTORIES, ids=lambda directory: directory.name)
def test_stop_classifier_results_match_the_release(directory):
    classifiers, expected = StopClassifiers.load(directory / "stops.npz"), read_expected(directory)["stops"]
    assert classifiers.rules.thresholds == pytest.approx(expected["thresholds"])
    assert {name: np.sum(array) for name, array in asdict(classifiers.rules.regions).items()} == pytest.approx(
        expected["regions"]
    )
    stops = find_stops(Segmenter(), DEMO_MANIFEST, classifiers.network)
    assert [stop.label for stop in stops] == expected["labels"]
    assert classifiers.classify(stops)["joined"].tolist() == expected["choices"]["joined"]
