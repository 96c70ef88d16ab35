"""Accuracy regression tests of the shipped model on real speech. The bounds allow for other processors' rounding."""

import csv

import numpy as np
import pytest

from corpora import read_corpus
from decoder import Recognizer, adapt, evaluate
from decoder.evaluation.evaluate import Evaluation
from decoder.evaluation.scoring import compute_calibration_error, score_utterance
from decoder.recognition.pipeline import extract_segment_features, recognize_segments
from lexicon.grammar.arpa import estimate_bigram

MAX_DIGIT_ERRORS = {"native": 1.1, "noisy": 1.1, "accented": 4.0, "crowd": 3.6, "learners": 5.7, "ivr": 1.3}
NON_IVR_SETS = [name for name in MAX_DIGIT_ERRORS if name != "ivr"]


def evaluate_sets(speech_directory, names, **options):
    recognizer = Recognizer(reject=False, **options)
    return {name: evaluate(speech_directory / f"dev-{name}.tsv", recognizer) for name in names}


@pytest.fixture(scope="module")
def evaluations(speech_directory):
    """By condition and set. Each utterance's acoustic scores are computed once, and shared by the conditions."""
    recognizer, scores = Recognizer(), {}
    for name in MAX_DIGIT_ERRORS:
        for utterance in read_corpus(speech_directory / f"dev-{name}.tsv"):
            default_context = recognizer.build_context(utterance)
            segments = list(extract_segment_features(utterance, default_context.get_scorer))
            length = len(default_context.grammar.get_reference_answer(utterance.text.split()))
            conditions = {"default": {}, "forced": {"reject": False}, "released threshold": {"threshold": 0.4}}
            conditions |= {"correct length": {"length": length}, "wrong length": {"length": length + 1}}
            for condition, options in conditions.items():
                context = recognizer.with_options(**options).build_context(utterance)
                score = score_utterance(utterance, recognize_segments(segments, context).result, context.grammar)
                scores.setdefault(condition, {}).setdefault(name, []).append(score)
    return {
        condition: {name: Evaluation(name, set_scores) for name, set_scores in scores_by_set.items()}
        for condition, scores_by_set in scores.items()
    }


def pool_sets(evaluations_by_set, names=MAX_DIGIT_ERRORS):
    return Evaluation("", [score for name in names for score in evaluations_by_set[name].scores])


def test_shipped_model_accuracy_on_dev_sets(evaluations):
    """A single test, because each pytest worker would otherwise score the sets again."""
    errors = {name: evaluation.digit_error for name, evaluation in evaluations["forced"].items()}
    assert all(errors[name] <= bound for name, bound in MAX_DIGIT_ERRORS.items()), errors
    assert np.mean(list(errors.values())) <= 2.35

    ivr, default = evaluations["default"]["ivr"], pool_sets(evaluations["default"])
    assert ivr.compute_outcome_percent("right") >= 70
    assert ivr.compute_outcome_percent("wrong") <= 4
    assert evaluations["default"]["native"].compute_outcome_percent("right") >= 95
    assert pool_sets(evaluations["released threshold"], NON_IVR_SETS).accepted >= 92.5
    assert compute_calibration_error(default.scores) <= 0.05

    constrained = pool_sets(evaluations["correct length"])
    assert pool_sets(evaluations["wrong length"]).accepted <= 1
    assert constrained.compute_outcome_percent("wrong") <= default.compute_outcome_percent("wrong")
    assert constrained.compute_outcome_percent("right") > default.compute_outcome_percent("right")


def test_answers_in_bank_callers_sentences(speech_directory):
    manifest, recognizer = speech_directory / "dev-bank.tsv", Recognizer()
    with manifest.open(encoding="utf-8") as file:
        answers = [row["answer"] for row in csv.DictReader(file, delimiter="\t")]
    cases = [(utterance, answer) for utterance, answer in zip(read_corpus(manifest), answers, strict=True) if answer]
    pairs = [(recognizer.recognize(utterance).answer, expected) for utterance, expected in cases[::3]]
    assert np.mean([answer == expected for answer, expected in pairs]) >= 0.8
    assert np.mean([answer not in (None, expected) for answer, expected in pairs]) <= 0.025


def test_gmm_and_trap_digit_error(speech_directory):
    def compute_digit_errors(scorer):
        results = evaluate_sets(speech_directory, NON_IVR_SETS, scorer=scorer)
        return {name: evaluation.digit_error for name, evaluation in results.items()}

    gmm, trap, combined = map(compute_digit_errors, ("gmm", "trap", "gmm,trap"))
    assert gmm["native"] <= 2.5
    assert np.mean(list(gmm.values())) <= 16
    assert np.mean(list(trap.values())) <= 5
    assert np.mean(list(combined.values())) <= 5.5


def test_out_of_grammar_speech_and_noise_are_rejected(speech_directory):
    assert evaluate(speech_directory / "dev-other-words.tsv").accepted <= 4
    assert evaluate(speech_directory / "dev-noise.tsv").accepted <= 2
    calls = evaluate(speech_directory / "dev-calls.tsv")
    assert Evaluation("", [score for score in calls.scores if not score.expected_answer]).accepted <= 1.2


def test_adaptation_removes_most_errors_on_accented_digits(speech_directory, tmp_path):
    before = evaluate_sets(speech_directory, ["accented", "native"])
    adapt(speech_directory / "adapt-accented.tsv", tmp_path / "l.db")
    after = evaluate_sets(speech_directory, ["accented", "native"], lexicon=tmp_path / "l.db")
    assert after["accented"].digit_error <= before["accented"].digit_error / 3
    assert after["native"].digit_error <= before["native"].digit_error


def test_spotting_f1(speech_directory):
    assert evaluate(speech_directory / "dev-sentences.tsv", Recognizer(grammar="spot")).numeral_f1 >= 0.88


def test_an4_word_error_with_bigram(speech_directory, tmp_path):
    sentences = (utterance.text.split() for utterance in read_corpus(speech_directory / "train-an4.tsv"))
    (tmp_path / "an4.arpa").write_text(estimate_bigram(sentences))
    assert evaluate_sets(speech_directory, ["an4"], grammar=tmp_path / "an4.arpa")["an4"].word_error < 4.5
