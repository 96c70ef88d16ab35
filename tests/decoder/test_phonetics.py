"""Phone labels, phone recognition and classification, system merging, and speaker profiles."""

import shutil
from collections import Counter

import numpy as np
import pytest

from corpora import read_corpus
from corpora.labels import Label, write_textgrid
from decoder.phonetics.classification import classify_phonemes
from decoder.phonetics.confusions import ClassifiedSegment, ConfusionMatrix
from decoder.phonetics.reclassification import Merger, SegmentScores, compute_agreement, reclassify
from decoder.phonetics.recognition import fold_phones, recognize_phones
from decoder.phonetics.segments import Segment, Segmenter
from decoder.phonetics.speaker_profiles import build_speaker_profiles, find_systematic_substitutions
from decoder.phonetics.symbols import get_manner, get_stop_index
from tests import toy


@pytest.fixture
def audio_path(pin_path, tmp_path):
    return shutil.copy(pin_path, tmp_path / "audio.opus")


def read_segments(path):
    [segments] = Segmenter().map_segmented(path, lambda recording: recording.segments)
    return segments


def test_timit_closures_merge_with_releases(audio_path):
    labels = ["h#", "dcl", "d", "ix", "kcl", "s", "tcl", "ch", "q", "pau", "h#"]
    lines = [f"{1600 * index} {1600 * (index + 1)} {label}\n" for index, label in enumerate(labels)]
    audio_path.with_suffix(".PHN").write_text("".join(lines))
    segments = read_segments(audio_path)
    assert segments[1:4] == [("D", 0.1, 0.3, 0.2), ("IH", 0.3, 0.4, None), ("K", 0.4, 0.5, 0.5)]
    assert fold_phones(segments) == ["<sil>", "D", "IH", "K", "S", "CH", "<sil>"]


def test_textgrid_accepts_ipa_and_stress_marks(audio_path):
    labels = [Label(0.2, 0.3, "tʰ"), Label(0.3, 0.4, "uw1"), Label(0.4, 0.5, "sp")]
    write_textgrid(audio_path.with_suffix(".TextGrid"), {"Phones": labels}, 1.0)
    assert fold_phones(read_segments(audio_path), pauses=False) == ["T", "UW"]


def test_missing_and_overlong_labels_are_rejected(audio_path, run_cli):
    assert "no transcript" in run_cli("stops", "measure", audio_path)[2]
    audio_path.with_suffix(".phn").write_text("0 900000 t\n")
    assert "its labels run to 56.25 s" in run_cli("stops", "measure", audio_path)[2]


def test_manner_stop_index_and_folding():
    manners = [get_manner(phone) for phone in ("tˤ", "aː", "NG", "tʃ", "<sil>", "ZZ")]
    assert manners == ["stop", "vowel", "nasal", "fricative", "pause", "other"]
    assert [get_stop_index(phone) for phone in ("P", "kʰ", "ɡ", "TH", "tʃ")] == [0, 2, 5, None, None]
    assert fold_phones([Segment("AO", 0, 1), Segment("AA", 1, 2)]) == ["AA", "AA"]


def test_confusion_matrix_rates():
    matrix = ConfusionMatrix([ClassifiedSegment("s", *pair) for pair in ["SS"] * 3 + ["SZ", "ZS", "ZZ"]])
    assert (matrix.rate.percent, matrix.mean_rate) == (66.67, 62.5)
    assert matrix.find_ambiguities() == [("S", "Z", 25, 50)]


def test_agreement_rates_count_each_outcome():
    # Each column is a segment: both correct (4), only the HMM (3), only TRAP (1), the same error, different errors.
    reference = "SSSSSSSSSS"
    systems = "SSSSSSSZZZ", "SSSSZZZSZF", "SSSSSSSSSZ"
    classified = (
        [ClassifiedSegment("ann", *pair) for pair in zip(reference, system, strict=True)] for system in systems
    )
    assert {name: rate.percent for name, rate in compute_agreement(*classified).items()} == {
        "hmm_right": 70,
        "trap_right": 50,
        "both_right": 40,
        "either_right": 80,
        "same_error": 10,
        "both_wrong": 20,
        "merged_right": 90,
    }


def test_toy_phones_are_recognized_and_classified(toy_model, toy_manifest, toy_test_manifest):
    assert recognize_phones(Segmenter(toy_model), toy_test_manifest)["phone_error_without_pauses"].percent < 10
    matrices = classify_phonemes(Segmenter(toy_model), toy_manifest, toy_test_manifest, ["gmm"])
    assert [matrix.rate.percent > 90 for matrix in matrices.values()] == [True] * 3


def test_merger_weights_the_informative_system_per_phone():
    rng = np.random.default_rng(0)
    references = rng.integers(4, size=3000)
    # Each system's scores are informative for only two of the four phones.
    hmm, trap = (3 * np.eye(4)[references] * mask + rng.normal(size=(3000, 4)) for mask in ([1, 1, 0, 0], [0, 0, 1, 1]))
    merger = Merger.fit(SegmentScores(hmm, trap), references)
    assert (merger.weights[:, 0] > merger.weights[:, 1]).tolist() == [True, True, False, False]
    merged = merger.compute_log_posteriors(SegmentScores(hmm, trap))
    assert (merged.argmax(1) == references).mean() > ((hmm + trap).argmax(1) == references).mean()


def test_substitution_is_reported_only_for_its_speaker(toy_model, tmp_path):
    def pronounce_fronted(word, _):
        return toy.get_pronunciation(word).replace("TH", "F")

    utterances = toy.generate_digit_strings(25, "fronting", pronounce=pronounce_fronted) + toy.generate_digit_strings(
        25, "plain"
    )
    profiles = build_speaker_profiles(Segmenter(toy_model), toy.write_corpus(tmp_path / "t.tsv", utterances))
    assert [(item["expected"], item["heard"]) for item in profiles["fronting"]["substitutions"]] == [("TH", "F")]
    assert not profiles["plain"]["substitutions"]
    assert profiles["plain"]["durations"]["AY"]["mean_ms"] == pytest.approx(85, abs=20)


def test_substitution_common_to_all_speakers_is_not_reported():
    counts = Counter({("Z", "S"): 6, ("Z", "Z"): 6})
    assert not find_systematic_substitutions(counts, counts + counts)


def test_phone_error_and_merger_accuracy_on_timit(speech_directory):
    utterances = read_corpus(speech_directory / "dev-timit.tsv")
    assert recognize_phones(Segmenter(jobs=2), utterances)["phone_error"].percent < 26
    agreement = reclassify(Segmenter(jobs=2), utterances[:50], utterances[50:])["agreement"]
    rates = {name: rate.percent for name, rate in agreement.items()}
    # The two systems make different errors, which is what the merger exploits.
    assert rates["either_right"] >= max(rates["hmm_right"], rates["trap_right"]) + 5
    assert rates["trap_right"] >= 60
    assert rates["merged_right"] > max(rates["hmm_right"], rates["trap_right"])
