"""Build the English bigram: PocketSphinx's general model, mixed with the text of calls, and pruned.

python recipes/build_bigram.py DATA lexicon/languages/en/bigram.npz [--without-bank]

DATA holds train-calls.tsv and train-bank.tsv. It needs the extra `recipes`, and takes about two minutes.
"""

import argparse
import math
import random
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pocketsphinx
from caller_sentences import generate_sentence
from numpy.typing import NDArray

from corpora import read_corpus
from lexicon import Language, Lexicon, load_language
from lexicon.bigram import Bigram

type Matrix = NDArray[np.float32]

WORD_COUNT = 6000
PAIR_COUNT = 100_000
TEXT_WEIGHTS = {"train-bank": 0.04, "train-calls": 0.01, "generated": 0.2}
"""Of each text's pairs in the joint distribution. The general model has the rest."""
GENERATED_SENTENCE_COUNT = 20_000
COUNT_EXPONENT = 0.7
"""Damps the counts of pairs in the corpora, whose calls follow a few scripts."""
MIN_PROBABILITY = 2e-5
"""The unigram floor of the numerals and of the other words that the language names."""


def tokenize(text: str, language: Language) -> list[str]:
    """Split a transcript into words, with "p m" as the one word "p.m."."""
    return re.sub(r"\b([ap]) m\b", r"\1.m.", " ".join(language.tokenize(text))).split()


def count_pairs(sentences: Iterable[Sequence[str]]) -> Counter[tuple[str, str]]:
    """Count adjacent words. The empty string stands for a sentence's boundary."""
    return Counter(pair for words in sentences if words for pair in pairwise(["", *words, ""]))


def query_general_model(words: Sequence[str]) -> Matrix:
    """Return PocketSphinx's P(v) P(w | v) for all pairs of `words`, with `BOUNDARY` first."""
    model = load_general_model()
    successors, log_base = ["</s>", *words], math.log(1.0001)

    def query(*history: str) -> Matrix:
        return np.array([model.prob([word, *history]) * log_base for word in successors], np.float32)

    return np.exp(np.stack([query(history) for history in ["<s>", *words]]) + query()[:, None])


def load_general_model() -> pocketsphinx.NGramModel:
    """Load the American English trigram that PocketSphinx ships. Its log probabilities have the base 1.0001."""
    return pocketsphinx.NGramModel.readfile(pocketsphinx.get_model_path("en-us/en-us.lm.bin"))


def choose_vocabulary(language: Language, required: set[str]) -> list[str]:
    """Return the commonest general words and the `required` ones, as far as they have pronunciations."""
    model = load_general_model()
    dictionary = Path(pocketsphinx.get_model_path("en-us/cmudict-en-us.dict")).read_text(encoding="utf-8")
    listed = {line.split()[0] for line in dictionary.splitlines()}
    ranked = sorted(
        (word for word in listed if language.get_dictionary_variants(word)),
        key=lambda word: (-model.prob([word]), word),
    )
    return sorted({*ranked[:WORD_COUNT], *(word for word in required if language.look_up_variants([word]))})


def to_joint(counts: Counter[tuple[str, str]], words: Sequence[str], exponent: float, language: Language) -> Matrix:
    """Return the pairs' joint distribution, with the numerals as one class: a text's numbers are accidents."""
    ids = {word: index for index, word in enumerate(["", *words])}
    joint = np.zeros((len(ids), len(ids)), np.float32)
    for (history, word), count in counts.items():
        if history in ids and word in ids:
            joint[ids[history], ids[word]] = count**exponent
    members = [word for word in language.number_words if word not in language.interjections]
    member_ids = [ids[word] for word in members]
    weights = np.array([language.word_weights.get(word, 1.0) for word in members], np.float32)
    joint[member_ids] = np.outer(weights / weights.sum(), joint[member_ids].sum(axis=0))
    joint[:, member_ids] = np.outer(joint[:, member_ids].sum(axis=1), weights / weights.sum())
    return joint / joint.sum()


def prune(joint: Matrix, lexicon: Lexicon, floors: Matrix) -> Bigram:
    """Keep the `PAIR_COUNT` pairs that add most to the relative entropy, and back off for the others."""
    unigram = np.maximum(joint.sum(axis=0), floors)
    joint = joint + np.outer(np.float32(1e-7), unigram)  # A history that no text has is followed by the unigram.
    conditional = joint / joint.sum(axis=1, keepdims=True)
    gain = joint * np.log(conditional / unigram)
    history, successor = np.nonzero(gain >= np.partition(gain.ravel(), -PAIR_COUNT)[-PAIR_COUNT])
    pair = conditional[history, successor]
    listed, replaced = (np.bincount(history, weights, len(unigram)) for weights in (pair, unigram[successor]))
    backoff = np.minimum((1 - listed) / (1 - replaced), 1.0)
    return Bigram(lexicon, np.log(unigram), np.log(backoff), history, successor, np.log(pair))


def build_bigram(data_directory: Path, text_weights: dict[str, float]) -> Bigram:
    """Mix the general model with the texts that `text_weights` names."""
    language = replace(load_language("en"), bigram=Bigram.from_unigrams(Lexicon(())))
    rng = random.Random(0)
    counts = {}
    for name in text_weights:
        texts = (
            [generate_sentence(rng) for _ in range(GENERATED_SENTENCE_COUNT)]
            if name == "generated"
            else {row.text or "" for row in read_corpus(data_directory / f"{name}.tsv")}
        )
        counts[name] = count_pairs(tokenize(text, language) for text in texts)
    named = {*language.numerals.words, *language.quantity_words, *language.hesitations, *language.corrections}
    frequent = {word for pairs in counts.values() for (_, word), count in pairs.items() if count > 1}
    words = choose_vocabulary(language, named | frequent)
    joint = query_general_model(words)
    joint *= (1 - sum(text_weights.values())) / joint.sum()
    for name, weight in text_weights.items():
        joint += weight * to_joint(counts[name], words, 1.0 if name == "generated" else COUNT_EXPONENT, language)
    variants = (variant for variant in language.look_up_variants(words) if variant.prior >= 1)
    floors = np.array([MIN_PROBABILITY if word in named else 1e-7 for word in ["", *words]], np.float32)
    return prune(joint, Lexicon(tuple(variants)), floors)


def main() -> None:
    """Build the model and write it."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--without-bank", action="store_true", help="leave out train-bank, to measure on a new subject")
    arguments = parser.parse_args()
    omitted = "train-bank" if arguments.without_bank else None
    text_weights = {name: weight for name, weight in TEXT_WEIGHTS.items() if name != omitted}
    build_bigram(arguments.data, text_weights).save(arguments.output)


if __name__ == "__main__":
    main()
