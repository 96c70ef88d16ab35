"""Lists of allowed values, and their export as G."""

import pytest

from lexicon import LexiconError
from lexicon.grammar.loader import build_grammar
from lexicon.grammar.value_list import parse_value_list


@pytest.mark.parametrize(
    "text",
    [
        "Accounts in 2026\nExported 2026-01-08 14:30\n\n101\n0702\n",
        "'101\n'0702\n",
        '="101"\n"=""0702"""\n',
        "Account,Name\n101,Ann\n0702,Bob\n",
        'Name;Account\n"Lee; Ann";101\nBob, Jr;0702\n;\n',
        '101,"Ann\nLee"\n0702,Bob\tJr\n',
        "Ann\t101\nBob\t0702",
        "Account #,Name\n# closed: 55\n101,Ann # old\n07-02,\n",
    ],
)
def test_values_are_read_from_lists_and_tables(text):
    assert parse_value_list(text, "list") == {"101", "0702"}


@pytest.mark.parametrize(
    ("text", "line_numbers"),
    [
        ("AB15219\nCD0702\n101\n", [1, 2]),
        ("AB 2044\n101\n", [1]),
        ("8467 main account\n301\n", [1]),
        ("8467 - savings\n", [1]),
        ("Ann\t8467\n301\n", [2]),
        ("Account,Balance\n101,20\n0702,35\n", [2, 3]),
        ('101,"Ann\n0702,Bob\n', [1]),
        ("AB15219,20\n", [1]),
        ("101\n1,234\n1.2E+15\n-5\n", [2, 3, 4]),
    ],
)
def test_each_line_without_exactly_one_value_is_reported(text, line_numbers):
    with pytest.raises(LexiconError) as error:
        parse_value_list(text, "list")
    assert [number for number in range(1, 6) if f"list:{number}: " in str(error.value)] == line_numbers


def test_the_acceptor_of_a_list_accepts_only_its_values(tmp_path, english):
    (tmp_path / "accounts.txt").write_text("101\n0702\n")
    acceptor = build_grammar(str(tmp_path / "accounts.txt"), english).build_acceptor()
    assert all(acceptor.accepts(text.split()) for text in ("one oh one", "hundred and one", "nought seven oh two"))
    assert not any(acceptor.accepts(text.split()) for text in ("one oh two", "one oh", "seven oh two"))
