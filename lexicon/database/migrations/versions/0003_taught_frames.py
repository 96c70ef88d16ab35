"""The labeled frames of enrollment recordings, and a cache of the adaptation that is fitted to them.

A pooled adaptation of schema 0002 has no frames to be refitted from, so it stays in `transforms` unchanged.
"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    """Add `recording_uses.frames` and `taught_corrections`."""
    op.add_column("recording_uses", sa.Column("frames", sa.LargeBinary))
    op.create_index("ix_recording_uses_used_for", "recording_uses", ["used_for"])
    op.create_table(
        "taught_corrections",
        sa.Column("scorer", sa.Text, primary_key=True),
        sa.Column("correction", sa.LargeBinary, nullable=False),
    )
