"""The tables. Each row refers to the run that inserted it, so undoing a run deletes that run's rows.

`count_totals` and `pause_totals` denormalize `counts` and `pauses`, so that recognition reads no other speaker's rows.
"""

from sqlalchemy import (
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

REVISION = "0003"
"""The newest migration. A test checks that the migrations build these tables."""
VERSION_TABLE = "soundscheme_version"
GLOBAL_GROUP = ""
"""The `speaker_group` of the totals over all speakers."""

metadata = MetaData()


def _build_run_column() -> Column[int]:
    return Column("run_id", ForeignKey("runs.id"), nullable=False, index=True)


def _build_speaker_columns() -> list[Column[str]]:
    return [Column("speaker", Text, index=True), Column("speaker_group", Text)]


# One row. `edition` is a counter that increases with every change.
settings = Table(
    "settings", metadata, Column("language", Text, primary_key=True), Column("edition", Integer, nullable=False)
)
runs = Table(
    "runs",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("time", Text, nullable=False),
    Column("summary", Text, nullable=False),
    Column("undone", Boolean, nullable=False),
)
words = Table(
    "words",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("spelling", Text, nullable=False, unique=True),
)
variants = Table(
    "variants",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("word_id", ForeignKey("words.id"), nullable=False),
    Column("phones", Text, nullable=False),
    UniqueConstraint("word_id", "phones"),
)
# A variant is in the lexicon if the last run to change it left it present.
changes = Table(
    "changes",
    metadata,
    _build_run_column(),
    Column("variant_id", ForeignKey("variants.id"), nullable=False, index=True),
    Column("present", Boolean, nullable=False),
    Column("source", Text, nullable=False),
    Column("prior", Double, nullable=False),
)
counts = Table(
    "counts",
    metadata,
    _build_run_column(),
    Column("variant_id", ForeignKey("variants.id"), nullable=False, index=True),
    *_build_speaker_columns(),
    Column("amount", Double, nullable=False),
    Column("inferred", Boolean, nullable=False),
)
pauses = Table(
    "pauses",
    metadata,
    _build_run_column(),
    *_build_speaker_columns(),
    Column("paused", Double, nullable=False),
    Column("gaps", Double, nullable=False),
    Index("ix_pauses_speaker_group", "speaker_group"),
)
count_totals = Table(
    "count_totals",
    metadata,
    Column("speaker_group", Text, primary_key=True),
    Column("variant_id", ForeignKey("variants.id"), primary_key=True, index=True),
    Column("amount", Double, nullable=False),
)
pause_totals = Table(
    "pause_totals",
    metadata,
    Column("speaker_group", Text, primary_key=True),
    Column("paused", Double, nullable=False),
    Column("gaps", Double, nullable=False),
)
# A speaker has one current row for each scorer. Replaced rows are retained for a limited number of runs, for undo.
transforms = Table(
    "transforms",
    metadata,
    _build_run_column(),
    *_build_speaker_columns(),
    Column("scorer", Text, nullable=False),
    Column("replaced_in", Integer),
    Column("correction", LargeBinary, nullable=False),
    Index("ix_transforms_members", "speaker_group", "scorer", "run_id"),
)
Index(
    "ix_transforms_replaced",
    transforms.c.replaced_in,
    sqlite_where=transforms.c.replaced_in.is_not(None),
    postgresql_where=transforms.c.replaced_in.is_not(None),
)
# What each recording was used for; see `RecordingUsage`.
recording_uses = Table(
    "recording_uses",
    metadata,
    _build_run_column(),
    *_build_speaker_columns(),
    Column("fingerprint", Text, primary_key=True),
    Column("used_for", Text, primary_key=True, index=True),
    Column("frames", LargeBinary),
)
# A cache of the adaptation that the decoder fits to `recording_uses.frames`. It is emptied whenever those change.
taught_corrections = Table(
    "taught_corrections",
    metadata,
    Column("scorer", Text, primary_key=True),
    Column("correction", LargeBinary, nullable=False),
)
taught_words = Table(
    "taught_words",
    metadata,
    _build_run_column(),
    Column("word_id", ForeignKey("words.id"), nullable=False, index=True),
    Column("digits", Text, nullable=False),
)

SPEAKER_TABLES = (counts, pauses, transforms, recording_uses)
