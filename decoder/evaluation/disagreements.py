"""The utterances on which the rules disagree, for the report."""

import base64
import io
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import kaldialign

from corpora import SAMPLE_RATE, CorpusError, Seconds, Utterance
from decoder.evaluation.conditions import ConditionResult, SetResults
from decoder.evaluation.scoring import UtteranceScore

_GAP_SYMBOL = "\u2205"
_MAX_EMBEDDED_DURATION: Seconds = 120


class Disagreement(NamedTuple):
    """An utterance for which the rules gave different answers under one condition.

    Attributes:
        condition: The labels of the scorer and the lexicon.
        clip_id: An ID that is the same for one utterance under every condition.
        confusions: The distinct errors of all rules, as `list_confusions` formats them.
        start: The start of the earliest word in any result or in the lattice, in seconds.
        end: The end of the latest such word, in seconds.
    """

    set_name: str
    condition: str
    clip_id: int
    result: ConditionResult
    confusions: list[str]
    start: Seconds
    end: Seconds


def list_confusions(score: UtteranceScore) -> list[str]:
    """Return each digit error as "reference → hypothesis"; or each word error, if neither side has digits."""
    reference, hypothesis = list(score.reference_digits), list(score.result.digits)
    if not (reference or hypothesis):
        reference, hypothesis = score.reference_words, score.result.text.split()
    pairs = kaldialign.align(reference, hypothesis, _GAP_SYMBOL) if reference != hypothesis else ()
    return [f"{expected} \u2192 {decoded}" for expected, decoded in pairs if expected != decoded]


def find_disagreements(test_sets: Sequence[SetResults]) -> list[Disagreement]:
    """Return the disagreements in each of `test_sets`, in order."""
    disagreements = []
    clip_ids: dict[Utterance, int] = {}
    for test_set in test_sets:
        condition = f"{test_set.condition.scorer}, {test_set.condition.lexicon}"
        for result in test_set.results:
            if result.lattice_bars is None:
                continue
            scores = [rule_result.score for rule_result in result.by_rule.values()]
            spans = [(word.start, word.end) for score in scores for word in score.result.words]
            spans += [(bar.start, bar.end) for bar in result.lattice_bars]
            start, end = min((span[0] for span in spans), default=0.0), max((span[1] for span in spans), default=0.0)
            clip_id = clip_ids.setdefault(result.utterance, len(clip_ids))
            confusions = sorted({confusion for score in scores for confusion in list_confusions(score)})
            disagreements.append(Disagreement(test_set.name, condition, clip_id, result, confusions, start, end))
    return disagreements


def encode_recordings(disagreements: Sequence[Disagreement]) -> dict[int, str]:
    """Return a FLAC data URL for each clip ID, except for long utterances and those with only stored posteriors."""
    import soundfile

    utterances = {
        disagreement.clip_id: disagreement.result.utterance
        for disagreement in disagreements
        if disagreement.result.duration <= _MAX_EMBEDDED_DURATION
    }
    urls = {}
    for clip_id, utterance in utterances.items():
        with suppress(CorpusError):
            buffer = io.BytesIO()
            soundfile.write(buffer, utterance.read_audio().samples.clip(-1, 1), SAMPLE_RATE, format="FLAC")
            urls[clip_id] = "data:audio/flac;base64," + base64.b64encode(buffer.getvalue()).decode()
    return urls
