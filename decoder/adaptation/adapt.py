"""`adapt`: estimate updates from new speakers, validate them on held-out speech, and store them as one run."""

import os
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from pathlib import Path

from corpora import Utterance, read_corpus
from decoder.adaptation.aligned_utterances import AlignedUtterance, StatisticsCollector, group_by_speaker, mark_held_out
from decoder.adaptation.changeset import ProbabilityShift, UpdateEstimator, make_speaker_specific
from decoder.adaptation.config import DEFAULT_CONFIG, AdaptationConfig
from decoder.adaptation.learning_run import LearningRun
from decoder.adaptation.validation import ChangesetValidator, ErrorRateCheck
from decoder.model.model import Model
from decoder.recognition.lexicon_snapshot import LexiconSnapshot
from decoder.recognition.recognizer import Recognizer
from decoder.recognition.scorers import Scorers
from decoder.runtime import defaults
from decoder.runtime.errors import DecoderError
from decoder.runtime.parallel import map_in_order
from decoder.runtime.progress import Progress, no_progress
from decoder.search.alignment import TranscriptMismatchError
from lexicon import LexiconChangeset, Variant
from lexicon.database import LexiconStore, retry_on_conflict
from lexicon.entries import USED_FOR_COUNTS
from lexicon.rewriting import read_rewrite_rules

_MIN_REPORTED_SHIFT = 0.1
"""The smallest increase of a variant's probability that the report lists."""

type _Outcome = AlignedUtterance | Exception | None


@dataclass
class AdaptationReport(LearningRun):
    """The result of `adapt`."""

    new_variants: list[Variant] = field(default_factory=list)
    shifts: list[ProbabilityShift] = field(default_factory=list)
    """The variants whose probability increased most, in descending order of the increase."""
    checks: list[ErrorRateCheck] = field(default_factory=list)
    refusal: str | None = None
    """The reason why nothing was stored, if the run was rejected."""
    shared: bool = True
    """False if other speakers' error rate would have risen, so each speaker's updates apply only to that speaker."""


def adapt(
    manifest: str | os.PathLike[str] | Sequence[Utterance],
    lexicon: str | os.PathLike[str],
    *,
    model: Model | str | os.PathLike[str] = defaults.MODEL,
    scorer: str | None = None,
    grammar: str | None = None,
    speaker: str | None = None,
    group: str | None = None,
    variants: bool = True,
    discover: bool = True,
    acoustic: bool = True,
    rewrites: str | os.PathLike[str] | None = None,
    tests: Sequence[str | os.PathLike[str]] = (),
    jobs: int = 1,
    executor: Executor | None = None,
    progress: Progress = no_progress,
    config: AdaptationConfig = DEFAULT_CONFIG,
) -> AdaptationReport:
    """Adapt a lexicon database to the speakers of a corpus.

    Args:
        manifest: A manifest, a directory of audio files, or utterances. Transcripts are optional.
        lexicon: The database's path or URL. A new database is initialized with the model's lexicon.
        model: The model, or its name or directory.
        scorer: The scorer to adapt; by default the one that recognition uses.
        grammar: Overrides the grammar of every utterance.
        speaker: Overrides the speaker of every utterance.
        group: Overrides the group of every utterance.
        variants: Whether to update the variant and pause counts.
        discover: Whether to add variants that the lexicon lacks. Requires `variants`.
        acoustic: Whether to fit an affine adaptation of the scorers to each speaker.
        rewrites: A file of rewrite rules that propose variants, replacing the language's.
        tests: Manifests on which to also measure the digit error rate before and after.
        jobs: The number of parallel workers.
        executor: Runs the scoring and alignment, which dominate the run time.
        progress: Wraps each long iteration to display its progress.
        config: The thresholds and priors.

    Raises:
        DecoderError: If `variants` and `acoustic` are both false, or `scorer` is unknown.
    """
    if not (variants or acoustic):
        raise DecoderError("there is nothing to learn: `variants` and `acoustic` are both disabled")

    def override(utt: Utterance) -> Utterance:
        return replace(utt, speaker=speaker or utt.speaker, group=group or utt.group, grammar=grammar or utt.grammar)

    utterances = list(map(override, read_corpus(manifest) if isinstance(manifest, str | os.PathLike) else manifest))
    test_sets = {Path(path).stem: list(map(override, read_corpus(path, need_text=True))) for path in tests}
    model = Model.load(model)
    numerals, rules_path = model.language.numerals.words, Path(rewrites) if rewrites else model.language.rewrites_path
    rules = read_rewrite_rules(rules_path, model.language.phones) if rules_path else []
    Scorers.from_spec(model, scorer)  # Rejects an unknown scorer before a database is created.

    def run_adaptation(store: LexiconStore) -> AdaptationReport:
        snapshot = LexiconSnapshot(model, store.load_for_speaker(numerals), store, quiet=True)
        baseline = Recognizer(model=model, scorer=scorer, grammar=grammar, lexicon=snapshot, reject=False)
        uses = frozenset(map(model.get_fingerprint, baseline.scorers.names) if acoustic else ())
        collector = StatisticsCollector(baseline, uses | {USED_FOR_COUNTS} if variants else uses, config)
        estimator = UpdateEstimator(collector, snapshot, jobs, progress)
        validator = ChangesetValidator(baseline, jobs, config)
        attempts = map_in_order(collector.try_align, utterances, jobs, executor)
        outcomes = list(progress(attempts, "Aligning", len(utterances)))
        if acoustic and not _summarize_outcomes(outcomes)[1].refusal:
            outcomes = _retry_mismatches(utterances, outcomes, estimator)
        samples, report = _summarize_outcomes(outcomes)
        if report.refusal or not samples:
            return report
        mark_held_out(samples, config.held_out_interval)
        if variants and discover:
            removed = store.get_removed_variants(numerals)
            estimator.discover_variants([sample for sample in samples if not sample.held_out], rules, removed)
        changeset = _build_validated_changeset(samples, estimator, validator, report)
        for name, test in test_sets.items():
            report.checks += validator.check_test_set(name, progress(test, name, len(test)), changeset, report.skipped)
        if not report.refusal:
            shifts = [shift for key in group_by_speaker(samples) for shift in estimator.compute_shifts(changeset, key)]
            report.shifts = [shift for shift in shifts if shift.after - shift.before >= _MIN_REPORTED_SHIFT]
            report.shifts.sort(key=lambda shift: shift.before - shift.after)
            report.run, report.new_variants = store.apply(changeset), list(changeset.added)
        return report

    with model.open_lexicon(lexicon, create=True) as store:
        return retry_on_conflict(lambda: run_adaptation(store), config.max_attempts)


def _retry_mismatches(corpus: list[Utterance], outcomes: list[_Outcome], estimator: UpdateEstimator) -> list[_Outcome]:
    """Realign the mismatched utterances with scorers that are adapted on the same speakers' matching words.

    This recovers a speaker's most atypical words, while wrongly transcribed words still mismatch.
    """
    mismatched = {index for index, item in enumerate(outcomes) if isinstance(item, TranscriptMismatchError)}
    mismatched |= {i for i, item in enumerate(outcomes) if isinstance(item, AlignedUtterance) and item.mismatch_count}
    retries = {index: corpus[index] for index in sorted(mismatched)}
    speakers = {utterance.speaker for utterance in retries.values()}
    if not (samples := [sample for sample in _summarize_outcomes(outcomes)[0] if sample.utterance.speaker in speakers]):
        return outcomes
    trial = estimator.snapshot.with_trial(estimator.build_changeset(samples, ""))
    collector = replace(estimator.collector, recognizer=estimator.collector.recognizer.with_options(lexicon=trial))
    retried = zip(retries, map_in_order(collector.try_align, retries.values(), estimator.jobs), strict=True)
    recovered = {index: outcome for index, outcome in retried if isinstance(outcome, AlignedUtterance)}
    return [recovered.get(index, outcome) for index, outcome in enumerate(outcomes)]


def _summarize_outcomes(outcomes: Sequence[_Outcome]) -> tuple[list[AlignedUtterance], AdaptationReport]:
    """Return the aligned utterances without duplicates, and a report that rejects the run if most mismatched."""
    errors = [outcome for outcome in outcomes if isinstance(outcome, Exception)]
    by_fingerprint: dict[str, AlignedUtterance] = {}
    for outcome in outcomes:
        if isinstance(outcome, AlignedUtterance):
            by_fingerprint.setdefault(outcome.fingerprint, outcome)
    samples, valid_count = list(by_fingerprint.values()), len(outcomes) - len(errors)
    seconds = sum(sample.score_cache.features.duration for sample in samples)
    duplicate_count = valid_count - sum(USED_FOR_COUNTS not in sample.uses for sample in samples)
    speaker_count = len(group_by_speaker(samples))
    report = AdaptationReport(None, len(samples), seconds, speaker_count, duplicate_count, list(map(str, errors)))
    if (mismatch_count := sum(isinstance(error, TranscriptMismatchError) for error in errors)) > valid_count:
        reason = f"{mismatch_count} of {mismatch_count + valid_count} recordings do not sound like their transcripts"
        report.refusal = f"{reason}, so the others are unreliable; check that the `path` and `text` columns correspond"
    return samples, report


def _build_validated_changeset(
    samples: list[AlignedUtterance], estimator: UpdateEstimator, validator: ChangesetValidator, report: AdaptationReport
) -> LexiconChangeset:
    """Return the changeset of all `samples`, and record its checks and their consequences in `report`."""
    if held_out := [sample for sample in samples if sample.held_out and sample.is_numeric]:
        trial = estimator.build_changeset([sample for sample in samples if not sample.held_out], "")
        report.checks += validator.check_held_out(held_out, trial)
    if any(check.verdict == "worse" for check in report.checks):
        report.refusal = "the digit error rate on the speakers' held-out recordings got worse"
    changeset = estimator.build_changeset(samples, "")
    summary = f"adapt: {len(samples)} recordings, {report.speaker_count} speakers, {len(changeset.added)} new variants"
    checks = [*validator.check_other_speakers(samples, changeset), *validator.check_clean_prompts(changeset)]
    report.checks += checks
    if any(check.increase > validator.config.max_error_increase for check in checks):
        changeset, report.shared = make_speaker_specific(changeset), False
        if not all(sample.utterance.speaker for sample in samples):
            report.refusal = "other speakers got worse; set each utterance's `speaker` to adapt to that speaker only"
    return replace(changeset, summary=summary)
