"""ROVER system combination: the systems' words are aligned into slots, and each slot is decided by a vote."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from corpora.labels import TimedWord, read_ctm
from decoder.runtime.arrays import BoolArray, FloatArray
from decoder.runtime.errors import DecoderError
from decoder.runtime.jit import jit_compile

MAX_CELLS = 100_000_000
"""The limit on slots times words in one segment."""
_GAP_COST = 3000
_SUBSTITUTION_COST = 4000
_COST_PER_SECOND = 100
"""Of the difference in start time. It is small, so that it only breaks ties."""
_SEGMENT_GAP_SECONDS = 1.0
"""A longer pause in all systems ends a segment."""
_Slot = list[TimedWord | None]


def combine_hypotheses(
    hypotheses: Sequence[Sequence[TimedWord]], *, vote_weight: float = 1.0, empty_confidence: float = 0.5
) -> list[TimedWord]:
    """Return the word of each slot that maximizes a * votes / systems + (1 - a) * mean confidence.

    Args:
        hypotheses: Each system's words. Ties go to the earlier system, so list the best first.
        vote_weight: The weight a.
        empty_confidence: The confidence of a system that has no word in a slot.

    Raises:
        DecoderError: A segment exceeds `MAX_CELLS`.
    """
    combined = []
    for segment in _split_at_pauses(hypotheses):
        slots: list[_Slot] = []
        for system_count, words in enumerate(segment):
            slots = _add_system(slots, system_count, words)
        combined += [word for slot in slots if (word := _select_word(slot, vote_weight, empty_confidence))]
    return combined


def combine_ctm_files(
    paths: Sequence[str | os.PathLike[str]], *, vote_weight: float = 1.0, empty_confidence: float = 0.5
) -> dict[tuple[str, str], list[TimedWord]]:
    """Apply `combine_hypotheses` to each (recording, channel). A file that omits one has an empty hypothesis for it.

    Raises:
        DecoderError: There are fewer than two files, or one has no recording in common with the others.
    """
    if len(paths) < 2:
        raise DecoderError("merging takes two CTM files or more, and a vote takes three")
    systems = [read_ctm(Path(path)) for path in paths]
    for path, system in zip(paths, systems, strict=True):
        others = [other for other in systems if other and other is not system]
        if system and others and not any(system.keys() & other.keys() for other in others):
            raise DecoderError(f"{path}: it shares no recording and channel with the other files")
    combined = {}
    for key in dict.fromkeys(key for system in systems for key in system):
        hypotheses = [system.get(key, []) for system in systems]
        combined[key] = combine_hypotheses(hypotheses, vote_weight=vote_weight, empty_confidence=empty_confidence)
    return combined


def _split_at_pauses(hypotheses: Sequence[Sequence[TimedWord]]) -> Iterator[list[list[TimedWord]]]:
    """Yield each segment's words by system. This bounds the alignment's size, and keeps distant words apart."""
    segment: list[list[TimedWord]] = [[] for _ in hypotheses]
    end = -np.inf
    words = [(word, system) for system, hypothesis in enumerate(hypotheses) for word in hypothesis]
    for word, system in sorted(words, key=lambda pair: pair[0].start):
        if word.start > end + _SEGMENT_GAP_SECONDS:
            yield segment
            segment = [[] for _ in hypotheses]
        segment[system].append(word)
        end = max(end, word.end)
    yield segment


def _add_system(slots: list[_Slot], system_count: int, words: Sequence[TimedWord]) -> list[_Slot]:
    """Align `words` to the slots of `system_count` earlier systems, and return the extended slots."""
    if len(slots) * len(words) > MAX_CELLS:
        raise DecoderError(f"{len(words)} words without a pause are too many to align; the limit is about 10,000")
    word_indices = defaultdict(list)
    for index, word in enumerate(words):
        word_indices[word.word.casefold()].append(index)
    matches = np.zeros((len(slots), len(words)), bool)
    for slot_matches, slot in zip(matches, slots, strict=True):
        slot_matches[[index for word in slot if word for index in word_indices.get(word.word.casefold(), ())]] = True
    slot_starts = np.array([next(filter(None, slot)).start for slot in slots], float)
    skippable = np.array([None in slot for slot in slots], bool)
    return [
        [*(slots[slot] if slot >= 0 else [None] * system_count), words[word] if word >= 0 else None]
        for slot, word in _align_words(matches, skippable, slot_starts, np.array([word.start for word in words], float))
    ]


@jit_compile
def _align_words(
    matches: BoolArray, skippable: BoolArray, slot_starts: FloatArray, word_starts: FloatArray
) -> list[tuple[int, int]]:
    """Return the minimum-cost alignment, as (slot, word) index pairs with -1 for a gap."""

    def compute_pair_cost(slot: int, word: int) -> int:
        time_difference = min(abs(slot_starts[slot] - word_starts[word]), 2.0)
        return (0 if matches[slot, word] else _SUBSTITUTION_COST) + int(_COST_PER_SECOND * time_difference)

    slot_count, word_count = matches.shape
    costs = np.empty((slot_count + 1, word_count + 1), np.int32)
    costs[0] = _GAP_COST * np.arange(word_count + 1)
    skip_costs = np.where(skippable, 0, _GAP_COST)
    for slot in range(slot_count):
        costs[slot + 1, 0] = costs[slot, 0] + skip_costs[slot]
        for word in range(word_count):
            gap_cost = min(costs[slot, word + 1] + skip_costs[slot], costs[slot + 1, word] + _GAP_COST)
            costs[slot + 1, word + 1] = min(costs[slot, word] + compute_pair_cost(slot, word), gap_cost)
    path, slot, word = [(0, 0)][:0], slot_count, word_count
    while slot or word:
        if slot and word and costs[slot, word] == costs[slot - 1, word - 1] + compute_pair_cost(slot - 1, word - 1):
            slot, word = slot - 1, word - 1
            path.append((slot, word))
        elif slot and costs[slot, word] == costs[slot - 1, word] + skip_costs[slot - 1]:
            slot -= 1
            path.append((slot, -1))
        else:
            word -= 1
            path.append((-1, word))
    return path[::-1]


def _select_word(slot: _Slot, vote_weight: float, empty_confidence: float) -> TimedWord | None:
    """Return the winning word with its score as its confidence, or None if the empty word wins."""
    votes_by_word = defaultdict(list)
    for word in slot:
        votes_by_word[word and word.word.casefold()].append(word)

    def score_votes(votes: _Slot) -> float:
        confidence = np.mean([word.confidence if word else empty_confidence for word in votes])
        return round(vote_weight * len(votes) / len(slot) + (1 - vote_weight) * float(confidence), 9)

    winners = max(votes_by_word.values(), key=score_votes)
    return winners[0] and winners[0]._replace(confidence=score_votes(winners))
