"""Forced alignment on synthetic scores: the transcript graph, and windowing of long recordings."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from decoder import DecoderError
from decoder.acoustic.tying import SILENCE_STATE, UNKNOWN_STATE, StateTying
from decoder.graph import transcript
from decoder.graph.background import FILLER
from decoder.graph.transcript import FillerPlacement
from decoder.search import windowing
from decoder.search.alignment import AlignedToken, TranscriptMismatchError, align_transcript, build_transcript_network
from lexicon import load_language

ENGLISH = load_language("en")
TYING = StateTying.from_monophones(ENGLISH.phones)
CANONICAL = {word: ENGLISH.numerals.get_variants(word)[0] for word in ENGLISH.numerals.words}
DIGIT_WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def build_scores(items):
    """Return scores that favor one state per frame, and the word tokens. An item is a word or (state, frame count)."""
    states, tokens = [], []
    for item in items:
        start = len(states)
        if item in CANONICAL:
            states += np.repeat(TYING.get_states(np.array(TYING.compute_contexts(CANONICAL[item]))), 3).tolist()
            tokens.append(AlignedToken(CANONICAL[item], start, len(states)))
        else:
            states += [item[0]] * item[1]
    scores = np.full((len(states), TYING.state_count), -4, np.float32)
    scores[np.arange(len(states)), states] = 0
    return scores, tokens


def align_text(text, scores, filler=FillerPlacement.NOWHERE):
    network = build_transcript_network(text.split(), ENGLISH)
    return align_transcript(network, dict.fromkeys(CANONICAL.values(), 0.0), scores, TYING, filler)


def sample_words(count):
    return np.random.default_rng(count).choice(DIGIT_WORDS, count).tolist()


@pytest.mark.parametrize("spoken", ["one hundred", "one zero zero", "one double oh"])
def test_digit_string_gets_the_spoken_verbalization(spoken):
    scores, expected = build_scores([*spoken.split(), (SILENCE_STATE, 10), "six"])
    assert align_text("100 six", scores).tokens == expected


@pytest.mark.parametrize(
    ("filler", "expected"),
    [
        (FillerPlacement.NOWHERE, "one two"),
        (FillerPlacement.AT_ENDS, "* one two *"),
        (FillerPlacement.ANYWHERE, "* one * two *"),
    ],
)
def test_filler_placement(filler, expected):
    scores, _ = build_scores([(UNKNOWN_STATE, 30), "one", (UNKNOWN_STATE, 30), "two", (UNKNOWN_STATE, 30)])
    alignment = align_text("one two", scores, filler)
    assert ["*" if variant == FILLER else variant.word for variant, _, _ in alignment.tokens] == expected.split()
    assert alignment.soft_counts == pytest.approx({CANONICAL["one"]: 1, CANONICAL["two"]: 1})


def test_windowed_alignment_equals_single_search(monkeypatch):
    words = sample_words(200)
    scores, _ = build_scores([(UNKNOWN_STATE, 2500), *words[:100], (SILENCE_STATE, 4000), *words[100:]])
    scores += np.random.default_rng(0).normal(0, 1.5, scores.shape).astype(np.float32)
    text = " ".join(str(DIGIT_WORDS.index(word)) for word in words)
    windowed = align_text(text, scores, FillerPlacement.AT_ENDS)
    monkeypatch.setattr(windowing, "WINDOW_FRAMES", len(scores))
    expected = align_text(text, scores, FillerPlacement.AT_ENDS)
    assert windowed.tokens[-200:] == expected.tokens[-200:]
    assert np.array_equal(TYING.get_states(windowed.contexts), TYING.get_states(expected.contexts))
    assert windowed.soft_counts == pytest.approx(expected.soft_counts, abs=0.01)


def test_windowed_alignment_recovers_after_unspoken_word():
    words = sample_words(200)
    scores, expected = build_scores(item for word in words for item in (word, (SILENCE_STATE, 20)))
    scores[expected[20].start : expected[20].stop] = np.where(np.arange(TYING.state_count) == SILENCE_STATE, 0, -7)
    scores += np.random.default_rng(0).normal(0, 0.1, scores.shape).astype(np.float32)
    assert align_text(" ".join(words), scores).tokens[22:] == expected[22:]


def test_memory_is_bounded_for_a_thousand_words():
    words = sample_words(1000)
    scores, expected = build_scores(item for word in words for item in (word, (SILENCE_STATE, 20)))
    align_text("one", scores[:100])
    tracemalloc.start()
    tokens = align_text(" ".join(words), scores).tokens
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert tokens == expected
    # The tables of a single search would take 32 bytes for each frame and word: 1.6 GB.
    assert peak_bytes < 150e6


def test_wrong_transcript_is_aligned_if_its_states_fit():
    scores, _ = build_scores([(SILENCE_STATE, 6001)])
    scores += np.random.default_rng(0).normal(0, 1, scores.shape).astype(np.float32)
    assert len(align_text("seven " * 300, scores).tokens) == 300
    with pytest.raises(TranscriptMismatchError, match="too short"):
        align_text("seven " * 500, scores)


def test_digits_count_towards_the_word_limit():
    with pytest.raises(DecoderError, match="limit of 2000 words or digits"):
        build_transcript_network(["1234567890"] * 201, ENGLISH)


def test_graph_size_limit(monkeypatch):
    monkeypatch.setattr(transcript, "MAX_NODES", 10)
    with pytest.raises(DecoderError, match="limit of 10 nodes"):
        align_text("1234567890", build_scores(["one"])[0])


def test_alignment_needs_no_pynini(pin_path):
    program = f"""
import sys
sys.modules["pynini"] = None
from decoder import Aligner
for text in ("oh seven forty two", "0742"):
    print(*(word.word for word in Aligner(scorer="small").align({str(pin_path)!r}, text).words))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "oh seven forty two\n" * 2
