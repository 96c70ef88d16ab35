"""Generate the files in 0.2.0/, from toy speech and the demo's synthesised clips. It runs only on that release:

    PYTHONPATH=CHECKOUT_OF_a9e0005 python make_0_2_0.py OUTPUT_DIRECTORY

The files are never regenerated. That commit reported its version as 0.1.0.
"""

import hashlib
import json
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from corpora import read_corpus, write_manifest
from decoder import Learner, Model, Recognizer, adapt, teach, train
from decoder.cli.commands import main
from decoder.phonetics.segments import Segmenter
from decoder.phonetics.stops.classifiers import StopClassifiers
from decoder.phonetics.stops.tokens import find_stops
from decoder.recognition.demo import MANIFEST
from tests import toy

CLIPS = {row.path.stem: row for row in read_corpus(MANIFEST)}


def run_command(*arguments):
    try:
        main(list(map(str, arguments)))
    except SystemExit as exit_request:
        if exit_request.code:
            raise


def make_lexicon(output_directory, scratch_directory):
    """Adapt `base` to two speakers, and teach two words in two runs, each by another speaker."""
    database = output_directory / "lexicon.db"
    adapt([CLIPS["amount"], CLIPS["phone"]], database, speaker="cori", group="british")
    Learner(database).confirm(CLIPS["pin"], "0742", speaker="cori", group="british")
    Learner(database).confirm(CLIPS["decimal"], "minus three point two five", speaker="dee", grammar="decimal")
    for clip, word, digits, speaker in (("greeting", "salut", None, "ann"), ("pin", "code", "7", "bob")):
        rows = [replace(CLIPS[clip], text=word, digits=digits, start=start) for start in (0.003, 0.017, 0.031)]
        teach(rows, database, speaker=speaker)
    run_command("lexicon", "export", output_directory / "lexicon.tsv", "--lexicon", database)

    def recognize(clip, **options):
        result = Recognizer(scorer="base", lexicon=database, reject=False, **options).recognize(CLIPS[clip].audio())
        return {"clip": clip, "options": options, "answer": result.answer, "confidence": result.confidence}

    scorer = Model.load().fingerprint("base")
    with Model.load().open_lexicon(database) as store:
        owners = [(scorer, "cori"), (scorer, "dee"), (f"taught {scorer}", None)]
        return {
            "history": [[run.id, run.summary, run.undone] for run in store.history()],
            "taught": store.taught(),
            "corrections": [
                [*owner, hashlib.sha256(store.transform(*owner, None).correction).hexdigest()] for owner in owners
            ],
            "results": [
                *(recognize("pin", **options) for options in ({}, {"speaker": "cori"}, {"group": "british"})),
                *(recognize(clip, grammar="taught") for clip in ("greeting", "pin")),
            ],
        }


def make_stops(output_directory, scratch_directory):
    manifest = scratch_directory / "stops.tsv"
    write_manifest(manifest, [replace(row, speaker=name) for name in "abc" for row in CLIPS.values()])
    run_command("stops", "fit", manifest, "--out", output_directory / "stops.npz", "--jobs", 1)
    classifiers = StopClassifiers.load(output_directory / "stops.npz")
    stops = find_stops(Segmenter(), MANIFEST, classifiers.network)
    return {
        "thresholds": classifiers.rules.thresholds,
        "regions": {name: float(np.sum(array)) for name, array in asdict(classifiers.rules.regions).items()},
        "labels": [stop.label for stop in stops],
        "choices": {name: choices.tolist() for name, choices in classifiers.classify(stops).items()},
    }


def make_model(output_directory, scratch_directory):
    """Train a GMM."""
    rows = [row for n in range(4) for row in toy.digit_strings(15, f"s{n}", shift=0.98 + n / 80, seed=n)]
    model = train([toy.corpus(scratch_directory / "toy.tsv", rows)], output_directory / "model", scorers=["gmm"]).model
    test = read_corpus(toy.corpus(scratch_directory / "test.tsv", toy.digit_strings(15, "new", seed=99), seed=99))
    return {"gmm": [result.digits for result in Recognizer(model=model, reject=False).recognize_all(test)]}


if __name__ == "__main__":
    (directory := Path(sys.argv[1])).mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        parts = {"lexicon": make_lexicon, "stops": make_stops, "model": make_model}
        expected = {name: make_part(directory, Path(scratch)) for name, make_part in parts.items()}
    (directory / "expected.json").write_text(json.dumps(expected) + "\n")
