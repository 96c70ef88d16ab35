import os
import stat
from contextlib import closing

import pytest

from lexicon import LexiconError
from lexicon.database import LexiconStore
from lexicon.database.connection import Database
from tests.lexicon.test_store import INITIAL_LEXICON


@pytest.mark.parametrize(("journal_mode", "suffixes"), [("DELETE", ["", "-journal"]), ("WAL", ["", "-shm", "-wal"])])
def test_a_new_database_and_its_journals_have_mode_0600(tmp_path, request, journal_mode, suffixes):
    previous_umask = os.umask(0o022)
    request.addfinalizer(lambda: os.umask(previous_umask))
    with (
        LexiconStore(tmp_path / "l.db", "en", initial_lexicon=INITIAL_LEXICON),
        closing(Database(tmp_path / "l.db")) as database,
    ):
        with database.transaction() as connection:
            connection.exec_driver_sql("COMMIT")
            connection.exec_driver_sql(f"PRAGMA journal_mode = {journal_mode}")
        with database.transaction(write=True) as connection:
            connection.exec_driver_sql("UPDATE settings SET edition = 7")
            modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}
    assert modes == {f"l.db{suffix}": 0o600 for suffix in suffixes}


def test_an_existing_database_keeps_its_mode(tmp_path):
    with LexiconStore(path := tmp_path / "l.db", "en", initial_lexicon=INITIAL_LEXICON):
        path.chmod(0o640)
    with LexiconStore(path, "en", initial_lexicon=INITIAL_LEXICON):
        assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_a_missing_directory_is_reported(tmp_path):
    with pytest.raises(LexiconError, match=r"l\.db: No such file or directory"):
        LexiconStore(tmp_path / "missing" / "l.db", "en", initial_lexicon=INITIAL_LEXICON)


@pytest.mark.parametrize("database_location", ["postgresql"], indirect=True)
def test_the_postgres_scheme_is_accepted(database_location):
    with LexiconStore(
        "postgres://" + database_location.partition("://")[2], "en", initial_lexicon=INITIAL_LEXICON
    ) as store:
        assert store.load() == INITIAL_LEXICON
