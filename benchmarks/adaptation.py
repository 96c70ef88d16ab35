"""Digit error rates before and after adaptation: to a group, to speakers, and with corrupted transcripts.

python benchmarks/adaptation.py DATA [--model DIR] [--only group|speakers|poison]
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from corpora import Utterance, read_manifest
from decoder import Model, Recognizer, adapt
from decoder.cli.output import print_table
from decoder.evaluation.scoring import UtteranceScore, compute_paired_p_value, compute_percent, score_utterance
from decoder.recognition.pipeline import extract_segment_features, recognize_segments
from decoder.runtime import defaults

TEST_SETS = ("native", "noisy", "accented", "crowd", "learners", "ivr")
ABLATIONS = {"lexicon": {"acoustic": False}, "acoustic": {"variants": False}, "both": {}}
DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
NEXT_DIGIT = dict(zip(DIGITS, DIGITS[1:] + DIGITS[:1], strict=True))
CORRUPTIONS: dict[str, Callable[[str, str], str]] = {
    "shifted": lambda text, _: " ".join(NEXT_DIGIT.get(word, word) for word in text.split()),
    "shuffled": lambda _, other_text: other_text,
    "missing a word": lambda text, _: " ".join(text.split()[1:]),
}
"""Each returns a wrong transcript, given the correct one and that of a random utterance."""


class Benchmark:
    """An evaluator that caches each manifest and each recording's embeddings."""

    def __init__(self, data_directory: Path, model: Model, output_directory: Path) -> None:
        self.model, self.output_directory = model, output_directory
        self.read_set = cache(lambda name: read_manifest(data_directory / f"{name}.tsv"))
        self._load_segments = cache(lambda utterance: list(extract_segment_features(utterance, model.scorer)))

    def evaluate(
        self, utterances: Sequence[Utterance], lexicon: Path | None = None, **options: object
    ) -> list[UtteranceScore]:
        """Recognize and score `utterances`, without rejection unless `options` enable it."""
        recognizer, scores = Recognizer(model=self.model, lexicon=lexicon, **{"reject": False} | options), []
        for utterance in utterances:
            context = recognizer.build_context(utterance)
            segments = [segment.with_scorers(context.get_scorer) for segment in self._load_segments(utterance)]
            scores.append(score_utterance(utterance, recognize_segments(segments, context).result, context.grammar))
        return scores

    def create_lexicon_path(self) -> Path:
        """Return an unused path for a lexicon database."""
        return Path(tempfile.mkdtemp(dir=self.output_directory)) / "lexicon.db"

    def split_by_speaker(self, name: str) -> list[list[Utterance]]:
        """Split a set into two halves with disjoint speakers."""
        utterances = self.read_set(name)
        speakers = sorted({utterance.speaker_id for utterance in utterances})
        return [[item for item in utterances if item.speaker_id in speakers[offset::2]] for offset in (0, 1)]


def compare_scores(before: Sequence[UtteranceScore], after: Sequence[UtteranceScore]) -> tuple[object, ...]:
    """Return both digit error rates, the error counts, their relative change in percent, and its p-value."""
    old, new = (sum(score.digit_errors.errors for score in scores) for scores in (before, after))
    rates = (compute_percent(score.digit_errors for score in scores) for scores in (before, after))
    p_value = compute_paired_p_value(before, after)
    return *rates, f"{old} to {new}", round(100 * (new / max(old, 1) - 1)), f"{p_value:.3f}"


def measure_group_adaptation(benchmark: Benchmark) -> Iterator[tuple[object, ...]]:
    """Yield the results on each half of a set's speakers after adapting on the other half."""
    for name in ("dev-ivr", "dev-learners"):
        halves = benchmark.split_by_speaker(name)
        before = benchmark.evaluate(halves[0] + halves[1])
        for ablation, options in ABLATIONS.items():
            after = []
            for test, train in (halves, halves[::-1]):
                lexicon = benchmark.create_lexicon_path()
                adapt(train, lexicon, model=benchmark.model, **options)
                after += benchmark.evaluate(test, lexicon)
            yield name, ablation, *compare_scores(before, after)


def measure_speaker_adaptation(benchmark: Benchmark) -> Iterator[tuple[object, ...]]:
    """Yield the results on each set after adapting on other recordings of the same speakers."""
    for name in ("accented", "learners"):
        test = benchmark.read_set(f"dev-{name}")
        for ablation, options in ABLATIONS.items():
            lexicon = benchmark.create_lexicon_path()
            adapt(benchmark.read_set(f"adapt-{name}"), lexicon, model=benchmark.model, **options)
            yield f"dev-{name}", ablation, *compare_scores(benchmark.evaluate(test), benchmark.evaluate(test, lexicon))


def measure_corruption(benchmark: Benchmark) -> Iterator[tuple[object, ...]]:
    """Yield each set's change in points after adapting on adapt-accented and half of dev-ivr, with corrupted text."""
    ivr_train, ivr_test = benchmark.split_by_speaker("dev-ivr")
    test_sets = [ivr_test if name == "ivr" else benchmark.read_set(f"dev-{name}") for name in TEST_SETS]

    def measure_error_rates(lexicon: Path | None) -> np.ndarray:
        results = (benchmark.evaluate(test, lexicon) for test in test_sets)
        return np.array([compute_percent(score.digit_errors for score in scores) for scores in results])

    before, rng = measure_error_rates(None), np.random.default_rng(0)
    for name, corrupt in CORRUPTIONS.items():
        for fraction in (0.1, 1.0):
            lexicon, stored_count = benchmark.create_lexicon_path(), 0
            for train in (benchmark.read_set("adapt-accented"), ivr_train):
                indices = rng.permutation(len(train))[: round(fraction * len(train))]
                other_texts, corrupted = [str(train[index].text) for index in rng.permutation(len(train))], list(train)
                for index in indices:
                    corrupted[index] = replace(train[index], text=corrupt(str(train[index].text), other_texts[index]))
                stored_count += adapt(corrupted, lexicon, model=benchmark.model).run is not None
            changes = measure_error_rates(lexicon) - before
            yield name, f"{fraction:.0%}", f"{stored_count} of 2", *(f"{change:+.2f}" for change in changes)


COMPARISON_HEADER = ["set", "learned", "before %", "after %", "errors", "change %", "p"]
TABLES = {
    "group": (measure_group_adaptation, COMPARISON_HEADER),
    "speakers": (measure_speaker_adaptation, COMPARISON_HEADER),
    "poison": (measure_corruption, ["transcripts", "rows", "runs stored", *TEST_SETS]),
}


def main() -> None:
    """Print the selected tables."""
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default=defaults.MODEL)
    parser.add_argument("--only", choices=list(TABLES))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        benchmark = Benchmark(arguments.data, Model.load(arguments.model), Path(directory))
        for name, (measure, header) in TABLES.items():
            if arguments.only in (None, name):
                print_table(header, list(measure(benchmark)), text_columns=2)


if __name__ == "__main__":
    main()
