"""Conversion of a lattice's n-best paths into hypotheses and answer posteriors."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from decoder.graph.decoding_graph import DecodingGraph
from decoder.graph.search_graph import SILENCE_ID
from decoder.lattice.rescoring import Candidate
from decoder.lattice.timed import TimedLattice
from decoder.runtime.arrays import IntArray
from lexicon import Grammar
from lexicon.grammar.base import OOV_WORD
from lexicon.grammar.constraints import Reason
from lexicon.grammar.interpretation import Interpretation, interpret_path, mask_context


class WordPath(NamedTuple):
    """A word sequence with its best alignment. The lists have one entry for each word.

    Attributes:
        score: The log score under the pronunciation rule.
        words: The words. A run of out-of-grammar speech is a single `OOV_WORD`.
        starts: Start times in seconds.
        ends: End times in seconds.
        variants: Variant ids.
        normalized_acoustic_costs: The best state's score minus the word's acoustic score, per frame.
        transcript: All the words, with the context spelled out. This list has its own length.
        arcs: The lattice arcs, including silences. A path through several lattices has those of the last one.
    """

    score: float
    words: list[str]
    starts: list[float]
    ends: list[float]
    variants: list[int]
    normalized_acoustic_costs: list[float]
    transcript: list[str]
    arcs: IntArray

    @property
    def pauses(self) -> list[float]:
        """The duration of the silence before each word, in seconds; 0 for the first word."""
        return [0.0, *(start - end for start, end in zip(self.starts[1:], self.ends, strict=False))]

    def get_times(self, start_index: int, end_index: int) -> tuple[float, float]:
        """Return the start and end time of `words[start_index:end_index]`."""
        return self.starts[start_index], self.ends[end_index - 1]

    def concatenate(self, other: WordPath) -> WordPath:
        """Return this path followed by `other`, with the sum of their scores."""
        return WordPath(*(head + tail for head, tail in zip(self[:-1], other[:-1], strict=True)), other.arcs)  # type: ignore[call-arg,operator]


class Hypothesis(NamedTuple):
    """One interpretation of one path, with its posterior within the n-best list."""

    posterior: float
    path: WordPath
    interpretation: Interpretation


class AnswerPosterior(NamedTuple):
    """The summed posterior of the hypotheses with the same `answer` and rejection `reason`, in any verbalization."""

    posterior: float
    answer: str
    reason: Reason | None
    best_hypothesis: Hypothesis


def build_word_paths(candidates: Sequence[Candidate], timed: TimedLattice, graph: DecodingGraph) -> list[WordPath]:
    """Convert each candidate's lattice arcs into timed words, dropping silences and merging out-of-grammar runs."""
    if not candidates:
        return []
    arcs = np.concatenate([candidate.path for candidate in candidates])
    path_ids = np.repeat(np.arange(len(candidates)), [len(candidate.path) for candidate in candidates])
    is_speech = graph.labels[timed.lattice.variant[arcs]] != SILENCE_ID
    arcs, offsets = arcs[is_speech], np.searchsorted(path_ids[is_speech], np.arange(len(candidates) + 1)).tolist()
    variants = timed.lattice.variant[arcs]
    words = [graph.label_names[label] for label in graph.labels[variants].tolist()]
    transcript = [graph.spellings[variant] for variant in variants.tolist()]
    start_times, end_times = timed.compute_arc_times(arcs)
    columns = np.minimum(start_times, end_times), end_times, variants, timed.normalized_acoustic_costs[arcs]
    starts, ends, variant_ids, costs = (column.tolist() for column in columns)
    paths = []
    for (score, path_arcs), (begin, end) in zip(candidates, pairwise(offsets), strict=True):
        words[begin:end] = mask_context(graph.grammar, words[begin:end], transcript[begin:end])
        firsts = [i for i in range(begin, end) if i == begin or not words[i - 1] == words[i] == OOV_WORD]
        path = WordPath(
            score=score,
            words=[words[index] for index in firsts],
            starts=[starts[index] for index in firsts],
            ends=[ends[following - 1] for following in [*firsts, end][1:]],
            variants=[variant_ids[index] for index in firsts],
            normalized_acoustic_costs=[costs[index] for index in firsts],
            transcript=transcript[begin:end],
            arcs=path_arcs,
        )
        paths.append(path)
    return paths


def score_hypotheses(paths: Sequence[WordPath], grammar: Grammar, beam: float) -> list[Hypothesis]:
    """Return each interpretation of each path, by descending posterior.

    `paths` must be sorted by descending score. Those more than `beam` below the best hypothesis are not parsed.
    """
    scored, best_score = [], -math.inf
    for path in paths:
        if path.score < best_score - beam:
            break
        for interpretation in interpret_path(grammar, path.words, path.starts, path.ends):
            scored.append((path.score + interpretation.weight, path, interpretation))
            best_score = max(best_score, scored[-1][0])
    total = sum(math.exp(score - best_score) for score, _, _ in scored)
    scored.sort(key=lambda item: -item[0])
    return [Hypothesis(math.exp(score - best_score) / total, path, parsed) for score, path, parsed in scored]


def sum_answer_posteriors(hypotheses: Sequence[Hypothesis]) -> list[AnswerPosterior]:
    """Group `hypotheses` by answer and rejection reason. Input and output are sorted by descending posterior."""
    groups: dict[tuple[str, Reason | None], list[Hypothesis]] = defaultdict(list)
    for hypothesis in hypotheses:
        groups[hypothesis.interpretation.answer, hypothesis.interpretation.reason].append(hypothesis)
    answers = (AnswerPosterior(sum(item.posterior for item in group), *key, group[0]) for key, group in groups.items())
    return sorted(answers, key=lambda answer: -answer.posterior)
