"""`adapt` and `Learner` on synthetic speech with known variant frequencies and vocal tract shifts."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from corpora import Utterance, read_manifest, write_manifest
from decoder import DecoderError, Learner, Model, Recognizer, adapt, evaluate
from decoder.adaptation.discovery import is_confusable
from decoder.adaptation.validation import ChangesetValidator, ErrorRateCheck
from lexicon import LexiconChangeset, Variant, estimate_variant_probabilities
from tests import toy

NEW_PRONUNCIATION = "S AY V AH N"


def get_probabilities(model, database, word, **speaker_key):
    lexicon = model.read_lexicon(database).select_words([word])
    pronunciations = [variant.pronunciation for variant in lexicon.variants]
    return dict(zip(pronunciations, estimate_variant_probabilities(lexicon, **speaker_key), strict=True))


def generate_utterances(speaker, word, **frequencies):
    """Return 50 utterances with 100 tokens of `word`, whose pronunciations have the given relative frequencies."""
    pronunciations = [
        phones.replace("_", " ") for phones, frequency in frequencies.items() for _ in range(round(100 * frequency))
    ]
    np.random.default_rng(0).shuffle(pronunciations)
    return [([word] * 2, pronunciations[index : index + 2], speaker, 1.0) for index in range(0, 100, 2)]


def test_variant_frequencies_are_recovered_and_new_variant_is_discovered(toy_model, tmp_path):
    utterances = generate_utterances("sean", "three", TH_R_IY=0.3, S_R_IY=0.7)
    utterances += generate_utterances("fred", "three", TH_R_IY=0.6, F_R_IY=0.3, S_R_IY=0.1)
    adapt(toy.write_corpus(tmp_path / "m.tsv", utterances), tmp_path / "l.db", model=toy_model, discover=False)
    utterances = generate_utterances("fred", "seven", S_EH_V_AH_N=0.5, S_AY_V_AH_N=0.5)
    report = adapt(toy.write_corpus(tmp_path / "n.tsv", utterances), tmp_path / "l.db", model=toy_model)
    discovered = [variant for variant in report.new_variants if variant.source != "carried over"]
    assert [(variant.word, variant.pronunciation) for variant in discovered] == [("seven", NEW_PRONUNCIATION)]
    sean, fred = (get_probabilities(toy_model, tmp_path / "l.db", "three", speaker=name) for name in ("sean", "fred"))
    assert [sean[phones] for phones in ("TH R IY", "S R IY", "F R IY")] == pytest.approx([0.3, 0.7, 0], abs=0.05)
    assert [fred[phones] for phones in ("TH R IY", "S R IY", "F R IY")] == pytest.approx([0.6, 0.1, 0.3], abs=0.05)
    seven = get_probabilities(toy_model, tmp_path / "l.db", "seven", speaker="fred")
    assert seven[NEW_PRONUNCIATION] == pytest.approx(0.5, abs=0.05)


def test_custom_rewrite_rule_proposes_variant(toy_model, tmp_path):
    (tmp_path / "rules.txt").write_text("EH -> AY / _ V")
    manifest = toy.write_corpus(tmp_path / "m.tsv", generate_utterances("x", "seven", S_AY_V_AH_N=1)[:24])
    variant = adapt(manifest, tmp_path / "l.db", model=toy_model, rewrites=tmp_path / "rules.txt").new_variants[0]
    assert (variant.pronunciation, variant.source) == (NEW_PRONUNCIATION, "rewritten")


def test_substitution_in_ordinary_words_generalizes_to_numerals(toy_model, tmp_path):
    words = ["thin", "nine", "fine", "seven", "six"]
    sentence = words, ["F IH N", "N AY N", "F AY N", "S EH V AH N", "S IH K S"], "fred", 1.0
    adapt(toy.write_corpus(tmp_path / "m.tsv", [sentence] * 12), tmp_path / "l.db", model=toy_model, acoustic=False)
    assert get_probabilities(toy_model, tmp_path / "l.db", "three", speaker="fred")["F R IY"] > 0.25
    assert get_probabilities(toy_model, tmp_path / "l.db", "three", group="toys")["F R IY"] < 0.01
    assert "thin" not in toy_model.read_lexicon(tmp_path / "l.db").words


@pytest.mark.parametrize(
    ("word", "phones", "confusable"),
    [
        ("nine", "F AY V", True),
        ("sixty", "S IH K S T UW", True),
        ("five", "F AY N", True),
        ("seven", NEW_PRONUNCIATION, False),
    ],
)
def test_is_confusable_with_other_numerals(english, word, phones, confusable):
    assert is_confusable(Variant(word, tuple(phones.split())), english.numerals) == confusable


@pytest.fixture(scope="module")
def shifted_manifests(tmp_path_factory):
    directory = tmp_path_factory.mktemp("odd")
    return [
        toy.write_corpus(directory / f"{seed}.tsv", toy.generate_digit_strings(24, "odd", shift=1.17, seed=seed), seed)
        for seed in (1, 2)
    ]


def override_columns(manifest, **columns):
    path = manifest.with_name(f"{'-'.join(columns.values())}.tsv")
    write_manifest(path, [replace(utterance, **columns) for utterance in read_manifest(manifest)])
    return path


def test_acoustic_adaptation_reduces_errors_and_can_be_undone(toy_model, shifted_manifests, database_location):
    train, test = shifted_manifests

    def measure_error(manifest, **options):
        return evaluate(manifest, Recognizer(model=toy_model, reject=False, **options)).digit_error

    before = measure_error(test)
    report = adapt(train, database_location, model=toy_model, variants=False, tests=[test])
    assert measure_error(test, lexicon=database_location) == report.checks[-1].after < before / 2
    assert report.checks[-1].before == before
    with toy_model.open_lexicon(database_location) as store:
        store.undo()
    assert measure_error(test, lexicon=database_location) == before


def test_group_adaptation_affects_only_unseen_speakers_of_the_group(
    toy_model, shifted_manifests, toy_test_manifest, tmp_path
):
    utterances = []
    for index in range(4):
        utterances += toy.generate_digit_strings(16, f"odd {index}", shift=1.17, seed=10 + index)
    report = adapt(toy.write_corpus(tmp_path / "m.tsv", utterances), tmp_path / "l.db", model=toy_model, variants=False)
    [check] = [check for check in report.checks if check.name == "other speakers' digits"]
    assert check.after < check.before

    def measure_error(manifest, lexicon=tmp_path / "l.db"):
        return evaluate(manifest, Recognizer(model=toy_model, reject=False, lexicon=lexicon)).digit_error

    before = measure_error(shifted_manifests[1], None)
    assert measure_error(shifted_manifests[1]) < before
    assert measure_error(override_columns(shifted_manifests[1], group="strangers")) == before
    assert measure_error(override_columns(toy_test_manifest, group="strangers")) == 0


def test_invalid_and_duplicate_utterances_are_skipped(toy_model, toy_test_manifest, database_location, tmp_path):
    utterances = read_manifest(toy_test_manifest)
    duplicate = Utterance(shutil.copy(utterances[0].path, tmp_path / "duplicate.wav"), utterances[0].text)
    invalid = [
        Utterance(tmp_path / "missing.wav", "one"),
        Utterance(utterances[1].path, "zzyzzx"),
        Utterance(utterances[2].path, "seven " * 40),
        Utterance(utterances[3].path, "oh"),
    ]
    report = adapt([utterances[0], duplicate, *invalid, *utterances[4:]], database_location, model=toy_model)
    assert (report.recording_count, report.duplicate_count) == (12, 1)
    expected_messages = ["No such file", "no 'zzyzzx'", "too short", "does not sound like"]
    assert all(expected in reason for expected, reason in zip(expected_messages, report.skipped, strict=True))
    first_lexicon = toy_model.read_lexicon(database_location)
    assert sum(first_lexicon.sum_counts(speaker="new")) == pytest.approx(12 * 3, abs=0.2)

    second_report = adapt(utterances[4:], database_location, model=toy_model)
    assert (second_report.run, second_report.duplicate_count) == (None, 11)
    assert toy_model.read_lexicon(database_location) == first_lexicon


def test_untranscribed_speech_requires_high_confidence(pin_path, tmp_path):
    utterances = [Utterance(pin_path.with_name("phone.opus")), Utterance(pin_path.with_name("greeting.opus"))]
    report = adapt(utterances, tmp_path / "l.db", speaker="cori")
    assert report.recording_count == 1
    assert "greeting.opus: there is no transcript" in report.skipped[0]
    counts = Recognizer().model.read_lexicon(tmp_path / "l.db").counts
    counted_words = {count.variant.word for count in counts if count.speaker == "cori"}
    assert counted_words == {"nine", "one", "double", "four", "six", "eight", "two"}


def corrupt_transcript(utterance, corruption):
    words = utterance.text.split()
    changed = {
        "shifted": [toy.DIGITS[(toy.DIGITS.index(word) + 1) % 10] for word in words],
        "missing a word": words[1:],
    }
    return replace(utterance, text=" ".join(changed[corruption]))


def test_run_with_mostly_wrong_transcripts_stores_nothing(toy_model, toy_test_manifest, tmp_path, run_cli):
    utterances = read_manifest(toy_test_manifest)
    utterances[5:] = [corrupt_transcript(utterance, "shifted") for utterance in utterances[5:]]
    manifest = tmp_path / "m.tsv"
    write_manifest(manifest, utterances)
    status, _, error = run_cli("adapt", manifest, "--lexicon", tmp_path / "l.db", "--model", toy_model.directory)
    assert status == 1
    assert "nothing was stored: 10 of 15 recordings do not sound like their transcripts" in error
    assert toy_model.read_lexicon(tmp_path / "l.db").speakers == {None}


def test_untranscribed_word_is_aligned_as_filler(toy_model, toy_test_manifest, tmp_path):
    utterances = [corrupt_transcript(utterance, "missing a word") for utterance in read_manifest(toy_test_manifest)]
    report = adapt(utterances, tmp_path / "l.db", model=toy_model)
    assert (report.recording_count, report.new_variants) == (15, [])
    # Of the 30 words in the transcripts, one that touches the untranscribed speech is correctly not counted.
    assert 28 < sum(toy_model.read_lexicon(tmp_path / "l.db").sum_counts(speaker="new")) < 30.01
    recognizer = Recognizer(model=toy_model, lexicon=tmp_path / "l.db", reject=False)
    assert evaluate(toy_test_manifest, recognizer).digit_error == 0


def test_update_that_harms_other_speakers_becomes_speaker_specific(toy_model, shifted_manifests, tmp_path, monkeypatch):
    regression = ErrorRateCheck("others", 100, 1.0, 2.0, None)
    monkeypatch.setattr(ChangesetValidator, "check_clean_prompts", lambda *_: [regression])
    train, test = shifted_manifests

    def measure_error(**options):
        return evaluate(test, Recognizer(model=toy_model, reject=False, **options)).digit_error

    unnamed = [replace(utterance, speaker=None) for utterance in read_manifest(train)]
    assert "other speakers got worse" in adapt(unnamed, tmp_path / "l.db", model=toy_model, discover=False).refusal
    assert not adapt(train, tmp_path / "l.db", model=toy_model, discover=False).shared
    assert measure_error(lexicon=tmp_path / "l.db") < measure_error() / 2
    lexicon = toy_model.read_lexicon(tmp_path / "l.db")
    assert lexicon.sum_counts() == pytest.approx(toy_model.lexicon.sum_counts(), abs=0.01)
    with toy_model.open_lexicon(tmp_path / "l.db") as store:
        assert store.list_transforms(toy_model.get_fingerprint("gmm"), None, "toys") == []


@pytest.mark.parametrize(
    ("interval", "verdict"),
    [(None, "too little to tell"), ((-4, 0), "within the noise"), ((-4, -1), "better"), ((1, 4), "worse")],
)
def test_verdict_requires_interval_that_excludes_zero(interval, verdict):
    assert ErrorRateCheck("digits", 100, 5.0, 3.0, interval).verdict == verdict


def test_removed_variant_is_not_rediscovered(toy_model, tmp_path):
    utterances = read_manifest(toy.write_corpus(tmp_path / "m.tsv", generate_utterances("x", "seven", S_AY_V_AH_N=1)))
    variant = adapt(utterances[:25], tmp_path / "l.db", model=toy_model, acoustic=False).new_variants[0]
    assert variant.pronunciation == NEW_PRONUNCIATION
    with toy_model.open_lexicon(tmp_path / "l.db") as store:
        store.apply(LexiconChangeset("remove", removed=[variant]))
    assert variant not in adapt(utterances[25:], tmp_path / "l.db", model=toy_model, acoustic=False).new_variants


def test_retrained_scorer_keeps_counts_and_refits_transform(toy_model, shifted_manifests, tmp_path, caplog):
    (train, test), database = shifted_manifests, tmp_path / "l.db"
    adapt(train, database, model=toy_model, discover=False)
    counted = toy_model.read_lexicon(database)
    retrained = Model.load(shutil.copytree(toy_model.directory, tmp_path / "model"))
    scorer, combination = retrained.scorer("gmm"), retrained.get_combination("gmm")
    retrained.add_scorer("gmm", replace(scorer, projection=scorer.projection * np.float32(1.001)))
    retrained.set_combination(combination)

    def measure_error():
        return evaluate(test, Recognizer(model=retrained, lexicon=database, reject=False)).digit_error

    before = measure_error()
    assert before == measure_error()
    assert ["`soundscheme adapt`" in message for message in caplog.messages] == [True]
    report = adapt(train, database, model=retrained, discover=False)
    assert report.run
    assert retrained.read_lexicon(database) == counted
    assert measure_error() < before / 2


def test_confirm_updates_speaker_probabilities_and_can_be_undone(toy_model, database_location, tmp_path):
    utterances = [(["three", "two", "three"], ["F R IY", "T UW", "F R IY"], None, 1.0)]
    [call] = read_manifest(toy.write_corpus(tmp_path / "m.tsv", utterances))
    learner = Learner(database_location, model=toy_model, grammar="digits")
    initial_lexicon = learner.store.load()
    with pytest.raises(DecoderError, match="does not sound like"):
        learner.confirm(call.path, "767", speaker="fred")
    confirmation = learner.confirm(call.path, "3 2 3", speaker="fred")
    [fronted] = [shift for shift in confirmation.shifts if shift.variant.pronunciation == "F R IY"]
    assert confirmation.text == "three two three"
    assert fronted.before < 0.05
    assert fronted.after == pytest.approx(1 / 3, abs=0.03)
    stored = get_probabilities(toy_model, database_location, "three", speaker="fred")
    assert stored["F R IY"] == pytest.approx(fronted.after)
    assert learner.recognizer.with_options(speaker="fred").recognize(call.path).words[0].variant == "F R IY"
    assert learner.confirm(call.path, "323", speaker="fred").run is None
    learner.undo(confirmation.run)
    assert learner.store.load() == initial_lexicon
    learner.confirm(call.path, "323", speaker="fred")
    learner.forget("fred")
    assert learner.store.load() == initial_lexicon


def test_confirm_accepts_field_answer_and_stores_transform_under_20_kb(pin_path, tmp_path):
    learner = Learner(tmp_path / "l.db")
    assert learner.confirm(pin_path, "07:42", speaker="cori", grammar="time").text == "oh seven forty two"
    for name in learner.recognizer.scorers.names:
        stored = learner.store.get_transform(Model.load().get_fingerprint(name), "cori", None)
        assert 10_000 < len(stored.correction) < 20_000
