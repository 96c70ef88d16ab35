"""All grammars share one number parser, and digit strings get their usual verbalization."""

import math
import random

import pytest

from lexicon import AnswerConstraints, load_language
from lexicon.grammar.loader import build_grammar
from tests.grammar_helpers import get_answer, get_best_interpretation, interpret_text


@pytest.fixture
def load_jsgf(tmp_path, english):
    def load(rule):
        (tmp_path / "g.jsgf").write_text(f"public <a> = {rule};")
        return build_grammar(str(tmp_path / "g.jsgf"), english)

    return load


def compute_answer_posteriors(grammar, text):
    weights = {}
    for interpretation in interpret_text(grammar, text):
        key = interpretation.reason or interpretation.answer
        weights[key] = weights.get(key, 0.0) + math.exp(interpretation.weight)
    return {key: weight / sum(weights.values()) for key, weight in weights.items()}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("eight hundred five five five", "800555"),
        ("two lakh fifty thousand", "250000"),
        ("minus six point five", "-6.5"),
        ("two point five million", "2500000"),
        ("hundred and sixty", "160"),
        ("one niner four", "194"),
    ],
)
def test_all_grammars_and_transcripts_give_the_same_digits(english, load_jsgf, text, expected):
    grammars = [build_grammar("numbers", english), load_jsgf("<numbers>"), build_grammar((text,), english)]
    assert [get_best_interpretation(grammar, text).answer for grammar in grammars] == [expected] * 3
    assert [grammar.get_reference_answer(text.split()) for grammar in grammars] == [expected] * 3
    assert english.extract_digits(text) == expected


def test_the_rule_numbers_has_the_posteriors_of_the_grammar_numbers(english, load_jsgf):
    built_in, jsgf, rng = build_grammar("numbers", english), load_jsgf("<numbers>"), random.Random(0)
    phrases = ["five", "oh", "twenty", "twelve", "eight hundred", "two thousand", "double four", "one lakh", "..."]
    for _ in range(300):
        text = " ".join(["six", *rng.choices(phrases, k=rng.randint(1, 5))])
        assert compute_answer_posteriors(jsgf, text) == pytest.approx(compute_answer_posteriors(built_in, text))


def test_pauses_and_constraints_segment_numbers_under_a_tag(load_jsgf):
    grammar = load_jsgf("pin <numbers> {pin} | row <cardinal> {row}")
    assert dict(get_best_interpretation(grammar, "pin twenty ... four").parses[0].parts) == {"pin": "204"}
    assert get_answer(grammar, "row twenty ... four") == "24"
    assert (
        get_best_interpretation(
            grammar.with_constraints(AnswerConstraints(length=(5, 5))), "pin eight hundred five five five"
        ).answer
        == "80555"
    )


def test_other_rules_determine_the_segmentation(load_jsgf):
    grammar, text = load_jsgf("<cardinal> {row} <digit> {seat}"), "one hundred five six"
    numbers = get_best_interpretation(grammar, text).parses[0].numbers
    assert numbers == tuple(grammar.extract_numbers(text.split())) == ((0, 3, "105"), (3, 4, "6"))


@pytest.mark.parametrize("rule", ["<digit>+", "<cardinal>", "<numbers>"])
@pytest.mark.parametrize("digits", ["100", "1234"])
def test_digit_string_in_transcript_is_verbalized_to_match_the_rule(load_jsgf, rule, digits):
    assert load_jsgf(rule).get_reference_answer([digits]) == digits


@pytest.mark.parametrize(
    ("digits", "expected"),
    [
        ("100", "one hundred"),
        ("110", "one hundred ten"),
        ("1000", "one thousand"),
        ("12305", "twelve thousand three hundred five"),
        ("2000000", "two million"),
        ("0742", "zero seven four two"),
        ("5551212", "five five five one two one two"),
        ("-3.25", "minus three point two five"),
    ],
)
def test_default_verbalization(english, digits, expected):
    assert " ".join(english.verbalize([digits])) == expected


def test_number_beyond_the_cardinals_is_verbalized_digit_by_digit():
    assert load_language("tzm").verbalize(["10", "100"]) == ["mraw", "yan", "amya", "amya"]
