"""Rates of correct, wrong and rejected answers: with default options, with length constraints, and when spotting.

python benchmarks/answers.py DATA [MODEL]
"""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from recognition import SETS

from corpora import Utterance, read_manifest
from decoder import Recognizer
from decoder.cli.output import print_table
from decoder.evaluation.evaluate import Evaluation
from decoder.evaluation.scoring import UtteranceScore, compute_calibration_error, score_utterance
from decoder.recognition.pipeline import extract_segment_features, recognize_segments
from decoder.runtime import defaults

Options = dict[str, object] | Callable[[Utterance], dict[str, object]]


def score_conditions(
    recognizer: Recognizer, utterances: Sequence[Utterance], *conditions: Options
) -> list[list[UtteranceScore]]:
    """Decode each utterance under each condition's options, computing its acoustic scores only once."""
    by_condition: list[list[UtteranceScore]] = [[] for _ in conditions]
    for utterance in utterances:
        segments = list(extract_segment_features(utterance, recognizer.build_context(utterance).get_scorer))
        for scores, condition in zip(by_condition, conditions, strict=True):
            options = condition(utterance) if callable(condition) else condition
            context = recognizer.with_options(**options).build_context(utterance)
            scores.append(score_utterance(utterance, recognize_segments(segments, context).result, context.grammar))
    return by_condition


def compute_outcome_percents(scores: Sequence[UtteranceScore]) -> list[float | None]:
    """Return the percentages of correct, wrong and rejected answers."""
    return [Evaluation("", scores).compute_outcome_percent(outcome) for outcome in ("right", "wrong", "refused")]


def compute_accepted_percent(scores: Sequence[UtteranceScore], threshold: float = 0.0) -> float:
    """Return the percentage of results that are accepted with a confidence of at least `threshold`."""
    return 100 * float(np.mean([score.result.accepted and score.result.confidence >= threshold for score in scores]))


def main(data: Path, model: str = "en") -> None:
    """Print the tables for the dev sets in the directory `data`."""
    recognizer = Recognizer(model=model)
    grammar = recognizer.build_context().grammar

    def get_answer(utterance: Utterance) -> str:
        return grammar.get_reference_answer(grammar.language.tokenize(utterance.text or ""))

    def constrain_length(offset: int) -> Options:
        return lambda utterance: {"length": max(1, len(get_answer(utterance)) + offset)}

    table, unthresholded = [], []
    by_length = {"none": [], "the right one": [], "one short": [], "one long": []}
    for name in SETS:
        utterances = read_manifest(data / f"dev-{name}.tsv")
        conditions = {}, {"grammar": "numbers"}, {"threshold": 0}, *map(constrain_length, (-1, 0, 1))
        default, as_numbers, zero_threshold, short, exact, long = score_conditions(recognizer, utterances, *conditions)
        calibration_error = compute_calibration_error(default)
        table.append(
            (name, *compute_outcome_percents(default), calibration_error, *compute_outcome_percents(as_numbers))
        )
        unthresholded += zero_threshold
        short = [score for score in short if len(score.reference_digits) > 1]
        for pooled, scores in zip(by_length.values(), (default, exact, short, long), strict=True):
            pooled += scores
    print_table(["set", "right %", "wrong %", "refused %", "ECE", "as numbers: right %", "wrong %", "refused %"], table)
    table = [(name, *compute_outcome_percents(scores)) for name, scores in by_length.items()]
    print_table(["length", "right %", "wrong %", "refused %"], table)

    negatives = {}
    for name in ("other-words", "noise", "calls"):
        utterances = [utterance for utterance in read_manifest(data / f"dev-{name}.tsv") if not get_answer(utterance)]
        [negatives[name]] = score_conditions(recognizer, utterances, {"threshold": 0})
    table = []
    for threshold in sorted({0.5, 0.7, defaults.THRESHOLD, 0.9, 0.95}):
        accepted = [score for score in unthresholded if score.result.accepted and score.result.confidence >= threshold]
        wrong_percent = 100 * np.mean([not score.is_best_candidate_correct for score in accepted])
        false_accepts = (compute_accepted_percent(scores, threshold) for scores in negatives.values())
        table.append((threshold, compute_accepted_percent(unthresholded, threshold), wrong_percent, *false_accepts))
    header = ["threshold", "numbers accepted %", "wrong among them %", *(f"{name} accepted %" for name in negatives)]
    print_table(header, table)

    [sentences] = score_conditions(recognizer, read_manifest(data / "dev-sentences.tsv"), {"grammar": "spot"})
    [turns] = score_conditions(recognizer, read_manifest(data / "dev-calls.tsv"), {"grammar": "spot"})
    positives = [score for score in turns if score.expected_answer]
    correct_percent = compute_outcome_percents(positives)[0]
    false_alarm_percent = compute_accepted_percent([score for score in turns if not score.expected_answer])
    print(f"spot: F1 {Evaluation('', sentences).numeral_f1:.3f} on dev-sentences. On dev-calls, the number is right in")
    print(
        f"{correct_percent}% of {len(positives)} turns, and one is found in {false_alarm_percent:.1f}% of the others."
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
