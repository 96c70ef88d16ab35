"""The recognition pipeline. Each stage is a function that returns a value and calls no earlier stage.

audio -> segments -> scores -> variant lattice -> n-best paths by the rule -> hypotheses by the grammar -> result
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from corpora import AudioSource, Utterance, read_audio
from corpora.audio import get_source_name, read_channel_blocks
from decoder.acoustic.scorer import EmbeddingScorer
from decoder.features.dtmf import DtmfEvent
from decoder.features.segment_features import SegmentFeatures
from decoder.features.segmentation import segment_audio, trim_silence
from decoder.graph.search_graph import SearchGraph
from decoder.lattice.lattice import Lattice
from decoder.lattice.rescoring import rank_word_sequences
from decoder.lattice.timed import TimedLattice
from decoder.model.calibration import Calibration
from decoder.model.combination import ScorerCombination
from decoder.recognition.config import DecoderConfig
from decoder.recognition.decision import UtteranceDecision
from decoder.recognition.dtmf_input import merge_dtmf_results
from decoder.recognition.hypotheses import WordPath, build_word_paths, score_hypotheses
from decoder.recognition.result import Result
from decoder.recognition.result_merging import SegmentResult, merge_segment_results
from decoder.recognition.scorers import Scorers
from decoder.recognition.scores import ScoreCache
from decoder.recognition.weighted_graph import WeightedGraph
from decoder.runtime.parallel import map_in_order
from decoder.search.beam import run_beam_search
from lexicon import Grammar
from lexicon.grammar.base import OOV_WORD

type Source = AudioSource | Utterance


@dataclass(frozen=True)
class DecodingContext:
    """Everything but the audio that is needed to decode one utterance.

    Attributes:
        grammar: The active grammar, with its constraints.
        weighted_graph: The decoding graph, weighted by the rule and the speaker's counts.
        scorers: The scorer combination of each pass.
        get_scorer: Returns a scorer by name, adapted to the speaker.
        threshold: The minimum confidence of an accepted answer. None disables rejection.
        config: Beams and other constants.
    """

    grammar: Grammar
    weighted_graph: WeightedGraph
    scorers: Scorers
    get_scorer: Callable[[str], EmbeddingScorer]
    threshold: float | None
    config: DecoderConfig

    def with_config(self, **changes: Any) -> DecodingContext:
        """Return a copy in which the given attributes of `config` are replaced."""
        return replace(self, config=replace(self.config, **changes))


@dataclass(frozen=True, eq=False)
class Decoding:
    """The intermediate results of decoding one segment.

    Attributes:
        task: The weighted graph. The lattice's variant and word ids refer to `task.lexicon`.
        combination: The scorers that generated the lattice.
        score_cache: The segment's features and acoustic scores.
        lattice: The lattice of pronunciation variants.
        decision: The scored hypotheses.
    """

    task: WeightedGraph
    combination: ScorerCombination
    score_cache: ScoreCache
    lattice: Lattice
    decision: UtteranceDecision

    def to_result(self, threshold: float | None = None) -> Result:
        """Return the result at the confidence `threshold`. None disables rejection."""
        return self.decision.to_result(threshold)


class RecognitionOutput(NamedTuple):
    """A result, with its `decoding` if the recording was a single, non-silent segment."""

    result: Result
    decoding: Decoding | None


def recognize(source: Source, context: DecodingContext, *, jobs: int = 1) -> RecognitionOutput:
    """Run the whole pipeline on a recording, decoding its segments on `jobs` threads."""
    return recognize_segments(load_segments(source, context), context, jobs=jobs)


def load_segments(source: Source, context: DecodingContext) -> Iterable[ScoreCache]:
    """Return the segments of a recording. If all scorers are stored posteriors, no audio is read."""
    if posteriors := context.scorers.stored_posteriors:
        utterance = source if isinstance(source, Utterance) else Utterance(Path(get_source_name(source)))
        features = SegmentFeatures.from_duration(utterance, posteriors.get_duration(str(utterance.path)))
        return [ScoreCache(features, context.get_scorer)]
    return extract_segment_features(source, context.get_scorer)


def extract_segment_features(source: Source, get_scorer: Callable[[str], EmbeddingScorer]) -> Iterator[ScoreCache]:
    """Split each channel at its pauses, and yield the features of each segment. There is at least one."""
    blocks = source.read_channel_blocks() if isinstance(source, Utterance) else read_channel_blocks(source)
    return (ScoreCache(SegmentFeatures.from_segment(segment), get_scorer) for segment in segment_audio(blocks))


def extract_utterance_features(source: Source, get_scorer: Callable[[str], EmbeddingScorer]) -> ScoreCache:
    """Return the features of a recording as a single segment, with its channels mixed down."""
    audio = source.read_audio() if isinstance(source, Utterance) else read_audio(source)
    return ScoreCache(SegmentFeatures.from_segment(trim_silence(audio)), get_scorer)


def recognize_segments(segments: Iterable[ScoreCache], context: DecodingContext, *, jobs: int = 1) -> RecognitionOutput:
    """Decode a recording's segments on `jobs` threads, and merge their results and key presses.

    The segments cache their acoustic scores, so decoding them again in another context is cheap.
    """
    segment_results, transcripts, decoding = [], [], None
    events: list[DtmfEvent] = []
    outputs = map_in_order(lambda item: (_recognize_segment(item, context), item.features), segments, jobs)
    for (result, decoding), features in outputs:
        events += features.dtmf_events
        transcripts.append((features.channel, features.offset, result.transcript))
        decision = decoding.decision if decoding and not context.grammar.is_list else None
        segment_results.append(SegmentResult(result, decision))
    if len(segment_results) > 1:
        result = merge_segment_results(segment_results, context.grammar, context.threshold, context.config)
        decoding = None
    transcript = " ".join(text for _, _, text in sorted(transcripts) if text)
    result = merge_dtmf_results(result, events, context.grammar)
    return RecognitionOutput(replace(result, transcript=transcript), decoding)


def decode(segment: ScoreCache, context: DecodingContext) -> Decoding | None:
    """Decode a segment with the first pass, and with the second and the constrained pass where they are needed.

    Returns:
        None if the segment is silent, or too short for any path.
    """
    if segment.features.is_silent:
        return None
    config, scorers, graph = context.config, context.scorers, context.weighted_graph
    decoding = run_decoding_pass(segment, context, scorers.first_pass, graph.open_vocabulary_graph)
    if decoding and scorers.second_pass and _needs_second_pass(decoding.decision, config):
        decoding = run_decoding_pass(segment, context, scorers.second_pass, graph.open_vocabulary_graph)
    if decoding and _needs_constrained_pass(decoding.decision, context) and segment.features.is_whole_channel:
        if context.grammar.constraints:
            beam = config.constrained_lattice_beam_factor * config.lattice_beam
            nbest_size = config.constrained_nbest_factor * config.nbest_size
            context = context.with_config(lattice_beam=beam, nbest_size=nbest_size)
        else:
            context = context.with_config(nbest_size=config.constrained_nbest_size)
        if constrained := run_decoding_pass(segment, context, decoding.combination, graph.constrained_graph):
            floor = decoding.decision.hypotheses[0].path.score - config.constrained_beam
            hypotheses = [item for item in constrained.decision.hypotheses if item.path.score >= floor]
            return replace(decoding, decision=replace(decoding.decision, constrained_hypotheses=hypotheses))
    return decoding


def run_decoding_pass(
    segment: ScoreCache, context: DecodingContext, combination: ScorerCombination, graph: SearchGraph
) -> Decoding | None:
    """Generate a lattice on `graph` and rescore it. Return None if the segment is too short for any path."""
    if not (lattice := generate_lattice(segment, context, combination, graph)):
        return None
    scores, features = segment.get_search_scores(combination, context.weighted_graph.graph.tying), segment.features
    timed = TimedLattice.from_lattice(lattice, features.word_times, scores.cumulative_best)
    decision = rescore_lattice(timed, context, combination.calibration, features.name, features.channel)
    return Decoding(context.weighted_graph, combination, segment, lattice, decision)


def generate_lattice(
    segment: ScoreCache, context: DecodingContext, combination: ScorerCombination, graph: SearchGraph
) -> Lattice | None:
    """Search `graph`, and return a lattice with a separate acoustic score for each scorer, or None without a path."""
    lexicon, tying = context.weighted_graph.graph.grammar_lexicon, context.weighted_graph.graph.tying
    total, by_scorer, subsampling_factor, _ = segment.get_search_scores(combination, tying)
    lattice = run_beam_search(
        graph,
        context.weighted_graph.compute_weights(combination.word_penalty),
        total,
        beam=context.config.beam * context.grammar.acoustic_scale,
        lattice_beam=context.config.lattice_beam,
        subsampling_factor=subsampling_factor,
        target_token_count=context.config.target_token_count,
        max_arcs_per_frame=context.config.max_arcs_per_frame,
        scorer_name=combination.key,
    )
    if lattice and len(by_scorer) > 1:
        lattice = replace(lattice, acoustic={})
        for name, scores in by_scorer.items():
            lattice = lattice.with_scorer(name, scores, graph.chains)
    for name, scorer in context.scorers.arc_scorers.items():
        if lattice and segment.features.audio:
            scores = np.repeat(total / np.float32(subsampling_factor), subsampling_factor, axis=0)
            arc_scores = scorer.score_arcs(lattice, segment.features, scores, graph.chains, lexicon)
            lattice = replace(lattice, acoustic={**lattice.acoustic, name: arc_scores})
    return lattice


def find_best_paths(timed: TimedLattice, context: DecodingContext) -> list[WordPath]:
    """Return the lattice's n-best word sequences under the pronunciation rule."""
    graph = context.weighted_graph.graph
    candidates = rank_word_sequences(
        timed.lattice,
        sum_variants=context.weighted_graph.rule.sums_variants,
        beam=context.config.lattice_beam,
        count=context.config.nbest_size,
        labels=graph.labels[timed.lattice.variant],
        oov_label=graph.label_names.index(OOV_WORD),
    )
    return build_word_paths(candidates, timed, graph)


def rescore_lattice(
    timed: TimedLattice, context: DecodingContext, calibration: Calibration, name: str, channel: int = 0
) -> UtteranceDecision:
    """Run the stages after the search: n-best extraction and parsing. Lattices from files enter the pipeline here."""
    grammar, config = context.grammar, context.config
    hypotheses = score_hypotheses(find_best_paths(timed, context), grammar, config.nbest_beam)
    return UtteranceDecision(hypotheses, grammar, context.weighted_graph.lexicon, calibration, config, name, channel)


def _needs_second_pass(decision: UtteranceDecision, config: DecoderConfig) -> bool:
    return not decision.answers or decision.answers[0].posterior < config.second_pass_threshold


def _needs_constrained_pass(decision: UtteranceDecision, context: DecodingContext) -> bool:
    """Return whether the result needs a candidate that the open-vocabulary pass did not find."""
    if context.grammar.is_spotting:
        return False
    if context.threshold is None:
        return decision.best_valid_answer is None
    return decision.best_candidate is None and bool(decision.hypotheses and decision.hypotheses[0].path.words)


def _recognize_segment(segment: ScoreCache, context: DecodingContext) -> RecognitionOutput:
    if (decoding := decode(segment, context)) is None:
        return RecognitionOutput(Result(segment.features.name), None)
    # Even with rejection disabled, a click or a remark between two pauses of a long recording yields no number.
    is_oov = not segment.features.is_whole_channel and decoding.decision.answers[0].reason == "other-speech"
    threshold = 1.0 if is_oov and context.threshold is None else context.threshold
    return RecognitionOutput(decoding.to_result(threshold), decoding)
