import itertools
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from num2words import num2words

from lexicon import LexiconError, split_words
from lexicon.grammar.jsgf.syntax import parse_jsgf

# Drawn digit by digit, so that zeros, which affect the verbalization most, are common.
integers = st.text("000123456789", min_size=1, max_size=9).map(int)


@settings(max_examples=400)
@given(integers, st.booleans())
def test_numbers_round_trip(english, value, with_and):
    words = [word for word in split_words(num2words(value)) if with_and or word != "and"]
    assert english.get_fst("cardinal").accepts(words)
    assert english.get_fst("numbers").accepts(words)
    assert english.extract_digits(" ".join(words)) == str(value)


@pytest.mark.parametrize(
    ("text", "digits"),
    [
        ("fifty one oh six", "5106"),
        ("oh seven forty two", "0742"),
        ("nineteen twenty eight", "1928"),
        ("twelve hundred and five", "1205"),
        ("a hundred", "100"),
        ("a hundred and one thousand", "101000"),
        ("double four triple oh", "44000"),
        ("Twenty-One.", "21"),
        ("two thousand three thousand", "20003000"),
        ("one hundred one hundred", "100100"),
    ],
)
def test_number_words_give_digits(english, text, digits):
    assert english.get_fst("numbers").accepts(split_words(text))
    assert english.extract_digits(text) == digits


@pytest.mark.parametrize(
    ("grammar", "text"),
    [
        ("digits", "ten"),
        ("digits", ""),
        ("cardinal", "one two"),
        ("cardinal", "one thousand million"),
        ("numbers", "one hundred and"),
        ("numbers", "double twenty"),
        ("numbers", "a"),
    ],
)
def test_grammar_rejects_invalid_word_sequence(english, grammar, text):
    assert not english.get_fst(grammar).accepts(text.split())


def test_an_entry_ends_at_a_non_numeral(english):
    entries = english.number_parser.extract_numbers(["call", "twenty", "uh", "one", "five", "on", "042"])
    assert entries == [(1, 5, "215"), (6, 7, "042")]


def make_formatter(jsgf, regex):
    """Return a function that fills both templates from (JSGF, regular expression) pairs."""
    return lambda parts: (jsgf.format(*(part[0] for part in parts)), regex.format(*(part[1] for part in parts)))


expressions = st.recursive(
    st.sampled_from([("a", "a"), ("B {1}", "b"), ("<NULL>", "")]),
    lambda inner: st.one_of(
        st.tuples(inner, inner).map(make_formatter("({} | {})", "(?:{}|{})")),
        st.tuples(inner, inner).map(make_formatter("{} /* then */ {}", "{}{}")),
        st.tuples(inner).map(make_formatter("[{}]", "(?:{})?")),
        st.tuples(inner).map(make_formatter("({})+", "(?:{})+")),
        st.tuples(inner).map(make_formatter("({})*", "(?:{})*")),
    ),
    max_leaves=6,
)


@given(expressions)
def test_jsgf_matches_equivalent_regular_expression(expression):
    jsgf, regex = expression
    fst = parse_jsgf(f"#JSGF V1.0;\ngrammar g;\npublic <top> = <inner>;\n<inner> = {jsgf};", "g").build_fst("top")
    for length in range(5):
        for words in itertools.product("ab", repeat=length):
            assert fst.accepts(words) == bool(re.fullmatch(regex, "".join(words)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<top> = a\n| ;", "g:2: expected a word"),
        ("<top> = (a;", r"g:1: expected \)"),
        ("<top> = <other>;", "g:1: there is no rule <other>"),
        ("<top> = a <top> b;", "refers to itself"),
        ("<top> = a;\n<top> = b;", "g:2: <top> is defined twice"),
        ("<top> = " + "(" * 500, "nest deeper"),
    ],
)
def test_syntax_error_names_the_line(text, message):
    with pytest.raises(LexiconError, match=message):
        parse_jsgf(text, "g").build_fst("top")
