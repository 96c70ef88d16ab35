"""The taught words' adaptation depends only on the stored frames, not on the runs that stored them."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from corpora import read_manifest
from decoder import Learner, Recognizer, adapt, teach
from decoder.adaptation.config import AdaptationConfig
from decoder.recognition.taught_correction import load_taught_correction
from lexicon.database import ConflictError, LexiconStore
from tests import toy

PRONUNCIATIONS = {"ek": "EY K S", "dva": "V AH N AY", "sis": "S IY Z UW"}


@pytest.fixture(scope="module")
def enrollments(tmp_path_factory):
    utterances = [
        ([word], [phones], speaker, 0.97 + 0.03 * index)
        for index, speaker in enumerate(["ann", "bob", "cy"])
        for word, phones in [*PRONUNCIATIONS.items()] * 2
    ]
    return read_manifest(
        toy.write_corpus(tmp_path_factory.mktemp("enrollments") / "enrollments.tsv", utterances, grammar="taught")
    )


def get_state(model, database):
    """Return the adaptation's bytes, the taught variants and each speaker's counts of them."""
    with model.open_lexicon(database) as store:
        entries = store.load(PRONUNCIATIONS)
        counts = {(count.variant, count.speaker): round(count.amount, 6) for count in entries.counts}
        adaptation = load_taught_correction(model, store, "gmm")
        assert adaptation.state_weights.any()
        return adaptation.to_bytes(), set(entries.variants), counts


@pytest.mark.parametrize("speakers", [["ann"], ["ann", "bob", "cy"]])
def test_incremental_teaching_equals_single_run(toy_model, enrollments, database_location, tmp_path, speakers):
    utterances = [item for item in enrollments if item.speaker in speakers]
    teach(utterances, tmp_path / "once.db", model=toy_model)
    for word in reversed(PRONUNCIATIONS):
        teach([item for item in utterances if item.text == word], database_location, model=toy_model)
    assert get_state(toy_model, database_location) == get_state(toy_model, tmp_path / "once.db")


def test_undoing_an_earlier_run_equals_never_running_it(toy_model, enrollments, database_location, tmp_path):
    by_word = {word: [item for item in enrollments if item.text == word] for word in PRONUNCIATIONS}
    reports = {word: teach(utterances, database_location, model=toy_model) for word, utterances in by_word.items()}
    Learner(database_location, model=toy_model).undo(reports["dva"].run)
    teach([item for item in enrollments if item.text != "dva"], tmp_path / "expected.db", model=toy_model)
    assert get_state(toy_model, database_location) == get_state(toy_model, tmp_path / "expected.db")


def test_forgetting_a_speaker_equals_teaching_without_them(toy_model, enrollments, database_location, tmp_path):
    others = [item for item in enrollments if (item.speaker, item.text) != ("ann", "sis") and item.speaker != "cy"]
    teach(others, tmp_path / "expected.db", model=toy_model)
    expected = get_state(toy_model, tmp_path / "expected.db")
    extra = [replace(item, text="extra") for item in enrollments if (item.speaker, item.text) == ("cy", "sis")]
    teach([*extra, *others], database_location, model=toy_model)
    recognizer = Recognizer(model=toy_model, lexicon=database_location, grammar="taught")
    assert get_state(toy_model, database_location)[0] != expected[0]
    Learner(recognizer).forget("cy")
    assert [result.text for result in recognizer.recognize_all(others)] == [item.text for item in others]
    assert get_state(toy_model, database_location) == expected


def test_forget_erases_frames_and_cached_adaptation(toy_model, enrollments, tmp_path):
    database = tmp_path / "lexicon.db"
    teach(enrollments, database, model=toy_model)
    scorer_key = toy_model.get_fingerprint("gmm")
    with toy_model.open_lexicon(database) as store:
        data, correction = store.get_teaching_data(scorer_key), store.get_cached_correction(scorer_key)
        blobs = [correction, *(recording.frames for recording in data.recordings if recording.speaker == "ann")]
        chunks = [blob[start : start + 64] for blob in blobs for start in (600, 700)]
        assert any(chunk in database.read_bytes() for chunk in chunks)
        assert not store.forget("ann")
        store.cache_correction(scorer_key, correction, data)  # Simulates a fit that began before `forget`.
        assert store.get_cached_correction(scorer_key) is None
        assert {recording.speaker for recording in store.get_teaching_data(scorer_key).recordings} == {"bob", "cy"}
    assert not any(chunk in database.read_bytes() for chunk in chunks)


def test_failed_cache_write_does_not_stop_recognition(toy_model, enrollments, tmp_path):
    database = tmp_path / "lexicon.db"
    teach(enrollments, database, model=toy_model)
    expected = get_state(toy_model, database)
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(
            "DELETE FROM taught_corrections;"
            "CREATE TRIGGER refuse BEFORE INSERT ON taught_corrections BEGIN SELECT RAISE(FAIL, 'read-only'); END"
        )
    assert get_state(toy_model, database) == expected


@pytest.mark.parametrize("field", ["speaker", "group"])
def test_empty_name_is_equivalent_to_none(toy_model, toy_test_manifest, tmp_path, field):
    unnamed = [replace(item, speaker=None, group=None) for item in read_manifest(toy_test_manifest)[:4]]
    utterances = [replace(item, **{field: ""}) if index % 2 else item for index, item in enumerate(unnamed)]
    report = adapt(utterances, tmp_path / "lexicon.db", model=toy_model, discover=False)
    assert (report.run, report.speaker_count, report.recording_count) == (2, 1, 4)


@pytest.mark.parametrize("operation", ["adapt", "teach", "confirm"])
def test_conflicts_are_retried_up_to_max_attempts(
    toy_model, toy_test_manifest, enrollments, tmp_path, monkeypatch, operation
):
    database, config = tmp_path / "lexicon.db", AdaptationConfig(max_attempts=3)
    utterance, attempts = read_manifest(toy_test_manifest)[0], []

    def raise_conflict(_, changeset):
        attempts.append(changeset)
        raise ConflictError("another run interfered")

    monkeypatch.setattr(LexiconStore, "apply", raise_conflict)
    operations = {
        "adapt": lambda: adapt([utterance], database, model=toy_model, discover=False, config=config),
        "teach": lambda: teach(enrollments[:1], database, model=toy_model, config=config),
        "confirm": lambda: Learner(database, model=toy_model, adaptation_config=config).confirm(
            utterance, utterance.text
        ),
    }
    with pytest.raises(ConflictError, match="nothing was stored after 3 attempts"):
        operations[operation]()
    assert len(attempts) == 3
