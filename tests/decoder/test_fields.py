import datetime
import json
from decimal import Decimal

import pytest

from corpora import Utterance, write_manifest
from decoder import Recognizer, Result, evaluate
from decoder.cli.destination import format_answer

AMOUNT_FILE = "amount.opus"
"""Its transcript is "twelve thousand three hundred and five"."""


def test_field_gives_answer_and_value_without_compiling_a_graph(pin_path, monkeypatch):
    monkeypatch.delattr("decoder.graph.decoding_graph.load_or_compile_graph")
    result = Recognizer(grammar="amount").recognize(pin_path.with_name(AMOUNT_FILE))
    assert (result.answer, result.value, format_answer(result)) == ("12305.00", Decimal(12305), "12305.00")
    assert Result.from_json(json.loads(json.dumps(result.to_json()))) == result


@pytest.mark.parametrize(
    ("options", "answer", "value"),
    [
        ({"grammar": "time", "range": (datetime.time(7), datetime.time(8))}, "07:42", datetime.time(7, 42)),
        ({"grammar": "expiry"}, "2042-07", None),
        ({"grammar": "code", "pattern": r"\d{4}"}, "0742", None),
        ({"grammar": "expiry", "range": "2025..2030"}, None, None),
        ({"grammar": "yesno"}, None, None),
    ],
)
def test_answer_depends_on_the_field(pin_path, options, answer, value):
    result = Recognizer(**options).recognize(pin_path)
    assert (result.answer, result.value) == (answer, value)


def test_tags_separate_adjacent_numbers(pin_path, tmp_path):
    (tmp_path / "g.jsgf").write_text("public <seat> = (oh <digit>) {row} <cardinal> {seat} | <yesno>;")
    result = Recognizer(grammar=tmp_path / "g.jsgf").recognize(pin_path)
    assert (result.answer, result.digits, result.parts) == ("07 42", "0742", {"row": "07", "seat": "42"})
    assert [number.digits for number in result.numbers] == ["07", "42"]


def test_evaluate_derives_the_reference_answer_from_the_transcript(pin_path, tmp_path):
    texts = ["12,305 dollars", "it is twelve thousand three hundred five pounds", "twelve dollars"]
    utterances = [Utterance(pin_path.with_name(AMOUNT_FILE), text=text, grammar="amount") for text in texts]
    write_manifest(tmp_path / "amounts.tsv", utterances)
    assert [score.outcome for score in evaluate(tmp_path / "amounts.tsv").scores] == ["right", "right", "wrong"]
