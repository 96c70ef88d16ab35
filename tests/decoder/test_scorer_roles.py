"""Scorer selection: the model's roles, and the scorer that a lexicon's adaptations were fitted for."""

import shutil
from dataclasses import replace

import pytest

from corpora import read_corpus
from decoder import Aligner, Learner, Model, Recognizer, adapt, teach
from decoder.recognition.demo import DEMO_MANIFEST


def copy_shipped_model(directory, scorers):
    shipped = Model.load()
    shutil.copytree(shipped.directory, directory, ignore=shutil.ignore_patterns("*.onnx"))
    model = Model(directory, shipped.language, shipped.tying, shipped.lexicon)
    for name in scorers:
        model.add_scorer(name, shipped.scorer(name))
        model.set_combination(shipped.get_combination(name))
    model.assign_roles()
    return model


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    model = copy_shipped_model(tmp_path_factory.mktemp("roles") / "model", ["small", "medium"])
    model.default_scorer_name, model.streaming_scorer_name, model.alignment_scorer_name = "medium", "small", "small"
    model.save()
    return Model.load(model.directory)


@pytest.fixture(scope="module")
def utterances():
    return [replace(utterance, speaker="ann", group=None) for utterance in read_corpus(DEMO_MANIFEST)]


def list_adapted_scorers(model, lexicon, speaker):
    with model.open_lexicon(lexicon) as store:
        return [name for name in model.scorer_kinds if store.get_transform(model.get_fingerprint(name), speaker, None)]


def test_model_json_assigns_the_roles(model):
    scorers = Recognizer(model=model).scorers
    assert (scorers.names, list(scorers.streaming.shares)) == (["medium"], ["small"])
    assert Aligner(model=model).scorers.names == ["small"]


@pytest.mark.parametrize(
    ("scorers", "expected"),
    [(["gmm"], ("gmm", None, "gmm")), (["large", "small", "gmm"], ("large", "small", "large"))],
)
def test_trained_model_gets_roles_from_its_scorers(tmp_path, scorers, expected):
    model = copy_shipped_model(tmp_path / "model", scorers)
    assert (model.default_scorer_name, model.streaming_scorer_name, model.alignment_scorer_name) == expected


def test_scorer_with_speaker_adaptations_is_selected(model, utterances, database_location, caplog):
    learner = Learner(database_location, model=model)
    assert learner.recognizer.scorers.names == ["medium"]
    first_run = adapt(utterances[:2], database_location, model=model, scorer="small", discover=False).run
    recognizer = learner.recognizer.with_options(speaker="ann")
    assert recognizer.recognize(utterances[0]) == recognizer.with_options(scorer="small").recognize(utterances[0])
    assert not caplog.records
    assert recognizer.with_options(scorer="medium").scorers.names == ["medium"]

    second_run = adapt(utterances[2:], database_location, model=model, speaker="bob", discover=False).run
    assert list_adapted_scorers(model, database_location, "bob") == ["small"]
    learner.undo(second_run)
    third_run = learner.confirm(utterances[2], utterances[2].text, speaker="cy").run
    assert list_adapted_scorers(model, database_location, "cy") == ["small"]

    default_run = adapt(utterances[:2], database_location, model=model, scorer="medium", discover=False).run
    assert recognizer.scorers.names == ["medium"]
    learner.undo(default_run)
    assert recognizer.scorers.names == ["small"]
    for run in (third_run, first_run):
        learner.undo(run)
    assert recognizer.scorers.names == ["medium"]


def test_scorer_with_taught_adaptation_is_selected(model, utterances, tmp_path):
    lexicon = tmp_path / "lexicon.db"
    teach([replace(utterances[0], text="alpha")], lexicon, model=model, scorer="small")
    teach([replace(utterances[1], text="beta")], lexicon, model=model)
    recognizer = Recognizer(model=model, lexicon=lexicon, grammar="taught")
    assert recognizer.scorers.names == ["small"]
    assert recognizer.recognize(utterances[1]) == recognizer.with_options(scorer="small").recognize(utterances[1])
