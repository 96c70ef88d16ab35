"""`stops evaluate`: the accuracy of each classifier, and model selection by cross-validation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from decoder.evaluation.scoring import estimate_accuracy
from decoder.phonetics.stops.classifiers import StopClassifiers
from decoder.phonetics.stops.tokens import Stop
from decoder.phonetics.symbols import STOPS
from decoder.runtime.arrays import IntArray
from decoder.runtime.errors import DecoderError

_FOLD_COUNT = 5


def evaluate_stops(train: Sequence[Stop], test: Sequence[Stop]) -> dict[str, Any]:
    """Fit classifiers on `train` and report their accuracy on `test`.

    As in the paper, accuracy is over stops with a labeled release. Closures without one are reported separately.

    Returns:
        The report of the classifier that cross-validates best on `train`, with all reports under "classifiers".

    Raises:
        DecoderError: `test` has no released stop, or `train` is too small.
    """
    released = [stop for stop in test if not stop.closure_only]
    if not released:
        raise DecoderError("the test recordings hold no stop")
    classifiers = StopClassifiers.fit(train)
    indices = [index for index, stop in enumerate(train) if not stop.closure_only] or list(range(len(train)))
    cv_accuracy = {
        name: compute_accuracy([train[index] for index in indices], predictions[indices])["overall"]
        for name, predictions in cross_validate(train).items()
    }
    reports = {
        name: compute_accuracy(released, predictions) | {"cross_validation": cv_accuracy[name]}
        for name, predictions in _classify_with_shipped(classifiers, released).items()
    }
    if closures := [stop for stop in test if stop.closure_only]:
        for name, predictions in _classify_with_shipped(classifiers, closures).items():
            reports[name]["closures_only"] = compute_accuracy(closures, predictions)
    # Ties go to the later classifier, which uses more information.
    best = max(reversed(cv_accuracy), key=cv_accuracy.__getitem__)
    shared = sorted({stop.speaker for stop in train} & {stop.speaker for stop in test})
    return reports[best] | {"best": best, "train_stops": len(train), "shared_speakers": shared, "classifiers": reports}


def cross_validate(stops: Sequence[Stop]) -> dict[str, IntArray]:
    """Return each classifier's prediction for each stop, from a fit that excludes the stop's fold."""
    folds = assign_speaker_folds(stops)
    predictions: dict[str, IntArray] = {}
    for fold in np.unique(folds):
        classifiers = StopClassifiers.fit([stops[index] for index in np.flatnonzero(folds != fold).tolist()])
        held_out = [stops[index] for index in np.flatnonzero(folds == fold).tolist()]
        for name, fold_predictions in _classify_with_shipped(classifiers, held_out).items():
            predictions.setdefault(name, np.zeros(len(stops), int))[folds == fold] = fold_predictions
    return predictions


def assign_speaker_folds(stops: Sequence[Stop]) -> IntArray:
    """Return the fold index of each stop: by speaker, or round-robin if there is only one speaker."""
    speakers = np.unique([stop.speaker for stop in stops], return_inverse=True)[1]
    return (speakers if speakers.any() else np.arange(len(stops))) % _FOLD_COUNT


def compute_accuracy(stops: Sequence[Stop], predictions: IntArray) -> dict[str, Any]:
    """Return voicing, place and overall accuracy in percent, with confidence intervals and a confusion matrix."""
    labels, speakers = np.array([stop.label for stop in stops]), [stop.speaker for stop in stops]
    report: dict[str, Any] = {"stops": len(stops)}
    correct_masks = {
        "voicing": predictions // 3 == labels // 3,
        "place": predictions % 3 == labels % 3,
        "overall": predictions == labels,
    }
    for name, is_correct in correct_masks.items():
        rate = estimate_accuracy(is_correct, speakers)
        report |= {name: rate.percent, f"{name}_interval": rate.interval}
    counts = np.bincount(labels * len(STOPS) + predictions, minlength=len(STOPS) ** 2).reshape(len(STOPS), -1).tolist()
    confusion = {reference: dict(zip(STOPS, row, strict=True)) for reference, row in zip(STOPS, counts, strict=True)}
    return report | {"confusion": confusion}


def _classify_with_shipped(classifiers: StopClassifiers, stops: Sequence[Stop]) -> dict[str, IntArray]:
    return classifiers.classify(stops) | {"shipped": StopClassifiers.load().classify(stops)["joined"]}
