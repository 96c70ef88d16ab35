"""Digit error, speed and memory on the six scored sets: each system in its own process, on one core.

    python benchmarks/recognition.py DATA default gmm small,large pocketsphinx whisper-small

A system is `default`, any value of --scorer, `pocketsphinx` or `whisper-SIZE`. Speed runs from file to result, after
loading and one warm-up clip for each grammar. It is processor time, which other work on the machine hardly disturbs.
"""

import argparse
import multiprocessing
import os
import resource
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile

from corpora import Utterance, read_manifest
from lexicon import load_language

SETS = ("native", "noisy", "accented", "crowd", "learners", "ivr")


def get_word_weights() -> dict[str, dict[str, float]]:
    """Return each grammar's words with the weights that the decoder gives them. The peers get the same."""
    english = load_language("en")
    return {
        grammar: {word: english.word_weights.get(word, 1.0) for word in sorted(english.get_fst(grammar).words)}
        for grammar in ("digits", "numbers")
    }


def load_transcriber(system: str, model: str) -> Callable[[Path, str], str]:
    """Return a function from an audio path and a grammar's name to the transcript of `system`."""
    vocabularies = get_word_weights()
    if system == "pocketsphinx":
        import peer_pocketsphinx

        return peer_pocketsphinx.load_transcriber(vocabularies)
    if system.startswith("whisper-"):
        import peer_whisper

        return peer_whisper.load_transcriber(system.removeprefix("whisper-"), vocabularies)
    from decoder import Recognizer

    recognizer = Recognizer(model=model, scorer=None if system == "default" else system, reject=False)
    return lambda path, grammar: recognizer.recognize(Utterance(path, grammar=grammar)).digits


def measure_system(system: str, model: str, utterances: list[Utterance]) -> tuple[list[str], float, float]:
    """Return each utterance's transcript, the processor time in seconds, and the peak memory in MB."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    transcribe = load_transcriber(system, model)
    for grammar in ("digits", "numbers"):
        transcribe(utterances[-1].path, grammar)
    start_time = time.process_time()
    texts = [transcribe(utterance.path, str(utterance.grammar)) for utterance in utterances]
    return texts, time.process_time() - start_time, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def get_size_mb(system: str, model: str) -> float | None:
    """Return the size in MB of the model's files that `system` uses, or None for a peer."""
    from decoder.model.combination import parse_scorer_names
    from decoder.model.model import Model

    loaded = Model.load(model)
    names = parse_scorer_names(loaded.default_scorer_name if system == "default" else system)
    files = [path for path in loaded.directory.iterdir() if path.stem in names]
    return sum(path.stat().st_size for path in files) / 1e6 if files else None


def main() -> None:
    """Measure each system, and print the table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("systems", nargs="+")
    parser.add_argument("--model", default="en")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth clip; Whisper is slow")
    arguments = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    from decoder.cli.output import print_table
    from decoder.evaluation.scoring import ErrorCounts, compute_percent, count_edit_errors

    def to_digits(text: str) -> str:
        """Return the digits of `text`, without the points and dashes with which Whisper groups them."""
        return "".join(filter(str.isdigit, load_language("en").extract_digits(text)))

    sets = [read_manifest(arguments.data / f"dev-{name}.tsv")[:: arguments.every] for name in SETS]
    utterances = [utterance for subset in sets for utterance in subset]
    duration = sum(soundfile.info(utterance.path).duration for utterance in utterances)
    table = []
    for system in arguments.systems:
        with multiprocessing.get_context("spawn").Pool(1) as process:
            texts, seconds, memory = process.apply(measure_system, (system, arguments.model, utterances))
        hypotheses = dict(zip(utterances, map(to_digits, texts), strict=True))
        set_counts = [
            [count_edit_errors(to_digits(utterance.text), hypotheses[utterance]) for utterance in subset]
            for subset in sets
        ]
        errors = list(map(compute_percent, set_counts))
        # Whisper sometimes loops and writes dozens of digits for one; here each clip's error is capped at 100%.
        capped = np.mean(
            [compute_percent(ErrorCounts(min(counts), counts.total) for counts in subset) for subset in set_counts]
        )
        costs = (duration / seconds, round(memory), get_size_mb(system, arguments.model))
        table.append((system, *errors, np.mean(errors), capped, *costs))
    print(f"{len(utterances)} clips, {duration:.0f} s. Digit error in percent.")
    print_table(["system", *SETS, "mean", "capped mean", "x real time", "memory MB", "size MB"], table)


if __name__ == "__main__":
    main()
