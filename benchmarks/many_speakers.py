"""Measure the time and memory to load a speaker, and to learn from one call, as the database grows.

    python benchmarks/many_speakers.py FILE|URL [SPEAKERS [MODEL]]

The database must be new; 100,000 speakers take 2 GB. Each is a copy of one real call's counts and adaptation.
"""

import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from corpora import Utterance, read_audio
from decoder import Learner
from decoder.cli.output import print_table
from decoder.recognition.demo import DEMO_MANIFEST
from decoder.runtime import defaults
from lexicon import LexiconChangeset, RecordingUsage
from lexicon.database import LexiconStore

SPEAKERS_PER_RUN = 250
TRIAL_COUNT = 21
"""Also the number of groups."""


def add_speakers(store: LexiconStore, scorer: str, indices: range) -> None:
    """Store a copy of the speaker "first" for each of `indices`."""
    lexicon, transform = store.load_for_speaker(None, "first"), store.get_transform(scorer, "first", None)
    counts = [count for count in lexicon.counts if count.speaker]
    for start in range(0, len(indices), SPEAKERS_PER_RUN):
        batch = indices[start : start + SPEAKERS_PER_RUN]
        owners = [{"speaker": f"caller {index}", "group": f"group {index % TRIAL_COUNT}"} for index in batch]
        changeset = LexiconChangeset(
            "fill",
            counts=[count._replace(**owner) for owner in owners for count in counts],
            pauses=[lexicon.pauses[-1]._replace(**owner) for owner in owners],
            transforms=[transform._replace(run=None, **owner) for owner in owners],
            recordings=[RecordingUsage(owner["speaker"], **owner) for owner in owners],
        )
        store.apply(changeset)


def measure_medians(operation: Callable[[int], object]) -> list[float]:
    """Return the median wall time and CPU time of `operation(trial)`, in milliseconds."""
    times = []
    for trial in range(TRIAL_COUNT):
        start = np.array([time.perf_counter(), time.process_time()])
        operation(trial)
        times.append([time.perf_counter(), time.process_time()] - start)
    return (1000 * np.median(times, axis=0)).round(1).tolist()


def run_benchmark(location: str, max_speakers: int, model: str) -> Iterator[tuple[object, ...]]:
    """Yield a table row for 1,000 speakers, and one for `max_speakers`."""
    learner, call = Learner(location, model=model), read_audio(DEMO_MANIFEST.with_name("pin.opus"))
    recognizer, store, rng = learner.recognizer, learner.store, np.random.default_rng(0)
    scorer_name = recognizer.scorers.names[-1]
    learner.confirm(call, "0742", speaker="first")
    changesets, apply = deque(maxlen=TRIAL_COUNT), store.apply
    store.apply = lambda changeset: changesets.append(changeset) or apply(changeset)

    def sample_speaker() -> str:
        return f"caller {rng.integers(speaker_count)}"

    def load_speaker(_: int) -> None:
        recognizer.build_context(Utterance(Path(), speaker=sample_speaker())).get_scorer(scorer_name)

    def load_group(trial: int) -> None:
        recognizer.build_context(Utterance(Path(), group=f"group {trial}")).get_scorer(scorer_name)

    def confirm_call(_: int) -> None:
        dithered = replace(call, samples=call.samples + rng.normal(0, 1e-4, len(call.samples)).astype(np.float32))
        learner.confirm(dithered, "0742", speaker=sample_speaker())

    def apply_changeset(trial: int) -> None:
        changeset, speaker = changesets[trial], f"new {speaker_count} {trial}"
        counts = [count._replace(speaker=speaker) for count in changeset.counts]
        pauses = [pause._replace(speaker=speaker) for pause in changeset.pauses]
        transforms = [transform._replace(speaker=speaker, run=None) for transform in changeset.transforms]
        recordings = [RecordingUsage(speaker, speaker)]
        apply(replace(changeset, counts=counts, pauses=pauses, transforms=transforms, recordings=recordings))

    for stored_count, speaker_count in ((0, 1000), (1000, max_speakers)):
        add_speakers(store, recognizer.snapshot.model.get_fingerprint(scorer_name), range(stored_count, speaker_count))
        times = map(measure_medians, (load_speaker, load_group, confirm_call, apply_changeset))
        cells = [f"{wall_time:g} ({cpu_time:g})" for wall_time, cpu_time in times]
        resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
        yield speaker_count, *cells, resident_pages * os.sysconf("SC_PAGESIZE") >> 20


if __name__ == "__main__":
    header = [
        "speakers",
        "load one, ms (CPU)",
        "new speaker in a group",
        "confirm a call",
        "its transaction",
        "RSS, MB",
    ]
    max_speakers = int(sys.argv[2]) if sys.argv[2:] else 100_000
    print_table(header, list(run_benchmark(sys.argv[1], max_speakers, *sys.argv[3:] or [defaults.MODEL])))
