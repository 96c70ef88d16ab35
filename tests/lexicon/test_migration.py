import io
from contextlib import closing

import numpy as np
import pytest
import sqlalchemy as sa

from decoder.acoustic.adapted import AffineAdaptation
from lexicon import Count, PauseCounts, Variant
from lexicon.database import LexiconStore
from lexicon.database.connection import Database

TWO = Variant("two", ("T", "UW"))


def encode_legacy_adaptation(value, weight):
    np.savez(buffer := io.BytesIO(), matrix=np.full((3, 4), value, np.float16), trust=weight)
    return buffer.getvalue()


SCHEMA_0001_ROWS = {
    "settings": [("en", 2)],
    "runs": [(run, "2026-01-01", "run", False) for run in (1, 2, 3)],
    "words": [(1, "two")],
    "variants": [(1, 1, "T UW")],
    "changes": [(1, 1, True, "standard", 1.0)],
    "counts": [(1, 1, None, None, 9.0, False), (2, 1, "ann", "g", 2.0, False), (3, 1, "ann", "g", 4.0, True)],
    "pauses": [(1, None, None, 1.0, 4.0), (2, "ann", "g", 2.0, 3.0)],
    "voices": [
        (2, "ann", "g", "net", encode_legacy_adaptation(1, 0.3)),
        (2, None, "g", "net", encode_legacy_adaptation(5, 1.0)),
        (3, "ann", "g", "net", encode_legacy_adaptation(2, 1.0)),
    ],
    "recordings": [(2, "ann", "g", "first"), (3, "ann", "g", "second")],
}


def test_schema_0001_migration_builds_totals_and_accumulates_adaptations(database_location):
    with closing(Database(database_location)) as database, database.transaction(write=True) as connection:
        database.migrate(connection, "0001")
        for name, rows in SCHEMA_0001_ROWS.items():
            connection.execute(sa.insert(sa.Table(name, sa.MetaData(), autoload_with=connection)).values(rows))

    def load_adaptations():
        transforms = store.list_transforms("net", "ann", None)
        by_speaker = {item.speaker: AffineAdaptation.from_bytes(item.correction) for item in transforms}
        return {
            speaker: (adaptation.state_weights.mean(), adaptation.interpolation_weight)
            for speaker, adaptation in by_speaker.items()
        }

    with LexiconStore(database_location, "en") as store:
        totals = store.load_for_speaker(group="g")
        assert totals.counts == (Count(TWO, 9), Count(TWO, 2, None, "g"))
        assert totals.pauses == (PauseCounts(1, 4), PauseCounts(2, 3, None, "g"))
        assert (load_adaptations(), store.get_recording_uses("second")) == (
            {"ann": (3, 1), None: (5, 1)},
            {"counts", "net"},
        )
        store.undo()
        assert (load_adaptations()["ann"], store.get_recording_uses("second")) == (pytest.approx((1, 0.3)), set())
