"""Decoding one utterance under every decision rule, from one set of acoustic scores."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from corpora import Utterance
from decoder.evaluation.scoring import METRICS, UtteranceScore, score_utterance, select_metric
from decoder.lattice.layout import Bar, lay_out_lattice
from decoder.recognition.pipeline import Decoding, decode, load_segments, recognize_segments
from decoder.recognition.recognizer import Recognizer
from decoder.recognition.scores import ScoreCache
from lexicon import AnyRule, Count, Lexicon, Rule, Variant


class RuleSetting(NamedTuple):
    """A decision rule with its pruning threshold, and its label in the report."""

    label: str
    rule: AnyRule
    prune: float


class PathScores(NamedTuple):
    """The weighted log scores of the path that a rule chose. `total` includes the gain from summing over variants."""

    acoustic: float
    pronunciation: float
    grammar: float
    total: float


class RuleResult(NamedTuple):
    """One utterance's result under one rule.

    Attributes:
        variants: The pronunciation variant of each recognised word.
        cpu_seconds: The CPU time of the search and the decision.
        state_count: The size of the search graph.
        path_scores: None if the utterance has several segments, or the answer is not in the lattice.
    """

    score: UtteranceScore
    variants: tuple[Variant, ...]
    cpu_seconds: float
    state_count: int
    path_scores: PathScores | None

    @property
    def is_correct(self) -> bool:
        """Whether there is no digit error; or no word error, if the reference has no digits."""
        return not METRICS[select_metric([self.score])](self.score).errors


class ConditionResult(NamedTuple):
    """One utterance's results under one condition.

    Attributes:
        by_rule: The results, by rule label.
        duration: The duration of the decoded audio, in seconds.
        lattice_bars: The layout of the lattice with unweighted variants; None if all rules gave the same answer.
    """

    by_rule: dict[str, RuleResult]
    duration: float
    lattice_bars: list[Bar] | None

    @property
    def utterance(self) -> Utterance:
        """The utterance that was decoded."""
        return next(iter(self.by_rule.values())).score.utterance


@dataclass(eq=False)
class Condition:
    """The labels of one scorer and one lexicon, with a recogniser for each rule that is compared under them."""

    scorer: str
    lexicon: str
    recognizers: dict[RuleSetting, Recognizer]
    _is_warm: bool = False

    @property
    def rules(self) -> list[RuleSetting]:
        """The rules, with the baseline R0 first."""
        return list(self.recognizers)

    def run_rules(self, utterance: Utterance, get_segments: Callable[[], Sequence[ScoreCache]]) -> ConditionResult:
        """Decode `utterance` with each rule. All conditions share the embeddings that `get_segments` caches."""
        contexts = {rule.label: recognizer.build_context(utterance) for rule, recognizer in self.recognizers.items()}
        unweighted = contexts[Rule.R1]
        shared = load_segments(utterance, unweighted) if unweighted.scorers.stored_posteriors else get_segments()
        segments = [
            cache.with_scorers(unweighted.get_scorer, invalidate=unweighted.scorers.external) for cache in shared
        ]
        # Decode once before timing, so that no rule's time includes acoustic scoring or loading the kernels.
        decodings = [decoding for segment in segments if (decoding := decode(segment, unweighted))]
        if not self._is_warm:
            for context in contexts.values():
                recognize_segments(segments, context)
            self._is_warm = True
        by_rule = {}
        for label, context in contexts.items():
            start_time = time.thread_time()
            result, decoding = recognize_segments(segments, context)
            cpu_seconds = time.thread_time() - start_time
            variants = tuple(Variant(word.word, tuple(word.variant.split())) for word in result.words)
            score = score_utterance(utterance, result, context.grammar)
            state_count = context.weighted_graph.constrained_graph.state_count
            by_rule[label] = RuleResult(score, variants, cpu_seconds, state_count, _compute_path_scores(decoding))
        bars: list[Bar] | None = None
        if len({rule_result.score.result.answer for rule_result in by_rule.values()}) > 1:
            bars = []
            for decoding in decodings:
                frame_to_time = decoding.score_cache.features.frame_to_time
                bars += lay_out_lattice(decoding.lattice, decoding.task.lexicon, frame_to_time)
        return ConditionResult(by_rule, sum(segment.features.duration for segment in segments), bars)


def _compute_path_scores(decoding: Decoding | None) -> PathScores | None:
    answer = decoding.decision.best_valid_answer if decoding else None
    if decoding is None or answer is None or not answer.posterior:
        return None
    lattice, path = decoding.lattice, answer.best_hypothesis.path
    arc_scores = lattice.acoustic_total, lattice.pronunciation, lattice.grammar
    acoustic, pronunciation, grammar = (float(scores[path.arcs].sum()) for scores in arc_scores)
    log_prior = answer.best_hypothesis.interpretation.weight
    return PathScores(acoustic, pronunciation, grammar + log_prior, path.score + log_prior)


class SetResults(NamedTuple):
    """One test set's results under one condition, with its record in results.json for each rule."""

    name: str
    condition: Condition
    results: Sequence[ConditionResult]
    records: list[dict[str, Any]]

    @property
    def metric_key(self) -> str:
        """The key in `METRICS` of the set's primary metric."""
        return select_metric([result.by_rule[Rule.R0].score for result in self.results])


def count_observed_variants(results: Sequence[ConditionResult]) -> Lexicon:
    """Count each group's variants in the correct results of R1, which favours no variant."""
    correct = [result.by_rule[Rule.R1] for result in results if result.by_rule[Rule.R1].is_correct]
    observed = Counter((variant, result.score.utterance.group) for result in correct for variant in result.variants)
    variants = sorted({variant for variant, _ in observed}, key=lambda variant: (variant.word, variant.phones))
    counts = tuple(Count(variant, amount, None, group) for (variant, group), amount in observed.items())
    return Lexicon(tuple(variants), counts)
