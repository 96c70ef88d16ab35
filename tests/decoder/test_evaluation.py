import json
import re
from html.parser import HTMLParser
from itertools import product
from pathlib import Path

import pytest

from corpora import Utterance
from decoder import Recognizer, Result, compare, evaluate
from decoder.evaluation.evaluate import Evaluation
from decoder.evaluation.scoring import (
    METRICS,
    apply_holm_correction,
    compute_calibration_error,
    compute_paired_p_value,
    compute_rate_interval,
    get_sampling_unit,
    score_utterance,
)
from decoder.evaluation.variability import select_variability_sets
from lexicon import Rule
from tests import toy


@pytest.fixture
def score_text(english):
    grammar = Recognizer().build_context().grammar

    def build_score(reference, hypothesis, speaker="a", confidence=1.0):
        digits = english.extract_digits(hypothesis)
        result = Result(
            "x", accepted=bool(hypothesis), text=hypothesis, digits=digits, confidence=confidence, answer=digits
        )
        return score_utterance(Utterance(Path("x"), reference, speaker), result, grammar)

    return build_score


@pytest.mark.parametrize(
    ("reference", "hypothesis", "digits", "words"),
    [
        ("fifty one oh six", "five one zero six", (0, 4), (2, 4)),
        ("Thirteen!", "thirty", (2, 2), (1, 1)),
        ("one two", "", (2, 2), (2, 2)),
        ("good morning", "one", (1, 0), (2, 2)),
        ("0742", "oh seven forty two", (0, 4), (0, 4)),
        ("minus two point five", "two five", (2, 4), (2, 4)),
        ("1,205", "twelve hundred and five", (0, 4), (0, 4)),
    ],
)
def test_errors_are_counted_in_digits_and_words(score_text, reference, hypothesis, digits, words):
    result = score_text(reference, hypothesis)
    assert (result.digit_errors, result.word_errors) == (digits, words)


def test_outcome_percentages(score_text):
    scores = [score_text("one", "one"), score_text("one", "two"), score_text("hello", "two"), score_text("one", "")]
    assert [Evaluation("", scores).compute_outcome_percent(outcome) for outcome in ("right", "wrong", "refused")] == [
        25,
        50,
        25,
    ]


def test_intervals_resample_speakers_not_clips(score_text):
    scores = [score_text("one", "one", "good")] * 50 + [score_text("one", "two", "bad")] * 50
    assert compute_rate_interval(scores, METRICS["digit_error"]) == (0, 100)


@pytest.mark.parametrize(("speakers", "p_value"), [(1, 1), (3, 0.25), (10, 0.002)])
def test_paired_p_value_depends_on_differing_speaker_count(score_text, speakers, p_value):
    wrong = [score_text("one", "two" if index < speakers else "one", str(index)) for index in range(12)]
    right = [score_text("one", "one", str(index)) for index in range(12)]
    assert compute_paired_p_value(wrong, right) == pytest.approx(p_value, rel=0.03)


def test_paired_p_value_matches_enumeration(score_text):
    differences = [3, -1, 2, 2, 0, 1]
    baseline, candidate = (
        [score_text("one", "one" + " two" * max(sign * size, 0), str(index)) for index, size in enumerate(differences)]
        for sign in (1, -1)
    )
    sums = [sum(map(int.__mul__, signs, differences, strict=True)) for signs in product((1, -1), repeat=6)]
    assert compute_paired_p_value(baseline, candidate) == sum(abs(total) >= 7 for total in sums) / 64


def test_holm_correction():
    assert apply_holm_correction([0.04, 0.01, 0.03, 0.6]) == [0.09, 0.04, 0.09, 0.6]
    assert apply_holm_correction([]) == []


@pytest.mark.parametrize(
    ("speakers", "unit"),
    [("ab", "speakers"), ("aa", "clips"), ([None, None], "recordings"), (["a", None], "speakers and recordings")],
)
def test_sampling_unit(english, speakers, unit):
    grammar = Recognizer().build_context().grammar
    scores = [
        score_utterance(Utterance(Path(str(index)), "one", speaker), Result(""), grammar)
        for index, speaker in enumerate(speakers)
    ]
    assert get_sampling_unit(scores) == unit


def test_calibration_error(score_text):
    scores = [score_text("one", "one", confidence=0.75)] * 3 + [score_text("one", "two", confidence=0.75)]
    assert compute_calibration_error(scores) == 0
    assert compute_calibration_error([*scores, *[score_text("one", "two", confidence=1.0)] * 4]) == 0.5


def test_variability_set_selection():
    utterances = [
        Utterance(Path("x"), "", f"{group}{index}", group)
        for group, size in (("a", 70), ("b", 30))
        for index in range(size)
    ]
    s1, s2, s3 = select_variability_sets(utterances).values()
    assert [len(s1), len(s2), len(s3)] == [2, 12, 52]
    assert s1 < s2
    assert s1 < s3
    assert {speaker[0] for speaker in s2} == {"a"}
    assert sum(speaker[0] == "b" for speaker in s3) == 26


class TagCollector(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.names = []
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.names += [tag, *(name for name, _ in attrs)]


def test_compare_agrees_with_evaluate_and_reports_disagreements(toy_model, toy_test_manifest, tmp_path):
    varied_specs = [
        (["nine"], ["N AA N"], "<script>", 1.0),
        (["seven"], ["S EH V N"], "b", 1.0),
        (["zero"], ["S IH R OW"], "c", 1.0),
    ]
    varied_specs += [
        (["five"], ["F AY V AH"], "d", 1.0),
        (["nine"], ["N AY N ER"], "d", 1.0),
        (["four"], ["F OW"], "e", 1.0),
    ]
    manifests = [toy_test_manifest, toy.write_corpus(tmp_path / "varied.tsv", varied_specs * 2)]
    compare(manifests, tmp_path / "out", model=toy_model, nested=True, split=True)
    records = json.loads((tmp_path / "out" / "results.json").read_text())
    assert len(records) == 4 * 4 * 5
    assert {round(record["lexicon_v"], 1) for record in records} >= {1.3, 1.9, 3.1}
    by_set_and_rule = {(record["set"], record["rule"]): record for record in records if record["lexicon"] == "model"}
    for manifest in manifests:
        for rule in Rule:
            expected = evaluate(manifest, Recognizer(model=toy_model, rule=rule, reject=False)).digit_error
            assert by_set_and_rule[manifest.stem, rule]["digit_error"] == expected
    assert by_set_and_rule["varied", "R1"]["digit_error"] < by_set_and_rule["varied", "R0"]["digit_error"]
    assert by_set_and_rule["varied", "R1"]["verdict"] == "better, but within the noise"
    assert by_set_and_rule["varied", "R0"]["graph_states"] < by_set_and_rule["varied", "R1"]["graph_states"]

    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert (TagCollector(page).names.count("script"), {"audio", "src", "link"} & set(TagCollector(page).names)) == (
        1,
        set(),
    )
    orders = [re.findall(r"<li><b>(.*?)</b>", section) for section in page.split('<ul class="findings">')[1:]]
    assert len(orders) == 4
    assert all(order == orders[0] for order in orders)
    assert re.findall(r'<h3 class="set">(.*?)</h3>', page) == orders[0] * 4
