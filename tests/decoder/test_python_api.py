"""The Python API at an interactive prompt, and the forms that its arguments may take."""

import io
import pydoc
import typing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import decoder
from corpora import AudioError
from decoder import Model, Recognizer
from decoder.recognition.recognizer import RecognizerOptions


@pytest.fixture(scope="module")
def recognizer():
    return Recognizer()


def test_repr_is_short_and_shows_changed_options(recognizer):
    assert repr(recognizer.with_options(length=4)) == "Recognizer(length=4)"
    assert "config=" in repr(recognizer.with_options(config=replace(recognizer.config, lattice_beam=3.0)))
    assert len(repr(recognizer.with_options(values=range(10_000), lexicon=recognizer.model.lexicon))) < 200
    assert repr(Model.load()).startswith("<Model 'en': language en, scorers gmm, ")


def test_help_shows_classes_and_functions():
    text = pydoc.plaintext.document(decoder)
    assert all(f"class {name}(" in text for name in ("Recognizer", "Model", "Result"))
    assert "    adapt(" in text


def test_with_options_has_the_types_of_the_constructor():
    options, attributes = typing.get_type_hints(RecognizerOptions), typing.get_type_hints(Recognizer)
    assert options.items() <= attributes.items()
    assert attributes.keys() - options.keys() == {"resources", "limits", "_scorers_by_default"}


def test_open_file_is_recognized(recognizer, pin_path):
    with pin_path.open("rb") as file:
        assert recognizer.recognize(file) == recognizer.recognize(pin_path)
    assert recognizer.recognize(io.BytesIO(pin_path.read_bytes())).digits == "0742"


def test_array_or_text_file_gets_instructions(recognizer, pin_path):
    with pytest.raises(AudioError, match=r"Audio\.from_samples\(samples, rate\)"):
        recognizer.recognize(np.zeros(16000))
    with pin_path.open() as file:
        errors = [result.error for result in recognizer.recognize_all([file, np.zeros(16000)])]
    assert ["binary mode" in error for error in errors] == [True, True]


@pytest.mark.parametrize("content", ["0742\n", "public <pin> = oh seven forty two;"])
def test_path_named_like_a_built_in_grammar_is_a_file(recognizer, run_cli, pin_path, tmp_path, monkeypatch, content):
    monkeypatch.chdir(tmp_path)
    Path("date").write_text(content)
    for grammar in ("./date", Path("date")):
        result = recognizer.with_options(grammar=grammar).recognize(pin_path)
        assert (result.answer, result.field) == ("0742", None)
    assert recognizer.with_options(grammar="date").build_context().grammar.field == "date"
    assert "\t0742\t" in run_cli("recognize", pin_path, "--grammar", "./date")[1]
