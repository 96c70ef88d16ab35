"""Back-off n-gram language models in the ARPA format."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from lexicon.errors import LexiconError
from lexicon.grammar.network import END, START, Arc, WordFst

SENTENCE_START = "<s>"
SENTENCE_END = "</s>"
MAX_ARCS = 500_000
"""Every history gets an arc for every word, so that back-off is exact and the FST is deterministic."""

_DATA_HEADER = re.compile(r"^[^\S\n]*\\data\\[^\S\n]*$", re.MULTILINE)

type NGram = tuple[str, ...]


def is_arpa(text: str) -> bool:
    """Return whether `text` has the data header of an ARPA model."""
    return _DATA_HEADER.search(text) is not None


def parse_arpa(text: str, origin: str, tokenize: Callable[[str], list[str]]) -> WordFst:
    """Parse an ARPA model into an acceptor weighted with natural log probabilities.

    Text above the data header is ignored, and so are n-grams with non-words such as <unk> or [noise].

    Args:
        text: The file's content.
        origin: Its name in error messages.
        tokenize: Normalizes a token, and returns no words for a non-word.

    Raises:
        LexiconError: The model is malformed or truncated, or needs more than `MAX_ARCS` arcs.
    """
    log_probs: dict[NGram, float] = {}
    backoffs: dict[NGram, float] = {}
    order = 0
    start = max((match.start() for match in _DATA_HEADER.finditer(text)), default=0)
    for line_number, line in enumerate(map(str.strip, text[start:].split("\n")), text.count("\n", 0, start) + 1):
        if line == "\\end\\":
            break
        if line.startswith("\\"):
            match = re.fullmatch(r"\\(\d)-grams:", line)
            order = int(match[1]) if match else 0
        elif line and order:
            fields = line.split()
            try:
                log_prob, *backoff = (math.log(10) * max(float(log), -99) for log in (fields[0], *fields[order + 1 :]))
                if len(fields) <= order or len(backoff) > 1 or not math.isfinite(log_prob + sum(backoff)):
                    raise ValueError
            except ValueError:
                expected = f"a log probability, {order} words and an optional back-off weight"
                raise LexiconError(f"{origin}:{line_number}: expected {expected}") from None
            tokens = [token.lower() for token in fields[1 : order + 1]]
            if all(token in (SENTENCE_START, SENTENCE_END) or tokenize(token) for token in tokens):
                ngram = tuple("".join(tokenize(token)) or token for token in tokens)
                log_probs[ngram], backoffs[ngram] = log_prob, sum(backoff)
    else:
        raise LexiconError(f"{origin}: the model has no line \\end\\; the file may be truncated")
    if (SENTENCE_END,) not in log_probs:
        raise LexiconError(f"{origin}: the model has no 1-gram {SENTENCE_END}")
    return _build_fst(log_probs, backoffs, origin)


def _build_fst(log_probs: dict[NGram, float], backoffs: dict[NGram, float], origin: str) -> WordFst:
    vocabulary = [ngram[0] for ngram in log_probs if len(ngram) == 1 and ngram[0] != SENTENCE_START]
    order = max(map(len, log_probs))
    histories = {(), *(ngram for ngram in log_probs if len(ngram) < order and ngram[-1] != SENTENCE_END)}
    if len(histories) * len(vocabulary) > MAX_ARCS:
        size = f"{len(histories)} histories times {len(vocabulary)} words"
        raise LexiconError(f"{origin}: {size} exceed the limit of {MAX_ARCS} arcs; use a lower order")
    nodes = {history: node for node, history in enumerate(sorted(histories), start=2)}

    def find_node(history: NGram) -> int:
        return nodes[history] if history in nodes else find_node(history[1:])

    def score_ngram(ngram: NGram) -> float:
        return log_probs[ngram] if ngram in log_probs else backoffs.get(ngram[:-1], 0.0) + score_ngram(ngram[1:])

    arcs = [Arc(START, find_node((SENTENCE_START,)))]
    for history, node in nodes.items():
        for word in vocabulary:
            target, label = (END, "") if word == SENTENCE_END else (find_node((*history, word)), word)
            arcs.append(Arc(node, target, label, weight=score_ngram((*history, word))))
    return WordFst(tuple(arcs))


def estimate_bigram(sentences: Iterable[Sequence[str]]) -> str:
    """Estimate a bigram model with Witten-Bell interpolation, and return its ARPA text."""
    successors: dict[str, Counter[str]] = defaultdict(Counter)
    for sentence in sentences:
        for history, word in zip([SENTENCE_START, *sentence], [*sentence, SENTENCE_END], strict=True):
            successors[history][word] += 1
    totals = sum(successors.values(), Counter())
    unigram_probs = {word: count / totals.total() for word, count in totals.items()} | {SENTENCE_START: 1e-99}
    backoffs = {history: len(counts) / (len(counts) + counts.total()) for history, counts in successors.items()}
    unigrams, bigrams = [], []
    for word, probability in sorted(unigram_probs.items()):
        unigrams.append(f"{math.log10(probability):.5f}\t{word}\t{math.log10(backoffs.get(word, 1)):.5f}")
    for history, counts in sorted(successors.items()):
        for word, count in sorted(counts.items()):
            probability = (1 - backoffs[history]) * count / counts.total() + backoffs[history] * unigram_probs[word]
            bigrams.append(f"{math.log10(probability):.5f}\t{history} {word}")
    header = ["\\data\\", f"ngram 1={len(unigrams)}", f"ngram 2={len(bigrams)}"]
    return "\n".join([*header, "", "\\1-grams:", *unigrams, "", "\\2-grams:", *bigrams, "", "\\end\\", ""])
