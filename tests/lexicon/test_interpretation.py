"""Interpretation of word paths under the number grammars, without audio."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from num2words import num2words

from lexicon import AnswerConstraints, split_words
from lexicon.grammar.base import OOV_WORD
from lexicon.grammar.interpretation import interpret_path
from lexicon.grammar.loader import build_grammar


def interpret_script(language, script, grammar_name="numbers", **constraints):
    """Return the interpretations, most probable first.

    In `script`, `*` is out-of-grammar speech, and `_0.5` a pause in seconds.
    """
    words, starts, ends, time = [], [], [], 0.0
    for word in script.split():
        if word.startswith("_"):
            time += float(word[1:])
        else:
            words.append(OOV_WORD if word == "*" else word)
            starts.append(time)
            time += 0.3
            ends.append(time)
    grammar = build_grammar(grammar_name, language).with_constraints(AnswerConstraints(**constraints))
    return sorted(interpret_path(grammar, words, starts, ends), key=lambda interpretation: -interpretation.weight)


def get_outcome(language, script, grammar_name="numbers", **constraints):
    best = interpret_script(language, script, grammar_name, **constraints)[0]
    return best.reason or best.answer


@pytest.mark.parametrize(
    ("script", "answer"),
    [
        ("seven billion", "7000000000"),
        ("three billion two hundred million", "3200000000"),
        ("hundred and sixty", "160"),
        ("five hundred", "500"),
        ("hundred and twenty million", "120000000"),
        ("five _0.6 hundred", "500"),
        ("four thousand and seven hundred", "4700"),
        ("two and a half thousand", "2500"),
        ("half a million", "500000"),
        ("two and a half", "2.5"),
        ("minus five", "-5"),
        ("six point seventy five", "6.75"),
        ("minus point oh five", "-0.05"),
        ("two point five million", "2500000"),
        ("one point two five thousand", "1250"),
        ("three point five oh", "3.50"),
        ("one niner four", "194"),
        ("nought seven double nought", "0700"),
        ("two lakh fifty thousand", "250000"),
        ("one crore twenty lakh", "12000000"),
        ("eight hundred _0.3 five five five _0.3 one two one two", "8005551212"),
        ("eight hundred five", "805"),
        ("eight hundred and five five five", "80555"),
        ("twenty four", "24"),
        ("sixty _0.7 eight _0.1 thousand _0.4 five", "68005"),
        ("twenty _1.2 four", "204"),
        ("two _0.8 hundred _0.8 twenty _0.8 four", "224"),
        ("* four one two *", "412"),
        ("* a hundred and sixty *", "160"),
        ("four five no four six", "46"),
        ("four five * sorry * four six", "46"),
        ("no four six", "46"),
    ],
)
def test_spoken_numbers_give_expected_digits(english, script, answer):
    assert get_outcome(english, script) == answer


@pytest.mark.parametrize(
    ("script", "grammar", "reason"),
    [
        ("*", "numbers", "other-speech"),
        ("a", "numbers", "other-speech"),
        ("four five * four six", "numbers", "several-answers"),
        ("four five no six", "numbers", "several-answers"),
        ("four five no", "numbers", "several-answers"),
        ("eighteen * and forty *", "numbers", "several-answers"),
        ("five minus three", "numbers", "several-answers"),
        ("four five", "cardinal", "several-answers"),
        ("two dozen", "numbers", "not-allowed"),
        ("twenty first", "numbers", "not-allowed"),
        ("four five point", "numbers", "not-allowed"),
        ("one point two point three", "numbers", "not-allowed"),
        ("twenty four", "digits", "not-allowed"),
        ("minus four", "digits", "not-allowed"),
    ],
)
def test_rejection_reason(english, script, grammar, reason):
    assert get_outcome(english, script, grammar) == reason


@pytest.mark.parametrize(
    ("script", "constraints", "expected"),
    [
        ("one five two two one", {"length": (4, 4)}, "too-long"),
        ("four four seven", {"length": (4, 4)}, "too-short"),
        ("twenty four", {"length": (3, 3)}, "too-short"),
        ("twenty _0.5 four", {"length": (3, 3)}, "204"),
        ("twenty _0.7 four", {"length": (2, 2)}, "24"),
        ("eight hundred five five five one two one two", {"length": (10, 10)}, "8005551212"),
        ("minus one two three four", {"length": (4, 4)}, "not-allowed"),
        ("forty", {"range": (1, 31)}, "not-allowed"),
        ("oh five", {"range": (1, 31)}, "05"),
        ("forty two", {"values": frozenset(["042", "7"])}, "not-allowed"),
        ("five five", {"luhn": True}, "check-digit"),
        ("four two _2 four two", {"length": (4, 4), "luhn": True}, "4242"),
        ("oh seven four two _32 oh seven four two", {"length": (4, 4)}, "0742"),
        ("oh seven four two * oh seven four two", {"length": (4, 4)}, "0742"),
        ("oh seven four two _32 oh seven four three", {"length": (4, 4)}, "too-long"),
        ("oh seven no oh eight four two", {"length": (4, 4)}, "0842"),
    ],
)
def test_constraints_select_a_segmentation_without_changing_words(english, script, constraints, expected):
    assert get_outcome(english, script, **constraints) == expected


def test_segmentations_of_one_word_sequence_share_its_prior(english):
    interpretations = interpret_script(english, "twenty _0.4 four")
    assert [interpretation.answer for interpretation in interpretations] == ["24", "204"]
    assert sum(math.exp(interpretation.weight) for interpretation in interpretations) == pytest.approx(0.93, abs=0.07)


def test_compound_numeral_is_penalized_in_a_long_digit_string(english):
    [digits], [compound, *_] = (interpret_script(english, f"one two one five {end}") for end in ("six three", "sixty"))
    assert compound.weight < digits.weight - 1.5


def test_spot_parses_each_number_separately(english):
    [best, *_] = interpret_script(english, "* twelve * four five _1.5 six * first", "spot")
    assert (best.reason, [parse.answer for parse in best.parses]) == (None, ["12", "45", "6"])


@settings(max_examples=200)
@given(
    st.text("000123456789", min_size=1, max_size=12).map(int), st.booleans(), st.sampled_from(["numbers", "cardinal"])
)
def test_cardinals_round_trip(english, value, with_and, grammar):
    words = [word for word in split_words(num2words(value)) if with_and or word != "and"]
    assert get_outcome(english, " ".join(words), grammar) == str(value)


@settings(max_examples=200)
@given(st.data(), st.sampled_from(["numbers", "digits", "cardinal", "ordinal", "decimal", "spot"]))
def test_any_word_sequence_has_interpretations_with_ordered_parses(english, data, name):
    grammar = build_grammar(name, english)
    vocabulary = sorted({"*", "no", *grammar.words, *grammar.quantity_words})
    words = data.draw(st.lists(st.sampled_from(vocabulary), max_size=12))
    interpretations = interpret_script(english, " ".join(words), name)
    assert interpretations
    for interpretation in interpretations:
        indices = [index for parse in interpretation.parses for index in (parse.start_index, parse.end_index)]
        assert indices == sorted(indices)
        assert all(set(words[parse.start_index : parse.end_index]) <= grammar.words for parse in interpretation.parses)
