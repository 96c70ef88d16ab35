"""Tokenization of transcripts, and ARPA files as toolkits write them."""

import gzip

import pytest

from lexicon import LexiconError
from lexicon.grammar.arpa import estimate_bigram, parse_arpa
from lexicon.textfile import read_text


@pytest.mark.parametrize(
    ("text", "digits"),
    [
        ("5 thousand", "5000"),
        ("2 hundred and 5", "205"),
        ("250 thousand", "250000"),
        ("3 million 400 thousand and 12", "3400012"),
        ("19 hundred", "1900"),
        ("twenty 5", "25"),
        ("double 7", "77"),
        ("20 5", "205"),
        ("007 and 12", "00712"),
        ("4 oh 4", "404"),
        ("[412] 555", "412555"),
    ],
)
def test_digit_strings_combine_with_adjacent_number_words(english, text, digits):
    assert english.extract_digits(text) == digits


def test_standalone_digit_strings_are_not_verbalized(english):
    assert english.tokenize("room 205 and one 12") == ["room", "205", "and", "one", "12"]


def test_non_speech_markers_are_dropped(english):
    text = "<s> <SIL> [noise] one[background noise]<unk> ++BREATH++ {laugh} !SIL noise </s>"
    assert english.tokenize(text) == ["one", "noise"]


def test_arpa_model_may_be_gzipped_and_surrounded_by_comments(tmp_path, english):
    model = estimate_bigram([["one", "two"], ["two", "[noise]"]])
    commented_model = f"It starts at \\data\\\n\\1-grams:\nchance word\n\n{model}\\1-grams:\nmore notes"
    (tmp_path / "m.arpa.gz").write_bytes(gzip.compress(commented_model.encode()))
    fst = parse_arpa(read_text(tmp_path / "m.arpa.gz"), "m", english.tokenize)
    assert fst.words == {"one", "two"}
    assert fst.arcs == parse_arpa(model, "m", english.tokenize).arcs
    with pytest.raises(LexiconError, match="truncated"):
        parse_arpa(model[: model.index("\\2-grams")], "m", english.tokenize)


def test_size_limit_applies_after_decompression(tmp_path):
    (tmp_path / "big.gz").write_bytes(gzip.compress(b"a" * 3_000_000))
    with pytest.raises(LexiconError, match="limit of 2 MB"):
        read_text(tmp_path / "big.gz", 2_000_000)
    with pytest.raises(LexiconError, match=r"limit of 0\.5 MB"):
        read_text(tmp_path / "big.gz", 500_000)
