"""Replicate the experiments of Černocký et al., Ali et al. and El Ghazi et al., and update docs/papers.md.

    python benchmarks/papers.py DATA WORK [TABLE...]

Trained models are cached in the directory WORK. The first run takes about an hour on one core, and needs the extras
`train` and `plot`.
"""

import argparse
import re
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from corpora import Audio, read_corpus
from decoder import Model, Recognizer, evaluate, train
from decoder.evaluation.evaluate import Evaluation
from decoder.evaluation.scoring import Rate, estimate_accuracy, estimate_rate
from decoder.features.allpole import TRAJECTORY_CONTEXT_FRAMES, compute_envelope_cepstra, compute_trajectory_cepstra
from decoder.features.auditory import FRAME_SHIFT, at_level, cochleagram
from decoder.features.front_ends import FRONT_ENDS
from decoder.phonetics.classification import classify_phonemes, compare_operators
from decoder.phonetics.reclassification import reclassify
from decoder.phonetics.recognition import recognize_phones
from decoder.phonetics.segments import SegmentedUtterance, Segmenter
from decoder.phonetics.stops.classifiers import StopClassifiers
from decoder.phonetics.stops.evaluation import assign_speaker_folds, compute_accuracy, cross_validate
from decoder.phonetics.stops.landmarks import LabeledBounds, Landmarks
from decoder.phonetics.stops.measures import measure_stop, stack_measures
from decoder.phonetics.stops.regions import AXES, PAPER_AXES
from decoder.phonetics.stops.rules import RuleClassifier
from decoder.phonetics.stops.tokens import Stop, StopAnalyzer, find_stops
from decoder.phonetics.symbols import get_manner, get_stop_index
from decoder.training.weak import compare_weak_recognizers

PAGE_PATH = Path(__file__).parents[1] / "docs" / "papers.md"
DEV_SETS = ("native", "noisy", "accented", "crowd", "learners")
OPERATORS = ("trap-plain", "trap-g1", "trap-g2", "trap-diagonals", "trap-merged1")

type Rows = list[Sequence[object]]
"""A table, with its header first."""


class Experiments:
    """The experiments. The method `tabulate_NAME` builds the table that docs/papers.md marks with NAME."""

    def __init__(self, data_directory: Path, work_directory: Path) -> None:
        self._data, self._work, self._timit = data_directory, work_directory, data_directory / "dev-timit.tsv"

    def tabulate_stops(self) -> Rows:
        """Tabulate the accuracy of each stop classifier."""
        stops = find_stops(Segmenter(), self._timit)
        released = np.array([not stop.closure_only for stop in stops])
        shipped, validated = StopClassifiers.load().classify(stops), cross_validate(stops)
        rows: Rows = [
            ["classifier", "fitted on", "stops", "voicing", "place", "all six"],
            ["*paper*", "TIMIT", 1200, 96, 90, 86],
        ]
        for name, predictions in shipped.items():
            rows.append(
                [name, "nothing" if name == "network" else "train-*", *_score_stops(stops, predictions, released)]
            )
        for name in ("rules", "learned", "joined"):
            rows.append([name, "other TIMIT speakers", *_score_stops(stops, validated[name], released)])
        for name in ("rules", "joined"):
            rows.append(
                [f"{name}, closures with no release", "train-*", *_score_stops(stops, shipped[name], ~released)]
            )
        stops = find_stops(Segmenter(), self._data / "dev-sentences.tsv")
        shipped, mask = StopClassifiers.load().classify(stops), np.ones(len(stops), bool)
        for name in ("rules", "joined"):
            rows.append([f"{name}, on dev-sentences", "train-*", *_score_stops(stops, shipped[name], mask)])
        return rows

    def tabulate_place(self) -> Rows:
        """Tabulate the accuracy of place of articulation, by features and by auditory representation."""
        recordings = self._segment_timit(Segmenter())

        def add_noise(recording: SegmentedUtterance) -> SegmentedUtterance:
            samples = recording.score_cache.features.audio.samples
            noise = np.random.default_rng(0).normal(0, samples.std() / 10, len(samples)).astype(np.float32)
            features = replace(recording.score_cache.features, audio=Audio(samples + noise))
            return replace(recording, score_cache=replace(recording.score_cache, features=features))

        def make_region_classifier(*axes: str) -> Callable:
            return lambda rules, stops: rules.regions.compute_scores(stops, rules.classify(stops) // 3, axes).argmax(1)

        def score_place(stops: list[Stop], **options: object) -> Rate:
            is_correct = _cross_validate_rules(stops, **options) % 3 == [stop.label % 3 for stop in stops]
            mask = [not stop.closure_only for stop in stops]
            return estimate_accuracy(is_correct[mask], np.array([stop.speaker for stop in stops])[mask].tolist())

        stops = _analyze_stops(recordings)
        zeros = dict.fromkeys(("f2_before", "f2_after", "spread_before", "spread_after", "gap_before"), 0.0)
        without_transitions = [replace(stop, measures=stop.measures._replace(**zeros)) for stop in stops]
        return [
            ["place of the 393 stops, from", "paper", "here"],
            ["BF alone", 72, score_place(stops, classify=make_region_classifier("bf"))],
            ["BF and VF2", 82, score_place(stops, classify=make_region_classifier(*PAPER_AXES))],
            ["those two axes and the hard rules", 90, score_place(stops, axis_count=len(PAPER_AXES))],
            ["all the axes and the hard rules", "", score_place(stops)],
            ["the same without transitions", "4 less", score_place(without_transitions)],
            ["BF, DRHF and LINP all from ALSD", "", score_place(_analyze_stops(recordings, "alsd"))],
            ["all from GSD", "3 less", score_place(_analyze_stops(recordings, "gsd"))],
            ["all from mean rate", "5 less", score_place(_analyze_stops(recordings, "rate"))],
            ["ALSD, in white noise at 20 dB", "", score_place(_analyze_stops(map(add_noise, recordings), "alsd"))],
            ["GSD, in the same noise", "3 less", score_place(_analyze_stops(map(add_noise, recordings), "gsd"))],
        ]

    def tabulate_landmarks(self) -> Rows:
        """Tabulate landmark errors in milliseconds, and accuracy, by the boundaries that the search is given."""
        segmenter = Segmenter()
        recordings = self._segment_timit(segmenter)
        stops, references, without_release, aligned = _analyze_stops(recordings), [], [], []
        for recording in recordings:
            analyzer = StopAnalyzer(recording.score_cache.features, None)
            segments = [segment for segment in recording.segments if get_stop_index(segment.phone) is not None]
            unlabeled = replace(recording.utterance, path=self._work / "no-labels")
            aligned_stops = _analyze_stops([segmenter.segment(unlabeled, recording.score_cache)])
            for segment, stop in zip(segments, _analyze_stops([recording]), strict=True):
                times = segment.start, segment.start if segment.release is None else segment.release, segment.end
                start, release, end = (round(seconds / FRAME_SHIFT) for seconds in times)
                bounds = LabeledBounds(start, end, release, get_manner(stop.before), get_manner(stop.after))
                measures = measure_stop(analyzer.signal, bounds, Landmarks(start, release, end, not stop.closure_only))
                references.append(replace(stop, closure=times[0], release=times[1], onset=times[2], measures=measures))
                without_release.append(
                    analyzer.analyze_stop(segment._replace(release=None), stop.before, stop.after, stop.speaker)
                )
                overlapping = (other for other in aligned_stops if other.closure < times[2] and other.onset > times[0])
                aligned.append(next((other for other in overlapping if other.phone == stop.phone), None))

        rows: Rows = [["the search is given", "closure", "release", "onset", "stops", "voicing", "place", "all six"]]
        for name, estimates in (
            ("nothing to find: TIMIT's own landmarks", references),
            ("TIMIT's start, release and end", stops),
            ("TIMIT's start and end", without_release),
            ("a forced alignment", aligned),
        ):
            pairs = [(stop, truth) for stop, truth in zip(estimates, references, strict=True) if stop]
            released, detected = np.array([not truth.closure_only for _, truth in pairs]), [stop for stop, _ in pairs]
            cells = []
            # TIMIT labels no closure after a pause, and its stop ends at the voice onset only before a sonorant.
            for landmark, is_labeled in (
                ("closure", [truth.measures.closure_ms > 0 for _, truth in pairs]),
                ("release", True),
                ("onset", [truth.measures.sonorant_after > 0 for _, truth in pairs]),
            ):
                errors = 1000 * np.abs([getattr(stop, landmark) - getattr(truth, landmark) for stop, truth in pairs])
                errors = errors[released & is_labeled]
                cells.append(f"{np.median(errors):.0f}, {np.quantile(errors, 0.9):.0f}")
            rows.append([name, *cells, *_score_stops(detected, _cross_validate_rules(detected), released)])
        return rows

    def tabulate_contexts(self) -> Rows:
        """Tabulate the rules' accuracy by phonetic context."""
        stops = _analyze_stops(self._segment_timit(Segmenter()))
        predictions, measures = _cross_validate_rules(stops), stack_measures([stop.measures for stop in stops])
        released = np.array([not stop.closure_only for stop in stops])
        preceding = np.array([get_manner(stop.before) for stop in stops])
        groups = {
            "after a vowel or approximant": ["vowel", "approximant"],
            "after a nasal": ["nasal"],
            "after a fricative or stop": ["fricative", "stop"],
            "after a pause": ["pause"],
        }
        masks = {name: np.isin(preceding, manners) & (measures.sonorant_after > 0) for name, manners in groups.items()}
        masks["before no sonorant"] = measures.sonorant_after == 0
        rows: Rows = [["the rules", "stops", "voicing", "place", "all six"]]
        return rows + [[name, *_score_stops(stops, predictions, mask & released)] for name, mask in masks.items()]

    def tabulate_speed(self) -> Rows:
        """Tabulate the speed of the auditory front end."""
        signals = [at_level(utterance.read_audio().samples) for utterance in read_corpus(self._timit)]
        cochleagram(signals[0])
        start_time = time.process_time()
        duration = sum(len(cochleagram(samples).rate) for samples in signals) * 0.002
        speed = round(duration / (time.process_time() - start_time))
        return [["on one core", "x real time"], ["the auditory front end, with all its outputs", speed]]

    def tabulate_phonemes(self) -> Rows:
        """Tabulate phoneme classification accuracy in Arabic and English digits."""
        arabic = self._load_or_train("arabic", ["train-arabic"], language="ar", scorers=["large"])
        english = Model.load()
        an4, numbers_fst = read_corpus(self._data / "train-an4.tsv"), english.language.get_fst("numbers")
        an4_numbers = [utterance for utterance in an4 if numbers_fst.accepts(utterance.text.split())]
        rows: Rows = [["digits in", "classifier", "segments", "phonemes", "mean of phonemes", "all segments"]]
        rows.append(["Tamazight", "*paper*", "", 16, 74, ""])
        for name, model, train_set, test_set in (
            ("Arabic", arabic, self._data / "train-arabic.tsv", "dev-arabic.tsv"),
            ("English", english, an4_numbers, "dev-native.tsv"),
        ):
            matrices = classify_phonemes(Segmenter(model, "gmm"), train_set, self._data / test_set, ["large"])
            rows += [
                [name, f"`{key}`", len(matrix.segments), len(matrix.totals), f"{matrix.mean_rate:.1f}", matrix.rate]
                for key, matrix in matrices.items()
            ]
        return rows

    def tabulate_agreement(self) -> Rows:
        """Tabulate the agreement of the HMM and the TRAP classifier on the HMM's segments."""
        paper = {
            "hmm_right": 58.9,
            "trap_right": 59.3,
            "both_right": 47.5,
            "either_right": 70.7,
            "same_error": 11.9,
            "both_wrong": 29.3,
        }
        report = reclassify(Segmenter(), read_corpus(self._data / "train-read.tsv")[::24], self._timit)
        rows: Rows = [[f"of the HMM's {report['segments']} segments", "paper", "here"]]
        for name, rate in report["agreement"].items():
            rows.append([name.replace("_", " "), paper.get(name, "only planned"), rate])
        rows += [[f"phone error: {name}", "", rate] for name, rate in report["phone_error"].items()]
        winners = [phoneme["winner"] for phoneme in report["phonemes"].values()]
        return [*rows, ["phonemes won by the HMM, by TRAP", "", f"{winners.count('hmm')}, {winners.count('trap')}"]]

    def tabulate_merger(self) -> Rows:
        """Tabulate the accuracy of the HMM and TRAP merger, in two-fold cross-validation by speaker."""
        utterances = read_corpus(self._timit)
        speakers = sorted({utterance.speaker for utterance in utterances})[:5]
        folds = [
            [utterance for utterance in utterances if utterance.speaker in speakers],
            [utterance for utterance in utterances if utterance.speaker not in speakers],
        ]
        rows: Rows = [["tested on", "HMM", "TRAP", "merged"]]
        for name, (test_set, train_set) in (("five speakers", folds), ("the other five", folds[::-1])):
            rates = reclassify(Segmenter(), train_set, test_set)["agreement"]
            rows.append([name, *(rates[f"{system}_right"] for system in ("hmm", "trap", "merged"))])
        return rows

    def tabulate_phone_error(self) -> Rows:
        """Tabulate each scorer's phone error rate on TIMIT."""
        rows: Rows = [["scorer", "phones and pauses", "error", "without the pauses"]]
        rows.append(["*Brno's later system, trained on TIMIT*", 45410, 24.2, ""])
        for scorer in Model.load().scorer_kinds:
            report = recognize_phones(Segmenter(), self._timit, scorer)
            rows.append([f"`{scorer}`", report["phones"], report["phone_error"], report["phone_error_without_pauses"]])
        return rows

    def tabulate_operators(self) -> Rows:
        """Tabulate the accuracy of each TRAP operator, by manner of articulation."""
        train_sets = ["train-an4", "train-read", "train-learners", "train-noise"]
        model = self._load_or_train("operators", train_sets, base="en", scorers=[f"{name}=5" for name in OPERATORS])
        matrices = compare_operators(Segmenter(model), self._timit)
        by_manner = {name: matrices[name].split_by_manner() | {"all": matrices[name]} for name in OPERATORS}
        rows: Rows = [["class", "segments", *(f"`{name}`" for name in OPERATORS)]]
        for manner, matrix in by_manner["trap-g1"].items():
            rows.append([manner, len(matrix.segments), *(by_manner[name][manner].rate for name in OPERATORS)])
        return rows

    def tabulate_weak(self) -> Rows:
        """Tabulate the word accuracy of weak recognizers and of their merger."""
        paper = {"one Gaussian": "96, 70", "two Gaussians": "99, 83", "merged with output probability": "98, 82"}
        systems = compare_weak_recognizers(
            [self._data / "train-an4.tsv", self._data / "train-noise.tsv"],
            [self._data / f"dev-{name}.tsv" for name in DEV_SETS[:2]],
        )
        rows: Rows = [["word accuracy", "paper: clean, noisy", "dev-native", "dev-noisy"]]
        for name, evaluations in systems.items():
            rows.append([name, paper.get(name, ""), *map(_estimate_word_accuracy, evaluations)])
        return rows

    def tabulate_features(self) -> Rows:
        """Tabulate a GMM's word accuracy with each front end."""
        rows: Rows = [["word accuracy", "dev-native", "dev-noisy"]]
        for name in FRONT_ENDS:
            model = self._load_or_train(name, ["train-an4"], features=name, scorers=["gmm"])
            rows.append([f"`{name}`", *map(_estimate_word_accuracy, self._evaluate_sets(DEV_SETS[:2], model=model))])
        return rows

    def tabulate_timing(self) -> Rows:
        """Tabulate how well a linear regression on each feature type recovers the time of a burst in a trajectory."""
        rng, frames = np.random.default_rng(0), np.arange(-TRAJECTORY_CONTEXT_FRAMES, TRAJECTORY_CONTEXT_FRAMES + 1)
        times = rng.uniform(-9, 9, 2000)
        bursts = np.exp(-0.5 * ((frames - times[:, None]) / 1.5) ** 2)
        trajectories = 0.1 + bursts + rng.uniform(0, 0.05, bursts.shape)
        rows: Rows = [["model of 2,000 trajectories", "error in the burst's time, ms", "greatest change when reversed"]]
        for name, compute_cepstra in (("trajectories", compute_trajectory_cepstra), ("fdlp", compute_envelope_cepstra)):
            cepstra = compute_cepstra(trajectories)
            features = np.column_stack([cepstra, np.ones(len(times))])
            errors = features[1000:] @ np.linalg.lstsq(features[:1000], times[:1000])[0] - times[1000:]
            reversal_change = np.abs(cepstra - compute_cepstra(trajectories[:, ::-1])).max()
            rows.append([f"`{name}`", f"{10 * errors.std():.0f}", f"{reversal_change:.2f}"])
        return [*rows, ["a guess", f"{10 * times.std():.0f}", ""]]

    def tabulate_rescoring(self) -> Rows:
        """Tabulate the digit error rate with and without rescoring by the stop classifier."""
        rows: Rows = [["digit error", *DEV_SETS, "mean", "seconds"]]
        for scorer in (
            name + suffix for name in (Model.load().default_scorer_name, "gmm") for suffix in ("", ",stops")
        ):
            start_time = time.process_time()
            errors = [evaluation.digit_error for evaluation in self._evaluate_sets(DEV_SETS, scorer=scorer)]
            rows.append([f"`{scorer}`", *errors, f"{np.mean(errors):.2f}", round(time.process_time() - start_time)])
        return rows

    def _segment_timit(self, segmenter: Segmenter) -> list[SegmentedUtterance]:
        return segmenter.map_segmented(self._timit, lambda recording: recording)

    def _evaluate_sets(self, names: Iterable[str], **options: object) -> list[Evaluation]:
        recognizer = Recognizer(reject=False, **options)
        return [evaluate(self._data / f"dev-{name}.tsv", recognizer) for name in names]

    def _load_or_train(self, name: str, train_sets: Iterable[str], **options: object) -> Model:
        if not (self._work / name).exists():
            train([self._data / f"{train_set}.tsv" for train_set in train_sets], self._work / name, **options)
        return Model.load(self._work / name)


def _analyze_stops(recordings: Iterable[SegmentedUtterance], peak_source: str | None = None) -> list[Stop]:
    stops = []
    for recording in recordings:
        analyzer = StopAnalyzer(recording.score_cache.features, None)
        stops += analyzer.analyze_stops(recording.segments, recording.speaker, peak_source)
    return stops


def _cross_validate_rules(
    stops: Sequence[Stop], classify: Callable = RuleClassifier.classify, axis_count: int = len(AXES)
) -> np.ndarray:
    """Classify each stop with rules that were fitted without its speaker."""
    measures, labels = np.array([stop.measures for stop in stops]), np.array([stop.label for stop in stops])
    folds, predictions = assign_speaker_folds(stops), np.zeros(len(stops), int)
    for held_out in (folds == fold for fold in set(folds)):
        rules = RuleClassifier.fit(stack_measures(measures[~held_out]), labels[~held_out], axis_count)
        predictions[held_out] = classify(rules, stack_measures(measures[held_out]))
    return predictions


def _score_stops(stops: Sequence[Stop], predictions: np.ndarray, mask: np.ndarray) -> list[object]:
    """Return the number of stops that `mask` selects, and their voicing, place and overall accuracy."""
    report = compute_accuracy([stop for stop, selected in zip(stops, mask, strict=True) if selected], predictions[mask])
    return [report["stops"], *(Rate(report[key], report[f"{key}_interval"]) for key in ("voicing", "place", "overall"))]


def _estimate_word_accuracy(evaluation: Evaluation) -> Rate:
    word_errors = [score.word_errors for score in evaluation.scores]
    correct_counts = [(counts.total - counts.errors, counts.total) for counts in word_errors]
    return estimate_rate(correct_counts, [score.speaker for score in evaluation.scores])


def main() -> None:
    """Run the requested experiments, and replace their tables in docs/papers.md."""
    table_names = [name.removeprefix("tabulate_") for name in vars(Experiments) if name.startswith("tabulate_")]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("tables", nargs="*", default=table_names)
    arguments = parser.parse_args()
    for name in arguments.tables:
        header, *rows = getattr(Experiments(arguments.data, arguments.work), f"tabulate_{name}")()
        text = "".join("| " + " | ".join(map(str, row)) + " |\n" for row in (header, ["---"] * len(header), *rows))
        print(text, flush=True)
        before, marker, after = re.split(rf"(<!-- {name} -->\n)(?:\|.*\n)*", PAGE_PATH.read_text(encoding="utf-8"))
        PAGE_PATH.write_text(before + marker + text + after, encoding="utf-8")


if __name__ == "__main__":
    main()
