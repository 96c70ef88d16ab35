"""The constants that decide recognition results."""

from dataclasses import dataclass

from decoder.runtime.errors import DecoderError


@dataclass(frozen=True, kw_only=True)
class DecoderConfig:
    """Options of the search, the n-best rescoring and the decision. Beams are differences of natural-log scores.

    Raises:
        DecoderError: If a value is not positive.
    """

    beam: float = 15.0
    """The widest search beam, which a grammar's acoustic scale multiplies. It must exceed the cost of leaving the
    grammar, or the context decodes as numerals."""
    target_token_count: int = 600
    """The beam narrows while a frame has more active tokens than this, which bounds the time of the search."""
    partial_token_count: int = 200
    """The same for the partial results of a stream."""
    lattice_beam: float = 7.0
    """The lattice holds every path within this beam of the best one."""
    max_arcs_per_frame: float = 30.0
    """The lattice beam is narrowed until the lattice has at most this many arcs for each output frame."""
    nbest_size: int = 40
    """The number of word sequences that the rule ranks and the grammar parses."""
    nbest_beam: float = 9.0
    """A word sequence that scores this far below the best hypothesis is not parsed."""
    second_pass_threshold: float = 0.95
    """If there is a second pass, it decodes each segment whose best answer has a posterior below this."""

    constrained_beam: float = 15.0
    """A path of the constrained pass that scores this far below the open-vocabulary pass's best was not said."""
    constrained_nbest_size: int = 5
    """The n-best size of the constrained pass, which searches only the grammar if there is no candidate yet."""
    constrained_nbest_factor: int = 4
    """With answer constraints, which reject most paths, that pass takes `nbest_size` times this instead."""
    constrained_lattice_beam_factor: float = 1.5
    """With answer constraints, that pass multiplies `lattice_beam` by this."""

    max_alternatives: int = 5
    """The number of competing answers in `Result.alternatives`."""
    min_hypothesis_posterior: float = 5e-4
    """Hypotheses up to this posterior are left out of the confidences of words, numbers and digits."""
    min_digit_posterior: float = 0.95
    """A rejected answer's digits up to this posterior are `doubtful`, as are those half as uncertain as the worst."""
    min_spotting_confidence: float = 0.5
    """With the grammar `spot` and rejection off, the confidence that a number needs to be accepted."""
    min_reported_confidence: float = 0.1
    """With the grammar `spot`, the confidence that a rejected number needs to be listed in `Result.refused`."""

    max_segments_per_answer: int = 20
    """Speech that spans more segments than this is rejected as several answers."""
    merged_nbest_size: int = 40
    """The number of paths kept after each concatenation of the segments of one answer."""
    boundary_context_words: int = 40
    """The number of words before a segment boundary that are parsed again when a number spans it."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not value > 0:
                raise DecoderError(f"DecoderConfig.{name} must be positive, got {value}")
