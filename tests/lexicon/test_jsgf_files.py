"""Imports, quoted tokens and special rule names in a user's JSGF."""

import pytest

from lexicon import LexiconError
from lexicon.grammar.loader import build_grammar
from tests.grammar_helpers import get_answer

CODES = "grammar bank.codes; public <digit> = one | nine; public <branch> = <seven> forty two; <seven> = seven;"


@pytest.fixture
def load_grammar(tmp_path, english):
    def load(text):
        (tmp_path / "bank").mkdir(exist_ok=True)
        (tmp_path / "bank" / "codes.gram").write_text(CODES)
        (tmp_path / "other.jsgf").write_text("grammar other; import <main.*>; public <digit> = two [<more>];")
        (tmp_path / "main.gram").write_text(f"#JSGF V1.0;\ngrammar main;\n{text}")
        return build_grammar(str(tmp_path / "main.gram"), english)

    return load


@pytest.mark.parametrize(
    ("text", "accepted", "rejected"),
    [
        ("import <bank.codes.branch>; public <a> = oh <branch>;", "oh seven forty two", "oh"),
        ("import <bank.codes.*>; public <a> = <digit>+;", "one nine", "five"),
        ("import <bank.codes.digit>; public <a> = <codes.digit>; <digit> = five;", "nine", "five"),
        ("import <bank.codes.digit>; public <a> = <digit>; <digit> = five;", "five", "nine"),
        ("import <bank.codes.branch>; public <a> = <digit>;", "five", "ten"),
        ("public <a> = <bank.codes.digit> <main.b>; <b> = six;", "nine six", "five six"),
        ("import <other.digit>; public <more> = and <digit>;", "and two and two", "and one"),
        ("public <a> = <english.digit>; <digit> = go;", "five", "go"),
        (r'public <a> = "say \"one\\" | stop;', "say one", "say"),
        ("<null> = oh; <void> = six; public <a> = <null> <NULL> <void> | <VOID> two;", "oh six", "six"),
        ("public <a> = <null> six | <void> two;", "six", "two"),
    ],
)
def test_references_resolve_as_the_specification_says(load_grammar, text, accepted, rejected):
    fst = load_grammar(text).search_fst
    assert (fst.accepts(accepted.split()), fst.accepts(rejected.split())) == (True, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("import <missing.digit>; public <a> = <digit>;", r"main.gram:3: cannot import <missing.digit>"),
        ("import <bank.codes.seven>; public <a> = <seven>;", "codes.gram has no public rule <seven>"),
        ("import <bank.codes.*>; import <other.*>; public <more> = <digit>;", "imported from several grammars"),
        ("import <../codes.digit>; public <a> = one;", "expected <grammar.rule>"),
        ("public <a> = " + "7" * 41 + ";", "main.gram:3: the language has no verbalization"),
    ],
)
def test_an_invalid_reference_is_reported(load_grammar, text, message):
    with pytest.raises(LexiconError, match=message):
        load_grammar(text)


def test_an_imported_rule_keeps_its_digits_under_a_tag(load_grammar):
    grammar = load_grammar("import <bank.codes.branch>; public <a> = branch <branch> {number};")
    assert get_answer(grammar, "branch seven forty two") == "742"
