"""The union of lattices from several searches of the same graph and scores."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from decoder.lattice.lattice import Lattice


def merge_lattices(lattices: Sequence[Lattice]) -> Lattice:
    """Return a lattice with every path of `lattices` once. A duplicate arc keeps the scores of its first occurrence."""

    def concatenate(get_column: Callable[[Lattice], Any]) -> Any:
        return np.concatenate([get_column(lattice) for lattice in lattices])

    def compute_node_keys(lattice: Lattice) -> Any:
        assert lattice.graph_node is not None
        return lattice.frame.astype(np.int64) << 32 | lattice.graph_node

    node_keys = np.unique(concatenate(compute_node_keys))
    source = np.searchsorted(node_keys, concatenate(lambda lattice: compute_node_keys(lattice)[lattice.source]))
    target = np.searchsorted(node_keys, concatenate(lambda lattice: compute_node_keys(lattice)[lattice.target]))
    variant, grammar = concatenate(lambda lattice: lattice.variant), concatenate(lambda lattice: lattice.grammar)
    arcs = np.unique(np.column_stack([source, target, variant, grammar]), axis=0, return_index=True)[1]
    scorer_names = lattices[0].acoustic
    return Lattice(
        source=source[arcs].astype(np.int32),
        target=target[arcs].astype(np.int32),
        frame=node_keys >> 32,
        variant=variant[arcs],
        word=concatenate(lambda lattice: lattice.word)[arcs],
        acoustic={name: np.concatenate([item.acoustic[name] for item in lattices])[arcs] for name in scorer_names},
        pronunciation=concatenate(lambda lattice: lattice.pronunciation)[arcs],
        grammar=grammar[arcs],
        subsampling_factor=lattices[0].subsampling_factor,
        graph_node=node_keys & 0xFFFFFFFF,
    ).with_single_pauses()
