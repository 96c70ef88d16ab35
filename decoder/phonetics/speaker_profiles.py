"""Speaker profiles: mean phone durations and systematic phone substitutions."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import kaldialign
import numpy as np

from decoder.phonetics.recognition import PhoneRecognizer, fold_phones
from decoder.phonetics.segments import Corpus, Segment, SegmentedUtterance, Segmenter
from decoder.phonetics.symbols import PAUSE, fold_phone

DELETION = "-"
"""The gap symbol of a phone alignment."""
_MIN_SUBSTITUTION_COUNT = 3
_MIN_SUBSTITUTION_RATE = 0.2
_SIGNIFICANCE_LEVEL = 0.01

type _PhonePair = tuple[str, str]
"""An expected phone and the phone that was observed for it."""


class SystematicSubstitution(NamedTuple):
    """A speaker's realization of `expected` as `heard`, in `times` out `of` its occurrences. Fields are JSON keys."""

    expected: str
    heard: str
    times: int
    of: int
    others_percent: float | None
    """The other speakers' rate of this substitution; None if `expected` does not occur in their speech."""


def build_speaker_profiles(
    segmenter: Segmenter, corpus: Corpus, scorer: str | None = None
) -> dict[str, dict[str, Any]]:
    """Return each speaker's phone durations and systematic substitutions.

    The transcript's canonical phones are compared with the labels, or with free phone recognition if there are no
    labels. Without a transcript, the labels are compared with free phone recognition.
    """
    recognizer = PhoneRecognizer(segmenter.model, scorer or segmenter.model.alignment_scorer_name)

    def align_phones(recording: SegmentedUtterance) -> tuple[str, list[Segment], list[_PhonePair]]:
        text, segments = recording.utterance.text, recording.segments
        observed = segments if text and not recording.aligned else recognizer.recognize(recording.score_cache)
        if text:
            expected = list(map(fold_phone, segmenter.get_canonical_phones(text)))
        else:
            expected = fold_phones(segments, pauses=False)
        pairs = kaldialign.align(expected, fold_phones(observed, pauses=False), DELETION)
        return recording.speaker, segments, [pair for pair in pairs if pair[0] != DELETION]

    durations: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    pair_counts: dict[str, Counter[_PhonePair]] = defaultdict(Counter)
    for speaker, segments, pairs in segmenter.map_segmented(corpus, align_phones):
        pair_counts[speaker].update(pairs)
        for phone, start, end, _ in segments:
            if phone != PAUSE:
                durations[speaker][phone].append(end - start)
    total = sum(pair_counts.values(), Counter[_PhonePair]())
    return {
        speaker: {
            "durations": {phone: _summarize_durations(values) for phone, values in sorted(durations[speaker].items())},
            "substitutions": [item._asdict() for item in find_systematic_substitutions(counts, total - counts)],
        }
        for speaker, counts in sorted(pair_counts.items())
    }


def find_systematic_substitutions(
    speaker_counts: Counter[_PhonePair], other_counts: Counter[_PhonePair]
) -> list[SystematicSubstitution]:
    """Return the speaker's frequent substitutions that are, by Fisher's exact test, more frequent than for others.

    The test discounts the recognizer's errors, which affect all speakers.
    """
    from scipy.stats import hypergeom

    substitutions = []
    for (expected, observed), count in speaker_counts.most_common():
        if expected == observed or count < _MIN_SUBSTITUTION_COUNT:
            continue
        total = sum(n for (phone, _), n in speaker_counts.items() if phone == expected)
        other_total = sum(n for (phone, _), n in other_counts.items() if phone == expected)
        other_count = other_counts[expected, observed]
        p_value = hypergeom.sf(count - 1, total + other_total, count + other_count, total) if other_total else 0.0
        if p_value < _SIGNIFICANCE_LEVEL and count >= _MIN_SUBSTITUTION_RATE * total:
            other_percent = round(100 * other_count / other_total, 1) if other_total else None
            substitutions.append(SystematicSubstitution(expected, observed, count, total, other_percent))
    return substitutions


def _summarize_durations(seconds: Sequence[float]) -> dict[str, float]:
    return {"segments": len(seconds), "mean_ms": round(1000 * float(np.mean(seconds)), 1)}
