import math

import pocketsphinx
import pynini
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from num2words import num2words

from lexicon import Lexicon, LexiconError, split_words
from lexicon.formats import format_dictionary
from lexicon.grammar.arpa import estimate_bigram
from lexicon.grammar.constraints import parse_bounds, passes_luhn
from lexicon.grammar.interpretation import parse_transcript
from lexicon.grammar.loader import build_grammar
from lexicon.transducers import build_grammar_acceptor

integers = st.text("000123456789", min_size=1, max_size=9).map(int)


@pytest.fixture
def load_grammar(tmp_path, english):
    def build(content):
        (tmp_path / "g").write_bytes(content.encode())
        return build_grammar(str(tmp_path / "g"), english)

    return build


def compile_acceptor(grammar, english):
    lexicon = Lexicon(tuple(english.look_up_variants(sorted(grammar.search_fst.words))))
    return build_grammar_acceptor(grammar.search_fst, lexicon), lexicon


def compute_log_probability(grammar, english, text):
    acceptor, lexicon = compile_acceptor(grammar, english)
    path = pynini.compose(pynini.accep("".join(f"[{lexicon.word_ids[word] + 1}]" for word in text.split())), acceptor)
    return -float(pynini.shortestdistance(path, reverse=True)[0])


@settings(max_examples=200)
@given(integers.filter(bool))
def test_ordinals_round_trip(english, value):
    grammar, words = build_grammar("ordinal", english), split_words(num2words(value, to="ordinal"))
    assert [parse.answer for parse in parse_transcript(grammar, words)] == [str(value)]


@given(st.sampled_from(["", "-"]), st.integers(1, 10**6), st.text("0123456789", max_size=3))
def test_decimals_and_negatives_round_trip(english, sign, integer_part, fraction):
    digits = f"{sign}{integer_part}.{fraction}5"
    grammar, words = build_grammar("decimal", english), split_words(num2words(float(digits)))
    assert [parse.answer for parse in parse_transcript(grammar, words)] == [digits]


@settings(max_examples=25)
@given(integers)
def test_digit_string_accepts_exactly_its_verbalizations(english, value):
    fst = english.build_transcript_fst(["dial", str(value)])
    assert fst.accepts(["dial", *split_words(num2words(value))])
    assert fst.accepts(["dial", *(num2words(int(digit)) for digit in str(value))])
    assert not fst.accepts(["dial", *split_words(num2words(value + 1))])


def test_luhn_and_bounds():
    assert [digit for digit in range(10) if passes_luhn(f"7992739871{digit}")] == [3]
    assert [parse_bounds(text, "length") for text in (4, " 10 - 11", "3..4")] == [(4, 4), (10, 11), (3, 4)]


def test_value_list_with_bom_title_quotes_and_comment(load_grammar):
    assert load_grammar('\ufeffAccounts\r\n\r\n"0042";\r\n555-12 34  # old\r\n').constraints.values == {
        "0042",
        "5551234",
    }


MENU = """#JSGF V1.0 UTF-8 en;
grammar menu;
import <soundscheme.*>;
public <order> = [Please] (/9/ "pay in" | /1/ take | /0/ give) <soundscheme.cardinal> {amount} <more>;
public <help> = operator | 911 | <VOID> never;
<more> = <NULL> | plus <unit> <more>;
"""


def test_jsgf_with_built_in_rules_weights_digit_strings_and_recursion(load_grammar, english):
    grammar = load_grammar(MENU)
    texts = ["please pay in twenty one", "take ten plus one plus two", "operator", "nine eleven", "nine one one"]
    assert all(grammar.search_fst.accepts(text.split()) for text in texts)
    assert not any(grammar.search_fst.accepts(text.split()) for text in ("give ten", "never", "take"))
    assert [parse.digits for parse in parse_transcript(grammar, texts[0].split())] == ["21"]
    difference = compute_log_probability(grammar, english, "pay in ten") - compute_log_probability(
        grammar, english, "take ten"
    )
    assert difference == pytest.approx(math.log(9), abs=0.01)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("<a> = one;", "no rule is public"),
        ("public <a> = <VOID>;", "accepts nothing"),
        ("public <a> = (one | two)* one" + " (one | two)" * 20 + ";", "limit of 20000 states"),
        ("public <a> = (/1/ one | /2/ two)+ six | (/3/ one | /1/ two)+ ten;", "limit of 20000 states"),
        (
            "".join(f"<r{n}> = <r{n + 1}> <r{n + 1}>;" for n in range(25)) + "<r25> = one; public <a> = <r0>;",
            "expands past",
        ),
        ("12\nthirteen", "g:2: expected one value"),
        ("12,34", "g:1: expected one value"),
        ("\\data\\\n\\1-grams:\nx one", "g:3: expected a log probability"),
        ("", "neither JSGF"),
    ],
)
def test_invalid_grammar_error_names_the_cause(load_grammar, english, content, message):
    with pytest.raises(LexiconError, match=message):
        compile_acceptor(load_grammar(content), english)


TRIGRAM = """\\data\\
ngram 1=4
ngram 2=2
ngram 3=1

\\1-grams:
-0.7 </s>
-99 <s> -0.2
-0.4 go -0.3
-0.5 stop -0.1

\\2-grams:
-0.1 <s> go -0.6
-0.2 go stop

\\3-grams:
-0.05 <s> go stop

\\end\\
"""


@pytest.mark.parametrize(
    "model", [TRIGRAM, estimate_bigram([["go", "stop"], ["go", "go"], ["stop"]])], ids=["trigram", "estimated-bigram"]
)
@pytest.mark.parametrize("text", ["go stop", "go go", "stop go stop stop"])
def test_arpa_probabilities_match_pocketsphinx(load_grammar, english, tmp_path, model, text):
    grammar, log_math = load_grammar(model), pocketsphinx.LogMath()
    reference = pocketsphinx.NGramModel(pocketsphinx.Config(), log_math, str(tmp_path / "g"))
    words = ["<s>", *text.split(), "</s>"]
    expected = sum(log_math.log_to_ln(reference.prob(words[end::-1][:3])) for end in range(1, len(words)))
    assert compute_log_probability(grammar, english, text) == pytest.approx(expected, abs=0.01)


def test_pocketsphinx_reads_exported_dictionary_and_built_in_grammar(english, tmp_path):
    (tmp_path / "d.dict").write_text(format_dictionary(english.numerals, english, "sphinx"))
    decoder = pocketsphinx.Decoder(lm=None, dict=str(tmp_path / "d.dict"), loglevel="FATAL")
    assert decoder.lookup_word("three(2)") == english.numerals.get_variants("three")[1].pronunciation
    rules = pocketsphinx.Jsgf(str(english.files[1]))
    reference = rules.build_fsg(rules.get_rule("english.cardinal"), pocketsphinx.LogMath(), 1.0)
    for text in ("twelve hundred and five", "a million", "one two", "twenty hundred thousand"):
        assert reference.accept(text) == english.get_fst("cardinal").accepts(text.split())
