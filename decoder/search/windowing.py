"""Splitting a long forced alignment into windows.

The search's tables grow with frames times nodes, and a transcript's nodes grow with its frames. A window has a bounded
number of both, so time and memory grow linearly.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from decoder.graph.search_graph import SearchGraph
from decoder.lattice.acceptor import find_best_path
from decoder.lattice.lattice import Lattice
from decoder.runtime.arrays import FloatArray, IntArray
from lexicon.grammar.network import VariantGraph

WINDOW_FRAMES = 2000
_LOOKAHEAD_FRAMES = 500
"""The end of a window is decoded again in the next one, because it lacks right context."""
_MAX_STATES_PER_FRAME = 0.9
"""The rest of the transcript must fit into the remaining frames at this rate, so that even a wrong one is aligned."""


def split_into_windows(
    graph: SearchGraph, frame_count: int, decode: Callable[[SearchGraph, slice], Lattice | None]
) -> Iterator[tuple[SearchGraph, slice]]:
    """Yield consecutive frame ranges, each with the subgraph that the best path traverses in it.

    Args:
        graph: A transcript's graph, in which silence and the filler are self-loops.
        frame_count: The length of the recording.
        decode: Searches a graph over a frame range; returns None if no path reaches a final node.

    Yields:
        At most `WINDOW_FRAMES` frames at a time. If the recording is too short, the last subgraph has no complete path.
    """
    if frame_count <= WINDOW_FRAMES:
        yield graph, slice(0, frame_count)
        return
    import networkx

    # A path spends at least one frame in each state, so distances are minimum frame counts.
    durations: networkx.MultiDiGraph[int] = networkx.MultiDiGraph()
    begin, end = graph.spans
    durations.add_weighted_edges_from(np.column_stack([graph.source, graph.target, end - begin]).tolist())
    final_nodes = set(np.flatnonzero(np.isfinite(graph.final)).tolist())
    to_final = networkx.multi_source_dijkstra_path_length(durations.reverse(copy=False), final_nodes)
    min_frames_to_final = np.array([to_final[node] for node in range(len(graph.final))])

    start_frame, start_node = 0, 0
    while True:
        reachable = networkx.single_source_dijkstra_path_length(durations, start_node, cutoff=WINDOW_FRAMES)
        nodes = np.array([start_node, *sorted(reachable.keys() - {start_node})])
        frames = slice(start_frame, start_frame + WINDOW_FRAMES)
        can_finish = min_frames_to_final[nodes] <= _MAX_STATES_PER_FRAME * (frame_count - frames.stop)
        window = _extract_subgraph(graph, nodes, np.where(can_finish, 0.0, -np.inf))
        if frames.stop >= frame_count or (lattice := decode(window, frames)) is None:
            yield replace(window, final=graph.final[nodes]), frames
            return
        length, node = _find_cut(lattice)
        final = np.where(np.arange(len(nodes)) == node, 0.0, -np.inf)
        yield replace(window, final=final), slice(start_frame, start_frame + length)
        start_frame, start_node = start_frame + length, int(nodes[node])


def _find_cut(lattice: Lattice) -> tuple[int, int]:
    """Return the frame and the graph node at which the best path enters the lookahead, outside any word."""
    assert lattice.graph_node is not None
    path, frame = find_best_path(lattice.to_acceptor()), WINDOW_FRAMES - _LOOKAHEAD_FRAMES
    arc = path[lattice.start_frame[path] < frame][-1]
    source, target = lattice.graph_node[[lattice.source[arc], lattice.target[arc]]].tolist()
    stop = int(lattice.end_frame[arc])
    # A long silence or filler is split in its middle, so that both parts have frames for all its states.
    is_long_loop = source == target and stop - frame > _LOOKAHEAD_FRAMES // 2
    return (frame + stop) // 2 if is_long_loop else stop, target


def _extract_subgraph(graph: SearchGraph, nodes: IntArray, final: FloatArray) -> SearchGraph:
    """Return the subgraph induced by `nodes`, numbered in their order, with the final weights `final`."""
    new_ids = np.full(len(graph.final), -1, np.int32)
    new_ids[nodes] = np.arange(len(nodes))
    source, target = new_ids[graph.source], new_ids[graph.target]
    arcs = np.flatnonzero((source >= 0) & (target >= 0))
    arcs = arcs[np.argsort(source[arcs], kind="stable")]
    table = np.column_stack([source, target, graph.variant])[arcs].astype(np.int32)
    subgraph = VariantGraph(table, graph.weight[arcs].astype(np.float64), final.astype(np.float64))
    return SearchGraph.from_variant_graph(subgraph, graph.chains, graph.word[:-1])
