"""A constraint that a caller gives is enforced or rejected, never ignored."""

import pytest

from decoder import DecoderError, Recognizer
from lexicon import AnswerConstraints, LexiconError
from lexicon.grammar.loader import build_grammar


def press_keys(keys, **options):
    [result] = Recognizer(**options).stream(8000).press(f"{keys}#")
    return result.answer or result.reason


@pytest.fixture
def account_file(tmp_path):
    path = tmp_path / "accounts.txt"
    path.write_text("0742\n5816\n")
    return path


@pytest.mark.parametrize(
    "options", [{"values": []}, {"values": [], "grammar": "code"}, {"length": ()}, {"grammar": ""}, {"grammar": ()}]
)
def test_an_empty_constraint_is_an_error(options):
    with pytest.raises((LexiconError, DecoderError), match=next(iter(options))):
        Recognizer(**options)


def test_a_string_is_one_value():
    assert (press_keys("0742", values="0742"), press_keys("7", values="0742")) == ("0742", "not-allowed")
    assert press_keys("742", values=742) == "742"


def test_values_and_a_list_file_both_apply(account_file):
    answers = [press_keys(keys, grammar=account_file, values=["0742", "1111"]) for keys in ("0742", "5816", "1111")]
    assert answers == ["0742", "not-allowed", "not-allowed"]
    with pytest.raises(LexiconError, match="none of the given values"):
        Recognizer(grammar=account_file, values=["1111"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [("bravo kilo", "check-digit"), ("bravo kilo zero", "check-digit"), ("bravo kilo one eight", None)],
)
def test_luhn_needs_a_payload_digit_and_a_check_digit(english, text, expected):
    grammar, words = build_grammar("code", english).with_constraints(AnswerConstraints(luhn=True)), text.split()
    parse = max(grammar.iter_parses(words, [0.0] * len(words), 0), key=lambda parse: parse.weight)
    assert grammar.find_violation(parse) == expected
