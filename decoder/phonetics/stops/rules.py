"""The decision rules of Ali et al., with additions. Their order is inferred, and their thresholds are fitted."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from decoder.phonetics.stops.measures import Measures, stack_measures
from decoder.phonetics.stops.regions import AXES, Regions
from decoder.phonetics.stops.thresholds import UNREACHABLE, Threshold, search_thresholds
from decoder.runtime.arrays import BoolArray, FloatArray, IntArray

VOICELESS, VOICED = range(2)
LABIAL, ALVEOLAR, VELAR = range(3)
VOICINGS = ("voiceless", "voiced")
PLACES = ("labial", "alveolar", "velar")


class DecisionRule(NamedTuple):
    """An entry of a decision list: the first rule whose `condition` is true for a stop assigns its `label`."""

    condition: BoolArray
    label: IntArray | BoolArray | int
    reason: str
    """A format string over `stop` (the measures), `limits` (the thresholds) and `region` (`Regions.explain`)."""


@dataclass(frozen=True, eq=False)
class RuleClassifier:
    """A stop classifier that consists of one decision list for voicing and one for place."""

    regions: Regions
    thresholds: dict[str, float]
    """A rule whose threshold is missing never fires. File format 1 has only some thresholds."""

    @classmethod
    def fit(cls, stops: Measures[FloatArray], labels: IntArray, axis_count: int = len(AXES)) -> RuleClassifier:
        """Fit the voicing thresholds, the regions on the first `axis_count` of `AXES`, and the place thresholds."""
        thresholds = search_thresholds(
            lambda limits: _apply_rules(_build_voicing_rules(stops, limits)) == labels // 3,
            _init_voicing_thresholds(stops),
        )
        regions, voiced = Regions.fit(stops, labels, axis_count), _apply_rules(_build_voicing_rules(stops, thresholds))
        scores = regions.compute_scores(stops, voiced)
        thresholds |= search_thresholds(
            lambda limits: _apply_rules(_build_place_rules(stops, limits, voiced, scores)) == labels % 3,
            _init_place_thresholds(stops),
        )
        return cls(regions, thresholds)

    def list_thresholds(self) -> list[tuple[str, float | None]]:
        """Return (name, value) pairs. The value is None if no measure can cross it, which makes its test constant."""
        return [(name, value if abs(value) < UNREACHABLE else None) for name, value in self.thresholds.items()]

    def classify(self, stops: Measures[FloatArray]) -> IntArray:
        """Return each stop's predicted index into `STOPS`."""
        voicing, place = self._build_rules(stops)
        return 3 * _apply_rules(voicing) + _apply_rules(place)

    def explain(self, stops: Sequence[Measures[float]]) -> list[tuple[str, str]]:
        """Return each stop's voicing and place as text, each with the rule that decided it."""
        voicing, place = self._build_rules(stack_measures(stops))
        regions = self.regions.explain(stack_measures(stops), _apply_rules(voicing))

        def format_reasons(rules: list[DecisionRule], names: Sequence[str]) -> list[str]:
            fired = np.argmax([rule.condition for rule in rules], axis=0)
            return [
                f"{names[label]}: " + rules[rule].reason.format(stop=stop, limits=self.thresholds, region=region)
                for stop, label, rule, region in zip(stops, _apply_rules(rules), fired, regions, strict=True)
            ]

        return list(zip(format_reasons(voicing, VOICINGS), format_reasons(place, PLACES), strict=True))

    def _build_rules(self, stops: Measures[FloatArray]) -> tuple[list[DecisionRule], list[DecisionRule]]:
        limits = defaultdict(lambda: np.nan, self.thresholds)
        voicing = _build_voicing_rules(stops, limits)
        voiced = _apply_rules(voicing)
        return voicing, _build_place_rules(stops, limits, voiced, self.regions.compute_scores(stops, voiced))


def _apply_rules(rules: list[DecisionRule]) -> IntArray:
    return np.select([rule.condition for rule in rules], [rule.label for rule in rules]).astype(int)


def _build_voicing_rules(stops: Measures[FloatArray], limits: Mapping[str, float]) -> list[DecisionRule]:
    def is_applicable(context: BoolArray | FloatArray, threshold: str) -> BoolArray:
        return (context > 0) & ~np.isnan(limits[threshold])

    clustered = is_applicable(stops.approximant_after, "aspiration_in_cluster")
    return [
        # VOT is undefined unless a sonorant follows.
        DecisionRule(
            is_applicable(stops.sonorant_after == 0, "voice_bar_final"),
            stops.voice_bar > limits["voice_bar_final"],
            "before no sonorant, a voice bar of {stop.voice_bar:.0f} dB against {limits[voice_bar_final]:.0f}",
        ),
        # A vowel's voicing extends into a short closure and resembles prevoicing. Approximants lengthen VOT.
        DecisionRule(
            clustered & (stops.vot_ms > limits["aspiration_in_cluster"]),
            VOICELESS,
            "aspirated: before an approximant, VOT of {stop.vot_ms:.0f} ms is above "
            "{limits[aspiration_in_cluster]:.0f}",
        ),
        DecisionRule(
            ~clustered & (stops.vot_ms > limits["aspiration"]),
            VOICELESS,
            "aspirated: VOT of {stop.vot_ms:.0f} ms is above {limits[aspiration]:.0f}",
        ),
        DecisionRule(
            stops.prevoicing > limits["prevoicing"],
            VOICED,
            "prevoiced: {stop.prevoicing:.0f} dB is above {limits[prevoicing]:.0f}",
        ),
        DecisionRule(
            stops.voice_bar > limits["voice_bar"],
            VOICED,
            "voice lasts into the closure: {stop.voice_bar:.0f} dB is above {limits[voice_bar]:.0f}",
        ),
        DecisionRule(stops.released == 0, VOICELESS, "unreleased and not prevoiced"),
        # After a pause, English voiced stops have no voice bar. After an obstruent, voiceless ones have no aspiration.
        DecisionRule(
            (stops.pause_before > 0) & (stops.vot_ms < limits["vot_after_pause"]), VOICED, "unaspirated after a pause"
        ),
        DecisionRule(
            is_applicable(stops.obstruent_before, "closure_after_obstruent"),
            stops.closure_ms > limits["closure_after_obstruent"],
            "after an obstruent, a closure of {stop.closure_ms:.0f} ms against {limits[closure_after_obstruent]:.0f}",
        ),
        DecisionRule(
            stops.closure_ms < limits["closure"],
            stops.vot_ms < limits["vot_short_closure"],
            "after a short closure, VOT of {stop.vot_ms:.0f} ms against {limits[vot_short_closure]:.0f}",
        ),
        DecisionRule(
            stops.closure_ms >= limits["closure"],
            stops.vot_ms < limits["vot_long_closure"],
            "after a long closure, VOT of {stop.vot_ms:.0f} ms against {limits[vot_long_closure]:.0f}",
        ),
    ]


def _init_voicing_thresholds(stops: Measures[FloatArray]) -> dict[str, Threshold]:
    """Start at round values for English. The bounds keep `UNREACHABLE` out of the explanations."""
    return {
        "vot_short_closure": Threshold(stops.vot_ms, 12, 0, 500),
        "vot_long_closure": Threshold(stops.vot_ms, 12, 0, 500),
        "closure": Threshold(stops.closure_ms, 60),
        "aspiration": Threshold(stops.vot_ms, 35, minimum=0),
        "aspiration_in_cluster": Threshold(stops.vot_ms, 50, minimum=0),
        "voice_bar_final": Threshold(stops.voice_bar, -25, -100, 50),
        "voice_bar": Threshold(stops.voice_bar, -25, minimum=-100),
        "prevoicing": Threshold(stops.prevoicing, -20, minimum=-100),
        "vot_after_pause": Threshold(stops.vot_ms, UNREACHABLE),
        "closure_after_obstruent": Threshold(stops.closure_ms, 70, 0, 500),
    }


def _build_place_rules(
    stops: Measures[FloatArray], limits: Mapping[str, float], voiced: IntArray, scores: FloatArray
) -> list[DecisionRule]:
    released, sonorant_after = stops.released > 0, stops.sonorant_after > 0
    may_flap = sonorant_after & (stops.gap_before > 0)  # There is a gap only after a vowel or approximant.
    not_labial = np.minimum(stops.f2_before, stops.f2_after) < limits["f2_fall"]
    flat = stops.mnss < np.where(voiced, limits["mnss_voiced"], limits["mnss_voiceless"])
    excluded = np.column_stack(
        [not_labial, released & (stops.drhf > limits["drhf"]), released & (stops.linp < limits["linp_low"])]
    )
    excluded[excluded.all(axis=1), ALVEOLAR:] = False
    best, fallback = scores.argmax(axis=1), np.where(excluded, -np.inf, scores).argmax(axis=1)
    return [
        DecisionRule(may_flap & (stops.closure_ms + stops.vot_ms < limits["flap"]), ALVEOLAR, "as short as a flap"),
        DecisionRule(
            np.maximum(stops.spread_before, stops.spread_after) > limits["pinch"], VELAR, "velar pinch of F2 and F3"
        ),
        DecisionRule(
            np.maximum(stops.f2_before, stops.f2_after) > limits["f2_rise"], LABIAL, "F2 rises away from the stop"
        ),
        DecisionRule(
            released & flat & sonorant_after & ~not_labial, LABIAL, "flat, weak burst: MNSS is {stop.mnss:.2f}"
        ),
        DecisionRule(
            released & (stops.linp > limits["linp_high"]),
            VELAR,
            "prominent peak: LINP of {stop.linp:.2f} is above {limits[linp_high]:.2f}",
        ),
        DecisionRule(fallback == best, best, "{region}"),
        DecisionRule(best == LABIAL, fallback, "the next region, since F2 falls away from the stop"),
        DecisionRule(
            best == ALVEOLAR, fallback, "the next region, since DRHF of {stop.drhf:.2f} is too high for an alveolar"
        ),
        DecisionRule(best == VELAR, fallback, "the next region, since LINP of {stop.linp:.2f} is too low for a velar"),
    ]


def _init_place_thresholds(stops: Measures[FloatArray]) -> dict[str, Threshold]:
    """Start where no rule fires. The bounds preserve the signs that the paper gives to the transitions."""
    return {
        "flap": Threshold(stops.closure_ms + stops.vot_ms, -UNREACHABLE),
        "mnss_voiceless": Threshold(stops.mnss, -UNREACHABLE),
        "mnss_voiced": Threshold(stops.mnss, -UNREACHABLE),
        "linp_high": Threshold(stops.linp, UNREACHABLE, minimum=0),
        "linp_low": Threshold(stops.linp, -UNREACHABLE),
        "drhf": Threshold(stops.drhf, UNREACHABLE),
        "f2_rise": Threshold(np.maximum(stops.f2_before, stops.f2_after), UNREACHABLE, minimum=0),
        "f2_fall": Threshold(np.minimum(stops.f2_before, stops.f2_after), -UNREACHABLE, maximum=0),
        "pinch": Threshold(np.maximum(stops.spread_before, stops.spread_after), UNREACHABLE, minimum=0),
    }
