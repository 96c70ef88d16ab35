"""Word error rates on new speakers after teaching a language's digits from recordings.

    python benchmarks/teaching.py DATA [MODEL]

A row for 3 speakers is the mean over three speaker triples. The rules' error rates are measured without rejection, and
the later columns with it.
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from adaptation import Benchmark

from decoder import Model, teach
from decoder.cli.output import print_table
from decoder.evaluation.scoring import compute_paired_p_value
from decoder.runtime import defaults
from lexicon import Rule

HEADER = ["language", "correction", "speakers", "CPU s", "V", *Rule, "p", "right", "wrong", "other words accepted"]


def measure_teaching(benchmark: Benchmark, language: str, speakers: list[str], acoustic: bool) -> Iterator[float]:
    """Teach from the recordings of `speakers`, and yield the columns of `HEADER` from "CPU s" on."""
    train = [utterance for utterance in benchmark.read_set(f"train-{language}") if utterance.speaker_id in speakers]
    test, lexicon = benchmark.read_set(f"dev-{language}"), benchmark.create_lexicon_path()
    start_time = time.process_time()
    report = teach(train, lexicon, model=benchmark.model, acoustic=acoustic)
    yield time.process_time() - start_time
    yield float(np.mean([len(word.variants) for word in report.words]))
    by_rule = {rule: benchmark.evaluate(test, lexicon, grammar="taught", rule=rule) for rule in Rule}
    yield from (100 * float(np.mean([score.word_errors.errors > 0 for score in scores])) for scores in by_rule.values())
    yield compute_paired_p_value(by_rule[Rule.R0], by_rule[Rule(defaults.RULE)])
    scores = benchmark.evaluate(test, lexicon, grammar="taught", reject=True)
    yield from (100 * float(np.mean([score.outcome == outcome for score in scores])) for outcome in ("right", "wrong"))
    scores = benchmark.evaluate(benchmark.read_set("dev-other-words"), lexicon, grammar="taught", reject=True)
    yield 100 * float(np.mean([score.result.accepted for score in scores]))


def build_rows(benchmark: Benchmark) -> Iterator[tuple[object, ...]]:
    """Yield a row for each language and training set size, with and without acoustic adaptation."""
    for acoustic in (True, False):
        for language in ("arabic", "gujarati"):
            speakers = sorted({utterance.speaker_id for utterance in benchmark.read_set(f"train-{language}")})
            triples = [speakers[offset :: len(speakers) // 3][:3] for offset in range(3)]
            for subsets in (triples, [speakers]):
                results = [list(measure_teaching(benchmark, language, subset, acoustic)) for subset in subsets]
                means = np.mean(results, axis=0).tolist()
                means[6] = f"{means[6]:.3f}" if len(subsets) == 1 else None  # A mean of p-values is meaningless.
                yield language, "yes" if acoustic else "no", len(subsets[0]), *means


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        rows = build_rows(Benchmark(Path(sys.argv[1]), Model.load(*sys.argv[2:]), Path(directory)))
        print_table(HEADER, list(rows), text_columns=2)
