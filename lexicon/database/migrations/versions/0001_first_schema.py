"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    """Create the tables."""

    def build_id() -> sa.Column[int]:
        return sa.Column("id", sa.Integer, primary_key=True, autoincrement=False)

    def build_columns(**types: Any) -> list[sa.Column[Any]]:
        return [sa.Column(name, sql_type, nullable=False) for name, sql_type in types.items()]

    def build_reference(name: str) -> sa.Column[int]:
        return sa.Column(f"{name}_id", sa.Integer, sa.ForeignKey(f"{name}s.id"), nullable=False, index=name != "word")

    def build_owner() -> list[sa.Column[str]]:
        return [sa.Column("speaker", sa.Text, index=True), sa.Column("speaker_group", sa.Text)]

    op.create_table("settings", sa.Column("language", sa.Text, primary_key=True), *build_columns(edition=sa.Integer))
    op.create_table("runs", build_id(), *build_columns(time=sa.Text, summary=sa.Text, undone=sa.Boolean))
    op.create_table("words", build_id(), *build_columns(spelling=sa.Text), sa.UniqueConstraint("spelling"))
    op.create_table(
        "variants",
        build_id(),
        build_reference("word"),
        *build_columns(phones=sa.Text),
        sa.UniqueConstraint("word_id", "phones"),
    )
    op.create_table(
        "changes",
        build_reference("run"),
        build_reference("variant"),
        *build_columns(present=sa.Boolean, source=sa.Text, prior=sa.Double),
    )
    op.create_table(
        "counts",
        build_reference("run"),
        build_reference("variant"),
        *build_owner(),
        *build_columns(amount=sa.Double, inferred=sa.Boolean),
    )
    op.create_table("pauses", build_reference("run"), *build_owner(), *build_columns(paused=sa.Double, gaps=sa.Double))
    op.create_table(
        "voices", build_reference("run"), *build_owner(), *build_columns(scorer=sa.Text, correction=sa.LargeBinary)
    )
    op.create_table(
        "recordings", build_reference("run"), *build_owner(), sa.Column("fingerprint", sa.Text, primary_key=True)
    )
