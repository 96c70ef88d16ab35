import datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from num2words import num2words

from lexicon import LexiconError
from lexicon.grammar.constraints import AnswerConstraints
from lexicon.grammar.fields.checks import parse_field_value
from lexicon.grammar.fields.files import FIELDS
from lexicon.grammar.loader import build_grammar
from tests.grammar_helpers import get_answer, get_best_interpretation


@pytest.fixture
def build_field(english):
    def build(name, range=None, **options):
        return build_grammar(name, english).with_constraints(AnswerConstraints(range_text=range, **options))

    return build


PHRASE_CASES = """
yesno | yes that's right | yes
yesno | yeah sure, thanks | yes
yesno | yes _ at ten p m | yes
yesno | no, that's not quite right | no
yesno | okay no | no
yesno | of course not | no
yesno | I don't think that's right | no
yesno | I don't know | other-speech
yesno | not sure | other-speech
yesno | right now | other-speech
yesno | it can't _ right | other-speech
yesno | yes, no | several-answers
amount | eighteen dollars and forty cents | 18.40
amount | _ twelve pounds fifty _ | 12.50
amount | twelve euros five | 12.05
amount | five cents | 0.05
amount | a dollar fifty | 1.50
amount | nineteen ninety nine | 19.99
amount | one twenty five fifty | 125.50
amount | one hundred twenty | 120.00
amount | two thousand five hundred fifty | 2550.00
amount | two and a half dollars | 2.50
amount | one point five million | 1500000.00
amount | two lakh fifty thousand rupees | 250000.00
amount | five grand | 5000.00
amount | minus ten dollars | -10.00
amount | fifty dollars at six p m | 50.00
amount | one fifty | unsure
amount | two twenty five | unsure
amount | twelve point three four five | not-allowed
amount | six p m | other-speech
date | march third nineteen eighty four | 1984-03-03
date | the twenty first of June twenty twenty five | 2025-06-21
date | seven may two thousand and five | 2005-05-07
date | july fourth | ????-07-04
date | ten twenty seven sixty two | ??62-10-27
date | oh three slash oh four slash nineteen oh five | 1905-03-04
date | june nineteen sixty five | 1965-06-??
date | the twenty first | ????-??-21
date | monday march third twenty twenty five | 2025-03-03
date | february twenty ninth | ????-02-29
date | march third, no, march fourth | ????-03-04
date | tuesday march third twenty twenty five | not-allowed
date | february thirtieth | not-allowed
date | april thirty one | not-allowed
date | february twenty ninth nineteen hundred | not-allowed
date | february twenty ninth fifty seven | not-allowed
time | six thirty p m | 18:30
time | twelve fifteen a m | 00:15
time | twelve p m | 12:00
time | quarter to five in the afternoon | 16:45
time | quarter to one p m | 12:45
time | quarter to twelve in the morning | 11:45
time | quarter to midnight | 23:45
time | twelve at night | 00:00
time | one in the morning | 01:00
time | tonight at eleven thirty | 23:30
time | five p m tonight | 17:00
time | eighteen oh five | 18:05
time | oh six hundred | 06:00
time | noon | 12:00
time | three o'clock | 03:00?
time | half past twelve | 12:30?
time | twenty five to one | 12:35?
time | ten to twelve p m | 11:50?
time | twenty five thirty | not-allowed
time | six sixty | not-allowed
time | nine a m in the evening | not-allowed
expiry | oh four twenty nine | 2029-04
expiry | april twenty twenty nine | 2029-04
expiry | one two two five | 2025-12
expiry | thirteen twenty nine | not-allowed
phone | four one two five five five oh one nine eight extension twenty two | 4125550198x22
phone | area code four one two, five five five, oh one ninety eight | 4125550198
phone | eight hundred five five five one two one two | 8005551212
phone | plus four four oh two oh seven nine four six oh nine five eight | +442079460958
phone | oh one one four four two oh seven nine four six oh nine five eight | +442079460958
phone | two six eight four six five eight | 2684658
phone | one six eight four six five eight | not-allowed
phone | one one two five five five oh one nine eight | not-allowed
phone | four one two five five five twenty four one | too-short
phone | four one two five five five twenty ... four one | 4125552041
phone | four one two five five five oh one nine eight eight | too-long
code | x r four seven | XR47
code | bravo tango nine five | BT95
code | b as in boy, zed, double l, sixty three | BZLL63
code | b for bravo dash nine | B9
code | alpha kilo | AK
code | j o e y | JOEY
code | i c | too-short
code | x _ four seven | several-answers
code | six p m | unsure
"""


@pytest.mark.parametrize("case", PHRASE_CASES.strip().splitlines())
def test_phrase_gives_expected_answer(build_field, case):
    name, text, expected = case.split(" | ")
    assert get_answer(build_field(name), text) == expected


@given(st.decimals("0.01", "999999999.99", places=2), st.sampled_from(["USD", "GBP", "EUR"]))
def test_amounts_verbalized_by_num2words(english, amount, currency):
    text = num2words(amount, to="currency", currency=currency).replace("pounds sterling", "pounds")
    answer = get_answer(build_grammar("amount", english), text)
    assert parse_field_value("amount", answer) == amount


@given(st.dates(datetime.date(1900, 1, 1), datetime.date(2099, 12, 31)))
def test_dates_by_name_and_by_number_in_each_order(english, date):
    year, ordinal_day = num2words(date.year, to="year"), num2words(date.day, to="ordinal")
    month, day = num2words(date.month), num2words(date.day)
    for locale, text in [
        ("en-US", f"{date:%A %B} {ordinal_day} {year}"),
        ("en-US", f"the {ordinal_day} of {date:%B} {year}"),
        ("en-US", f"{month} slash {day} slash {year}"),
        ("en_gb", f"{day} slash {month} slash {year}"),
    ]:
        grammar = build_grammar("date", english).with_constraints(AnswerConstraints(locale=locale))
        assert parse_field_value("date", get_answer(grammar, text)) == date


@settings(max_examples=200)
@given(st.builds(datetime.time, st.integers(0, 23), st.integers(1, 59)))
def test_times_on_12_and_24_hour_clocks(english, time):
    minute = ("oh " if time.minute < 10 else "") + num2words(time.minute)
    period = "in the morning" if time.hour < 12 else "p m"
    texts = [
        f"{num2words(int(f'{time:%I}'))} {minute} {' '.join(f'{time:%p}')}",
        f"{'zero ' if time.hour < 10 else ''}{num2words(time.hour)} {minute} hours",
        f"{num2words(time.minute)} minutes past {num2words(int(f'{time:%I}'))} {period}",
    ]
    assert [parse_field_value("time", get_answer(build_grammar("time", english), text)) for text in texts] == [time] * 3


@pytest.mark.parametrize(
    ("name", "options", "text", "expected"),
    [
        ("date", {"locale": "en-IN"}, "three four nineteen ninety", "1990-04-03"),
        ("date", {"locale": "en-GB"}, "ten twenty seven sixty two", "not-allowed"),
        ("phone", {"locale": "en-GB"}, "oh two oh seven nine four six oh nine five eight", "02079460958"),
        ("phone", {"locale": "en-GB"}, "one two three four", "too-short"),
        ("phone", {"length": (10, 10)}, "two six eight four six five eight", "too-short"),
        ("amount", {"range": "0.01-500"}, "five hundred dollars and one cent", "not-allowed"),
        ("amount", {"range": "10-1,000"}, "one fifty", "150.00"),
        ("date", {"range": "1920-2019"}, "may ninth sixty two", "1962-05-09"),
        ("date", {"range": "2025-01-01..2026-12-31"}, "july fourth", "????-07-04"),
        ("date", {"range": "2025-01-01-2025-06-30"}, "july fourth", "not-allowed"),
        ("time", {"range": "09:00-17:30"}, "three o'clock", "15:00"),
        ("time", {"range": "8-22"}, "nine o'clock", "09:00?"),
        ("time", {"range": "22:00-06:00"}, "two a m", "02:00"),
        ("time", {"range": "22:00-06:00"}, "two p m", "not-allowed"),
        ("expiry", {"range": "2027-01-15..2037"}, "oh one twenty seven", "2027-01"),
        ("expiry", {"range": "2027-01..2037"}, "twelve twenty six", "not-allowed"),
        ("code", {"pattern": r"[a-z]{2}\d{3}"}, "x r twenty four", "not-allowed"),
        ("code", {"pattern": r"[a-z]{2}\d{3}"}, "x r twenty ... four", "XR204"),
        ("code", {"pattern": "[A-Z]+"}, "i c", "IC"),
        ("code", {"pattern": "(.*)*(.*)*(.*)*Z"}, "b " * 39, "not-allowed"),
        ("code", {"length": (5, 6)}, "x r four seven", "too-short"),
        ("code", {"values": frozenset(["XR47"])}, "x r four seven", "XR47"),
        ("code", {"values": frozenset(["XR47"])}, "x r four six", "not-allowed"),
        ("code", {"luhn": True}, "x one eight", "X18"),
        ("code", {"luhn": True}, "x one nine", "check-digit"),
    ],
)
def test_constraints_apply_to_fields(build_field, name, options, text, expected):
    assert get_answer(build_field(name, **options), text) == expected


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("date", {"locale": "british"}, "like en-GB"),
        ("phone", {"locale": "en-QQ"}, "like en-GB"),
        ("date", {"range": "1/2/2025-3/4/2025"}, "like 2025-01-01"),
        ("date", {"range": "2025-02-30..2026"}, "invalid bound"),
        ("amount", {"range": "5-1"}, "low <= high, got low=5, high=1"),
        ("yesno", {"range": "1-2"}, "range applies only to"),
        ("time", {"length": (4, 4)}, "does not apply"),
        ("code", {"pattern": "[A-Z"}, "regular expression"),
        ("digits", {"pattern": "1+"}, "only to the field code"),
    ],
)
def test_invalid_constraint_raises(build_field, name, options, message):
    with pytest.raises(LexiconError, match=message):
        build_field(name, **options)


@pytest.mark.parametrize(
    ("name", "keys", "expected"),
    [
        ("yesno", "2", "no"),
        ("yesno", "3", "not-allowed"),
        ("amount", "18*4", "18.40"),
        ("date", "19840303", "1984-03-03"),
        ("date", "1984", "too-short"),
        ("date", "19840230", "not-allowed"),
        ("time", "0930", "09:30"),
        ("time", "1130", "11:30"),
        ("expiry", "0429", "2029-04"),
        ("phone", "4125550198*22", "4125550198x22"),
    ],
)
def test_dtmf_input(build_field, name, keys, expected):
    parse = build_field(name).parse_dtmf(keys)
    assert (build_field(name).find_violation(parse) or parse.answer) == expected


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("amount", "$12,305", "12305.00"),
        ("amount", "it was $18.40", "18.40"),
        ("date", "March 3rd, 1984", "1984-03-03"),
        ("date", "1/21/1962", "1962-01-21"),
        ("date", "1984-03-03", "1984-03-03"),
        ("time", "6:30pm", "18:30"),
        ("time", "6:00 a.m.", "06:00"),
        ("code", "XR47", "XR47"),
        ("phone", "(412) 555-0198", "4125550198"),
        ("date", "February 30", ""),
        ("yesno", "yes and no", ""),
    ],
)
def test_reference_answer_of_transcript_with_digits(build_field, english, name, text, expected):
    assert build_field(name).get_reference_answer(english.tokenize(text)) == expected


def test_parts_and_python_values(build_field):
    assert get_best_interpretation(build_field("amount"), "fifty pence").parses[0].parts == (("currency", "pound"),)
    assert get_best_interpretation(build_field("amount"), "fifty").parses[0].parts == ()
    assert [parse_field_value("amount", "18.40"), parse_field_value("yesno", "no")] == [Decimal("18.40"), False]
    for name, answer in [("date", "????-07-04"), ("time", "03:00?"), ("code", "12")]:
        assert parse_field_value(name, answer) is None


@pytest.mark.parametrize("name", FIELDS)
def test_every_vocabulary_word_has_a_pronunciation(build_field, english, name):
    words = build_field(name).words
    variants = english.look_up_variants(words)
    assert {variant.word for variant in variants} == words
    assert {phone for variant in variants for phone in variant.phones} <= set(english.phones)
    assert set(english.fields.table.get_word_weights(name)) <= {"*", *build_field(name).expansion.fst.words}
