"""Tracking of a stream's current utterance: its start, its latest speech, and its partial transcript.

The networks are not causal, so each step scores the latest second of audio with the model's streaming scorer. The final
result comes from a separate pass over the finished utterance, as for a file.
"""

import numpy as np

from corpora import Audio
from decoder.acoustic.tying import SILENCE_STATE
from decoder.features.logmel import PADDING_FRAMES, Frames, compute_mel_power, to_relative_log
from decoder.features.segment_features import SegmentFeatures
from decoder.features.segmentation import is_stationary
from decoder.graph.search_graph import SILENCE_ID
from decoder.lattice.acceptor import find_best_path
from decoder.recognition.pipeline import DecodingContext
from decoder.recognition.scores import ScoreCache
from decoder.recognition.streaming.config import EndpointConfig
from decoder.recognition.streaming.voice_activity import compute_energy_mask, detect_voice_activity
from decoder.search.beam import run_beam_search
from lexicon.grammar.base import OOV_WORD

WINDOW_FRAMES = 100
_RESCORED_FRAMES = 20
"""The end of the previous window is scored again, now that it has right context."""
_UNCOMMITTED_FRAMES = 300
"""Words that end within this many frames of the latest scores may still change."""
_ONSET_WINDOW_FRAMES = 10
_NON_SILENCE_SCORE = -8.0
"""The score of every state but silence in frames that were skipped as non-speech."""


class SpeechTracker:
    """The state of one utterance. Frame indices count 10 ms frames from the start of the stream.

    Args:
        context: The active grammar and scorers.
        config: The thresholds of voice activity detection.
        previous: The previous utterance's tracker, whose music detection carries over.

    Attributes:
        span: The first and the latest frame of speech, or None before the onset.
        speech_confirmed: Whether the utterance is clearly speech. Music and noise can open one, but seldom confirm it.
        has_recent_energy: Whether the latest frames are above the background level, as at the start of a word.
    """

    def __init__(self, context: DecodingContext, config: EndpointConfig, previous: SpeechTracker | None = None) -> None:
        self.context, self._config = context, config
        self.span: tuple[int, int] | None = None
        self.speech_confirmed = self.has_recent_energy = False
        self._music_end: int = previous._music_end if previous else 0
        self._peak_power = 0.0
        self._scores: Frames = np.zeros((0, 0), np.float32)
        """The search scores (output frames, states) of the frames from `_scores_start` up to `_scores_end`."""
        self._scores_start = self._scores_end = 0
        self._subsampling = 1
        self._committed_words: list[tuple[str, int]] = []
        self._recent_words: list[tuple[str, int]] | None = []
        """The words in `_scores`, or None if they must be decoded again."""

    def process_window(self, audio: Audio, start: int, new_start: int) -> None:
        """Update the state from `audio`, which begins at frame `start` and is unprocessed from frame `new_start` on."""
        config, self.has_recent_energy = self._config, False
        if is_stationary(audio.samples):
            return
        mel_power = compute_mel_power(audio.samples)
        power = mel_power[PADDING_FRAMES:-PADDING_FRAMES].sum(axis=1)
        peak_power = max(self._peak_power, float(power.max()))
        energy_mask = compute_energy_mask(power, peak_power)
        self.has_recent_energy = bool(energy_mask[-_ONSET_WINDOW_FRAMES:].mean() > 0.5)
        if not energy_mask[max(new_start - _RESCORED_FRAMES - start, 0) :].any():
            return
        combination, tying = self.context.scorers.streaming, self.context.weighted_graph.graph.tying
        features = SegmentFeatures(audio.name, audio.duration, to_relative_log(mel_power))
        cache = ScoreCache(features, self.context.get_scorer)
        scores = cache.get_frame_scores(next(iter(combination.shares)))[PADDING_FRAMES:-PADDING_FRAMES]
        activity = detect_voice_activity(audio.samples, scores[:, : tying.state_count], power, energy_mask)
        if activity.has_music:
            self._music_end = new_start + config.music_frames
        frames = start + np.flatnonzero(activity.speech_mask)
        if not len(frames) or (self.span is None and activity.onset_evidence < config.onset_evidence):
            return
        if self.span is None or (self.is_music_only and start - self.span[0] > config.music_frames):
            self.span, self._committed_words = (int(frames[0]), 0), []
            self._scores_start = self._scores_end = start
        self.span = self.span[0], max(self.span[1], int(frames[-1]) + config.hangover_frames)
        threshold = config.speech_evidence_in_music if new_start < self._music_end else config.speech_evidence
        self.speech_confirmed |= activity.speech_evidence >= threshold
        self._peak_power = peak_power
        total, _, factor, _ = cache.get_search_scores(combination, tying)
        self._subsampling = factor
        self._append_scores(total[PADDING_FRAMES // factor : (PADDING_FRAMES + len(power)) // factor], start)

    @property
    def is_music_only(self) -> bool:
        """Whether the utterance began during music and is not confirmed as speech."""
        return self.span is not None and not self.speech_confirmed and self.span[0] < self._music_end

    @property
    def words(self) -> list[tuple[str, int]]:
        """The partial transcript: the in-grammar words so far, each with its end frame."""
        if self._recent_words is None:
            self._recent_words = self._decode_words()
        return self._committed_words + self._recent_words

    def extend_span(self, frame: int) -> None:
        """Extend `span` to `frame`, where a full decoding pass found speech. A long vowel can be detected as a tone."""
        margin, max_frame = 2 * self._config.hangover_frames, self._scores_end + WINDOW_FRAMES
        if self.span and self.speech_confirmed and self.span[1] + margin < frame <= max_frame:
            self.span = self.span[0], frame

    def set_context(self, context: DecodingContext) -> None:
        """Switch to `context`. The words so far are committed, because their scores may not suit the new graph."""
        self._committed_words, self._recent_words = self.words, []
        self.context, self._scores, self._scores_start = context, self._scores[:0], self._scores_end

    def _count_output_frames(self, frame: int) -> int:
        """Return the number of output frames from `_scores_start` up to `frame`."""
        return (frame - self._scores_start) // self._subsampling

    def _append_scores(self, scores: Frames, start: int) -> None:
        """Splice the scores of the window that begins at frame `start` onto `_scores`."""
        splice_frame, state_count = max(start, self._scores_start, self._scores_end - _RESCORED_FRAMES), scores.shape[1]
        retained = self._scores[: self._count_output_frames(splice_frame)].reshape(-1, state_count)
        # Frames that no window has scored had no speech.
        silence = np.where(np.arange(state_count) == SILENCE_STATE, np.float32(0), np.float32(_NON_SILENCE_SCORE))
        gap = np.tile(silence, (self._count_output_frames(splice_frame) - len(retained), 1))
        self._scores = np.concatenate([retained, gap, scores[(splice_frame - start) // self._subsampling :]])
        self._scores_end, self._recent_words = self._scores_start + len(self._scores) * self._subsampling, None
        if self._scores_end - self._scores_start > 2 * _UNCOMMITTED_FRAMES:
            self._commit_words()

    def _commit_words(self) -> None:
        """Freeze the older words and drop their scores, so that the cost of a step does not grow with the utterance."""
        cutoff = self._scores_end - _UNCOMMITTED_FRAMES
        words = [(word, end) for word, end in self._decode_words() if end <= cutoff]
        start = max(words[-1][1] if words else 0, cutoff - WINDOW_FRAMES)
        self._scores = self._scores[self._count_output_frames(start) :]
        self._scores_start = self._scores_end - len(self._scores) * self._subsampling
        self._committed_words += words

    def _decode_words(self) -> list[tuple[str, int]]:
        """Return the in-grammar words and end frames on the best path through `_scores`, which may end at any node."""
        weighted, config = self.context.weighted_graph, self.context.config
        lattice = run_beam_search(
            weighted.open_vocabulary_graph,
            weighted.compute_weights(self.context.scorers.streaming.word_penalty),
            self._scores,
            beam=config.beam,
            lattice_beam=0,
            subsampling_factor=self._subsampling,
            target_token_count=config.partial_token_count,
            is_partial=True,
        )
        if lattice is None:
            return []
        path, names = find_best_path(lattice.to_acceptor()), weighted.graph.label_names
        labels, ends = weighted.graph.labels[lattice.variant[path]], self._scores_start + lattice.end_frame[path]
        pairs = zip(labels.tolist(), ends.tolist(), strict=True)
        return [(names[label], end) for label, end in pairs if label != SILENCE_ID and names[label] != OOV_WORD]
