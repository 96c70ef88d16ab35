"""A lexicon of schema 0002 migrates on both backends. Run 5 taught "salut" by ann, and run 6 "code" by bob."""

import hashlib
import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import httpx
import pytest
import sqlalchemy as sa

from corpora import read_corpus
from decoder import Model, Recognizer, teach
from decoder.acoustic.adapted import AffineAdaptation
from decoder.recognition.demo import DEMO_MANIFEST
from decoder.recognition.taught_correction import load_taught_correction
from lexicon.database import schema
from lexicon.database.connection import Database
from tests.server_helpers import run_server

RELEASED = Path(__file__).with_name("0.2.0")
RELEASED_URI = f"{(RELEASED / 'lexicon.db').as_uri()}?immutable=1"
EXPECTED = json.loads((RELEASED / "expected.json").read_text())["lexicon"]
CLIPS = {utterance.path.stem: utterance for utterance in read_corpus(DEMO_MANIFEST)}


@pytest.fixture(scope="module")
def model():
    return Model.load()


@pytest.fixture
def database(database_location):
    """The released rows, in an unmigrated database of either backend."""
    engine = sa.create_engine("sqlite://", creator=lambda: sqlite3.connect(RELEASED_URI, uri=True))
    with (
        engine.connect() as source,
        closing(Database(database_location)) as target,
        target.transaction(write=True) as connection,
    ):
        target.migrate(connection, "0002")
        (metadata := sa.MetaData()).reflect(source)
        for table in metadata.sorted_tables:
            if table.name != schema.VERSION_TABLE:
                connection.execute(sa.delete(table))
                connection.execute(sa.insert(table), [row._asdict() for row in source.execute(sa.select(table))])
    engine.dispose()
    return database_location


def read_pooled_correction(run):
    with closing(sqlite3.connect(RELEASED_URI, uri=True)) as connection:
        return connection.execute("SELECT correction FROM transforms WHERE run_id = ?", [run]).fetchone()[0]


def build_enrollments(clip, word):
    return [replace(CLIPS[clip], text=word, start=start) for start in (0.003, 0.017, 0.031)]


def test_contents_are_preserved(run_cli, model, database):
    exported = run_cli("lexicon", "export", "--lexicon", database)[1]  # The backends sort NULL differently.
    assert sorted(exported.splitlines()) == sorted((RELEASED / "lexicon.tsv").read_text().splitlines())
    with model.open_lexicon(database) as store:
        assert [[entry.id, entry.summary, entry.undone] for entry in store.list_runs()] == EXPECTED["history"]
        assert store.get_taught_words() == EXPECTED["taught"]
        for scorer_key, speaker, digest in EXPECTED["corrections"]:
            assert hashlib.sha256(store.get_transform(scorer_key, speaker, None).correction).hexdigest() == digest


def test_results_match_the_release(tmp_path):
    """The default scorer for a lexicon is the one that it was adapted with."""
    recognizer = Recognizer(lexicon=(RELEASED / "lexicon.db").copy_into(tmp_path), reject=False)
    assert recognizer.scorers.names == ["base"]
    for expected in EXPECTED["results"]:
        result = recognizer.with_options(**expected["options"]).recognize(CLIPS[expected["clip"]].read_audio())
        assert (result.answer, result.confidence) == (
            expected["answer"],
            pytest.approx(expected["confidence"], abs=1e-3),
        )


def test_server_without_a_token_answers_with_the_scorer_of_the_taught_words(tmp_path):
    recognizer = Recognizer(lexicon=(RELEASED / "lexicon.db").copy_into(tmp_path), grammar="taught")
    with run_server(recognizer) as address, httpx.Client(base_url=f"http://{address}", trust_env=False) as client:
        for clip, answer in (("greeting", "salut"), ("pin", "7")):
            reply = client.post("/recognize", content=DEMO_MANIFEST.with_name(f"{clip}.opus").read_bytes(), timeout=60)
            expected = recognizer.with_options(scorer="base").recognize(CLIPS[clip].read_audio())
            assert (reply.json()["answer"], reply.json()["confidence"]) == (answer, expected.confidence)


@pytest.mark.parametrize(
    ("method", "argument", "restored_run"),
    [("forget", "cori", 6), ("forget", "bob", 5), ("undo", 6, 5), ("forget", "ann", None), ("undo", 5, None)],
)
def test_pooled_adaptation_is_rolled_back_to_before_the_removed_data(model, database, method, argument, restored_run):
    with model.open_lexicon(database) as store:
        getattr(store, method)(argument)
        data = store.get_teaching_data(model.get_fingerprint("base"))
    assert data.pooled_correction == (restored_run and read_pooled_correction(restored_run))
    assert data.pooled_count == {6: 6, 5: 3, None: 0}[restored_run]


def test_new_words_are_averaged_with_the_pooled_adaptation_and_can_be_undone(model, database):
    teach(build_enrollments("decimal", "neu"), database, scorer="base", speaker="eve")
    recognizer = Recognizer(lexicon=database, scorer="base", grammar="taught")
    results = [recognizer.recognize(CLIPS[clip].read_audio()) for clip in ("greeting", "pin", "decimal")]
    assert [result.text for result in results] == ["salut", "code", "neu"]
    with model.open_lexicon(database) as store:
        store.forget("eve")
        expected = AffineAdaptation.from_bytes(read_pooled_correction(6))
        assert load_taught_correction(model, store, "base").to_bytes() == expected.to_bytes()


def test_teaching_the_same_recordings_supersedes_the_pooled_adaptation(model, database):
    for clip, word, speaker in (("greeting", "salut", "ann"), ("pin", "code", "bob")):
        assert teach(build_enrollments(clip, word), database, scorer="base", speaker=speaker).duplicate_count == 3
    with model.open_lexicon(database) as store:
        data = store.get_teaching_data(model.get_fingerprint("base"))
        assert (len(data.recordings), data.pooled_count) == (6, 0)
        assert sum(store.load(["salut", "code"]).sum_counts()) == pytest.approx(6)
        store.forget("ann")
        assert load_taught_correction(model, store, "base").state_weights.any()
