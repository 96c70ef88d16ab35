"""Users' grammars and spotting, on audio."""

import numpy as np
import pytest

from corpora import SAMPLE_RATE, Audio, read_audio
from decoder import Aligner, Recognizer
from lexicon import UnknownWordError
from lexicon.grammar.arpa import estimate_bigram


@pytest.mark.parametrize(
    "constraints", [{"length": 4}, {"length": "3-5"}, {"range": "700-800", "length": 4}, {"values": ["0742", "0752"]}]
)
def test_number_that_meets_constraints_is_accepted(pin_path, constraints):
    assert Recognizer(**constraints).recognize(pin_path).digits == "0742"


@pytest.mark.parametrize(
    "constraints", [{"length": 7}, {"range": "0-99"}, {"values": ["1234", "0952"]}, {"luhn": True}]
)
def test_number_that_violates_constraints_is_rejected(pin_path, constraints):
    assert not Recognizer(**constraints).recognize(pin_path).accepted


def test_non_numerals_are_looked_up_in_the_dictionary(pin_path, tmp_path):
    (tmp_path / "g.jsgf").write_text("public <top> = good (morning | evening) | <numbers>;")
    recognizer = Recognizer(grammar=tmp_path / "g.jsgf")
    greeting = recognizer.recognize(pin_path.with_name("greeting.opus"))
    assert (greeting.accepted, greeting.text, greeting.digits) == (True, "good morning", "")
    assert recognizer.recognize(pin_path).digits == "0742"
    (tmp_path / "g.jsgf").write_text("public <top> = zzyzzx;")
    with pytest.raises(UnknownWordError, match="zzyzzx"):
        Recognizer(grammar=tmp_path / "g.jsgf")


def test_arpa_model_as_grammar(pin_path, tmp_path):
    (tmp_path / "g.arpa").write_text(estimate_bigram([["good", "night"], ["morning", "news"], ["good", "morning"]]))
    assert Recognizer(grammar=tmp_path / "g.arpa").recognize(pin_path.with_name("greeting.opus")).text == "good morning"


def test_decimal_digits_and_value(pin_path):
    [number] = Recognizer(grammar="decimal").recognize(pin_path.with_name("decimal.opus")).numbers
    assert (number.digits, number.value) == ("-3.25", -3.25)


def test_spot_finds_numbers_and_times_in_running_speech(pin_path):
    greeting, amount = (read_audio(pin_path.with_name(name)).samples for name in ("greeting.opus", "amount.opus"))
    recognizer = Recognizer(grammar="spot")
    result = recognizer.recognize(Audio(np.concatenate([greeting, amount, greeting, amount])))
    assert [number.digits for number in result.numbers] == ["12305"] * 2
    starts = np.array([len(greeting), 2 * len(greeting) + len(amount)]) / SAMPLE_RATE
    assert [number.start for number in result.numbers] == pytest.approx(starts, abs=0.2)
    assert not recognizer.recognize(Audio(greeting)).accepted


def test_alignment_chooses_among_the_verbalizations_of_a_digit_string(pin_path):
    assert [word.word for word in Aligner().align(pin_path, "0742").words] == ["oh", "seven", "forty", "two"]
    words = Aligner().align(pin_path.with_name("amount.opus"), "12,305").words
    assert " ".join(word.word for word in words) == "twelve thousand three hundred and five"
