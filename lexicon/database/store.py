"""The lexicon database's API. Each change is one *run*: a transaction that can be listed and undone."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Self

import sqlalchemy as sa

from lexicon.database import mutations, queries, schema
from lexicon.database.connection import Database
from lexicon.database.schema import changes, recording_uses, runs, settings, taught_corrections, variants
from lexicon.entries import (
    POOLED_PREFIX,
    TAUGHT_FRAMES_PREFIX,
    Lexicon,
    LexiconChangeset,
    SpeakerTransform,
    TeachingData,
    Variant,
)
from lexicon.errors import LexiconError

_INITIAL_RUN = 1
"""The run that stored the initial lexicon. It cannot be undone, and each of its words must keep a variant."""


class Run(NamedTuple):
    """An entry in the database's history. `time` is in UTC."""

    id: int
    time: str
    summary: str
    undone: bool


class LexiconStore:
    """A lexicon database, migrated to the current schema on opening. Its methods' `scorer` is a scorer's fingerprint.

    Args:
        location: An SQLite file's path, or a database URL.
        language: The language code that the database must have.
        initial_lexicon: The content of a new database. If None, the database must exist.

    Raises:
        LexiconError: The database is missing or unusable, or has another language.
    """

    def __init__(
        self, location: str | os.PathLike[str], language: str, *, initial_lexicon: Lexicon | None = None
    ) -> None:
        self._database = database = Database(location)
        self.name = database.name
        self._arguments = (location if "://" in os.fspath(location) else Path(location).absolute()), language
        if initial_lexicon is None and database.is_missing_file:
            raise LexiconError(f"{self.name}: no such lexicon; `soundscheme adapt`, `teach` or `lexicon add` makes one")
        if database.is_missing_file:
            database.create_file()
        with database.transaction() as connection:
            revision = database.get_revision(connection)
        if revision is None and initial_lexicon is None:
            raise LexiconError(f"{self.name}: the database holds no lexicon")
        with database.transaction(write=revision != schema.REVISION) as connection:
            if revision != schema.REVISION:
                database.migrate(connection)
            actual = connection.scalar(sa.select(settings.c.language))
            if actual is None and initial_lexicon is not None:
                connection.execute(sa.insert(settings).values(language=language, edition=0))
                content = initial_lexicon.variants, (), initial_lexicon.counts, initial_lexicon.pauses
                mutations.store_run(connection, LexiconChangeset("the model's lexicon", *content))
            elif actual != language:
                raise LexiconError(f"{self.name}: the lexicon's language is {actual!r}, and the model's {language!r}")

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle by location, so that another process opens its own connection."""
        return LexiconStore, self._arguments

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def get_version(self) -> int:
        """Return a counter that increases with every change."""
        with self._database.transaction() as connection:
            return int(connection.execute(sa.select(settings.c.edition)).scalar_one())

    def load(self, words: Collection[str] | None = None) -> Lexicon:
        """Return the lexicon with every speaker's counts, restricted to `words` if given."""
        with self._database.transaction() as connection:
            return queries.load_full_lexicon(connection, words)

    def load_for_speaker(
        self, words: Collection[str] | None = None, speaker: str | None = None, group: str | None = None
    ) -> Lexicon:
        """Load with all other speakers and groups aggregated. `speaker` and `group` get the probabilities of `load`."""
        with self._database.transaction() as connection:
            return queries.load_aggregated_lexicon(connection, words, speaker, [group] if group else [])

    def load_by_group(self, words: Collection[str] | None = None) -> Lexicon:
        """Load with the speakers of each group aggregated."""
        with self._database.transaction() as connection:
            return queries.load_aggregated_lexicon(connection, words, None, queries.list_groups(connection))

    def get_removed_variants(self, words: Collection[str] | None = None) -> set[Variant]:
        """Return the variants that a user removed, which adaptation must not add again."""
        with self._database.transaction() as connection:
            return set(queries.load_variants_by_id(connection, words, present=False).values())

    def get_taught_words(self) -> dict[str, str]:
        """Return each taught word's digit string, which may be empty."""
        with self._database.transaction() as connection:
            return queries.get_taught_words(connection)

    def list_transforms(self, scorer: str, speaker: str | None, group: str | None) -> list[SpeakerTransform]:
        """Return the transforms of `speaker`, of unlabeled speech, and of the latest members of the speaker's group."""
        with self._database.transaction() as connection:
            return queries.list_transforms(connection, scorer, speaker, group)

    def get_transform(self, scorer: str, speaker: str | None, group: str | None) -> SpeakerTransform | None:
        """Return the current transform of one `SpeakerTransform.owner`, if any."""
        with self._database.transaction() as connection:
            return queries.get_transform(connection, scorer, speaker, group)

    def get_teaching_data(self, scorer: str) -> TeachingData:
        """Return the inputs of the taught words' adaptation of `scorer`."""
        with self._database.transaction() as connection:
            return queries.get_teaching_data(connection, scorer)

    def get_cached_correction(self, scorer: str) -> bytes | None:
        """Return what `cache_correction` stored, or None if the teaching data has changed since."""
        with self._database.transaction() as connection:
            query = sa.select(taught_corrections.c.correction).where(taught_corrections.c.scorer == scorer)
            return connection.scalar(query)

    def cache_correction(self, scorer: str, correction: bytes, data: TeachingData) -> None:
        """Cache a `correction` that was fitted to `data`, unless `data` is out of date. This is not a run."""
        with self._database.transaction(write=True) as connection:
            if queries.get_teaching_data(connection, scorer) == data:
                connection.execute(sa.delete(taught_corrections).where(taught_corrections.c.scorer == scorer))
                connection.execute(sa.insert(taught_corrections).values(scorer=scorer, correction=correction))

    def has_transforms(self, speaker: str | None, group: str | None) -> bool:
        """Return whether a transform of any scorer applies to `speaker` or `group`."""
        with self._database.transaction() as connection:
            return queries.has_transforms(connection, speaker, group)

    def has_speaker_and_group(self, speaker: str | None, group: str | None) -> tuple[bool, bool]:
        """Return whether `speaker` has counts, and whether `group` has."""
        with self._database.transaction() as connection:
            return queries.has_speaker_and_group(connection, speaker, group)

    def get_recording_uses(self, fingerprint: str) -> set[str]:
        """Return the values of `RecordingUsage.used_for` that are stored for a recording."""
        with self._database.transaction() as connection:
            query = sa.select(recording_uses.c.used_for).where(recording_uses.c.fingerprint == fingerprint)
            return set(connection.scalars(query))

    def has_corrections(self, scorer: str) -> bool:
        """Return whether any recording was used to adapt `scorer` to a speaker, a group or the taught words."""
        uses = [prefix + scorer for prefix in ("", POOLED_PREFIX, TAUGHT_FRAMES_PREFIX)]
        with self._database.transaction() as connection:
            return bool(connection.scalar(sa.select(sa.exists().where(recording_uses.c.used_for.in_(uses)))))

    def list_runs(self) -> list[Run]:
        """Return all runs, including undone ones, oldest first."""
        with self._database.transaction() as connection:
            return [Run(*row) for row in connection.execute(sa.select(runs).order_by(runs.c.id))]

    def apply(self, changeset: LexiconChangeset) -> int:
        """Apply `changeset` atomically, and return its run id.

        Raises:
            ConflictError: Another run has changed the data that `changeset` was computed from.
            LexiconError: A word of the initial lexicon would have no variant.
        """
        with self._begin_write(check_words=bool(changeset.removed)) as connection:
            return mutations.store_run(connection, changeset)

    def plan_and_apply(
        self, plan: Callable[[Lexicon], LexiconChangeset], *, by_speaker: bool = True
    ) -> tuple[int | None, LexiconChangeset]:
        """Compute a changeset from the current lexicon and apply it, in one write transaction.

        Args:
            plan: The function that computes the changeset.
            by_speaker: Whether `plan` needs each speaker's counts. Loading only the totals is much faster.

        Returns:
            The run id, or None if the changeset is empty; and the changeset.
        """
        with self._begin_write() as connection:
            if by_speaker:
                changeset = plan(queries.load_full_lexicon(connection, None))
            else:
                changeset = plan(queries.load_aggregated_lexicon(connection, None, None, []))
            has_changes = changeset.added or changeset.removed or changeset.counts
            return mutations.store_run(connection, changeset) if has_changes else None, changeset

    def undo(self, run: int | None = None) -> Run:
        """Undo `run`, by default the latest that is not undone, and return it. Raises `LexiconError` if it cannot."""
        with self._begin_write() as connection:
            query = sa.select(runs).where(runs.c.id > _INITIAL_RUN, ~runs.c.undone).order_by(runs.c.id.desc())
            if run is not None:
                query = query.where(runs.c.id == run if 0 < run < 2**31 else sa.false())
            row = connection.execute(query.limit(1)).first()
            if row is None:
                raise LexiconError(f"there is no run {'' if run is None else f'{run} '}to undo")
            mutations.undo_run(connection, row.id)
            return Run(*row)

    def forget(self, speaker: str) -> bool:
        """Permanently delete all data of `speaker`, and the discovered variants that no other speaker uses.

        Returns:
            Whether a pooled adaptation of schema 0002 was rolled back to before the speaker's first run.

        Raises:
            LexiconError: The database has no data of `speaker`.
        """
        with self._begin_write() as connection:
            has_rows = sa.or_(*(sa.exists().where(table.c.speaker == speaker) for table in schema.SPEAKER_TABLES))
            if not connection.scalar(sa.select(has_rows)):
                raise LexiconError(f"nothing is kept of a speaker {speaker!r}")
            return mutations.forget_speaker(connection, speaker)

    @contextmanager
    def _begin_write(self, *, check_words: bool = True) -> Iterator[sa.Connection]:
        """Open a write transaction that ends by checking the initial words' variants and incrementing the version."""
        with self._database.transaction(write=True) as connection:
            yield connection
            if check_words:
                query = sa.select(schema.words.c.spelling).select_from(changes.join(variants).join(schema.words))
                required = set(connection.scalars(query.where(changes.c.run_id == _INITIAL_RUN)))
                remaining = queries.load_variants_by_id(connection, required).values()
                if missing := required - {variant.word for variant in remaining}:
                    raise LexiconError(f"that would leave {min(missing)!r} without a pronunciation")
            connection.execute(sa.update(settings).values(edition=settings.c.edition + 1))
