"""Online adaptation from one confirmed utterance at a time."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from corpora import Utterance, read_audio
from decoder.adaptation.aligned_utterances import StatisticsCollector
from decoder.adaptation.changeset import ProbabilityShift, UpdateEstimator
from decoder.adaptation.config import DEFAULT_CONFIG, AdaptationConfig
from decoder.model.model import Model
from decoder.recognition.pipeline import DecodingContext, Source, decode
from decoder.recognition.recognizer import Recognizer
from decoder.recognition.scores import ScoreCache
from decoder.runtime import defaults
from decoder.runtime.errors import DecoderError
from decoder.search.alignment import TranscriptMismatchError
from lexicon.database import LexiconStore, Run, retry_on_conflict
from lexicon.entries import USED_FOR_COUNTS
from lexicon.grammar.base import OOV_WORD
from lexicon.text import is_numeric_literal

_MAX_ANSWER_LENGTH = 200


@dataclass(frozen=True)
class Confirmation:
    """The result of `Learner.confirm`."""

    run: int | None
    """The id of the stored run; None if the recording had already been used."""
    text: str = ""
    """The verbalization of the answer that was found in the audio."""
    shifts: tuple[ProbabilityShift, ...] = ()
    """The probability change of every variant of those words."""


class Learner:
    """A thread-safe online adapter, whose updates take effect immediately in every recognizer of the database.

    Args:
        lexicon: A recognizer that has a database, or the path or URL of a database, which is created if missing.
        adaptation_config: The thresholds and priors.
        **options: Options of `Recognizer`.

    Raises:
        DecoderError: If the recognizer has no database.
    """

    def __init__(
        self,
        lexicon: Recognizer | str | os.PathLike[str],
        *,
        adaptation_config: AdaptationConfig = DEFAULT_CONFIG,
        **options: Any,
    ) -> None:
        if not isinstance(lexicon, Recognizer):
            model = Model.load(options.pop("model", defaults.MODEL))
            with model.open_lexicon(lexicon, create=True):
                lexicon = Recognizer(model=model, lexicon=lexicon)
        self.recognizer = lexicon.with_options(**options) if options else lexicon
        if (store := self.recognizer.snapshot.store) is None:
            raise DecoderError("learning needs a lexicon database; the model's built-in lexicon is read-only")
        self.store: LexiconStore = store
        self.config = adaptation_config

    def confirm(
        self, source: Source, answer: str, *, speaker: str | None = None, group: str | None = None, **options: Any
    ) -> Confirmation:
        """Adapt to a recording whose answer the caller has confirmed, and store the update as one run.

        Args:
            source: The recording.
            answer: A digit string, a field's answer, or the spoken words.
            speaker: The caller. Without one, variants are counted but the scorers are not adapted.
            group: The caller's group.
            **options: The `Recognizer` options, such as `grammar`, with which the recording was recognized.

        Raises:
            DecoderError: If the audio does not match `answer`. Nothing is stored in that case.
        """
        recognizer = self.recognizer.with_options(**options) if options else self.recognizer
        utterance = source if isinstance(source, Utterance) else Utterance(Path())
        speaker = speaker or recognizer.speaker or utterance.speaker
        utterance = replace(utterance, speaker=speaker, group=group or recognizer.group or utterance.group)
        audio = source.read_audio() if isinstance(source, Utterance) else read_audio(source)
        context, uses = recognizer.build_context(utterance), [USED_FOR_COUNTS]
        if speaker and not context.weighted_graph.graph.taught_mask.any():
            uses += map(recognizer.snapshot.model.get_fingerprint, recognizer.scorers.names)
        collector = StatisticsCollector(recognizer, frozenset(uses), self.config)
        score_cache = collector.build_score_cache(audio)
        words = _find_verbalization(answer, score_cache.with_scorers(context.get_scorer), context)
        sample = collector.align_utterance(utterance, audio.fingerprint, set(), score_cache, words)
        if sample.mismatch_count:
            raise TranscriptMismatchError(f"the recording does not sound like the answer {answer!r}")

        def store_sample() -> Confirmation:
            if (previous_uses := self.store.get_recording_uses(sample.fingerprint)) >= collector.requested_uses:
                return Confirmation(None, " ".join(sample.words))
            estimator = UpdateEstimator(collector, recognizer.snapshot)
            changeset = estimator.build_changeset([replace(sample, uses=previous_uses)], "confirm: 1 recording")
            shifts = tuple(estimator.compute_shifts(changeset, sample.speaker_key))
            return Confirmation(self.store.apply(changeset), " ".join(sample.words), shifts)

        return retry_on_conflict(store_sample, self.config.max_attempts)

    def undo(self, run: int | None = None) -> Run:
        """Revert the run with the id `run`, by default the latest, and return its record."""
        return self.store.undo(run)

    def forget(self, speaker: str) -> None:
        """Permanently delete all stored data of `speaker`."""
        self.store.forget(speaker)


def _find_verbalization(answer: str, score_cache: ScoreCache, context: DecodingContext) -> list[str]:
    """Return the words of the best hypothesis that yields `answer`, or else `answer` itself as a transcript."""
    if not 0 < len(answer.strip()) <= _MAX_ANSWER_LENGTH:
        raise DecoderError(f"`answer` must have 1 to {_MAX_ANSWER_LENGTH} characters, got {len(answer.strip())}")
    normalized, config = _normalize_answer(answer), context.config
    wide_beam = context.with_config(beam=1.5 * config.beam, lattice_beam=2 * config.lattice_beam, nbest_size=200)
    for attempt in (context, wide_beam):
        if not (decoding := decode(score_cache, replace(attempt, threshold=None))):
            continue
        for _, path, interpretation in (*decoding.decision.hypotheses, *decoding.decision.constrained_hypotheses):
            if (parses := interpretation.parses) and _normalize_answer(interpretation.answer) == normalized:
                return [word for word in path.words[parses[0].start_index : parses[-1].end_index] if word != OOV_WORD]
    words = [normalized] if is_numeric_literal(normalized) else context.grammar.language.tokenize(answer)
    if not words:
        raise TranscriptMismatchError(f"the recording does not sound like the answer {answer!r}")
    return words


def _normalize_answer(answer: str) -> str:
    """Fold the case, and remove whitespace and inner hyphens."""
    return re.sub(r"\s|(?<=\w)-", "", answer.strip().casefold())
