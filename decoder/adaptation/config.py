"""The configuration of `adapt`, `teach` and `Learner.confirm`."""

from dataclasses import dataclass, field

from decoder.acoustic.fitting import AffineFitConfig


@dataclass(frozen=True, kw_only=True)
class AdaptationConfig:
    """The thresholds and priors of adaptation and teaching. Counts are soft counts, in word tokens."""

    # Selection of recordings and words
    min_confidence: float = 0.9
    """A recording without a transcript is used only if it is recognized with this confidence."""
    mismatch_ratio: float = 2.0
    """A word is discarded if its cost, relative to the best states, exceeds this multiple of the lowest cost of a
    numeral, the filler or silence by `mismatch_margin`. An atypical voice raises all those costs alike."""
    mismatch_margin: float = 10.0
    """The margin of the `mismatch_ratio` test, as a log score."""
    min_stored_count: float = 0.01
    """Smaller counts are not stored."""

    # Variant discovery
    new_variant_prior: float = 0.02
    """The prior count of a discovered variant, and of a taught one that is not canonical."""
    discovery_nbest_size: int = 3
    """The size of the phone loop's n-best list for each token of a numeral."""
    min_decoded_tokens: int = 2
    """In how many tokens' n-best lists a phone string must occur to become a candidate."""
    max_decoded_candidates: int = 12
    """The maximum number of decoded phone strings that become candidates, per word."""
    max_new_variants: int = 4
    """The maximum number of new variants per word and run."""
    min_variant_count: float = 2.0
    """The count that EM must assign to a candidate."""
    min_errors_saved: float = 0.5
    """The expected number of errors that a candidate must remove on held-out speakers."""
    min_substitution_count: int = 4
    """How often a speaker must substitute a phone before that is applied to numerals that they have not said."""
    min_substitution_rate: float = 0.25
    """The minimum frequency of such a substitution, as a fraction of the phone's occurrences."""
    inferred_count: float = 2.0
    """The count that such a numeral's substituted and canonical variants share."""

    # Acoustic adaptation
    affine: AffineFitConfig = field(default_factory=AffineFitConfig)
    """The optimization of a speaker's affine adaptation. That of taught words always uses the defaults."""
    sentence_interpolation_weight: float = 0.3
    """The weight of an adaptation that was fitted to sentences. At 1, it doubles the speaker's errors on numbers."""

    # Validation before a run is stored
    held_out_interval: int = 4
    """One in this many of each speaker's recordings is held out."""
    min_check_digits: int = 30
    """A check on fewer digits has no confidence interval."""
    min_check_recordings: int = 10
    """A check on fewer recordings has no confidence interval."""
    min_bootstrap_speakers: int = 6
    """With fewer speakers, the bootstrap resamples recordings."""
    max_check_recordings: int = 400
    """A check subsamples a set with more recordings."""
    max_error_increase: float = 0.3
    """If other speakers' digit error rises by more percentage points, the run applies only to its own speakers."""

    # Teaching
    teaching_nbest_size: int = 8
    """The size of the phone loop's n-best list for each token of a taught word."""
    max_decoded_tokens: int = 100
    """How many tokens of a word contribute candidates."""
    max_taught_candidates: int = 150
    """The maximum number of candidates per word."""
    alignment_iterations: int = 3
    """How often the canonical variants and the word boundaries are re-estimated, if a recording has several words."""
    max_taught_variants: int = 12
    """The maximum number of new variants per word and run."""
    min_taught_count: float = 0.3
    """The count that EM must assign to a candidate."""
    min_taught_errors_saved: float = 0.01
    """The expected number of errors that a candidate must remove on held-out speakers."""
    recommended_token_count: int = 3
    """A word with fewer tokens is reported as needing more."""
    max_miss_rate: float = 0.25
    """A word is also reported as needing more tokens if this fraction of them is misrecognized when held out."""
    max_confusion_rate: float = 0.15
    """Two words are reported as confusable if this fraction of their tokens is expected to be confused."""

    max_attempts: int = 32
    """How often a run is estimated before a conflict with other writers is raised."""


DEFAULT_CONFIG = AdaptationConfig()
