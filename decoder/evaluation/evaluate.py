"""A recogniser's error rates on a test set."""

import os
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from corpora import Utterance, read_corpus
from decoder.evaluation import scoring
from decoder.evaluation.scoring import ErrorCounts, UtteranceScore, compute_percent
from decoder.graph.search_graph import SILENCE_ID
from decoder.lattice.oracle import compute_oracle_distance
from decoder.recognition import pipeline
from decoder.recognition.recognizer import Recognizer
from decoder.runtime.errors import USER_ERRORS
from decoder.runtime.parallel import map_in_order
from decoder.runtime.progress import Progress, no_progress

_UNMATCHABLE_ID = -2
"""The ID of a reference word that the grammar lacks. No arc has this label."""


@dataclass(frozen=True)
class Evaluation:
    """The scores of one test set.

    Rates are in percent, and None if their denominator is zero. A rejected number counts as deleted digits.

    Attributes:
        problems: An error message for each recording that could not be read. These are excluded from the rates.
    """

    name: str
    scores: Sequence[UtteranceScore]
    problems: Sequence[str] = ()

    @property
    def digit_error(self) -> float | None:
        """The digit error rate."""
        return compute_percent(score.digit_errors for score in self.scores)

    @property
    def word_error(self) -> float | None:
        """The word error rate."""
        return compute_percent(score.word_errors for score in self.scores)

    @property
    def phrase_accuracy(self) -> float | None:
        """The percentage of utterances whose whole digit string is correct."""
        return compute_percent(ErrorCounts(1 - score.phrase_errors.errors, 1) for score in self.scores)

    @property
    def accepted(self) -> float | None:
        """The percentage of utterances whose result was accepted."""
        return compute_percent(ErrorCounts(score.result.accepted, 1) for score in self.scores)

    @property
    def numeral_f1(self) -> float | None:
        """The F1 score of numeral words, from 0 to 1, over the utterances that were decoded with `spot`."""
        percent = compute_percent(score.numeral_matches for score in self.scores if score.numeral_matches)
        return None if percent is None else round(percent / 100, 4)

    def compute_outcome_percent(self, outcome: str) -> float | None:
        """Return the percentage of utterances with this `outcome`: "right", "wrong" or "refused"."""
        return compute_percent(ErrorCounts(score.outcome == outcome, 1) for score in self.scores)

    def split_by(self, column: Literal["group", "speaker"]) -> list[Evaluation]:
        """Return an evaluation of each group or speaker, sorted by name. Utterances without one are omitted."""
        subsets = defaultdict(list)
        for score in self.scores:
            if name := getattr(score.utterance, column):
                subsets[name].append(score)
        return [Evaluation(name, scores) for name, scores in sorted(subsets.items())]

    def compute_rates(self) -> dict[str, Any]:
        """Return the counts and rates that are reported for a set, a group or a speaker."""
        return {
            "clips": len(self.scores),
            **{outcome: self.compute_outcome_percent(outcome) for outcome in ("right", "wrong", "refused")},
            "digits": sum(score.digit_errors.total for score in self.scores),
            "digit_error": self.digit_error,
            "word_error": self.word_error,
            "oracle_word_error": compute_percent(score.oracle_errors for score in self.scores if score.oracle_errors),
            "phrase_accuracy": self.phrase_accuracy,
            "accepted": self.accepted,
            "numeral_f1": self.numeral_f1,
        }

    def to_json(self) -> dict[str, Any]:
        """Return the report that `soundscheme evaluate --format json` prints for this set."""
        return {
            "set": self.name,
            **self.compute_rates(),
            "digit_error_interval": scoring.compute_rate_interval(self.scores, scoring.METRICS["digit_error"]),
            "calibration_error": scoring.compute_calibration_error(self.scores) if self.scores else None,
            "groups": {subset.name: subset.compute_rates() for subset in self.split_by("group")},
            "speakers": {subset.name: subset.compute_rates() for subset in self.split_by("speaker")},
            "problems": list(self.problems),
        }


def evaluate(
    manifest: str | os.PathLike[str],
    recognizer: Recognizer | None = None,
    *,
    jobs: int = 1,
    executor: Executor | None = None,
    progress: Progress = no_progress,
) -> Evaluation:
    """Recognise every utterance of a corpus, and score it against its transcript.

    Args:
        manifest: A manifest or a corpus directory, with transcripts.
        recognizer: The recogniser to evaluate; by default `Recognizer()`.
        jobs: The number of parallel workers.
        executor: The executor to run on, instead of local threads.
        progress: A wrapper around the results' iterator that reports progress.

    Raises:
        CorpusError: The corpus cannot be listed, or lacks transcripts.
    """
    utterances, name = read_corpus(manifest, need_text=True), Path(manifest).stem
    pending = map_in_order(partial(_try_score, recognizer or Recognizer()), utterances, jobs, executor)
    outcomes = list(progress(pending, name, len(utterances)))
    scores = [outcome for outcome in outcomes if isinstance(outcome, UtteranceScore)]
    return Evaluation(name, scores, [outcome for outcome in outcomes if isinstance(outcome, str)])


def _try_score(recognizer: Recognizer, utterance: Utterance) -> UtteranceScore | str:
    """Return the utterance's score, with its lattice oracle errors, or the message of a user error."""
    try:
        context = recognizer.build_context(utterance)
        result, decoding = pipeline.recognize(utterance, context)
    except USER_ERRORS as error:
        return str(error)
    score = scoring.score_utterance(utterance, result, context.grammar)
    if decoding is None or not score.word_errors.total:
        return replace(score, oracle_errors=score.word_errors)
    lexicon, lattice = context.weighted_graph.graph.grammar_lexicon, decoding.lattice
    reference = np.array([lexicon.word_ids.get(word, _UNMATCHABLE_ID) for word in score.reference_words])
    # Out-of-grammar words are skipped, as they are in a result.
    labels = np.where(lattice.variant < len(lexicon.variants), lattice.word, SILENCE_ID)
    distance = compute_oracle_distance(lattice.to_acceptor()._replace(label=labels), reference)
    return replace(score, oracle_errors=ErrorCounts(min(distance, score.word_errors.errors), len(reference)))
