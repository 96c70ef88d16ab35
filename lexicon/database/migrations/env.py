"""Alembic's entry point. Migrations run inside the transaction that opened the database."""

from alembic import context

from lexicon.database.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE, render_as_batch=True)
context.run_migrations()
