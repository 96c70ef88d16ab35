"""Storing a run, undoing one, and deleting a speaker's data. The caller holds the write lock."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import batched
from typing import Any

import sqlalchemy as sa

from lexicon.database import schema
from lexicon.database.queries import (
    COUNT_TOLERANCE,
    MAX_IN_CLAUSE_SIZE,
    build_owner_filter,
    build_word_filter,
    load_variants_by_id,
)
from lexicon.database.schema import (
    GLOBAL_GROUP,
    changes,
    count_totals,
    counts,
    pause_totals,
    pauses,
    recording_uses,
    runs,
    taught_corrections,
    taught_words,
    transforms,
    variants,
    words,
)
from lexicon.entries import (
    DISCOVERED_SOURCES,
    POOLED_PREFIX,
    TAUGHT_FRAMES_PREFIX,
    LexiconChangeset,
    SpeakerTransform,
    Variant,
)
from lexicon.errors import LexiconError

TRANSFORM_RETENTION_RUNS = 100
"""A replaced transform is kept for this many runs, so that `undo_run` can restore it."""


class ConflictError(LexiconError):
    """Another run has changed the data that a changeset was computed from."""


def retry_on_conflict[Value](attempt: Callable[[], Value], max_attempts: int) -> Value:
    """Call `attempt`, which reads the database and stores a run, until it raises no `ConflictError`.

    Raises:
        ConflictError: All of `max_attempts` calls conflicted, so nothing was stored.
    """
    for _ in range(max_attempts - 1):
        with suppress(ConflictError):
            return attempt()
    try:
        return attempt()
    except ConflictError as error:
        raise ConflictError(f"nothing was stored after {max_attempts} attempts: {error}") from None


def store_run(connection: sa.Connection, changeset: LexiconChangeset) -> int:
    """Store `changeset` and return its run id. Raises `ConflictError` if it is out of date."""
    _check_conflicts(connection, changeset)
    run = _get_next_id(connection, runs)
    _insert(connection, runs, [(run, datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S"), changeset.summary, False)])
    referenced = [*changeset.added, *changeset.removed, *(count.variant for count in changeset.counts)]
    word_ids = _get_or_create_words(connection, [*(variant.word for variant in referenced), *changeset.taught])
    ids = _get_or_create_variants(connection, referenced, word_ids)
    for present, changed in ((True, changeset.added), (False, changeset.removed)):
        _insert(connection, changes, [(run, ids[item], present, item.source, item.prior) for item in changed])
    count_rows = [(run, ids[row.variant], row.speaker, row.group, row.amount, row.inferred) for row in changeset.counts]
    _insert(connection, counts, count_rows)
    _insert(connection, pauses, [(run, row.speaker, row.group, row.paused, row.gaps) for row in changeset.pauses])
    uses = [(run, use.speaker, use.group, use.fingerprint, use.used_for, use.frames) for use in changeset.recordings]
    _insert(connection, recording_uses, uses)
    _invalidate_taught_corrections(connection, "run_id", run)
    _insert(connection, taught_words, [(run, word_ids[word], digits) for word, digits in changeset.taught.items()])
    _add_to_totals(connection, "run_id", run, 1)
    for transform in changeset.transforms:
        _replace_transform(connection, transform, run)
    connection.execute(sa.delete(transforms).where(transforms.c.replaced_in <= run - TRANSFORM_RETENTION_RUNS))
    return run


def undo_run(connection: sa.Connection, run: int) -> None:
    """Delete the rows of `run`, and roll back the transforms that include it."""
    # An added variant that later runs have counted is reassigned to the first of those runs.
    first_run = sa.select(sa.func.min(counts.c.run_id))
    next_run = first_run.where(counts.c.variant_id == changes.c.variant_id, counts.c.run_id > run).scalar_subquery()
    other = changes.alias()
    has_other_change = sa.exists().where(
        other.c.variant_id == changes.c.variant_id, other.c.run_id != run, other.c.run_id <= next_run.correlate(changes)
    )
    is_reassigned = (changes.c.run_id == run, changes.c.present, ~has_other_change, next_run.is_not(None))
    connection.execute(sa.update(changes).where(*is_reassigned).values(run_id=next_run))
    _invalidate_taught_corrections(connection, "run_id", run)
    # `recording_uses` outlasts a replaced transform, so it also identifies the owners whose transforms the run changed.
    owners = (
        sa.select(scorer, table.c.speaker, table.c.speaker_group).where(table.c.run_id == run)
        for table, scorer in ((transforms, transforms.c.scorer), (recording_uses, recording_uses.c.used_for))
    )
    for scorer, speaker, group in connection.execute(sa.union(*owners)).all():
        _roll_back_transform(connection, run, scorer, speaker, group)
    variant_ids = set(connection.scalars(sa.select(changes.c.variant_id).where(changes.c.run_id == run)))
    for table in (changes, taught_words):
        connection.execute(sa.delete(table).where(table.c.run_id == run))
    variant_ids |= _delete_speaker_rows(connection, "run_id", run)
    connection.execute(sa.update(runs).where(runs.c.id == run).values(undone=True))
    _delete_unreferenced(connection, variant_ids)


def forget_speaker(connection: sa.Connection, speaker: str) -> bool:
    """Delete the rows of `speaker`, and return whether a pooled adaptation of schema 0002 was rolled back."""
    _invalidate_taught_corrections(connection, "speaker", speaker)
    uses = recording_uses.c
    query = sa.select(sa.func.min(uses.run_id), uses.used_for).group_by(uses.used_for)
    pooled = connection.execute(query.where(uses.speaker == speaker, uses.used_for.startswith(POOLED_PREFIX))).all()
    for first_run, scorer in pooled:
        _roll_back_transform(connection, first_run, scorer, None, None)
    variant_ids = _delete_speaker_rows(connection, "speaker", speaker)
    has_no_counts = ~sa.exists().where(counts.c.variant_id == changes.c.variant_id)
    is_discovered = changes.c.present & changes.c.source.in_(DISCOVERED_SOURCES)
    for batch in _split_into_batches(variant_ids):
        connection.execute(sa.delete(changes).where(changes.c.variant_id.in_(batch), is_discovered, has_no_counts))
    _delete_unreferenced(connection, variant_ids)
    return bool(pooled)


def _check_conflicts(connection: sa.Connection, changeset: LexiconChangeset) -> None:
    new_uses = {(recording.fingerprint, recording.used_for) for recording in changeset.recordings}
    uses = recording_uses.c
    for batch in _split_into_batches({fingerprint for fingerprint, _ in new_uses}):
        query = sa.select(uses.fingerprint, uses.used_for).where(uses.fingerprint.in_(batch))
        if any(tuple(row) in new_uses for row in connection.execute(query)):
            raise ConflictError("some of these recordings have just been learned by another run")
    discovered = {variant for variant in changeset.added if variant.source in DISCOVERED_SOURCES}
    if discovered and changeset.recordings:
        removed = load_variants_by_id(connection, {variant.word for variant in discovered}, present=False)
        if discovered & set(removed.values()):
            raise ConflictError("a variant that was found in these recordings has just been removed")


def _replace_transform(connection: sa.Connection, new: SpeakerTransform, run: int) -> None:
    is_owner = build_owner_filter(transforms, new.speaker, new.group)
    is_current = (is_owner, transforms.c.scorer == new.scorer, transforms.c.replaced_in.is_(None))
    if connection.scalar(sa.select(transforms.c.run_id).where(*is_current)) != new.run:
        raise ConflictError("a speaker's adaptation has just been changed by another run")
    if new.run is not None:
        connection.execute(sa.update(transforms).where(*is_current).values(replaced_in=run))
    _insert(connection, transforms, [(run, new.speaker, new.group, new.scorer, None, new.correction)])


def _roll_back_transform(
    connection: sa.Connection, run: int, scorer: str, speaker: str | None, group: str | None
) -> None:
    """Restore the version from before `run`, which all later ones include, and mark their recordings as unused."""
    is_pooled = scorer.startswith(POOLED_PREFIX)
    owner = (None, None) if is_pooled else (speaker, group)
    versions = (build_owner_filter(transforms, *owner), transforms.c.scorer == scorer)
    if connection.execute(sa.delete(transforms).where(*versions, transforms.c.run_id >= run)).rowcount:
        restore = sa.update(transforms).where(*versions, transforms.c.replaced_in >= run)
        connection.execute(restore.values(replaced_in=None))
        last_run = connection.scalar(sa.select(sa.func.max(transforms.c.run_id)).where(*versions)) or 0
        uses, is_owner = recording_uses.c, sa.true() if is_pooled else build_owner_filter(recording_uses, *owner)
        connection.execute(sa.delete(recording_uses).where(is_owner, uses.used_for == scorer, uses.run_id > last_run))


def _invalidate_taught_corrections(connection: sa.Connection, column: str, value: object) -> None:
    """Empty the cache if the given run or speaker has enrollment recordings."""
    is_enrollment = sa.or_(*map(recording_uses.c.used_for.startswith, (TAUGHT_FRAMES_PREFIX, POOLED_PREFIX)))
    has_recordings = sa.exists().where(recording_uses.c[column] == value, is_enrollment)
    connection.execute(sa.delete(taught_corrections).where(has_recordings))


def _delete_speaker_rows(connection: sa.Connection, column: str, value: object) -> set[int]:
    """Delete the rows of `SPEAKER_TABLES` whose `column` is `value`, and return the variant ids that they counted."""
    variant_ids = set(connection.scalars(sa.select(counts.c.variant_id).where(counts.c[column] == value)))
    groups = set(connection.scalars(sa.select(pauses.c.speaker_group).where(pauses.c[column] == value)))
    _add_to_totals(connection, column, value, -1)
    for table in schema.SPEAKER_TABLES:
        connection.execute(sa.delete(table).where(table.c[column] == value))
    is_zero = sa.func.abs(count_totals.c.amount) <= COUNT_TOLERANCE
    for batch in _split_into_batches(variant_ids):
        connection.execute(sa.delete(count_totals).where(count_totals.c.variant_id.in_(batch), is_zero))
    for group in filter(None, groups):
        is_empty = ~sa.exists().where(pauses.c.speaker_group == group)
        connection.execute(sa.delete(pause_totals).where(pause_totals.c.speaker_group == group, is_empty))
    return variant_ids


def _add_to_totals(connection: sa.Connection, column: str, value: object, sign: int) -> None:
    """Add `sign` times the counts and pauses whose `column` is `value` to the global and the group totals."""
    if connection.dialect.name == "sqlite":
        from sqlalchemy.dialects.sqlite import insert
    else:
        from sqlalchemy.dialects.postgresql import insert  # type: ignore[assignment]

    for table, totals, is_observed in ((counts, count_totals, ~counts.c.inferred), (pauses, pause_totals, sa.true())):
        keys = [table.c[key.name] for key in totals.primary_key]
        names = [field.name for field in totals.c if not field.primary_key]
        query = sa.select(*keys, *(sa.func.sum(table.c[name]) for name in names))
        sums: dict[tuple[Any, ...], dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for row in connection.execute(query.where(table.c[column] == value, is_observed).group_by(*keys)):
            for group in {GLOBAL_GROUP, row[0] or GLOBAL_GROUP}:
                for name, amount in zip(names, row[len(keys) :], strict=True):
                    sums[group, *row[1 : len(keys)]][name] += sign * amount
        if sums:
            statement = insert(totals)
            updates = {name: totals.c[name] + statement.excluded[name] for name in names}
            rows = [dict(zip(totals.primary_key.c.keys(), key, strict=True)) | sums[key] for key in sums]
            connection.execute(statement.on_conflict_do_update(index_elements=totals.primary_key, set_=updates), rows)


def _get_or_create_words(connection: sa.Connection, requested: Iterable[str]) -> dict[str, int]:
    """Return each word's id, inserting the new ones. The write lock makes it safe to allocate ids here."""
    spellings = dict.fromkeys(requested)
    ids = {row.spelling: row.id for row in connection.execute(sa.select(words).where(build_word_filter(spellings)))}
    missing = [word for word in spellings if word not in ids]
    rows = list(enumerate(missing, _get_next_id(connection, words))) if missing else []
    _insert(connection, words, rows)
    return ids | {word: key for key, word in rows}


def _get_or_create_variants(
    connection: sa.Connection, requested: Sequence[Variant], word_ids: dict[str, int]
) -> dict[Variant, int]:
    query = sa.select(variants.c.id, words.c.spelling, variants.c.phones).join(words).where(build_word_filter(word_ids))
    ids = {Variant(word, tuple(phones.split())): key for key, word, phones in connection.execute(query)}
    missing = [variant for variant in dict.fromkeys(requested) if variant not in ids]
    rows = list(enumerate(missing, _get_next_id(connection, variants))) if missing else []
    _insert(connection, variants, [(key, word_ids[variant.word], variant.pronunciation) for key, variant in rows])
    return ids | {variant: key for key, variant in rows}


def _delete_unreferenced(connection: sa.Connection, variant_ids: Iterable[int]) -> None:
    """Delete those of `variant_ids` that no row refers to, and the words that are left without variants."""
    is_unreferenced = [~sa.exists().where(table.c.variant_id == variants.c.id) for table in (changes, counts)]
    for batch in _split_into_batches(variant_ids):
        query = sa.select(variants.c.id, variants.c.word_id).where(variants.c.id.in_(batch), *is_unreferenced)
        rows = connection.execute(query).all()
        connection.execute(sa.delete(count_totals).where(count_totals.c.variant_id.in_(row.id for row in rows)))
        connection.execute(sa.delete(variants).where(variants.c.id.in_(row.id for row in rows)))
        for table, key in ((taught_words, taught_words.c.word_id), (words, words.c.id)):
            has_no_variants = ~sa.exists().where(variants.c.word_id == key)
            connection.execute(sa.delete(table).where(key.in_(row.word_id for row in rows), has_no_variants))


def _split_into_batches[Value](values: Iterable[Value]) -> Iterable[tuple[Value, ...]]:
    return batched(values, MAX_IN_CLAUSE_SIZE, strict=False)


def _get_next_id(connection: sa.Connection, table: sa.Table) -> int:
    return int(connection.scalar(sa.select(sa.func.max(table.c.id))) or 0) + 1


def _insert(connection: sa.Connection, table: sa.Table, rows: Sequence[tuple[Any, ...]]) -> None:
    """Insert `rows`, whose values are in the order of the table's columns."""
    if rows:
        names = table.c.keys()
        connection.execute(sa.insert(table), [dict(zip(names, row, strict=True)) for row in rows])
