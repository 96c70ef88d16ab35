"""Stop tokens: the stops of a recording with their landmarks, measures and classifier inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from corpora import Seconds
from decoder.acoustic.neural import SUBSAMPLING_FACTOR, NeuralScorer
from decoder.features.auditory import FRAME_SHIFT, at_level
from decoder.features.logmel import Frames, compute_log_mel, time_to_frame
from decoder.features.segment_features import SegmentFeatures
from decoder.model.model import get_default_model
from decoder.phonetics.segments import Corpus, Segment, SegmentedUtterance, Segmenter
from decoder.phonetics.stops.landmarks import (
    LabeledBounds,
    Landmarks,
    find_landmarks,
    slice_clamped,
    to_decibels,
    to_frames,
)
from decoder.phonetics.stops.measures import AuditorySignal, Measures, PeakSource, measure_stop
from decoder.phonetics.symbols import PAUSE, STOPS, get_manner, get_stop_index
from decoder.recognition.scores import ScoreCache
from decoder.runtime.arrays import FloatArray

DEFAULT_NETWORK = "base"
"""The shipped English scorer whose outputs are combined with the auditory features."""
_MANNERS = ("vowel", "approximant", "nasal", "fricative", "stop", "pause")


@dataclass(frozen=True, eq=False)
class Stop:
    """One stop token. `before` and `after` are the adjacent phones; times are from the start of the recording."""

    path: str
    speaker: str
    phone: str
    """The reference phone, from the labels or the alignment."""
    before: str
    after: str
    closure: Seconds
    release: Seconds
    onset: Seconds
    closure_only: bool
    """Whether the labels give it a closure and no release."""
    measures: Measures[float]
    spectra: Frames
    """The filter bank's output around the landmarks."""
    network: str | None
    """The shipped scorer that produced `posteriors` and `embeddings`."""
    posteriors: Frames
    """The network's log posteriors of the six stops."""
    embeddings: Frames

    @property
    def context_features(self) -> list[bool]:
        """The one-hot manners of both adjacent phones, which is all the context that the paper's segmenter gives."""
        return [get_manner(phone) == name for phone in (self.before, self.after) for name in _MANNERS]

    @property
    def label(self) -> int:
        """The index of `phone` in `STOPS`."""
        return get_stop_index(self.phone) or 0


@dataclass(frozen=True, eq=False)
class StopAnalyzer:
    """Measures the stops of one recording with the auditory front end and, unless `network` is None, a network."""

    features: SegmentFeatures
    network: str | None = DEFAULT_NETWORK
    score_cache: ScoreCache | None = None
    """A cache for the same `features`. Its embeddings are reused where they are valid."""

    @cached_property
    def signal(self) -> AuditorySignal:
        """The recording at the auditory front end's level."""
        assert self.features.audio is not None
        return AuditorySignal(at_level(self.features.audio.samples))

    def analyze_stops(
        self, segments: Sequence[Segment], speaker: str = "", peaks: PeakSource | None = None
    ) -> list[Stop]:
        """Analyze each stop among a recording's consecutive phone segments."""
        phones = [PAUSE, *(segment.phone for segment in segments), PAUSE]
        return [
            self.analyze_stop(segment, phones[index], phones[index + 2], speaker, peaks)
            for index, segment in enumerate(segments)
            if get_stop_index(segment.phone) is not None and len(self.signal.power)
        ]

    def analyze_stop(
        self, segment: Segment, before: str, after: str, speaker: str = "", peaks: PeakSource | None = None
    ) -> Stop:
        """Analyze one stop between the phones `before` and `after`. See `measure_stop` for `peaks`."""

        def to_frame(time: Seconds) -> int:
            return round((time - self.features.offset) / FRAME_SHIFT)

        labeled_release = None if segment.release is None else to_frame(segment.release)
        manners = get_manner(before), get_manner(after)
        bounds = LabeledBounds(to_frame(segment.start), to_frame(segment.end), labeled_release, *manners)
        landmarks = find_landmarks(self.signal.power, bounds)
        closure, release, onset = (
            round(self.features.offset + min(max(FRAME_SHIFT * frame, 0), self.features.duration), 3)
            for frame in landmarks[:3]
        )
        return Stop(
            *(self.features.name, speaker, segment.phone, before, after, closure, release, onset),
            segment.release == segment.end,
            measure_stop(self.signal, bounds, landmarks, peaks),
            self._compute_spectra(landmarks),
            self.network,
            *(self._pool_network_outputs(landmarks) if self.network else np.zeros((2, 0), np.float32)),
        )

    @cached_property
    def _network_outputs(self) -> tuple[Frames, FloatArray]:
        """The network's embeddings, and its posterior of each stop, at each output frame."""
        model = get_default_model()
        assert self.network
        scorer = model.scorer(self.network)
        assert isinstance(scorer, NeuralScorer)
        assert self.features.audio is not None
        if self.score_cache and self.score_cache.get_scorer == model.scorer and self.features.source_frames is None:
            embeddings = self.score_cache.get_embedding(self.network)
        else:
            embeddings = scorer.embed(compute_log_mel(self.features.audio))
        state_to_stop = model.tying.phone_of_state[:, None] == [model.tying.phone_ids[stop] for stop in STOPS]
        return embeddings, scorer.compute_posteriors(embeddings) @ state_to_stop.astype(np.float32)

    def _pool_network_outputs(self, landmarks: Landmarks) -> tuple[Frames, Frames]:
        embeddings, posteriors = self._network_outputs
        closure, release, onset = (time_to_frame(FRAME_SHIFT * frame) // SUBSAMPLING_FACTOR for frame in landmarks[:3])
        mass = slice_clamped(posteriors, min(closure, release - 1), max(onset, release + 1)).mean(axis=0) + 1e-6
        edges = (closure - 4, min(closure, release - 1), release, onset, onset + 1, onset + 5)
        pooled = np.concatenate([slice_clamped(embeddings, *span).mean(axis=0) for span in pairwise(edges)])
        return np.log(mass / mass.sum(), dtype=np.float32), pooled

    def _compute_spectra(self, landmarks: Landmarks) -> Frames:
        closure, release, onset, _ = landmarks
        spans = [
            (closure - to_frames(44), closure - to_frames(24)),
            (closure - to_frames(20), closure),
            (closure, (closure + release) // 2),
            ((closure + release) // 2, release - to_frames(2)),
            (release, release + to_frames(8)),
            (release + to_frames(8), onset),
            (onset, onset + to_frames(16)),
            (onset + to_frames(24), onset + to_frames(44)),
        ]
        levels = [to_decibels(slice_clamped(self.signal.power, *span).mean(axis=0)) for span in spans]
        return np.concatenate(levels, dtype=np.float32)


def find_stops(segmenter: Segmenter, corpus: Corpus, network: str | None = DEFAULT_NETWORK) -> list[Stop]:
    """Segment a corpus and analyze all of its stops.

    Args:
        segmenter: The source of phone boundaries.
        corpus: The recordings.
        network: The `network` of the classifiers that will be applied, or None for auditory features only.
    """

    def analyze_recording(recording: SegmentedUtterance) -> list[Stop]:
        analyzer = StopAnalyzer(recording.score_cache.features, network, recording.score_cache)
        return analyzer.analyze_stops(recording.segments, recording.speaker)

    return [stop for stops in segmenter.map_segmented(corpus, analyze_recording) for stop in stops]
