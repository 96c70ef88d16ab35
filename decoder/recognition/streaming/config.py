"""The constants that decide where an utterance of a stream starts and ends."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class EndpointConfig:
    """Thresholds of voice activity detection and endpointing.

    A `*_factor` multiplies the stream's `pause` to give the trailing silence that ends an utterance. Frames are 10 ms.
    """

    complete_factor: float = 0.6
    """The answer cannot continue: it has the full length, or is yes, no, a date or an expiry. The smallest factor."""
    default_factor: float = 1.0
    """The answer is valid and may continue, or was rejected at its full length."""
    incomplete_factor: float = 2.0
    """The answer lacks a part, or there is no answer yet."""
    max_factor: float = 4.0
    """The answer has too few or too many digits or is not allowed, so the speaker is probably still in it."""
    continuation_factor: float = 2.0
    """Speech that starts this soon after an accepted answer belongs to the same turn, as in "yes, that's right"."""
    internal_pause_margin: float = 1.2
    """If only its length validates an answer, the timeout is at least this multiple of its longest internal pause."""
    min_skip_length: int = 7
    """From this minimum answer length on, the fast scorer's digit count can rule out an endpoint."""
    skip_digit_ratio: float = 0.75
    """It does so while it is below this fraction of the minimum length."""
    max_decoding_ratio: float = 4.0
    """Tentative decoding passes are skipped while they total more than this multiple of the utterance's duration."""
    long_utterance_frames: int = 2900
    """After this duration, an utterance under a list grammar ends at the first interval without a number."""
    number_free_frames: int = 150
    """The length of that interval."""
    max_utterance_frames: int = 12_000
    """A longer utterance is rejected as `too-long`, and its remainder is discarded."""
    pre_roll_frames: int = 150
    """Decoded before the detected start of speech, in case a word was missed."""
    hangover_frames: int = 8
    """Added to the detected end of speech, because a word's faint end cannot be told from silence."""
    onset_evidence: float = 6.0
    """The `VoiceActivity.onset_evidence` that opens an utterance."""
    speech_evidence: float = 10.0
    """The `VoiceActivity.speech_evidence` that confirms it as speech, so that a prompt may be stopped."""
    speech_evidence_in_music: float = 25.0
    """The same, within `music_frames` of detected music."""
    music_frames: int = 300
    """How long music is assumed to continue after it was last detected."""
