"""`teach` on synthetic speech, and the selection of variants by error reduction."""

from dataclasses import replace

import numpy as np
import pytest

from corpora import Utterance, read_manifest, write_manifest
from decoder import DecoderError, Recognizer, compare, evaluate, teach
from decoder.adaptation.enrollment import parse_word_digits
from decoder.adaptation.likelihoods import NON_WORD_VARIANTS, LikelihoodTable, SpeakerKey, WordToken
from decoder.adaptation.selection import compute_error_reductions, compute_held_out_posteriors, prune_by_error_reduction
from lexicon import Lexicon, Variant
from tests import toy

PRONUNCIATIONS = {"એક": "EY K S", "два": "V AH N AY", "six": "S IY Z UW", "رقم": "R AO TH EH"}
DIGITS = {"એક": "1", "два": "2", "six": "6"}


def write_enrollments(directory, name, phrases, speakers, pronunciations=PRONUNCIATIONS):
    utterances = [
        (words, [pronunciations[word] for word in words], speaker, 0.99 + index / 100)
        for index, speaker in enumerate(speakers)
        for words in phrases
    ]
    manifest = toy.write_corpus(directory / f"{name}.tsv", utterances, seed=len(name), grammar="taught")
    write_manifest(
        manifest, [replace(utterance, digits=DIGITS.get(utterance.text)) for utterance in read_manifest(manifest)]
    )
    return manifest


@pytest.fixture(scope="module")
def manifests(tmp_path_factory):
    directory = tmp_path_factory.mktemp("taught")
    return {
        "singles": write_enrollments(
            directory, "singles", [[word] for word in PRONUNCIATIONS] * 2, ["ann", "bob", "cy"]
        ),
        "sequences": write_enrollments(
            directory, "runs", [["એક", "два", "six"], ["six", "six", "એક"], ["رقم", "два"]], ["dee"]
        ),
    }


@pytest.fixture(scope="module")
def taught(toy_model, manifests):
    database = manifests["singles"].with_name("taught.db")
    report = teach(manifests["singles"], database, model=toy_model)
    return report, Recognizer(model=toy_model, lexicon=database, grammar="taught")


def test_taught_word_sequences_are_recognized_with_digits(taught, manifests):
    report, recognizer = taught
    actual = {
        item.word: (item.digits, item.token_count, item.miss_count, item.needs_more_tokens) for item in report.words
    }
    assert actual == {word: (DIGITS.get(word, ""), 6, 0, False) for word in PRONUNCIATIONS}
    assert report.confusable_pairs == []
    results = recognizer.recognize_all(read_manifest(manifests["sequences"]))
    expected = [("126", "126"), ("661", "661"), ("رقم 2", "2")]
    assert [(result.answer, result.digits) for result in results] == expected


def test_taught_grammar_rejects_other_words_and_english_is_unchanged(taught, toy_model, toy_test_manifest):
    utterances, english = read_manifest(toy_test_manifest), taught[1].with_options(grammar="digits")
    assert not any(result.accepted for result in taught[1].recognize_all(utterances))
    assert list(english.recognize_all(utterances)) == list(Recognizer(model=toy_model).recognize_all(utterances))


def test_jsgf_mixes_taught_and_english_words(taught, tmp_path):
    (tmp_path / "g.jsgf").write_text("public <order> = (رقم | два) (seven | nine);", encoding="utf-8")
    [utterance] = read_manifest(
        toy.write_corpus(tmp_path / "m.tsv", [(["x"], [PRONUNCIATIONS["رقم"], "N AY N"], None, 1.0)])
    )
    assert taught[1].with_options(grammar=tmp_path / "g.jsgf").recognize(utterance).text == "رقم nine"


def test_words_are_learned_from_multiword_recordings(toy_model, manifests, tmp_path):
    phrases = [list(np.random.default_rng(seed).permutation(list(PRONUNCIATIONS))[:3]) for seed in range(4)]
    teach(write_enrollments(tmp_path, "phrases", phrases, ["ann", "bob"]), tmp_path / "l.db", model=toy_model)
    assert evaluate(manifests["singles"], Recognizer(model=toy_model, lexicon=tmp_path / "l.db")).word_error == 0


def test_confusable_and_rare_words_are_reported(toy_model, tmp_path, run_cli):
    pronunciations = PRONUNCIATIONS | {"twin": PRONUNCIATIONS["два"]}
    phrases = [*[["એક"], ["два"], ["twin"]] * 4, ["رقم"]]
    manifest = write_enrollments(tmp_path, "m", phrases, ["ann"], pronunciations)
    status, output, _ = run_cli("teach", manifest, "--lexicon", tmp_path / "l.db", "--model", toy_model.directory)
    [warning] = [line for line in output.splitlines() if "need more recordings" in line]
    assert (status, output.count("Confusable"), "Confusable: twin and два" in output) == (0, 1, True)
    assert ("رقم" in warning, "એક" in warning) == (True, False)


def test_later_run_extends_lexicon_without_double_counting(toy_model, manifests, database_location):
    utterances = read_manifest(manifests["singles"])
    first_part = [utterance for utterance in utterances if utterance.text in ("એક", "два")]
    teach(first_part, database_location, model=toy_model)
    report = teach(utterances, database_location, model=toy_model)
    assert (report.recording_count, report.duplicate_count) == (12, 12)
    assert teach(utterances, database_location, model=toy_model).run is None
    recognizer = Recognizer(model=toy_model, lexicon=database_location, grammar="taught")
    assert evaluate(manifests["sequences"], recognizer).word_error == 0
    entries = recognizer.snapshot.load_entries(PRONUNCIATIONS, group="toys")
    assert sum(entries.sum_counts(group="toys")) == pytest.approx(24, abs=0.1)

    recognizer.snapshot.store.forget("ann")
    assert evaluate(manifests["sequences"], recognizer).word_error == 0
    remaining = [utterance for utterance in utterances if utterance.speaker != "ann"]
    assert teach(remaining, database_location, model=toy_model).run is None
    for _ in range(2):
        recognizer.snapshot.store.undo()
    with pytest.raises(DecoderError, match="needs a lexicon that `soundscheme teach`"):
        recognizer.recognize(utterances[0])


def test_compare_supports_words_without_digits(taught, toy_model, tmp_path):
    manifest = write_enrollments(tmp_path, "m", [["رقم"]], ["eve", "fay"])
    records = compare([manifest], tmp_path / "out", model=toy_model, lexicons=[taught[1].lexicon]).records
    assert [(record["word_error"], record["p_value"]) for record in records] == [(0, None), *[(0, 1)] * 3]
    assert (tmp_path / "out" / "variants.csv").read_text(encoding="utf-8").endswith(",toys,2,1.0\n")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([("a b", "1 20"), ("c", "007")], {"a": "1", "b": "20", "c": "007"}),
        ([("a b", "૧૨"), ("c", None)], {"a": "1", "b": "2"}),
        ([("a b", "123")], "must give each of the 2 words"),
        ([("a", "one")], "must give each"),
        ([("a", "1"), ("a", "2")], "has digits=2 here, but digits=1 earlier"),
    ],
)
def test_parse_word_digits(english, tmp_path, cells, expected):
    utterances = [Utterance(tmp_path, text, digits=digits, origin="m.tsv:2") for text, digits in cells]
    if isinstance(expected, dict):
        assert parse_word_digits(utterances, english) == expected
    else:
        with pytest.raises(DecoderError, match=f"m.tsv:2: .*{expected}"):
            parse_word_digits(utterances, english)


VARIANTS = [Variant(word, (str(index),)) for index, word in enumerate("aaaab")]
A, USEFUL, CONFUSABLE, SINGLE_SPEAKER, B = VARIANTS


def build_likelihoods(rows):
    """Return the table whose rows are (word, speaker, log likelihood of each of `VARIANTS`)."""
    tokens = [WordToken(word, SpeakerKey(speaker, None), str(index)) for index, (word, speaker, _) in enumerate(rows)]
    log_likelihoods = np.array([[*scores, -99, -99] for *_, scores in rows], float)
    return LikelihoodTable([*VARIANTS, *NON_WORD_VARIANTS], tokens, log_likelihoods)


def test_pruning_keeps_only_variants_with_net_held_out_error_reduction():
    rows = [("a", name, scores) for name in "xyz" for scores in ([-20, 0, -30, -30, -10], [-5, -30, 0, -30, -40])]
    rows += [("b", name, [-20, -20, 0, -20, -8]) for name in "xyz"]
    rows += [("a", "x", [-20, -30, -30, 0, -10])] * 5
    pseudo_counts, candidates = np.array([1, 1e-6, 1e-6, 1e-6, 1]), [USEFUL, CONFUSABLE, SINGLE_SPEAKER]
    lexicon, table = Lexicon(tuple(VARIANTS)), build_likelihoods(rows)
    assert prune_by_error_reduction(table, lexicon, pseudo_counts, candidates, 1.0, 0.5) == [A, USEFUL, B]


def test_error_reductions_match_explicit_variant_removal():
    # Pseudo-counts this large make the tokens' counts negligible, so both computations use the same probabilities.
    rng = np.random.default_rng(0)
    table = build_likelihoods([("ab"[index % 2], str(index % 3), 3 * rng.standard_normal(5)) for index in range(30)])
    pseudo_counts = 1e8 * rng.uniform(1, 3, 5)

    def count_errors(ids):
        lexicon = Lexicon(tuple(VARIANTS[index] for index in ids))
        posteriors = compute_held_out_posteriors(table, lexicon, pseudo_counts[ids], 0.5)
        return sum(1 - posteriors[index, index % 2] for index in range(30))

    baseline = count_errors(list(range(5)))
    expected = [count_errors([index for index in range(5) if index != removed]) - baseline for removed in range(4)]
    actual = compute_error_reductions(table, Lexicon(tuple(VARIANTS)), pseudo_counts, 0.5)
    assert actual[:4] == pytest.approx(expected, abs=1e-4)
