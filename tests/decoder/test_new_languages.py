"""Training and decoding end to end in other languages, on synthesised speech."""

import shutil
import subprocess

import numpy as np
import pytest
from num2words import num2words

from corpora import Utterance, write_manifest
from decoder import Recognizer, evaluate, train
from lexicon import load_language
from tests import toy

pytestmark = pytest.mark.usefixtures("few_tuning_trials")

TIFINAGH = ["ⵢⴰⵏ", "ⵙⵉⵏ", "ⴽⵕⴰⴹ", "ⴽⴽⵓⵣ", "ⵙⵎⵎⵓⵙ", "ⵚⴹⵉⵚ", "ⵙⴰ", "ⵜⴰⵎ", "ⵜⵥⴰ", "ⵎⵔⴰⵡ"]
# espeak-ng has no Tamazight, so its Swahili voice reads the digits from a phonetic spelling.
AS_SWAHILI = ["yan", "sin", "krad", "kuz", "smus", "sdis", "sa", "tam", "tza", "mrau"]


def synthesize_corpus(manifest, voice, variants, pairs):
    """Write a manifest with one utterance for each voice variant and (spoken text, transcript) pair."""
    if not shutil.which("espeak-ng"):
        pytest.skip("needs espeak-ng")
    utterances = []
    for speed, variant in enumerate(variants):
        for index, (spoken_text, text) in enumerate(pairs):
            path = manifest.with_name(f"{variant}-{index}.wav")
            subprocess.run(
                ["espeak-ng", "-v", f"{voice}+{variant}", "-s", str(150 + 8 * speed), "-w", path, spoken_text],
                check=True,
            )
            utterances.append(Utterance(path, text, variant))
    write_manifest(manifest, utterances)
    return manifest


def measure_digit_error(manifest, model, grammar):
    return evaluate(manifest, Recognizer(model=model, grammar=grammar, reject=False)).digit_error


@pytest.mark.slow
def test_ukrainian_1_to_100_with_numeric_transcripts(tmp_path):
    def build_pairs(values):
        return [(num2words(value, lang="uk"), str(value)) for value in values]

    training_pairs = build_pairs([*range(1, 21), *range(30, 101, 10), *range(21, 99, 7)])
    model = train(
        [synthesize_corpus(tmp_path / "a.tsv", "uk", ["m1", "m3", "m7", "f2", "f4"], training_pairs)],
        tmp_path / "uk",
        language="uk",
        scorers=["gmm"],
    ).model
    test_manifest = synthesize_corpus(tmp_path / "b.tsv", "uk", ["m2"], build_pairs(range(1, 101)))
    assert measure_digit_error(test_manifest, model.directory, "cardinal") <= 5
    assert measure_digit_error(test_manifest, model.directory, "numbers") <= 8


@pytest.mark.slow
@pytest.mark.usefixtures("small_example_sample")
def test_tamazight_digits_with_a_fine_tuned_shipped_network(tmp_path):
    pairs = list(zip(AS_SWAHILI, TIFINAGH, strict=True))
    manifest = synthesize_corpus(tmp_path / "a.tsv", "sw", ["m1", "m3", "m4", "m7", "f1", "f2", "f3", "f4"], pairs)
    result = train([manifest], tmp_path / "tzm", language="tzm", scorers=["small=0.5"])
    assert (
        measure_digit_error(
            synthesize_corpus(tmp_path / "b.tsv", "sw", ["m2", "f5"], pairs), result.model.directory, "numbers"
        )
        <= 10
    )
    card = (tmp_path / "tzm" / "CARD.md").read_text()
    assert "starting from the shipped English network" in card
    assert "Digit error is" in card


def test_custom_language_is_saved_in_the_model_and_mislabeled_utterance_is_dropped(tmp_path):
    words = ["nul", "unu", "du", "tri", "kvar"]
    (tmp_path / "eo.toml").write_text(
        'name = "Esperanto"\n[digits]\n' + "".join(f"{w} = {n}\n" for n, w in enumerate(words))
    )
    pronunciations = [variant.pronunciation for variant in load_language(tmp_path / "eo.toml").look_up_variants(words)]
    utterances = [
        ([word], [pronunciation], f"s{n}", 1.0)
        for n in range(3)
        for _ in range(8)
        for word, pronunciation in zip(words, pronunciations, strict=True)
    ]
    utterances[0] = (["kvar"], [pronunciations[1]], "s0", 1.0)
    result = train(
        [toy.write_corpus(tmp_path / "a.tsv", utterances)],
        tmp_path / "eo",
        language=tmp_path / "eo.toml",
        scorers=["gmm"],
    )
    assert "a.tsv:2: left out; it sounds like 'unu', not 'kvar'" in result.notes[0]
    (tmp_path / "eo.toml").unlink()
    order = np.random.default_rng(0).integers(5, size=12)
    test_manifest = toy.write_corpus(
        tmp_path / "b.tsv", [([words[n] for n in order], [pronunciations[n] for n in order], "new", 1.0)], seed=1
    )
    assert measure_digit_error(test_manifest, shutil.move(tmp_path / "eo", tmp_path / "moved"), "digits") == 0
