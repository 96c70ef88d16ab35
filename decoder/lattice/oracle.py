"""Lattice oracle error: the fewest errors of any path."""

import numpy as np

from decoder.lattice.acceptor import EPSILON, Acceptor
from decoder.runtime.arrays import IntArray
from decoder.runtime.jit import jit_compile


@jit_compile
def compute_oracle_distance(acceptor: Acceptor, reference: IntArray) -> int:
    """Return the minimum edit distance between the labels `reference` and any path of `acceptor`."""
    length = len(reference)
    distances = np.full((len(acceptor.final), length + 1), 1 << 30, np.int32)
    distances[0] = np.arange(length + 1)
    for arc in range(len(acceptor.source)):
        source, target = distances[acceptor.source[arc]], distances[acceptor.target[arc]]
        if acceptor.label[arc] == EPSILON:
            np.minimum(target, source, target)
            continue
        target[0] = min(target[0], source[0] + 1)
        for index in range(1, length + 1):
            substitution = source[index - 1] + (acceptor.label[arc] != reference[index - 1])
            target[index] = min(target[index], source[index] + 1, substitution, target[index - 1] + 1)
    return int(distances[acceptor.final > -np.inf, length].min())
