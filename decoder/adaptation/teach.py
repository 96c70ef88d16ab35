"""`teach`: estimate the pronunciations of arbitrary words from recordings, and store them as one run."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from corpora import Utterance, read_corpus
from decoder.adaptation.config import DEFAULT_CONFIG, AdaptationConfig
from decoder.adaptation.enrollment import EnrollmentUtterance, load_enrollment, parse_word_digits
from decoder.adaptation.learning_run import LearningRun
from decoder.adaptation.likelihoods import SpeakerKey
from decoder.adaptation.pronunciations import PronunciationEstimate, PronunciationEstimator
from decoder.model.model import Model
from decoder.recognition.aligner import format_utterance_error
from decoder.recognition.scorers import Scorers
from decoder.runtime import defaults
from decoder.runtime.errors import USER_ERRORS, DecoderError
from decoder.runtime.parallel import map_in_order
from decoder.runtime.progress import Progress, no_progress
from lexicon import Count, LexiconChangeset, LexiconError, PauseCounts, RecordingUsage, Variant
from lexicon.database import LexiconStore, retry_on_conflict
from lexicon.entries import USED_FOR_COUNTS

MAX_WORDS = 1000
"""The maximum number of distinct words in one run."""
MAX_TOKENS = 10_000
"""The maximum number of word tokens in one run."""
_MIN_CONFUSION_POSTERIOR = 0.01


class TaughtWord(NamedTuple):
    """The report on one taught word."""

    word: str
    digits: str
    variants: tuple[Variant, ...]
    """The word's variants, the canonical one first."""
    token_count: int
    """The number of tokens, including those of earlier runs."""
    miss_count: int | None
    """The number of this run's tokens that were misrecognized when held out; None if none could be held out."""
    needs_more_tokens: bool


class ConfusablePair(NamedTuple):
    """Two taught words, and the fraction of their tokens that is expected to be recognized as the other word."""

    words: tuple[str, str]
    rate: float


@dataclass
class TeachingReport(LearningRun):
    """The result of `teach`."""

    words: list[TaughtWord] = field(default_factory=list)
    confusable_pairs: list[ConfusablePair] = field(default_factory=list)


def teach(
    manifest: str | os.PathLike[str] | Sequence[Utterance],
    lexicon: str | os.PathLike[str],
    *,
    model: Model | str | os.PathLike[str] = defaults.MODEL,
    scorer: str | None = None,
    speaker: str | None = None,
    group: str | None = None,
    acoustic: bool = True,
    jobs: int = 1,
    progress: Progress = no_progress,
    config: AdaptationConfig = DEFAULT_CONFIG,
) -> TeachingReport:
    """Add the words of a corpus to a lexicon database, for the grammar `taught` and for JSGF grammars.

    Args:
        manifest: A manifest or utterances, with `text` and optionally the `digits` that the words denote.
        lexicon: The database's path or URL. A new database is initialized with the model's lexicon.
        model: The model, or its name or directory.
        scorer: The scorer to use; by default the one that recognition uses with this database.
        speaker: Overrides the speaker of every utterance.
        group: Overrides the group of every utterance.
        acoustic: Whether to fit an affine adaptation of the scorers to the taught words.
        jobs: The number of parallel workers.
        progress: Wraps each long iteration to display its progress.
        config: The thresholds and priors.

    Raises:
        DecoderError: If the corpus exceeds `MAX_WORDS` or `MAX_TOKENS`, its `digits` are inconsistent, or no
            pronunciation is found for a word.
    """
    corpus = read_corpus(manifest, need_text=True) if isinstance(manifest, str | os.PathLike) else manifest
    utterances = [replace(item, speaker=speaker or item.speaker, group=group or item.group) for item in corpus]
    model = Model.load(model)
    digits = parse_word_digits(utterances, model.language)
    tokens = [word for utterance in utterances for word in model.language.tokenize(utterance.text or "")]
    if len(set(tokens)) > MAX_WORDS or len(tokens) > MAX_TOKENS:
        limits = f"at most {MAX_WORDS} words and {MAX_TOKENS} tokens"
        raise DecoderError(f"one run teaches {limits}, got {len(set(tokens))} words and {len(tokens)} tokens")
    default_scorer = model.default_scorer_name
    # A new database is created only when there is something to store, and that step reports any other error.
    with suppress(LexiconError), model.open_lexicon(lexicon) as store:
        default_scorer = model.choose_scorer(store)
    scorers = Scorers.from_spec(model, scorer, default_scorer)
    estimator = PronunciationEstimator(model, scorers, acoustic, progress, config)

    def try_load(utterance: Utterance) -> EnrollmentUtterance | str:
        try:
            return load_enrollment(utterance, model, estimator.score_frames)
        except USER_ERRORS as error:
            return format_utterance_error(utterance, error)

    outcomes = list(progress(map_in_order(try_load, utterances, jobs), "Decoding", len(utterances)))
    skipped = [outcome for outcome in outcomes if isinstance(outcome, str)]
    # Iterating in reverse keeps the first of the utterances that share a fingerprint.
    enrollments = list({item.fingerprint: item for item in outcomes[::-1] if not isinstance(item, str)}.values())[::-1]
    if not enrollments:
        return TeachingReport(skipped=skipped)
    with model.open_lexicon(lexicon, create=True) as store:
        report = retry_on_conflict(lambda: _run_teaching(enrollments, digits, estimator, store), config.max_attempts)
    report.duplicate_count += len(utterances) - len(enrollments) - len(skipped)
    return replace(report, skipped=skipped)


def _run_teaching(
    items: list[EnrollmentUtterance], digits: dict[str, str], estimator: PronunciationEstimator, store: LexiconStore
) -> TeachingReport:
    """Estimate and store one run from the items that the database has not fully used."""
    uses = {item.fingerprint: store.get_recording_uses(item.fingerprint) for item in items}
    counted = {fingerprint for fingerprint in uses if USED_FOR_COUNTS in uses[fingerprint]}
    unused = [item for item in items if not uses[item.fingerprint] >= {USED_FOR_COUNTS, *estimator.uses}]
    stored_digits = store.get_taught_words()
    default_digits = {word: word if word.isdecimal() else "" for item in items for word in item.words}
    digits = {word: digits.get(word) or stored_digits.get(word) or value for word, value in default_digits.items()}
    report = TeachingReport(duplicate_count=len(counted))
    if not unused:
        if changed := {word: value for word, value in digits.items() if stored_digits.get(word, value) != value}:
            report.run = store.apply(LexiconChangeset(f"teach: the digits of {len(changed)} words", taught=changed))
        return report

    estimate, config = estimator.estimate(unused, store), estimator.config
    amounts: dict[tuple[SpeakerKey, Variant], float] = defaultdict(float)
    uncounted = [item for item in unused if item.fingerprint not in counted]
    for item in uncounted:
        for count in estimate.counts[item.fingerprint]:
            amounts[item.speaker_key, count.variant] += count.amount
    speakers = dict.fromkeys(item.speaker_key for item in unused)
    words = list(dict.fromkeys(word for item in unused for word in item.words))
    counts = (Count(variant, amount, *key) for (key, variant), amount in amounts.items())
    changeset = LexiconChangeset(
        f"teach: {len(unused)} recordings, {len(words)} words, {len(estimate.added)} new variants",
        added=estimate.added,
        counts=[count for count in counts if count.amount >= config.min_stored_count],
        pauses=[PauseCounts(0, 0, *key) for key in speakers],  # These register the speakers.
        recordings=[RecordingUsage(item.fingerprint, *item.speaker_key) for item in uncounted] + estimate.recordings,
        taught=digits,
    )
    report.run, report.recording_count, report.speaker_count = store.apply(changeset), len(unused), len(speakers)
    for scorer_key, adaptation, data in estimate.adaptations:
        store.cache_correction(scorer_key, adaptation, data)
    report.seconds = sum(item.score_cache.features.duration for item in unused)
    report.words = [_summarize_word(word, digits[word], estimate, counted, config) for word in words]
    report.confusable_pairs = _find_confusable_pairs(estimate, config.max_confusion_rate)
    return report


def _summarize_word(
    word: str, digits: str, estimate: PronunciationEstimate, counted: set[str], config: AdaptationConfig
) -> TaughtWord:
    lexicon, table, miss_count = estimate.lexicon, estimate.likelihoods, None
    mask = table.words == word
    stored_count = sum(count.amount for count in lexicon.counts if count.variant.word == word)
    count = round(stored_count) + sum(token.word == word and token.fingerprint not in counted for token in table.tokens)
    if stored_count or len(set(table.folds[mask].tolist())) > 1:
        miss_count = int((estimate.posteriors[mask].argmax(axis=1) != lexicon.word_ids[word]).sum())
    needs_more = count < config.recommended_token_count or (miss_count or 0) >= config.max_miss_rate * mask.sum()
    return TaughtWord(word, digits, tuple(lexicon.get_variants(word)), count, miss_count, bool(needs_more))


def _find_confusable_pairs(estimate: PronunciationEstimate, min_rate: float) -> list[ConfusablePair]:
    token_counts = Counter(token.word for token in estimate.likelihoods.tokens)
    errors: dict[tuple[str, str], float] = defaultdict(float)
    for token, posteriors in zip(estimate.likelihoods.tokens, estimate.posteriors[:, :-1], strict=True):
        for index in np.flatnonzero(posteriors > _MIN_CONFUSION_POSTERIOR):
            if (other := estimate.lexicon.words[index]) != token.word:
                errors[min(token.word, other), max(token.word, other)] += posteriors[index]
    pairs = (ConfusablePair(pair, float(errors[pair] / sum(token_counts[word] for word in pair))) for pair in errors)
    return sorted((pair for pair in pairs if pair.rate >= min_rate), key=lambda pair: -pair.rate)
