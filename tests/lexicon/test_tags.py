import math
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lexicon.grammar.constraints import AnswerConstraints
from lexicon.grammar.jsgf.parser import MAX_PATHS
from lexicon.grammar.jsgf.syntax import parse_jsgf
from lexicon.grammar.kinds.tagged import TaggedGrammar
from lexicon.grammar.loader import build_grammar
from tests.grammar_helpers import get_answer, get_best_interpretation


@pytest.fixture
def load_jsgf(tmp_path, english):
    def build(rules, header="#JSGF V1.0;", encoding="utf-8", **options):
        (tmp_path / "g.jsgf").write_bytes(f"{header}\ngrammar g;\n{rules}".encode(encoding))
        return build_grammar(str(tmp_path / "g.jsgf"), english).with_constraints(AnswerConstraints(**options))

    return build


@pytest.mark.parametrize(
    ("rule", "text", "expected", "parts"),
    [
        ("[please] pay in <cardinal>", "pay in twenty one", "pay in 21", {}),
        ("(operator | agent) {=help} | 911", "agent", "help", {}),
        ("(operator | agent) {=help} | 911", "nine eleven", "911", {}),
        ("row <cardinal> {row} <cardinal> {seat}", "row twelve five", "12 5", {"row": "12", "seat": "5"}),
        ("<cardinal> {row} [<cardinal> {seat}]", "twenty one", "21", {"row": "21"}),
        ("<cardinal> {row} [<cardinal> {seat}]", "twenty ... ... one", "20 1", {"row": "20", "seat": "1"}),
        ('(take out) {action = "cash out"} [twice] {again}', "take out", "cash out", {"action": "cash out"}),
        ("(tea {=T} | coffee) {drink}+", "tea coffee", "T coffee", {"drink": "T coffee"}),
        ("<amount> | operator", "twelve pounds fifty", "12.50", {"amount": "12.50", "currency": "pound"}),
        ("<amount> | operator", "_ operator", "operator", {}),
        (
            "pay <amount> {sum} on <date> {due}",
            "pay ten dollars on july fourth",
            "10.00 ????-07-04",
            {"sum": "10.00", "sum.currency": "dollar", "due": "????-07-04"},
        ),
        ("from <time> {a} to <time> {b}", "from nine a m to noon", "09:00 12:00", {"a": "09:00", "b": "12:00"}),
        ("pin <GARBAGE> <digit>+ {pin}", "pin _ one two three", "123", {"pin": "123"}),
        ("pin <GARBAGE> <digit>+ {pin}", "pin one two", "12", {"pin": "12"}),
        ("<date>; <date> = never", "never", "never", {}),
    ],
)
def test_tags_name_parts_and_give_values(load_jsgf, rule, text, expected, parts):
    grammar = load_jsgf(f"public <a> = {rule};")
    assert get_answer(grammar, text) == expected
    assert dict(get_best_interpretation(grammar, text).parses[0].parts) == parts


def test_fields_are_validated_in_a_users_grammar(load_jsgf):
    grammar = load_jsgf("public <a> = <date> | operator;", locale="en-GB", range_text="2025..2030")
    texts = ["three four twenty twenty five", "february thirtieth", "may first nineteen ninety", "operator"]
    assert [get_answer(grammar, text) for text in texts] == ["2025-04-03", "not-allowed", "not-allowed", "operator"]
    assert grammar.search_fst is None


@pytest.mark.parametrize(
    "tag",
    [
        "out = rules.digit",
        "out.n += 1;",
        r"out = {kind: 'code'\}",
        r"ends with \} here",
        "$ = $d",
        "20",
        "out=7",
        "n = n + d",
    ],
)
def test_script_tags_are_ignored(load_jsgf, tag):
    parse = get_best_interpretation(
        load_jsgf(f"public <a> = {{{tag}}} <tens> {{{tag}}} <unit> {{{tag}}};"), "twenty one"
    ).parses[0]
    assert (parse.answer, parse.digits, parse.parts) == ("21", "21", ())


def test_garbage_alone_is_rejected(load_jsgf):
    assert get_answer(load_jsgf("public <a> = <GARBAGE> | operator;"), "seven") == "other-speech"


def test_tag_names_do_not_change_the_digits(load_jsgf):
    assert get_best_interpretation(load_jsgf("public <a> = <tens> {t} one {u};"), "twenty one").parses[0].digits == "21"


def test_signed_weight_exponents_and_declared_encoding(load_jsgf):
    weights = {arc.weight for arc in load_jsgf("public <a> = /1e+3/ yes | /1E-3/ no;").search_fst.arcs}
    assert min(weights) == pytest.approx(math.log(1e-6))
    for header, encoding in [("ISO8859-1 fr", "latin-1"), ("UTF-8", "utf-8-sig"), ("fr", "utf-8")]:
        assert load_jsgf("public <a> = café;", f"#JSGF V1.0 {header};", encoding).words == {"café"}
    assert load_jsgf("public <a> = так;", "#JSGF V1.0 KOI8-U uk;", "koi8-u").words == {"так"}


@pytest.mark.parametrize(
    "rule", ["(tea {a} | tea {b} | tea {c})+", "([tea] {=x} | <NULL> {=y})*", "(<GARBAGE> tea {a} <GARBAGE>)+"]
)
def test_an_infinitely_ambiguous_grammar_has_bounded_parses(load_jsgf, rule):
    parses = list(load_jsgf(f"public <a> = {rule};").iter_parses(["tea"] * 60, [0.0] * 60, 0))
    assert 1 < len(parses) <= MAX_PATHS
    assert {parse.end_index for parse in parses} == {60}


WORDS = ("tea", "jam")
trees = st.recursive(
    st.sampled_from([*WORDS, "<NULL>", "<VOID>"]),
    lambda subtrees: (
        st.tuples(st.sampled_from(["then", "or"]), subtrees, subtrees)
        | st.tuples(st.sampled_from(["[]", "+", "*", "{x}", "{y}", "{y=v}"]), subtrees)
    ),
    max_leaves=5,
)


def format_jsgf(tree):
    if isinstance(tree, str):
        return tree
    kind, *parts = tree[0], *map(format_jsgf, tree[1:])
    templates = {"then": "({} {})", "or": "(/2/ {} | /1/ {})", "[]": "[{}]"}
    return templates[kind].format(*parts) if kind in templates else f"({parts[0]}{kind})"


def enumerate_derivations(tree, words, start, end):
    """Reference parser: return the maximum log weight of each tuple of tagged spans that covers `words[start:end]`."""
    if isinstance(tree, str):
        return {(): 0.0} if words[start:end] == (() if tree == "<NULL>" else (tree,)) else {}
    kind, left = tree[:2]
    right = tree[2] if len(tree) > 2 else ("+", left)
    derivations = []
    if kind in ("then", "+", "*"):
        for middle in range(start, end + 1) if kind == "then" else range(start + 1, end):
            heads = enumerate_derivations(left, words, start, middle)
            tails = enumerate_derivations(right, words, middle, end)
            derivations += [(head + tail, heads[head] + tails[tail]) for head, tail in product(heads, tails)]
    if kind == "or":
        for spans, weight in enumerate_derivations(right, words, start, end).items():
            derivations.append((spans, weight + math.log(0.5)))
    if kind != "then":
        tag_spans = ((kind[1], start, end),) if kind[0] == "{" and start < end else ()
        for spans, weight in enumerate_derivations(left, words, start, end).items():
            derivations.append((spans + tag_spans, weight))
    if kind in ("[]", "*") and start == end:
        derivations.append(((), 0.0))
    return dict(sorted(derivations, key=lambda pair: pair[1]))


@settings(max_examples=300)
@given(trees)
def test_parser_agrees_with_exhaustive_enumeration(english, tree):
    rules = parse_jsgf(f"public <a> = {format_jsgf(tree)};", "g", built_in=english.rules)
    parser = TaggedGrammar.from_rules(rules, ["a"], english)._parser
    for words in (sequence for length in (1, 2, 3) for sequence in product(WORDS, repeat=length)):
        expected, derivations = enumerate_derivations(tree, words, 0, len(words)), parser.find_derivations(words)
        assert bool(derivations) == bool(expected) == rules.build_fst("a").accepts(words)
        assert (len(words) in parser.find_parse_lengths(("tea", *words, "jam"), 1)) == bool(expected)
        if derivations:
            assert derivations[0].weight == pytest.approx(max(expected.values()))
        if "=" in format_jsgf(tree):  # A tag may give a value to an empty span, in infinitely many ways.
            continue
        for derivation in derivations:
            spans = tuple((span.name, span.start_index, span.end_index) for span in derivation.value.spans)
            assert derivation.weight <= expected[spans] + 1e-6
        if len(expected) <= 4:
            names = {frozenset(name for name, _, _ in spans) for spans in expected}
            assert {frozenset(dict(derivation.value.parts)) for derivation in derivations} == names
