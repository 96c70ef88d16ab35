"""The general language model's file, and the division of a path into answer and context."""

import shutil

import numpy as np
import pytest

from lexicon import LexiconError, load_language
from lexicon.bigram import BOUNDARY
from lexicon.grammar.base import OOV_WORD
from lexicon.grammar.interpretation import mask_context
from lexicon.grammar.kinds.phrase_list import PhraseListGrammar
from lexicon.grammar.loader import build_grammar
from tests.grammar_helpers import get_answer


def compute_distribution(bigram, history):
    probabilities = np.exp(bigram.backoff[history] + bigram.unigram)
    probabilities[bigram.successor[bigram.history == history]] = np.exp(bigram.pair[bigram.history == history])
    return probabilities


def test_shipped_bigram_is_normalized_and_predicts_common_pairs(english):
    bigram, ids = english.bigram, english.bigram.word_ids
    for history in (BOUNDARY, ids["the"], ids["seven"], ids["zero"], ids["goodbye"]):
        assert compute_distribution(bigram, history).sum() == pytest.approx(1, abs=0.02)
    assert compute_distribution(bigram, ids["thank"]).argmax() == ids["you"]
    after_want = compute_distribution(bigram, ids["want"])
    assert after_want[ids["to"]] > 50 * after_want[ids["two"]]


@pytest.mark.parametrize(
    "content", [b"", b"PK\x03\x04 not an archive", {"successor": np.array([60_000])}, {"pair": np.array([1.0])}]
)
def test_damaged_bigram_is_an_error_that_names_the_file(english, tmp_path, content):
    directory = shutil.copytree(english.files[0].parent, tmp_path / "language")
    if isinstance(content, bytes):
        (directory / "bigram.npz").write_bytes(content)
    else:
        with np.load(directory / "bigram.npz") as stored:
            arrays = dict(stored)
        for name, value in content.items():
            arrays[name][:1] = value
        np.savez(directory / "bigram.npz", **arrays)
    with pytest.raises(LexiconError, match=r"bigram\.npz"):
        load_language(directory)


def test_language_with_common_words_and_retired_keys_has_a_unigram_model(tmp_path):
    (tmp_path / "words.txt").write_text("ab 0.01 a b\nab 0.02 a\nba 0.04 b a\n")
    keys = 'name = "Test"\ncommon_words = "words.txt"\nbeside_answers = "ab"\n'
    (tmp_path / "language.toml").write_text(f"{keys}[digits]\naa = 1\nbb = 2\n[spotting_weights]\naa = 12\n")
    assert np.exp(load_language(tmp_path).bigram.unigram[1:]) == pytest.approx([0.03, 0.04])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("two [and] [a] half", "two and a half"),
        ("[it's] [a] hundred [and] six [and]", "_ _ hundred and six _"),
        ("two [and] [then] six", "two _ _ six"),
        ("four two nine first [street]", "four two nine _ _"),
        ("four twenty first [street]", "four twenty first _"),
        ("one second [please]", "one second _"),
        ("four two nine [street]", "four two nine _"),
        ("[good] [morning] [oh] seven four", "_ _ oh seven four"),
        ("[it's] [oh] [oh] seven", "_ oh oh seven"),
        ("seven four [oh] [thank] [you]", "seven four oh _ _"),
        ("[oh] twenty [oh] [sorry]", "_ twenty _ _"),
        ("[oh] [it's] seven", "_ _ seven"),
    ],
)
def test_context_is_masked(english, text, expected):
    words = [OOV_WORD if word.startswith("[") else word for word in text.split()]
    masked = mask_context(build_grammar("numbers", english), words, [word.strip("[]") for word in text.split()])
    assert " ".join(masked).replace(OOV_WORD, "_") == expected


def test_only_whole_phrases_are_unmasked(english):
    grammar = PhraseListGrammar.from_phrases(["pay a bill", "help"], english)
    transcript = ["i", "have", "a", "bill", "so", "help", "me", "pay", "a", "bill"]
    masked = mask_context(grammar, [OOV_WORD] * len(transcript), transcript)
    assert " ".join(masked).replace(OOV_WORD, "_") == "_ _ _ _ _ help _ pay a bill"


@pytest.mark.parametrize(("word", "zero_count"), [("thousand", 3), ("million", 6), ("billion", 9)])
@pytest.mark.parametrize("grammar", ["numbers", "cardinal"])
def test_bare_scale_word_is_a_number(english, grammar, word, zero_count):
    assert get_answer(build_grammar(grammar, english), word) == "1" + "0" * zero_count
