"""Data selection: filtering of badly aligned or mislabeled utterances, and the held-out split."""

import zlib
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from decoder.features.logmel import FRAME_SHIFT
from decoder.features.segment_features import SegmentFeatures
from decoder.model.model import Model
from decoder.recognition.pipeline import decode
from decoder.recognition.recognizer import Recognizer
from decoder.recognition.scores import ScoreCache
from decoder.runtime.errors import DecoderError
from decoder.runtime.parallel import map_in_order
from decoder.runtime.progress import Progress
from decoder.training.balance import group_by_source
from decoder.training.corpus import SYNTHETIC_GROUP, TrainingCorpus, TrainingUtterance, count_hours
from lexicon.grammar.interpretation import extract_transcript_digits

_HELD_OUT_FRACTION = 0.07
_SMALL_HELD_OUT_FRACTION = 0.15
_SMALL_CORPUS_FRACTION = 0.05
"""A corpus with less than this fraction of the speech has more speakers held out, so that tuning has enough."""
_DISCARDED_FRACTION = 0.02


class DataSplit(NamedTuple):
    """The training and held-out utterances."""

    speech: list[TrainingUtterance]
    noises: list[TrainingUtterance]
    held_out_speech: list[TrainingUtterance]
    held_out_noises: list[TrainingUtterance]
    label_warnings: list[str]
    """One message for each utterance that was excluded because its transcript appears wrong."""


def split_corpus(corpus: TrainingCorpus, model: Model, *, jobs: int, progress: Progress) -> DataSplit:
    """Realign the corpus with the model's alignment scorer, discard the worst utterances, and hold out speakers.

    Raises:
        DecoderError: No utterance can be aligned.
    """
    corpus.reset_counts(model.lexicon)
    scorer_name = model.alignment_scorer_name
    if scorer_name != "gmm":  # A GMM's choice among so many variants would be noise.
        corpus.add_accent_variants()
    weights = corpus.compute_log_weights(all_variants=True)
    realigned = corpus.realign(corpus.speech, model.scorer(scorer_name), model.tying, weights, jobs=jobs)
    tracked = progress(realigned, "Aligning", len(corpus.speech))
    costs = {item: item.alignment.normalized_acoustic_cost for item in tracked if item.alignment}
    if not costs:
        raise DecoderError("nothing to train on: every recording is too short for its transcript")
    recognizer = Recognizer(model=model, scorer=scorer_name, grammar="cardinal", reject=False)
    isolated = [item for item in costs if item.mostly_numerals and len(item.words) == 1]
    hypotheses = map_in_order(lambda item: _detect_mislabel(item, recognizer, model), isolated, jobs)
    mislabeled = {item: word for item, word in zip(isolated, hypotheses, strict=True) if word}
    small_hours = _SMALL_CORPUS_FRACTION * count_hours(corpus.speech)
    held_out = _select_held_out_speakers(corpus.speech, small_hours) | _select_held_out_speakers(corpus.noises)
    well_aligned = []
    for group in group_by_source(list(costs)):
        max_cost = np.quantile([costs[item] for item in group], 1 - _DISCARDED_FRACTION)
        well_aligned += [item for item in group if costs[item] <= max_cost]
    speech, held_out_speech = _partition(well_aligned, held_out)
    noises, held_out_noises = _partition(corpus.noises, held_out)
    warnings = [
        f"{item.metadata.origin or item.metadata.path}: left out; it sounds like {word!r}, not {item.words[0]!r}"
        for item, word in mislabeled.items()
    ]
    speech = [item for item in speech if item not in mislabeled] or speech
    return DataSplit(speech, noises, held_out_speech, held_out_noises, warnings)


def create_score_cache(utterance: TrainingUtterance, model: Model) -> ScoreCache:
    """Create an empty score cache for the features of `utterance`."""
    mel = utterance.mel.astype(np.float32)
    return ScoreCache(SegmentFeatures(str(utterance.metadata.path), len(mel) * FRAME_SHIFT, mel), model.scorer)


def _detect_mislabel(utterance: TrainingUtterance, recognizer: Recognizer, model: Model) -> str | None:
    """Return the recognized text of an isolated numeral if its label is not even among the competing answers."""
    context = recognizer.build_context()
    label = extract_transcript_digits(context.grammar, utterance.words)
    decoding = decode(create_score_cache(utterance, model), context)
    if not label or decoding is None or not (result := decoding.to_result()).accepted:
        return None
    if result.digits == label or any(answer.answer == label for answer in decoding.decision.answers):
        return None
    return result.text


def _select_held_out_speakers(utterances: Sequence[TrainingUtterance], small_hours: float = 0.0) -> set[str]:
    """Select speakers of each corpus for tuning, except synthetic voices and those with far more data than most."""
    held_out: set[str] = set()
    for group in group_by_source([item for item in utterances if item.metadata.group != SYNTHETIC_GROUP]):
        fraction = _SMALL_HELD_OUT_FRACTION if count_hours(group) < small_hours else _HELD_OUT_FRACTION
        sizes = Counter(item.speaker for item in group)
        max_size = 10 * np.median(list(sizes.values()))
        numeric = {item.speaker for item in group if item.mostly_numerals}
        # Speakers of numbers are scarce and needed in both sets, so the split is stratified.
        for is_numeric in (True, False):
            speakers = [name for name, size in sizes.items() if size <= max_size and (name in numeric) == is_numeric]
            speakers.sort(key=lambda speaker: zlib.crc32(speaker.encode(errors="replace")))
            if len(speakers) > 3:
                held_out.update(speakers[: int(np.ceil(fraction * len(speakers)))])
    return held_out


def _partition(utterances: Sequence[TrainingUtterance], speakers: set[str]) -> tuple[list[TrainingUtterance], ...]:
    training = [item for item in utterances if item.speaker not in speakers]
    return training, [item for item in utterances if item.speaker in speakers]
