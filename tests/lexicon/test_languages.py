import pytest
from num2words import num2words

from lexicon import LexiconError, load_language
from lexicon.editing import validate_lexicon
from lexicon.language_file import list_built_in_languages
from lexicon.rewriting import read_rewrite_rules


@pytest.mark.parametrize("code", list_built_in_languages())
def test_each_language_is_valid_and_verbalizes_every_digit(code):
    language = load_language(code)
    assert list(validate_lexicon(language.numerals, language)) == []
    assert language.rewrites_path is None or read_rewrite_rules(language.rewrites_path, language.phones)
    words = language.verbalize(list("0123456789"))
    assert language.get_fst("digits").accepts(words)
    assert language.get_fst("numbers").accepts(words)
    assert language.extract_digits(" ".join(words)) == "0123456789"


def test_ukrainian_counts_to_a_hundred_with_28_lexemes():
    ukrainian = load_language("uk")
    texts = [num2words(value, lang="uk") for value in range(1, 101)]
    assert [ukrainian.extract_digits(text) for text in texts] == list(map(str, range(1, 101)))
    assert all(ukrainian.get_fst("cardinal").accepts(ukrainian.tokenize(text)) for text in texts)
    assert len({word for text in texts for word in ukrainian.tokenize(text)}) == 28


@pytest.mark.parametrize("apostrophe", ["'", "\u2019", "\u02bc", "\u2018", "`", "\u00b4", "\u2032", '"', "*", ""])
def test_apostrophe_variants_are_normalized(apostrophe):
    assert load_language("uk").tokenize(f"П{apostrophe}ЯТЬ, де\u0301в{apostrophe}ять") == ["п'ять", "дев'ять"]


@pytest.mark.parametrize(
    ("code", "text", "digits"),
    [
        ("tzm", "ⵢⴰⵏ ⴽⵕⴰⴹ krad Kr\u0323ad\u0323 ⵎⵔⴰⵡ", "133310"),
        ("ar", "ثَلاثَة اربعه ٧", "347"),
        ("uk", "двадцять дві", "22"),
        ("en", "1,205 and 07", "120507"),
    ],
)
def test_alternative_spellings_are_normalized(code, text, digits):
    assert load_language(code).extract_digits(text) == digits


def test_pronunciation_falls_back_to_spelling(tmp_path):
    assert load_language("uk").look_up_variants(["щось"])[0].pronunciation == "ʃ tʃ ɔ sʲ"
    (tmp_path / "eo.toml").write_text('name = "Esperanto"\n[digits]\nnul = 0\nUnu = 1\ndek = 10', encoding="utf-8-sig")
    esperanto = load_language(tmp_path / "eo.toml")
    assert [variant.pronunciation for variant in esperanto.look_up_variants(["unu", "luno", "kun"])] == [
        "u n u",
        "k u n",
    ]
    assert (esperanto.extract_digits("dek unu"), esperanto.get_fst("digits").accepts(["dek"])) == ("101", False)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name = ", "line 1|end of document"),
        ('name = "x"', r"`grammar` or \[digits\] is required"),
        ('name = "x"\nwrods = 1', "wrods: Extra inputs"),
        ('name = "x"\n[digits]\na = "one"', "digits.a: String should match"),
        ('name = "x"\n[digits]\na = 1\nb = 2\n[words]\na = "a"', "'b' has no pronunciation"),
        ('name = "x"\nphones = "a"\n[digits]\na = 1\n[words]\na = "a q"', "'q' is not among the phones"),
        ('name = "x"\ngrammar = "../g.jsgf"', "in the same directory"),
        ('name = "x"\n[digits]\na = 1\n[weights]\na = 0', "weights.a: Input should be greater than 0"),
        ('name = "x"\n[digits]\na = 1\n[weights]\na = inf', "weights.a: Input should be a finite number"),
        ('name = "x"\n[digits]\na = 1\n[words]\na = 3', "words.a.standard: Input should be a valid list"),
        ('name = "x"\n[digits]\na = 1\n[words]\na = { rare = "a" }', "the kind 'rare'"),
    ],
)
def test_invalid_language_file_error_names_the_cause(tmp_path, content, message):
    (tmp_path / "language.toml").write_text(content)
    with pytest.raises(LexiconError, match=f"language.toml: .*({message})"):
        load_language(tmp_path)
