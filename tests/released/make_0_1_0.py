"""Generate the files in 0.1.0/, from toy speech and the demo's synthesised clips. It runs only on that release:

    PYTHONPATH=CHECKOUT_OF_432da86 python make_0_1_0.py OUTPUT_DIRECTORY

The files are never regenerated. A later release that changes a format adds a directory of its own.
"""

import hashlib
import json
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from corpora import read_corpus, write_manifest
from decoder import Model, Recognizer, train
from decoder.cli import app
from decoder.phonetics.segments import Segmenter
from decoder.phonetics.stops.classifiers import StopClassifiers
from decoder.phonetics.stops.tokens import find_stops
from tests import toy

CLIPS = Model.load().folder.parents[1] / "clips" / "demo-synthetic.tsv"


def run_command(*arguments):
    assert not app(list(map(str, arguments)), standalone_mode=False)


def make_lexicon(output_directory, scratch_directory):
    """Store runs that add, adapt, remove and are undone, with speaker and group counts and two adaptations."""
    database = output_directory / "lexicon.db"
    (scratch_directory / "one.dict").write_text("niner N AY N ER\n")
    run_command("lexicon", "add", "seven", "S EH V UW N", "--lexicon", database)
    run_command("adapt", CLIPS, "--lexicon", database, "--speaker", "cori", "--group", "british", "--jobs", 1)
    run_command("lexicon", "import", scratch_directory / "one.dict", "--lexicon", database)
    run_command("lexicon", "remove", "zero", "Z IY R OW", "--lexicon", database)
    run_command("lexicon", "add", "two", "CH UW W", "--lexicon", database)
    run_command("lexicon", "undo", "--lexicon", database)
    run_command("lexicon", "export", output_directory / "lexicon.tsv", "--lexicon", database)
    model = Model.load()
    with model.open_lexicon(database) as store:
        voices = [store.voices(model.fingerprint(name), "cori", None) for name in ("medium", "large")]
        return {
            "history": [[run.id, run.summary, run.undone] for run in store.history()],
            "recordings": len(store.fingerprints()),
            "corrections": {voice.scorer: hashlib.sha256(voice.correction).hexdigest() for [voice] in voices},
        }


def make_model(output_directory, scratch_directory):
    """Train a GMM and a network."""
    rows = [row for n in range(4) for row in toy.digit_strings(15, f"s{n}", shift=0.98 + n / 80, seed=n)]
    model = train(
        [toy.corpus(scratch_directory / "toy.tsv", rows)], output_directory / "model", scorers=["new-small=0.4"]
    ).model
    test = read_corpus(toy.corpus(scratch_directory / "test.tsv", toy.digit_strings(15, "new", seed=99), seed=99))
    return {
        name: [result.digits for result in Recognizer(model=model, scorer=name, reject=False).recognize_all(test)]
        for name in model.kinds
    }


def make_stops(output_directory, scratch_directory):
    write_manifest(
        scratch_directory / "thrice.tsv", [replace(row, speaker=name) for name in "abc" for row in read_corpus(CLIPS)]
    )
    run_command("stops", "fit", scratch_directory / "thrice.tsv", "--out", output_directory / "stops.npz", "--jobs", 1)
    classifiers, stops = StopClassifiers.load(output_directory / "stops.npz"), find_stops(Segmenter(), CLIPS)
    return {
        "thresholds": classifiers.rules.thresholds,
        "regions": {name: float(np.sum(array)) for name, array in asdict(classifiers.rules.regions).items()},
        "labels": [stop.label for stop in stops],
        "choices": {name: choices.tolist() for name, choices in classifiers.classify(stops).items()},
    }


if __name__ == "__main__":
    directory = Path(sys.argv[1])
    directory.mkdir()
    with tempfile.TemporaryDirectory() as temporary:
        parts = {"lexicon": make_lexicon, "stops": make_stops, "model": make_model}
        expected = {name: make_part(directory, Path(temporary)) for name, make_part in parts.items()}
    (directory / "expected.json").write_text(json.dumps(expected) + "\n")
