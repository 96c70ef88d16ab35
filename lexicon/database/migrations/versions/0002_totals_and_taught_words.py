"""Totals by group, one current adaptation for each speaker, each use of a recording, and taught words."""

import io
import struct
from itertools import groupby

import numpy as np
import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    """Add the totals and `taught_words`; replace `recordings` by `recording_uses` and `voices` by `transforms`."""

    def build_run_id() -> sa.Column[int]:
        return sa.Column("run_id", sa.Integer, sa.ForeignKey("runs.id"), nullable=False, index=True)

    def build_owner() -> list[sa.Column[str]]:
        return [sa.Column("speaker", sa.Text, index=True), sa.Column("speaker_group", sa.Text)]

    def build_keys(*names: str) -> list[sa.Column[str]]:
        return [sa.Column(name, sa.Text, primary_key=True) for name in names]

    def build_sums(*names: str) -> list[sa.Column[float]]:
        return [sa.Column(name, sa.Double, nullable=False) for name in names]

    variant = sa.Column("variant_id", sa.Integer, sa.ForeignKey("variants.id"), primary_key=True, index=True)
    op.create_table("count_totals", *build_keys("speaker_group"), variant, *build_sums("amount"))
    op.create_table("pause_totals", *build_keys("speaker_group"), *build_sums("paused", "gaps"))
    op.create_index("ix_pauses_speaker_group", "pauses", ["speaker_group"])
    op.execute(
        "INSERT INTO count_totals SELECT '', variant_id, SUM(amount) FROM counts WHERE NOT inferred GROUP BY variant_id"
    )
    op.execute(
        "INSERT INTO count_totals SELECT speaker_group, variant_id, SUM(amount) FROM counts "
        "WHERE NOT inferred AND speaker_group <> '' GROUP BY speaker_group, variant_id"
    )
    op.execute("INSERT INTO pause_totals SELECT '', COALESCE(SUM(paused), 0), COALESCE(SUM(gaps), 0) FROM pauses")
    op.execute(
        "INSERT INTO pause_totals SELECT speaker_group, SUM(paused), SUM(gaps) FROM pauses "
        "WHERE speaker_group <> '' GROUP BY speaker_group"
    )

    word = sa.Column("word_id", sa.Integer, sa.ForeignKey("words.id"), nullable=False, index=True)
    op.create_table("taught_words", build_run_id(), word, sa.Column("digits", sa.Text, nullable=False))

    op.create_table("recording_uses", build_run_id(), *build_owner(), *build_keys("fingerprint", "used_for"))
    insert_uses = "INSERT INTO recording_uses SELECT DISTINCT r.run_id, r.speaker, r.speaker_group, r.fingerprint, "
    op.execute(insert_uses + "'counts' FROM recordings r")
    op.execute(
        insert_uses + "v.scorer FROM recordings r JOIN voices v ON v.run_id = r.run_id "
        "AND COALESCE(v.speaker, '') = COALESCE(r.speaker, '')"
    )
    op.drop_table("recordings")

    transforms = op.create_table(
        "transforms",
        build_run_id(),
        *build_owner(),
        sa.Column("scorer", sa.Text, nullable=False),
        sa.Column("replaced_in", sa.Integer),
        sa.Column("correction", sa.LargeBinary, nullable=False),
    )
    op.create_index("ix_transforms_members", "transforms", ["speaker_group", "scorer", "run_id"])
    replaced = sa.text("replaced_in IS NOT NULL")
    op.create_index(
        "ix_transforms_replaced", "transforms", ["replaced_in"], sqlite_where=replaced, postgresql_where=replaced
    )
    _accumulate_corrections(transforms)
    op.drop_table("voices")


def _accumulate_corrections(transforms: sa.Table) -> None:
    """Convert the per-run increments in `voices` to cumulative sums in `transforms`."""
    connection = op.get_bind()
    voices = sa.Table("voices", sa.MetaData(), autoload_with=connection, resolve_fks=False).c
    anonymous_group = sa.case((voices.speaker.is_(None), voices.speaker_group))
    owner = (voices.scorer, voices.speaker, anonymous_group)
    owner_runs = connection.execute(sa.select(*owner, voices.run_id).distinct().order_by(*owner, voices.run_id)).all()
    for key, rows in groupby(owner_runs, lambda row: row[:3]):
        runs = [row.run_id for row in rows]
        is_owner = [column == value for column, value in zip(owner, key, strict=True)]  # `== None` renders IS NULL.
        total, weight = np.zeros((), np.float32), 0.0
        for run, next_run in zip(runs, [*runs[1:], None], strict=True):
            query = sa.select(voices.speaker_group, voices.correction).where(*is_owner, voices.run_id == run)
            increments = connection.execute(query).all()
            for increment in increments:
                with np.load(io.BytesIO(increment.correction)) as arrays:
                    total, weight = total + arrays["matrix"].astype(np.float32), max(weight, float(arrays["trust"]))
            # The new layout: dimensions and interpolation weight;
            # an affine map, here zero, as row scales and int8 values; then the matrix.
            data = struct.pack("<If", len(total) - 1, weight) + bytes(len(total) * (4 + len(total) - 1))
            data += total.astype("<f2").tobytes()
            row = (run, key[1], increments[-1].speaker_group, key[0], next_run, data)
            connection.execute(sa.insert(transforms).values(row))
