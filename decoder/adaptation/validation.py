"""Digit error rates before and after a changeset, on speech that it was not estimated from."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from corpora import Utterance, read_corpus
from decoder.adaptation.aligned_utterances import AlignedUtterance
from decoder.adaptation.changeset import select_speakers
from decoder.adaptation.config import AdaptationConfig
from decoder.evaluation.scoring import ErrorCounts, compute_percent, estimate_rate, score_utterance
from decoder.recognition.demo import DEMO_MANIFEST
from decoder.recognition.pipeline import extract_segment_features, recognize_segments
from decoder.recognition.recognizer import Recognizer
from decoder.recognition.scores import ScoreCache
from decoder.runtime.errors import USER_ERRORS
from decoder.runtime.parallel import map_in_order
from lexicon import LexiconChangeset

type _Trial = tuple[Utterance, Sequence[ScoreCache]]
"""An utterance with the score cache of each of its segments."""
type _Comparison = tuple[str | None, ErrorCounts, ErrorCounts]
"""An utterance's speaker, and its digit errors before and after a changeset."""


class ErrorRateCheck(NamedTuple):
    """The digit error rate of a test set, in percent, before and after a changeset."""

    name: str
    size: int
    """The number of reference digits."""
    before: float | None
    after: float | None
    interval: tuple[float, float] | None
    """The 95% bootstrap interval of the change, in percentage points; None if there is too little speech. Speakers are
    resampled, or recordings if there are few speakers."""

    @property
    def verdict(self) -> Literal["better", "worse", "within the noise", "too little to tell"]:
        """The direction of the change, if `interval` excludes zero."""
        if self.interval is None:
            return "too little to tell"
        if self.interval[1] < 0:
            return "better"
        return "worse" if self.interval[0] > 0 else "within the noise"

    @property
    def increase(self) -> float:
        """The increase of the error rate, in percentage points."""
        return (self.after or 0.0) - (self.before or 0.0)


type _Checks = list[ErrorRateCheck]


@dataclass
class ChangesetValidator:
    """A comparer of digit error rates. Each `check_*` method returns one check, or none if there are no digits."""

    baseline: Recognizer
    """The recognizer without the changeset, and with rejection disabled."""
    jobs: int
    config: AdaptationConfig

    def check_held_out(self, samples: Sequence[AlignedUtterance], changeset: LexiconChangeset) -> _Checks:
        """Test on held-out utterances of the adapted speakers."""
        return self._summarize("held-out digits", self._compare(self._select_trials(samples), changeset))

    def check_other_speakers(self, samples: list[AlignedUtterance], changeset: LexiconChangeset) -> _Checks:
        """Test each half of the speakers as unknown members of their groups, with the other half's updates."""
        speakers = sorted({sample.utterance.speaker for sample in samples if sample.utterance.speaker})
        comparisons = []
        for half in (set(speakers[::2]), set(speakers[1::2])) if len(speakers) > 1 else ():
            trials = self._select_trials([sample for sample in samples if sample.utterance.speaker in half])
            comparisons += self._compare(trials, select_speakers(changeset, {*speakers, None} - half), anonymous=True)
        return self._summarize("other speakers' digits", comparisons)

    def check_clean_prompts(self, changeset: LexiconChangeset) -> _Checks:
        """Test on the English demo clips that the baseline gets right, which represent speakers without a group."""
        if self.baseline.snapshot.model.language.code != "en":
            return []
        utterances = [replace(utterance, speaker=None, group=None) for utterance in read_corpus(DEMO_MANIFEST)]
        validator = replace(self, baseline=self.baseline.with_options(grammar=None))
        comparisons = validator._compare(self._load_trials(utterances, []), changeset)
        return self._summarize("clean prompts' digits", [item for item in comparisons if not item[1].errors])

    def check_test_set(
        self, name: str, utterances: Iterable[Utterance], changeset: LexiconChangeset, skipped: list[str]
    ) -> _Checks:
        """Test on `utterances`, appending a message to `skipped` for each one that cannot be read."""
        return self._summarize(f"digits of {name}", self._compare(self._load_trials(utterances, skipped), changeset))

    def _load_trials(self, utterances: Iterable[Utterance], skipped: list[str]) -> Iterator[_Trial]:
        for utterance in utterances:
            try:
                get_scorer = self.baseline.build_context(utterance).get_scorer
                yield utterance, list(extract_segment_features(utterance, get_scorer))
            except USER_ERRORS as error:
                skipped.append(str(error))

    def _compare(
        self, trials: Iterable[_Trial], changeset: LexiconChangeset, *, anonymous: bool = False
    ) -> list[_Comparison]:
        """Decode each trial that has reference digits twice. If `anonymous`, its speaker is hidden from the decoder."""
        updated = self.baseline.with_options(lexicon=self.baseline.snapshot.with_trial(changeset))

        def count_errors(recognizer: Recognizer, utterance: Utterance, caches: Sequence[ScoreCache]) -> ErrorCounts:
            context = recognizer.build_context(replace(utterance, speaker=None) if anonymous else utterance)
            result = recognize_segments([cache.with_scorers(context.get_scorer) for cache in caches], context).result
            return score_utterance(utterance, result, context.grammar).digit_errors

        def compare_trial(trial: _Trial) -> _Comparison:
            return trial[0].speaker, count_errors(self.baseline, *trial), count_errors(updated, *trial)

        return [comparison for comparison in map_in_order(compare_trial, trials, self.jobs) if comparison[1].total]

    def _select_trials(self, samples: Sequence[AlignedUtterance]) -> list[_Trial]:
        numeric = [sample for sample in samples if sample.is_numeric and sample.utterance.text]
        step = 1 + len(numeric) // self.config.max_check_recordings
        return [(sample.utterance, [sample.score_cache]) for sample in numeric[::step]]

    def _summarize(self, name: str, comparisons: Sequence[_Comparison]) -> _Checks:
        if not comparisons:
            return []
        speakers, before, after = zip(*comparisons, strict=True)
        size, interval = sum(counts.total for counts in before), None
        if size >= self.config.min_check_digits and len(comparisons) >= self.config.min_check_recordings:
            units = speakers if len(set(speakers)) >= self.config.min_bootstrap_speakers else range(len(comparisons))
            changes = [(new.errors - old.errors, old.total) for old, new in zip(before, after, strict=True)]
            interval = estimate_rate(changes, list(map(str, units))).interval
        return [ErrorRateCheck(name, size, compute_percent(before), compute_percent(after), interval)]
