import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from lexicon import (
    Count,
    Lexicon,
    LexiconChangeset,
    LexiconError,
    PauseCounts,
    RecordingUsage,
    SpeakerTransform,
    Variant,
    estimate_pause_probability,
    estimate_variant_probabilities,
)
from lexicon.database import ConflictError, LexiconStore, mutations, queries, schema
from lexicon.database.connection import Database
from lexicon.editing import plan_import
from lexicon.formats.entry import DictionaryEntry

THREE, TREE = Variant("three", ("TH", "R", "IY"), "standard"), Variant("three", ("T", "R", "IY"), "accent", 0.2)
FREE = Variant("three", ("F", "R", "IY"), "decoded", 0.02)
INITIAL_LEXICON = Lexicon((THREE, TREE), (Count(THREE, 9.5),), (PauseCounts(1, 4),))


def build_changeset(speaker, variant=FREE, added=()):
    return LexiconChangeset(
        "adapt",
        added,
        counts=[Count(variant, 1.25, speaker, "g")],
        pauses=[PauseCounts(2, 3, speaker, "g")],
        transforms=[SpeakerTransform("gmm", b"\0voice", speaker, "g")],
        recordings=[RecordingUsage(f"audio of {speaker}", speaker, "g")],
    )


@pytest.fixture
def store(database_location):
    with LexiconStore(database_location, "en", initial_lexicon=INITIAL_LEXICON) as store:
        yield store


def test_lexicon_round_trip(store, database_location):
    store.apply(build_changeset("ann", added=[FREE]))
    with LexiconStore(database_location, "en") as reopened:
        loaded = reopened.load()
        stored = [build_changeset("ann").transforms[0]._replace(run=2)]
        assert reopened.list_transforms("gmm", "ann", None) == reopened.list_transforms("gmm", "bob", "g") == stored
        assert reopened.list_transforms("gmm", "bob", "h") == reopened.list_transforms("other", "ann", "g") == []
    assert loaded == INITIAL_LEXICON.with_variants([FREE]).with_counts(
        build_changeset("ann").counts, build_changeset("ann").pauses
    )
    assert [(variant.source, variant.prior) for variant in loaded.variants] == [
        ("standard", 1),
        ("accent", 0.2),
        ("decoded", 0.02),
    ]


def test_the_migrations_build_the_schema(store, database_location):
    with closing(Database(database_location)) as database, database.transaction() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []


@pytest.mark.parametrize(
    "changeset",
    [build_changeset("ann", added=[FREE]), LexiconChangeset("remove", removed=[THREE])],
    ids=["adapt", "remove"],
)
def test_undo_restores_everything(store, changeset):
    run = store.apply(changeset)
    assert store.load() != INITIAL_LEXICON
    assert store.undo().id == run
    assert (store.load(), store.get_recording_uses("audio of ann"), store.list_transforms("gmm", "ann", "g")) == (
        INITIAL_LEXICON,
        set(),
        [],
    )
    assert [run.undone for run in store.list_runs()] == [False, True]
    with pytest.raises(LexiconError, match="no run to undo"):
        store.undo()


def test_undoing_an_earlier_run_keeps_variants_that_later_runs_counted(store):
    first_run = store.apply(build_changeset("ann", added=[FREE]))
    store.apply(build_changeset("bob"))
    store.undo(first_run)
    assert store.load().counts == (*INITIAL_LEXICON.counts, *build_changeset("bob").counts)
    store.undo()
    assert store.load() == INITIAL_LEXICON


def test_forget_deletes_all_data_of_a_speaker(store):
    store.apply(build_changeset("ann", added=[FREE]))
    store.apply(build_changeset("bob", TREE))
    store.forget("ann")
    assert store.load() == INITIAL_LEXICON.with_counts(
        build_changeset("bob", TREE).counts, build_changeset("bob").pauses
    )
    assert (store.get_recording_uses("audio of ann"), store.get_recording_uses("audio of bob")) == (set(), {"counts"})
    assert [transform.speaker for transform in store.list_transforms("gmm", "ann", "g")] == ["bob"]
    with pytest.raises(LexiconError, match="nothing is kept"):
        store.forget("ann")


def test_forgotten_speaker_name_is_erased_from_the_file(tmp_path):
    with LexiconStore(tmp_path / "l.db", "en", initial_lexicon=INITIAL_LEXICON) as store:
        store.apply(build_changeset("Annabel", added=[FREE]))
        assert b"Annabel" in (tmp_path / "l.db").read_bytes()
        store.forget("Annabel")
    assert b"Annabel" not in b"".join(path.read_bytes() for path in tmp_path.iterdir())


def test_rejected_changeset_changes_nothing(store):
    store.apply(build_changeset("ann", TREE))
    before = store.load(), store.list_runs(), store.get_version()
    with pytest.raises(ConflictError):
        store.apply(build_changeset("ann", TREE))
    with pytest.raises(LexiconError, match="leave 'three' without a pronunciation"):
        store.apply(LexiconChangeset("remove", removed=[THREE, TREE]))
    assert (store.load(), store.list_runs(), store.get_version()) == before


def test_concurrent_writers_lose_no_counts(database_location):
    def write_runs(writer):
        with LexiconStore(database_location, "en", initial_lexicon=INITIAL_LEXICON) as store:
            for step in range(5):
                store.apply(build_changeset(f"{writer}-{step}", added=[FREE]))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_runs, range(4)))
    with LexiconStore(database_location, "en") as store:
        assert store.load().sum_counts() == [9.5, 0, 20 * 1.25]


KILLED_WRITER = """
import os, signal, sys
import sqlalchemy as sa
from lexicon.database import LexiconStore
from tests.lexicon.test_store import FREE, INITIAL_LEXICON, build_changeset

@sa.event.listens_for(sa.Engine, "after_cursor_execute")
def kill_process(connection, cursor, statement, *_):
    if statement.strip().startswith(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)

LexiconStore(sys.argv[1], "en", initial_lexicon=INITIAL_LEXICON).apply(build_changeset("ann", added=[FREE]))
"""


@pytest.mark.parametrize("statement_prefix", ["CREATE TABLE counts", "INSERT INTO transforms"])
def test_killed_writer_leaves_no_partial_run(database_location, statement_prefix, request):
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_WRITER, database_location, statement_prefix],
        cwd=request.config.rootpath,
        check=False,
    )
    assert killed.returncode == -9
    with LexiconStore(database_location, "en", initial_lexicon=INITIAL_LEXICON) as store:
        assert store.load() == INITIAL_LEXICON
        assert store.apply(build_changeset("ann", added=[FREE])) == 2


def test_foreign_files_are_not_modified(tmp_path):
    (tmp_path / "notes.txt").write_text("my notes " * 100)
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE customers (name)")
    for name, message in (("notes.txt", "not a database"), ("other.db", "another program")):
        content = (tmp_path / name).read_bytes()
        with pytest.raises(LexiconError, match=f"{name}: .*{message}"):
            LexiconStore(tmp_path / name, "en", initial_lexicon=INITIAL_LEXICON)
        assert (tmp_path / name).read_bytes() == content
    with pytest.raises(LexiconError, match="no such lexicon"):
        LexiconStore(tmp_path / "typo.db", "en")
    assert not (tmp_path / "typo.db").exists()


def test_another_language_and_a_newer_schema_are_rejected(store, database_location):
    with pytest.raises(LexiconError, match="language is 'en'"):
        LexiconStore(database_location, "uk")
    with closing(Database(database_location)) as database, database.transaction(write=True) as connection:
        connection.exec_driver_sql(f"UPDATE {schema.VERSION_TABLE} SET version_num = '9999'")
    with pytest.raises(LexiconError, match="newer soundscheme"):
        LexiconStore(database_location, "en")


def test_error_message_hides_the_password():
    with pytest.raises(LexiconError) as raised:
        LexiconStore("mysql://me:hunter2@localhost/db?password=hunter2", "en")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("name", ["", " ", ":memory:", "sqlite://"])
def test_non_persistent_location_is_rejected(name):
    with pytest.raises(LexiconError, match="needs a file's name or a URL"):
        LexiconStore(name, "en", initial_lexicon=INITIAL_LEXICON)


def test_concurrent_imports_count_once(database_location):
    entries = [DictionaryEntry(TREE, count=Count(TREE, 7.0))]

    def import_entries(_):
        with LexiconStore(database_location, "en", initial_lexicon=INITIAL_LEXICON) as store:
            return store.plan_and_apply(lambda lexicon: plan_import(lexicon, entries, "counts.tsv"))[0]

    with ThreadPoolExecutor(4) as pool:
        assert [run for run in pool.map(import_entries, range(4)) if run] == [2]
    with LexiconStore(database_location, "en") as store:
        assert store.load().sum_counts() == [9.5, 7]


def test_aggregated_counts_give_the_same_probabilities_as_all_rows(store):
    rng = np.random.default_rng(0)
    speakers, groups = ["ann", "bob", "cy", None], ["g", "h", None]
    store.apply(LexiconChangeset("add", [FREE]))
    for step in range(24):
        owner = speakers[rng.integers(4)], groups[rng.integers(3)]
        counts = [
            Count(variant, rng.random(), *owner, bool(owner[0] and rng.random() < 0.2)) for variant in (TREE, FREE)
        ]
        store.apply(LexiconChangeset("adapt", counts=counts, pauses=[PauseCounts(rng.random(), 2, *owner)]))
        if step % 5 == 4:
            store.undo(step)
    store.forget("cy")
    full = store.load()
    assert store.load_by_group().sum_counts(group="h") == pytest.approx(full.sum_counts(group="h"))
    for owner in ({"speaker": speaker, "group": group} for speaker in speakers for group in groups):
        aggregated = store.load_for_speaker(None, **owner)
        assert estimate_variant_probabilities(aggregated, **owner) == pytest.approx(
            estimate_variant_probabilities(full, **owner)
        )
        assert estimate_pause_probability(aggregated, **owner) == pytest.approx(
            estimate_pause_probability(full, **owner)
        )


def test_group_is_deleted_with_its_last_member(store):
    store.apply(build_changeset("ann", TREE))
    store.forget("ann")
    assert store.load_by_group() == INITIAL_LEXICON


def test_loading_a_speaker_reads_a_constant_number_of_rows(store):
    def count_loaded_rows(speakers):
        changesets = [build_changeset(f"caller {number}", TREE) for number in speakers]
        lists = (
            [row for changeset in changesets for row in getattr(changeset, name)]
            for name in ("counts", "pauses", "transforms")
        )
        store.apply(LexiconChangeset("adapt", (), (), *lists))
        aggregated = store.load_for_speaker(None, "caller 0")
        return (
            len(aggregated.counts),
            len(aggregated.pauses),
            len(store.list_transforms("gmm", "caller 0", None)) <= queries.MAX_GROUP_TRANSFORMS + 1,
        )

    assert count_loaded_rows(range(3)) == count_loaded_rows(range(3, 300)) == (3, 3, True)


def update_transform(store, number):
    previous = store.list_transforms("gmm", "ann", None)
    transform = SpeakerTransform("gmm", b"%d" % number, "ann", run=previous[0].run if previous else None)
    return store.apply(
        LexiconChangeset(
            "confirm", transforms=[transform], recordings=[RecordingUsage(str(number), "ann", None, "gmm")]
        )
    )


def test_transform_replaces_the_previous_one_and_undo_restores_it(store, database_location, monkeypatch):
    monkeypatch.setattr(mutations, "TRANSFORM_RETENTION_RUNS", 2)
    runs = [update_transform(store, number) for number in range(6)]
    with closing(Database(database_location)) as database, database.transaction() as connection:
        assert connection.scalar(sa.select(sa.func.count()).select_from(schema.transforms)) == 3
    store.undo(runs[4])
    assert [transform.correction for transform in store.list_transforms("gmm", "ann", None)] == [b"3"]
    assert [bool(store.get_recording_uses(str(number))) for number in range(6)] == [True] * 4 + [False] * 2
    store.undo(runs[1])  # Every later transform includes it, and the previous one is no longer retained.
    assert (
        store.list_transforms("gmm", "ann", None),
        store.get_recording_uses("0"),
        store.get_recording_uses("3"),
    ) == ([], set(), set())


def test_stale_transform_is_rejected(store):
    update_transform(store, 0)
    with pytest.raises(ConflictError):
        store.apply(LexiconChangeset("confirm", transforms=[SpeakerTransform("gmm", b"late", "ann")]))


def test_a_removed_variant_stays_removed(store):
    store.apply(build_changeset("ann", added=[FREE]))
    store.apply(LexiconChangeset("remove", removed=[FREE]))
    store.forget("ann")
    assert store.get_removed_variants() == {FREE}
    with pytest.raises(ConflictError):
        store.apply(build_changeset("bob", added=[FREE]))


def test_undo_removes_taught_words(store):
    ek = Variant("એક", ("EY", "K"), "taught")
    store.apply(LexiconChangeset("teach", [ek], counts=[Count(ek, 1, "ann")], taught={"એક": "1"}))
    assert store.get_taught_words() == {"એક": "1"}
    store.undo()
    assert (store.get_taught_words(), store.load()) == ({}, INITIAL_LEXICON)
