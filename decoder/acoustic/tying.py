"""State tying: the map from each HMM state of a triphone to a tied state.

Triphones are word-internal. A variant is thus one fixed state sequence (a chain) wherever it occurs, and the score of
a word sequence is exactly the sum of its words' scores, so a lattice can be rescored arc by arc.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from decoder.runtime.arrays import IntArray
from decoder.runtime.errors import DecoderError
from lexicon import Variant

STATES_PER_PHONE = 3
SILENCE_STATE = 0
"""The tied state of silence, which is also its phone id."""
UNKNOWN_STATE = 1
"""The tied state of speech of unknown pronunciation, which is also its phone id."""
UNKNOWN_PHONE = "<unk>"
SPECIAL_PHONES = ("<sil>", UNKNOWN_PHONE)
WORD_BOUNDARY = SILENCE_STATE
"""The phone id of the context before a word's first phone and after its last."""


@dataclass(frozen=True, eq=False)
class StateTying:
    """A lookup table of tied states.

    Attributes:
        phones: `SPECIAL_PHONES`, then the language's phones.
        table: (phone, left phone, right phone, HMM state position) -> tied state. A *context* is a flat index into it.
    """

    phones: tuple[str, ...]
    table: IntArray

    @classmethod
    def from_monophones(cls, phones: tuple[str, ...]) -> StateTying:
        """Create a context-independent tying for the language's `phones`."""
        size = len(SPECIAL_PHONES) + len(phones)
        table = np.empty((size, size, size, STATES_PER_PHONE), np.int16)
        table[SILENCE_STATE], table[UNKNOWN_STATE] = SILENCE_STATE, UNKNOWN_STATE
        states = len(SPECIAL_PHONES) + np.arange(len(phones) * STATES_PER_PHONE)
        table[len(SPECIAL_PHONES) :] = states.reshape(-1, 1, 1, STATES_PER_PHONE)
        return cls((*SPECIAL_PHONES, *phones), table)

    def validate(self) -> None:
        """Raise `ValueError` unless `table` matches `phones` and uses every state from 0 to its maximum."""
        table, shape = self.table, (len(self.phones),) * 3 + (STATES_PER_PHONE,)
        if table.shape != shape or table.dtype != np.int16 or len(self.phones) <= len(SPECIAL_PHONES):
            raise ValueError(f"the state table has the wrong shape or type: {table.dtype} {table.shape}")
        if table.min() < 0 or not np.bincount(table.ravel()).all() or table[SILENCE_STATE].any():
            raise ValueError("the state table has gaps: states must be numbered consecutively, with silence as 0")

    @cached_property
    def state_count(self) -> int:
        """The number of tied states."""
        return int(self.table.max()) + 1

    @cached_property
    def phone_of_state(self) -> IntArray:
        """The phone id of each tied state."""
        phones = np.empty(self.state_count, np.int32)
        phones[self.table] = np.arange(len(self.phones)).reshape(-1, 1, 1, 1)
        return phones

    @cached_property
    def phone_ids(self) -> dict[str, int]:
        """The index of each phone in `phones`."""
        return {phone: index for index, phone in enumerate(self.phones)}

    def compute_contexts(self, *variants: Variant) -> IntArray:
        """Return the context of each HMM state of `variants`, in order. Raises `DecoderError` for an unknown phone."""
        phone_ids, size = self.phone_ids, len(self.phones)
        if invalid := next((variant for variant in variants if not phone_ids.keys() >= set(variant.phones)), None):
            phone = min(set(invalid.phones) - phone_ids.keys())
            raise DecoderError(f"the model has no phone {phone!r}, which {invalid.word!r} needs")
        ids = np.array([-1, *(phone_ids.get(phone, -1) for variant in variants for phone in (*variant.phones, ""))])
        index, padded = np.flatnonzero(ids >= 0), np.where(ids >= 0, ids, WORD_BOUNDARY)
        triphones = (ids[index] * size + padded[index - 1]) * size + padded[index + 1]
        return (triphones[:, None] * STATES_PER_PHONE + np.arange(STATES_PER_PHONE)).ravel()

    def get_states(self, contexts: IntArray) -> IntArray:
        """Return the tied state of each context."""
        return self.table.reshape(-1)[contexts]
