"""Stop measures on synthetic stops with known landmarks, bursts and formants; the classifiers; the commands."""

import csv
import json
import shutil
from itertools import compress

import numpy as np
import pytest
from scipy import signal

from corpora import SAMPLE_RATE, Audio, read_corpus
from corpora.labels import read_textgrid
from decoder import Recognizer
from decoder.features.segment_features import SegmentFeatures
from decoder.phonetics.segments import Segment, Segmenter
from decoder.phonetics.stops.classifiers import SHIPPED_PATH, StopClassifiers
from decoder.phonetics.stops.evaluation import compute_accuracy, cross_validate
from decoder.phonetics.stops.measures import Measures, stack_measures
from decoder.phonetics.stops.rules import RuleClassifier
from decoder.phonetics.stops.thresholds import UNREACHABLE, Threshold, search_thresholds
from decoder.phonetics.stops.tokens import StopAnalyzer, find_stops
from decoder.phonetics.symbols import PAUSE, get_stop_index
from decoder.runtime.errors import DecoderError

TEXT = "oh seven forty two"
NEUTRAL_FORMANTS = (500, 1500, 2500)
DEFAULT_MEASURES = Measures(*[0.0] * len(Measures._fields))._replace(
    released=1, sonorant_after=1, closure_ms=60, vot_ms=15, prevoicing=-50, voice_bar=-45, bf=3000, vf2=1600
)


@pytest.fixture
def clip_path(pin_path, tmp_path):
    return shutil.copy(pin_path, tmp_path / "clip.opus")


def apply_resonators(source, formants, bandwidth=80):
    """Filter `source` through each formant, which is a frequency in Hz or an array with one per sample."""
    radius = np.exp(-np.pi * bandwidth / SAMPLE_RATE)
    for hertz in formants:
        weights, output = 2 * radius * np.cos(2 * np.pi * hertz / SAMPLE_RATE + 0 * source), [0.0, 0.0]
        for sample, weight in zip(source.tolist(), weights.tolist(), strict=True):
            output.append(sample + weight * output[-1] - radius**2 * output[-2])
        source = np.array(output[2:])
    return source / source.std()


def generate_pulses(seconds):
    return (np.arange(round(seconds * SAMPLE_RATE)) % 133 == 0).astype(float)


def synthesize_vowel(formants, onset_formants=None):
    """Synthesize 200 ms of a vowel whose formants move from `onset_formants` during the first 60 ms."""
    times = np.arange(3200) / SAMPLE_RATE
    tracks = [np.interp(times, (0, 0.06), ends) for ends in zip(onset_formants or formants, formants, strict=True)]
    return apply_resonators(signal.lfilter([1], [1, -0.9], generate_pulses(0.2) - 1 / 133), [*tracks, 3600, 4500])


def analyze_synthetic_stop(
    vot, *, burst=4000, level=0.15, width=500, voice_bar=0.0, transient=0.0, before=None, after=None, label_delay=0
):
    """Analyze a vowel, a closure from 0.2 to 0.28 s, a burst and a vowel, with inexact labels."""
    rng = np.random.default_rng(0)
    closure = voice_bar * apply_resonators(generate_pulses(0.08), (220,))
    noise = level * apply_resonators(rng.normal(size=round(vot * SAMPLE_RATE)), (burst, burst), width)
    noise[:400] += transient * signal.windows.tukey(400)[: len(noise)] * np.sin(np.arange(400) / 8)[: len(noise)]
    preceding, following = (synthesize_vowel(NEUTRAL_FORMANTS) if given is None else given for given in (before, after))
    samples = np.concatenate([preceding, closure, noise, following])
    audio = Audio((samples + rng.normal(0, 0.002, len(samples))).astype(np.float32))
    segment = Segment("T", 0.215, 0.27 + vot + label_delay)
    return StopAnalyzer(SegmentFeatures.from_source(audio), network=None).analyze_stop(segment, "AA", "AA")


@pytest.mark.parametrize("vot", [0.016, 0.04, 0.08])
def test_landmarks_match_synthesis(vot):
    stop = analyze_synthetic_stop(vot)
    assert stop.closure == pytest.approx(0.2, abs=0.012)
    assert stop.release == pytest.approx(0.28, abs=0.004)
    assert stop.measures.vot_ms == pytest.approx(1000 * vot, abs=6)


def test_burst_transient_is_not_voice_onset():
    assert analyze_synthetic_stop(0.07, transient=1.0).measures.vot_ms == pytest.approx(70, abs=6)


def test_weak_burst_is_detected_before_vowel_onset():
    assert analyze_synthetic_stop(0.04, level=0.005, width=3000, label_delay=0.02).release == pytest.approx(
        0.28, abs=0.004
    )


@pytest.mark.parametrize(("burst", "f2"), [(1600, 1200), (2500, 2000), (4500, 1700), (900, 850), (3200, 2600)])
def test_burst_frequency_and_f2_match_synthesis(burst, f2):
    measures = analyze_synthetic_stop(0.05, burst=burst, after=synthesize_vowel((400, f2, 3100))).measures
    assert measures.bf == pytest.approx(burst, rel=0.09)
    assert measures.vf2 == pytest.approx(f2, rel=0.04)


@pytest.mark.parametrize("locus", [1000, 1350, 1950])
def test_f2_transition_is_tracked_on_both_sides(locus):
    glide = synthesize_vowel(NEUTRAL_FORMANTS, (500, locus, 2500))
    measures = analyze_synthetic_stop(0.016, before=glide[::-1], after=glide).measures
    assert measures.f2_after == pytest.approx((1500 - locus) * 40 / 60, rel=0.12)
    # The filters ring after so abrupt a cut, and the closure is found 10 ms late.
    assert measures.f2_before == pytest.approx((1500 - locus) * 35 / 60, rel=0.15)


def test_a_velar_pinch_is_measured():
    glide = synthesize_vowel((500, 1600, 2700), (500, 2000, 2350))
    measures = analyze_synthetic_stop(0.016, before=glide[::-1], after=glide).measures
    assert (measures.spread_before, measures.spread_after) == pytest.approx((500, 500), abs=100)
    assert measures.gap_before == pytest.approx(420, abs=100)


def test_burst_measures_separate_places():
    velar, alveolar = (analyze_synthetic_stop(0.04, burst=hertz, width=300).measures for hertz in (1600, 4500))
    labial = analyze_synthetic_stop(0.04, burst=1600, width=3000, level=0.03).measures
    assert velar.peak_at_f2 > 10 > -10 > alveolar.peak_at_f2
    assert velar.compactness > labial.compactness + 10
    assert velar.burst_db > labial.burst_db + 14


def test_voice_bar_raises_prevoicing():
    voiced, voiceless = (analyze_synthetic_stop(0.016, voice_bar=level).measures for level in (0.1, 0))
    assert voiced.prevoicing > voiceless.prevoicing + 20
    assert voiced.voice_bar > voiceless.voice_bar + 15


def test_voice_bar_after_pause_excludes_burst_and_vowel():
    burst = np.random.default_rng(0).normal(0, 0.5, 160)
    audio = Audio(np.concatenate([np.zeros(3200), burst, synthesize_vowel(NEUTRAL_FORMANTS)]).astype(np.float32))
    stop = StopAnalyzer(SegmentFeatures.from_source(audio), network=None).analyze_stop(
        Segment("D", 0.2, 0.21, 0.2), PAUSE, "AA"
    )
    assert max(stop.measures.prevoicing, stop.measures.voice_bar) < -40


@pytest.mark.parametrize("samples", [40, 8000])
def test_digital_silence_has_finite_measures(samples):
    analyzer = StopAnalyzer(SegmentFeatures.from_source(Audio(np.zeros(samples, np.float32))), network=None)
    assert np.isfinite(analyzer.analyze_stop(Segment("T", 0, 0.05), "AA", "AA").measures).all()


def test_search_recovers_threshold_and_leaves_useless_one_disabled():
    values = np.random.default_rng(0).uniform(0, 100, 500)
    thresholds = search_thresholds(
        lambda limits: ((values > limits["good"]) | (values < limits["useless"])) == (values > 70),
        {"good": Threshold(values, 10), "useless": Threshold(values, -UNREACHABLE)},
    )
    assert thresholds == {"good": pytest.approx(70, abs=2), "useless": -UNREACHABLE}


def test_rules_recover_thresholds_and_report_fired_rule():
    rng = np.random.default_rng(0)
    labels = rng.integers(6, size=300)
    stops = [
        DEFAULT_MEASURES._replace(
            vot_ms=rng.uniform(5, 20) if label >= 3 else rng.uniform(25, 80),
            bf=(rng.uniform(800, 5000), rng.normal(4500, 200), rng.normal(2000, 200))[label % 3],
            vf2=rng.normal(1600, 200),
            mnss=rng.uniform(0, 0.2) + (label % 3 > 0),
        )
        for label in labels
    ]
    rules = RuleClassifier.fit(stack_measures(stops), labels)
    assert (rules.classify(stack_measures(stops)) == labels).mean() > 0.97
    flat, peaked = rules.explain([DEFAULT_MEASURES._replace(vot_ms=10, bf=4500, mnss=mnss) for mnss in (0.05, 1.1)])
    assert flat[0].startswith("voiced: after a")
    assert flat[1] == "labial: flat, weak burst: MNSS is 0.05"
    assert peaked[1] == "alveolar: the region of BF of 4500 Hz and VF2 of 1600 Hz"


def test_explanation_names_decisive_transition():
    rng = np.random.default_rng(0)
    labels = rng.choice(2, 400, p=(0.3, 0.7))
    stops = [DEFAULT_MEASURES._replace(f2_before=rng.normal(-200 if label else -20, 30)) for label in labels]
    [(_, place)] = RuleClassifier.fit(stack_measures(stops), labels).explain([DEFAULT_MEASURES._replace(f2_before=-10)])
    assert place.startswith("labial: F2's move of -10 Hz back from the closure outweighs BF")


def test_rules_fit_a_language_whose_voiceless_stops_are_unaspirated():
    rng = np.random.default_rng(0)
    labels = rng.integers(6, size=400)
    stops = stack_measures(
        [
            DEFAULT_MEASURES._replace(
                vot_ms=rng.uniform(5, 25),
                prevoicing=rng.normal(-25 if label >= 3 else -50, 3),
                pause_before=rng.integers(2),
            )
            for label in labels
        ]
    )
    assert (RuleClassifier.fit(stops, labels).classify(stops) // 3 == labels // 3).mean() > 0.98


@pytest.mark.parametrize(
    ("measures", "reason"),
    [
        ({"vot_ms": 20, "pause_before": 1}, "voiced: unaspirated after a pause"),
        ({"vot_ms": 20, "obstruent_before": 1, "closure_ms": 40}, "voiceless: after an obstruent"),
        ({"vot_ms": 20, "voice_bar": -10}, "voiced: voice lasts"),
        ({"vot_ms": 38, "voice_bar": -10}, "voiceless: aspirated"),
        ({"vot_ms": 38, "voice_bar": -10, "approximant_after": 1}, "voiced: voice lasts"),
        ({"vot_ms": 80, "voice_bar": -10, "sonorant_after": 0}, "voiced: before no sonorant"),
    ],
)
def test_shipped_voicing_rules_depend_on_context(measures, reason):
    [(voicing, _)] = StopClassifiers.load().rules.explain([DEFAULT_MEASURES._replace(**measures)])
    assert voicing.startswith(reason)


def test_classifiers_reject_other_network_and_newer_format(tmp_path):
    with pytest.raises(DecoderError, match="network='base'"):
        StopClassifiers.load().classify([analyze_synthetic_stop(0.04)])
    np.savez(tmp_path / "new.npz", **{**np.load(SHIPPED_PATH), "format": 99})
    with pytest.raises(DecoderError, match="newer"):
        StopClassifiers.load(tmp_path / "new.npz")


def test_stops_commands_write_csv_textgrid_and_plot(clip_path, run_cli, tmp_path):
    rows = list(csv.DictReader(run_cli("stops", "measure", clip_path, "--text", TEXT)[1].splitlines()))
    assert (rows[-1]["label"], rows[-1]["by_joined"]) == ("T", "T")
    assert float(rows[-1]["vot_ms"]) > 30
    assert list(rows[-1]).index("place_rule") == 27  # Its index in 0.1.0: new columns are appended.
    assert (
        run_cli("stops", "measure", clip_path, "--text", TEXT, "--format", "textgrid", "--out", tmp_path / "grids")[0]
        == 0
    )
    assert read_textgrid(tmp_path / "grids" / "clip.TextGrid")["phases"][-1].start == float(rows[-1]["release"])
    assert run_cli("stops", "draw", clip_path, tmp_path / "t.svg", "--text", TEXT, "--at", 9)[0] == 0
    assert "release" in (tmp_path / "t.svg").read_text()


def test_stop_scorer_scores_only_arcs_with_stops(pin_path):
    decoding = Recognizer(scorer="gmm,stops").decode(pin_path)
    variants = [*decoding.task.lexicon.variants, None]
    has_stop = [
        bool(variants[index]) and any(get_stop_index(phone) is not None for phone in variants[index].phones)
        for index in decoding.lattice.variant
    ]
    assert (decoding.lattice.acoustic["stops"] != 0).tolist() == has_stop
    assert any(has_stop)


@pytest.fixture(scope="module")
def timit_stops(speech_directory):
    return find_stops(Segmenter(jobs=2), speech_directory / "dev-timit.tsv")


def test_shipped_classifier_accuracy_on_timit(timit_stops):
    released = [stop for stop in timit_stops if not stop.closure_only]
    reports = {
        name: compute_accuracy(released, predictions)
        for name, predictions in StopClassifiers.load().classify(released).items()
    }
    assert len(released) == 393
    assert reports["joined"]["voicing"] > 96
    assert reports["joined"]["place"] > 99
    assert reports["rules"]["voicing"] > 87
    assert reports["rules"]["place"] > 80


def test_rules_generalize_across_timit_speakers(timit_stops):
    released = np.array([not stop.closure_only for stop in timit_stops])
    report = compute_accuracy(list(compress(timit_stops, released)), cross_validate(timit_stops)["rules"][released])
    assert report["voicing"] > 88
    assert report["place"] > 84
    assert report["overall"] > 75


def test_classifiers_round_trip_through_file(timit_stops, tmp_path):
    fitted = StopClassifiers.fit([stop for stop in timit_stops if stop.phone in "PT"])
    fitted.save(tmp_path / "fitted.npz")
    before, after = fitted.classify(timit_stops), StopClassifiers.load(tmp_path / "fitted.npz").classify(timit_stops)
    assert all((before[name] == after[name]).all() for name in before)
    assert set(after["joined"]) == {0, 1}


def test_stops_evaluate_selects_by_cross_validation(speech_directory, run_cli, tmp_path):
    rows = read_corpus(speech_directory / "dev-timit.tsv")
    for name, subset in (("a", rows[:30]), ("b", rows[30:50])):
        (tmp_path / f"{name}.tsv").write_text(
            "path\tspeaker\n" + "".join(f"{row.path}\t{row.speaker}\n" for row in subset)
        )
    report = json.loads(
        run_cli("stops", "evaluate", "--train", tmp_path / "a.tsv", "--test", tmp_path / "b.tsv", "--format", "json")[1]
    )
    best = report["classifiers"][report["best"]]
    assert best["cross_validation"] == max(entry["cross_validation"] for entry in report["classifiers"].values())
    assert min(report["voicing"], report["place"]) >= report["overall"] == best["overall"] > 86
