"""Read queries. Only the cost of `load_full_lexicon` grows with the number of stored speakers.

`selected_words` restricts a query to those words; None selects all.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from lexicon.database.schema import (
    GLOBAL_GROUP,
    changes,
    count_totals,
    counts,
    pause_totals,
    pauses,
    recording_uses,
    taught_words,
    transforms,
    variants,
    words,
)
from lexicon.entries import (
    POOLED_PREFIX,
    TAUGHT_FRAMES_PREFIX,
    Count,
    Lexicon,
    PauseCounts,
    RecordingUsage,
    SpeakerTransform,
    TeachingData,
    Variant,
)

MAX_IN_CLAUSE_SIZE = 500
MAX_GROUP_TRANSFORMS = 48
"""A group's adaptation is the mean of this many of its members' most recent transforms."""
COUNT_TOLERANCE = 1e-9
"""The rounding error that may remain in a total after all its terms are subtracted."""

type _Filter = sa.ColumnElement[bool]


def build_word_filter(selected_words: Collection[str] | None) -> _Filter:
    """Return a condition that matches `selected_words`, or all words if they are too many for an IN clause."""
    if selected_words is None or len(selected_words) > MAX_IN_CLAUSE_SIZE:
        return sa.true()
    return words.c.spelling.in_(selected_words)


def load_variants_by_id(
    connection: sa.Connection, selected_words: Collection[str] | None, *, present: bool = True
) -> dict[int, Variant]:
    """Return the lexicon's variants by database id; the removed ones if not `present`."""
    columns = (variants.c.id, words.c.spelling, variants.c.phones, changes.c.present, changes.c.source, changes.c.prior)
    query = sa.select(*columns).select_from(changes.join(variants).join(words)).where(build_word_filter(selected_words))
    latest = {row[0]: row for row in connection.execute(query.order_by(variants.c.id, changes.c.run_id)).all()}
    word_set = None if selected_words is None else set(selected_words)
    return {
        key: Variant(word, tuple(phones.split()), source, prior)
        for key, word, phones, is_present, source, prior in latest.values()
        if is_present == present and (word_set is None or word in word_set)
    }


def load_full_lexicon(connection: sa.Connection, selected_words: Collection[str] | None) -> Lexicon:
    """Return the lexicon with every speaker's counts."""
    by_id = load_variants_by_id(connection, selected_words)
    all_counts = _load_counts(connection, by_id, sa.true())
    return Lexicon(tuple(by_id.values()), all_counts, _load_pauses(connection, sa.true()))


def load_aggregated_lexicon(
    connection: sa.Connection, selected_words: Collection[str] | None, speaker: str | None, groups: Sequence[str]
) -> Lexicon:
    """Return the lexicon with the counts of `speaker`, and all other counts aggregated.

    There is one aggregate for each of `groups` and of the speaker's groups, and one for all remaining speakers.
    """
    by_id = load_variants_by_id(connection, selected_words)
    speaker_counts = () if speaker is None else _load_counts(connection, by_id, counts.c.speaker == speaker)
    speaker_pauses = () if speaker is None else _load_pauses(connection, pauses.c.speaker == speaker)
    all_groups = {*groups, *(count.group for count in speaker_counts), *(row.group for row in speaker_pauses)}
    levels = [GLOBAL_GROUP, *filter(None, all_groups)]

    # Each total includes the levels below it, so those are subtracted.
    amounts: dict[tuple[str | None, Variant], float] = defaultdict(float)
    query = sa.select(count_totals).where(count_totals.c.speaker_group.in_(levels))
    for group, key, amount in connection.execute(query.order_by(*count_totals.primary_key)).all():
        if key in by_id:
            amounts[group or None, by_id[key]] += amount
            amounts[None, by_id[key]] -= amount if group else 0.0
    for count in speaker_counts:
        amounts[count.group, count.variant] -= 0.0 if count.inferred else count.amount
    others = [Count(item, total, None, group) for (group, item), total in amounts.items() if total > COUNT_TOLERANCE]

    totals: dict[str | None, PauseCounts] = {None: PauseCounts(0.0, 0.0)}
    rows = connection.execute(sa.select(pause_totals).where(pause_totals.c.speaker_group.in_(levels))).all()
    totals |= {group or None: PauseCounts(paused, gaps, None, group or None) for group, paused, gaps in rows}
    nested = [*((None, totals[group]) for group in totals if group), *((row.group, row) for row in speaker_pauses)]
    for level, term in nested:
        totals[level] = PauseCounts(totals[level].paused - term.paused, totals[level].gaps - term.gaps, None, level)
    return Lexicon(tuple(by_id.values()), (*others, *speaker_counts), (*totals.values(), *speaker_pauses))


def _load_counts(connection: sa.Connection, by_id: dict[int, Variant], condition: _Filter) -> tuple[Count, ...]:
    keys = (counts.c.variant_id, counts.c.speaker, counts.c.speaker_group, counts.c.inferred)
    query = sa.select(*keys, sa.func.sum(counts.c.amount)).where(condition).group_by(*keys)
    rows = connection.execute(query.order_by(sa.func.max(counts.c.run_id), *keys))
    return tuple(
        Count(by_id[key], amount, speaker, group, inferred)
        for key, speaker, group, inferred, amount in rows
        if key in by_id and amount > 0
    )


def _load_pauses(connection: sa.Connection, condition: _Filter) -> tuple[PauseCounts, ...]:
    keys = (pauses.c.speaker, pauses.c.speaker_group)
    query = sa.select(sa.func.sum(pauses.c.paused), sa.func.sum(pauses.c.gaps), *keys).where(condition).group_by(*keys)
    return tuple(PauseCounts(*row) for row in connection.execute(query.order_by(sa.func.max(pauses.c.run_id), *keys)))


def list_groups(connection: sa.Connection) -> list[str]:
    """Return the sorted names of the groups that have counts."""
    names = sa.union(sa.select(count_totals.c.speaker_group), sa.select(pause_totals.c.speaker_group))
    return sorted(name for name in connection.scalars(names) if name != GLOBAL_GROUP)


def build_owner_filter(table: sa.Table, speaker: str | None, group: str | None) -> _Filter:
    """Return the condition for the rows of `speaker`, or if that is None, for those of `group` without a speaker."""
    if speaker is not None:
        return table.c.speaker == speaker
    # COALESCE keeps the planner from using the group's index, which would scan all its members.
    return table.c.speaker.is_(None) & (sa.func.coalesce(table.c.speaker_group, "") == (group or ""))


def get_transform(
    connection: sa.Connection, scorer: str, speaker: str | None, group: str | None
) -> SpeakerTransform | None:
    """Return one owner's current transform for `scorer`, if any."""
    row = connection.execute(_select_transforms(scorer).where(build_owner_filter(transforms, speaker, group))).first()
    return None if row is None else SpeakerTransform._make(row)


def list_transforms(
    connection: sa.Connection, scorer: str, speaker: str | None, group: str | None
) -> list[SpeakerTransform]:
    """Return the transforms of `speaker`, of unlabeled speech, and of the latest members of the speaker's group."""
    owners = dict.fromkeys([(speaker, group), (None, None)])
    matches = [transform for owner in owners if (transform := get_transform(connection, scorer, *owner))]
    if group := group or (matches[0].group if matches else None):
        members = _select_transforms(scorer).where(transforms.c.speaker_group == group)
        latest = connection.execute(members.order_by(transforms.c.run_id.desc()).limit(MAX_GROUP_TRANSFORMS))
        matches += [SpeakerTransform._make(row) for row in latest]
    return list({transform.owner: transform for transform in matches}.values())


def _select_transforms(scorer: str) -> sa.Select[Any]:
    """Return the query for the current transforms of `scorer`."""
    columns = transforms.c
    query = sa.select(columns.scorer, columns.correction, columns.speaker, columns.speaker_group, columns.run_id)
    return query.where(columns.scorer == scorer, columns.replaced_in.is_(None))


def get_teaching_data(connection: sa.Connection, scorer: str) -> TeachingData:
    """Return the inputs of the taught words' adaptation of `scorer`."""
    uses = recording_uses.c
    query = sa.select(uses.fingerprint, uses.speaker, uses.speaker_group, uses.used_for, uses.frames)
    rows = connection.execute(query.where(uses.used_for == TAUGHT_FRAMES_PREFIX + scorer))
    recordings = frozenset(map(RecordingUsage._make, rows))
    if (pooled := get_transform(connection, POOLED_PREFIX + scorer, None, None)) is None:
        return TeachingData(recordings)
    fingerprints = connection.scalars(sa.select(uses.fingerprint).where(uses.used_for == POOLED_PREFIX + scorer))
    return TeachingData(recordings, pooled.correction, frozenset(fingerprints))


def has_transforms(connection: sa.Connection, speaker: str | None, group: str | None) -> bool:
    """Return whether a transform of any scorer applies to `speaker` or `group`."""
    conditions = [build_owner_filter(transforms, speaker, group), build_owner_filter(transforms, None, None)]
    conditions += [] if group is None else [transforms.c.speaker_group == group]
    is_pooled = transforms.c.scorer.startswith(POOLED_PREFIX)
    return bool(connection.scalar(sa.select(sa.or_(*(sa.exists().where(match, ~is_pooled) for match in conditions)))))


def has_speaker_and_group(connection: sa.Connection, speaker: str | None, group: str | None) -> tuple[bool, bool]:
    """Return whether `speaker` has counts, and whether `group` has."""
    by_speaker = (sa.exists().where(table.c.speaker == (speaker or "")) for table in (pauses, counts))
    by_group = (sa.exists().where(table.c.speaker_group == (group or "")) for table in (pause_totals, count_totals))
    has_speaker, has_group = connection.execute(sa.select(sa.or_(*by_speaker), sa.or_(*by_group))).one()
    return bool(speaker and has_speaker), bool(group and has_group)


def get_taught_words(connection: sa.Connection) -> dict[str, str]:
    """Return the latest digit string of each taught word that still has a variant."""
    query = sa.select(words.c.spelling, taught_words.c.digits).join(words).order_by(taught_words.c.run_id, words.c.id)
    latest = {row.spelling: row.digits for row in connection.execute(query)}
    present = {variant.word for variant in load_variants_by_id(connection, latest).values()} if latest else set()
    return {word: digits for word, digits in latest.items() if word in present}
