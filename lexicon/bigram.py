"""A language's general back-off bigram, which models the speech around a grammar's words."""

import zipfile
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lexicon.entries import Lexicon, Variant
from lexicon.errors import LexiconError

BOUNDARY = 0
"""The word id of an utterance's start, as a history, and of its end, as a successor."""


@dataclass(frozen=True, eq=False)
class Bigram:
    """P(w | v) is the listed probability of the pair (v, w), or else backoff(v) P(w).

    Word ids count from 1 in the order of `lexicon.words`; 0 is `BOUNDARY`. All probabilities are natural logs.

    Attributes:
        lexicon: The vocabulary with its pronunciations.
        unigram: (words + 1,), log P(w).
        backoff: (words + 1,), log backoff(v).
        history: (pairs,), the id v of each listed pair. Pairs are sorted by v and then by w.
        successor: (pairs,), the id w.
        pair: (pairs,), log P(w | v).
    """

    lexicon: Lexicon
    unigram: NDArray[np.float64]
    backoff: NDArray[np.float64]
    history: NDArray[np.int32]
    successor: NDArray[np.int32]
    pair: NDArray[np.float64]

    @classmethod
    def from_unigrams(cls, lexicon: Lexicon) -> Self:
        """Build a model without pairs, in which a word's probability is the sum of its variants' priors."""
        probabilities = [sum(variant.prior for variant in lexicon.get_variants(word)) for word in lexicon.words]
        unigram, no_ids = np.log([1.0, *probabilities]), np.zeros(0, np.int32)
        return cls(lexicon, unigram, np.zeros(len(unigram)), no_ids, no_ids, np.zeros(0))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a file that `save` wrote.

        Raises:
            LexiconError: The file is damaged, or its arrays do not fit together. The search uses them unchecked.
        """
        try:
            with path.open("rb") as file, np.load(file) as stored:
                entries = map(str.split, stored["lexicon"].tobytes().decode().splitlines())
                lexicon = Lexicon(tuple(Variant(word, tuple(phones), "dictionary") for word, *phones in entries))
                unigram, backoff, pair = (stored[name].astype(np.float64) for name in ("unigram", "backoff", "pair"))
                history, successor = (stored[name].astype(np.int32) for name in ("history", "successor"))
            size = len(lexicon.words) + 1
            keys = np.ravel_multi_index((history, successor), (size, size))
            if not (unigram.shape == backoff.shape == (size,) and pair.shape == keys.shape):
                raise ValueError(f"the arrays' shapes do not fit {size - 1} words")
            if (np.diff(keys) <= 0).any() or not (np.concatenate([unigram, backoff, pair]) <= 0).all():
                raise ValueError("the pairs must be sorted, and no log probability may be positive")
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise LexiconError(f"{path}: not a bigram model ({error})") from None
        return cls(lexicon, unigram, backoff, history, successor, pair)

    def save(self, path: Path) -> None:
        """Write the model as compressed arrays, in half precision."""
        text = "".join(f"{variant.word} {variant.pronunciation}\n" for variant in self.lexicon.variants)
        np.savez_compressed(
            path,
            lexicon=np.frombuffer(text.encode(), np.uint8),
            unigram=self.unigram.astype(np.float16),
            backoff=self.backoff.astype(np.float16),
            history=self.history.astype(np.uint16),
            successor=self.successor.astype(np.uint16),
            pair=self.pair.astype(np.float16),
        )

    @cached_property
    def word_ids(self) -> dict[str, int]:
        """The id of each word."""
        return {word: index for index, word in enumerate(self.lexicon.words, start=1)}

    @cached_property
    def end_log_probabilities(self) -> NDArray[np.float64]:
        """(words + 1,), log P(`BOUNDARY` | v)."""
        log_probabilities = self.backoff + self.unigram[BOUNDARY]
        is_end = self.successor == BOUNDARY
        log_probabilities[self.history[is_end]] = self.pair[is_end]
        return log_probabilities
