"""The learned auditory classifier as a scorer of lattice arcs that contain stops."""

from functools import cache

import numpy as np

from decoder.acoustic.tying import STATES_PER_PHONE
from decoder.features.logmel import Frames
from decoder.features.segment_features import SegmentFeatures
from decoder.graph.search_graph import HmmStateSequences
from decoder.lattice.arc_viterbi import align_state_positions
from decoder.lattice.lattice import Lattice
from decoder.model.model import Model
from decoder.phonetics.segments import Segment
from decoder.phonetics.stops.classifiers import StopClassifiers
from decoder.phonetics.stops.learned import build_auditory_inputs
from decoder.phonetics.stops.tokens import StopAnalyzer
from decoder.phonetics.symbols import PAUSE, STOPS, get_manner, get_stop_index
from decoder.runtime.arrays import FloatArray
from lexicon import Lexicon

_SCORE_WEIGHT = 0.25
_GRID_FRAMES = 3
"""Stop boundaries are quantized to this many frames, so that similar arcs share one measurement."""


class StopScorer:
    """The arc scorer `stops`. It is model-independent, so the constructor ignores its argument."""

    def __init__(self, _: Model) -> None:
        self._learned = StopClassifiers.load().learned

    def score_arcs(
        self, lattice: Lattice, features: SegmentFeatures, scores: Frames, chains: HmmStateSequences, lexicon: Lexicon
    ) -> FloatArray:
        """Return each arc's score: the weighted sum, over its stops, of log(posterior / uniform prior).

        An arc without stops scores 0.
        """
        analyzer, learned = StopAnalyzer(features, network=None), self._learned

        @cache
        def compute_log_ratios(start: int, stop: int, before: str, after: str) -> list[float]:
            segment = Segment("", *(features.frame_to_time(_GRID_FRAMES * index) for index in (start, stop)))
            inputs = build_auditory_inputs([analyzer.analyze_stop(segment, before, after)])
            posteriors = learned.compute_log_posteriors(inputs)[0]
            return (posteriors + np.log(len(STOPS))).tolist()

        @cache
        def score_arc(variant: int, start: int, stop: int) -> float:
            phones = (PAUSE, *lexicon.variants[variant].phones, PAUSE)
            if not any(get_manner(phone) == "stop" for phone in phones):
                return 0.0
            span = np.array([variant]), np.array([0]), np.array([stop - start])
            positions = align_state_positions(scores[start:stop], *span, *chains) - chains.begin[variant]
            edges = (start + np.searchsorted(positions, STATES_PER_PHONE * np.arange(len(phones) - 1))) // _GRID_FRAMES
            return sum(
                compute_log_ratios(edges[index], edges[index + 1], phones[index], phones[index + 2])[label]
                for index, label in enumerate(map(get_stop_index, phones[1:-1]))
                if label is not None
            )

        arcs = zip(lattice.variant.tolist(), lattice.start_frame.tolist(), lattice.end_frame.tolist(), strict=True)
        arc_scores = [score_arc(*arc) if 0 <= arc[0] < len(lexicon.variants) else 0.0 for arc in arcs]
        return _SCORE_WEIGHT * np.array(arc_scores)
