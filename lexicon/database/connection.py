"""Connections, transactions and migrations."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from lexicon.database.schema import REVISION, VERSION_TABLE
from lexicon.errors import LexiconError

_LOCK_TIMEOUT_SECONDS = 120
_WRITE_LOCK_KEY = 0x534F554E44
"""The key of the PostgreSQL advisory lock."""


class Database:
    """An SQLite or PostgreSQL database with serialized writes and snapshot reads.

    Attributes:
        name: The path or the URL without its password, for messages.

    Raises:
        LexiconError: `location` is not a file path or a supported URL.
    """

    def __init__(self, location: str | os.PathLike[str]) -> None:
        text = os.fspath(location)
        try:
            url = sa.make_url(text) if "://" in text else sa.URL.create("sqlite", database=text)
            self._sqlite = url.get_backend_name() == "sqlite"
            self.name = str(url.database) if self._sqlite else url.set(query={}).render_as_string(hide_password=True)
            if self._sqlite and (url.database or "").strip() in ("", ":memory:"):  # These would not persist.
                raise LexiconError(f"a lexicon needs a file's name or a URL, not {text!r}")
            if url.get_backend_name() not in ("sqlite", "postgresql", "postgres"):
                raise LexiconError(f"{self.name}: a lexicon database must be SQLite or PostgreSQL")
            arguments = {"timeout": _LOCK_TIMEOUT_SECONDS, "isolation_level": None} if self._sqlite else {}
            url = url if self._sqlite else url.set(drivername="postgresql+psycopg")
            self._engine = sa.create_engine(url, connect_args=arguments, pool_pre_ping=not self._sqlite)
        except sa.exc.ArgumentError, ValueError:
            raise LexiconError("the lexicon's URL is malformed; expected postgresql://user@host/database") from None
        except ImportError as error:
            raise LexiconError(f"{self.name}: {error}; PostgreSQL needs the extra `postgres`") from None
        if self._sqlite:
            sa.event.listen(self._engine, "connect", _configure_sqlite)

    @property
    def is_missing_file(self) -> bool:
        """Whether this is an SQLite database whose file does not exist."""
        return self._sqlite and not Path(self.name).exists()

    def create_file(self) -> None:
        """Create an empty SQLite database with mode 0600, which SQLite copies to its journal and WAL files."""
        try:
            Path(self.name).touch(mode=0o600)
        except OSError as error:
            raise LexiconError(f"{self.name}: {error.strerror}") from None

    def close(self) -> None:
        """Close all pooled connections."""
        self._engine.dispose()

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sa.Connection]:
        """Open a transaction, which holds the write lock if `write`. Driver errors are raised as `LexiconError`."""
        try:
            with self._engine.begin() as connection:
                if self._sqlite:
                    connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
                elif write:
                    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_WRITE_LOCK_KEY)))
                else:
                    connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
                yield connection
        except sa.exc.DBAPIError as error:
            raise LexiconError(f"{self.name}: {str(error.orig).splitlines()[0]}") from None

    def get_revision(self, connection: sa.Connection) -> str | None:
        """Return the schema revision, or None if there is no lexicon. Raises `LexiconError` for a foreign file."""
        tables = sa.inspect(connection).get_table_names()
        if VERSION_TABLE in tables:
            return str(connection.scalar(sa.select(sa.column("version_num")).select_from(sa.table(VERSION_TABLE))))
        if tables and self._sqlite:
            raise LexiconError(f"{self.name}: this database belongs to another program")
        return None

    def migrate(self, connection: sa.Connection, revision: str = REVISION) -> None:
        """Upgrade the schema to `revision`. Raises `LexiconError` if the database's revision is unknown."""
        from alembic import command, config, util

        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
        try:
            command.upgrade(settings, revision)
        except util.CommandError:
            raise LexiconError(f"{self.name}: this lexicon was written by a newer soundscheme") from None


def _configure_sqlite(connection: Any, _: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")  # Deleted speakers' data must not remain in free pages.
