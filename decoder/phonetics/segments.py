"""Phone segmentation of recordings, from label files or else by forced alignment."""

import os
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from corpora import Seconds, Utterance, read_corpus
from corpora.labels import Label, read_phone_labels
from decoder.features.segment_features import SegmentFeatures
from decoder.model.model import Model, get_default_model
from decoder.phonetics.symbols import PAUSE, merge_closures, normalize_label
from decoder.recognition.aligner import Aligner, format_utterance_error
from decoder.recognition.scores import ScoreCache
from decoder.runtime.arrays import IntArray
from decoder.runtime.errors import USER_ERRORS, DecoderError
from decoder.runtime.parallel import map_in_order
from decoder.runtime.progress import Progress, no_progress

Corpus = str | os.PathLike[str] | Sequence[Utterance]

_MIN_PAUSE_DURATION: Seconds = 0.02
_MAX_LABEL_OVERRUN: Seconds = 0.1
"""How far the labels may extend past the end of the audio."""


class Segment(NamedTuple):
    """A phone or pause with its times."""

    phone: str
    start: Seconds
    end: Seconds
    release: Seconds | None = None
    """The end of a stop's closure, if the labels give it."""


@dataclass(frozen=True, eq=False)
class SegmentedUtterance:
    """An utterance with its phone segmentation."""

    utterance: Utterance
    score_cache: ScoreCache
    segments: list[Segment]
    """The phones and pauses, in time order."""
    aligned: bool
    """Whether the boundaries come from forced alignment instead of labels."""

    @property
    def speaker(self) -> str:
        """The utterance's `speaker_id`."""
        return self.utterance.speaker_id

    @cached_property
    def spans(self) -> IntArray:
        """Each segment's start frame and exclusive end frame, of shape (segments, 2). No span is empty."""
        to_frame = self.score_cache.features.time_to_frame
        frames = np.array([[to_frame(segment.start), to_frame(segment.end)] for segment in self.segments], np.int32)
        start, stop = frames.reshape(-1, 2).T
        return np.column_stack([start, np.maximum(stop, start + 1)])


@dataclass
class Segmenter:
    """A phone segmenter of corpora, which collects an error message for each unusable recording."""

    model: Model = field(default_factory=get_default_model)
    scorer: str | None = None
    """The scorer for forced alignment; by default the model's alignment scorer."""
    lexicon: str | os.PathLike[str] | None = None
    jobs: int = 1
    progress: Progress = no_progress
    errors: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """The messages for training recordings; see `for_training`."""

    def __post_init__(self) -> None:
        self._aligner = Aligner(model=self.model, scorer=self.scorer, lexicon=self.lexicon)

    def segment(self, utterance: Utterance, score_cache: ScoreCache) -> SegmentedUtterance | None:
        """Segment one utterance, or return None if it has neither a label file nor a transcript."""
        if (labels := read_phone_labels(utterance.path, utterance.speaker)) is not None:
            phones = self._convert_labels(labels, utterance, score_cache.features)
        elif utterance.text is None:
            return None
        else:
            words = self._aligner.align_words(score_cache, utterance.text)
            phones = [Segment(phone.phone, phone.start, phone.end) for word in words for phone in word.phones]
        return SegmentedUtterance(utterance, score_cache, _insert_pauses(phones, score_cache.features), labels is None)

    def get_canonical_phones(self, text: str) -> list[str]:
        """Return the concatenated phones of the canonical variants of the words of `text`."""
        words = self.model.language.verbalize(self.model.language.tokenize(text))
        variants = self._aligner.look_up_variants(words)
        return [phone for word in words for phone in variants[word][0].phones]

    def map_segmented[T](self, corpus: Corpus, function: Callable[[SegmentedUtterance], T]) -> list[T]:
        """Segment each utterance and apply `function` to it, with the error handling of `map_utterances`."""

        def process(utterance: Utterance, score_cache: ScoreCache) -> T:
            if (segmented := self.segment(utterance, score_cache)) is None:
                raise DecoderError("the recording has no transcript, no .phn file and no TextGrid with a phone tier")
            return function(segmented)

        return self.map_utterances(corpus, process)

    def for_training(self) -> Segmenter:
        """Return a copy that reports to `skipped` instead of `errors`: losing a training recording is not a failure."""
        segmenter = copy(self)
        segmenter.errors = self.skipped
        return segmenter

    def map_utterances[T](self, corpus: Corpus, function: Callable[[Utterance, ScoreCache], T]) -> list[T]:
        """Apply `function` to each utterance, keeping only its results so that the corpus need not fit in memory.

        An utterance that fails is omitted, and its message is appended to `errors`.

        Raises:
            DecoderError: If the corpus is empty or every utterance fails.
        """
        utterances = read_corpus(corpus) if isinstance(corpus, str | os.PathLike) else corpus

        def try_process(utterance: Utterance) -> list[T] | str:
            try:
                return [function(utterance, ScoreCache(SegmentFeatures.from_source(utterance), self.model.scorer))]
            except USER_ERRORS as error:
                return format_utterance_error(utterance, error)

        outcomes = list(self.progress(map_in_order(try_process, utterances, self.jobs), "Analyzing", len(utterances)))
        errors = [outcome for outcome in outcomes if isinstance(outcome, str)]
        if len(errors) == len(utterances):
            raise DecoderError(errors[0] if errors else "the corpus has no recordings")
        self.errors += errors
        return [outcome[0] for outcome in outcomes if isinstance(outcome, list)]

    def _convert_labels(self, labels: list[Label], utterance: Utterance, features: SegmentFeatures) -> list[Segment]:
        """Return the labeled phones whose midpoints lie within the utterance."""
        start, end = features.offset, features.offset + features.duration
        merged, language = merge_closures(sorted(labels)), self.model.language
        segments = (Segment(normalize_label(item.text, language), item.start, item.end, time) for item, time in merged)
        phones = [segment for segment in segments if segment.phone != PAUSE]
        if utterance.end is None and phones and phones[-1].end > end + _MAX_LABEL_OVERRUN:
            raise DecoderError(f"its labels run to {phones[-1].end:.2f} s, but the audio ends at {end:.2f} s")
        return [phone for phone in phones if start <= (phone.start + phone.end) / 2 < end]


def _insert_pauses(phones: list[Segment], features: SegmentFeatures) -> list[Segment]:
    segments, time, end = [], features.offset, features.offset + features.duration
    for segment in [*phones, Segment(PAUSE, end, end)]:
        if segment.start - time >= _MIN_PAUSE_DURATION:
            segments.append(Segment(PAUSE, time, segment.start))
        segments.append(segment)
        time = segment.end
    return segments[:-1]
