"""Outlines along pixel edges, for all objects at once."""

import numpy as np
import shapely
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from qp_tangle.geometry.runs import Runs, find_runs, label_runs, position


def trace_mask(mask: np.ndarray) -> np.ndarray:
    """A polygon for each 4-connected object of a boolean (h, w) mask."""
    runs = find_runs(mask)
    return trace_runs(runs, label_runs(runs))


def trace_runs(runs: Runs, labels: np.ndarray) -> np.ndarray:
    """A valid polygon, with its holes, for each label in rising order.

    Each run has two unit edges: edge 2i goes up the left side of run i, and edge 2i + 1 down its
    right side. Horizontal steps link the edges into rings.
    """
    if not runs:
        return np.empty(0, object)
    order = np.argsort(labels, kind="stable")
    runs, owner = runs[order], np.repeat(labels[order], 2)
    x = np.column_stack([runs.start, runs.stop]).ravel()
    head_y = np.column_stack([runs.y, runs.y + 1]).ravel()
    following = _link_edges(owner, x, head_y, np.repeat(runs.y, 2))
    edges, ring = _walk_rings(following)

    turns = x[edges] != x[following[edges]]
    edges, ring = edges[turns], ring[turns]
    corners = np.column_stack([x[edges], head_y[edges], x[following[edges]], head_y[edges]])
    rings = shapely.linearrings(corners.reshape(-1, 2).astype(float), indices=np.repeat(ring, 2))
    ring_owner = owner[edges[np.diff(ring, prepend=-1) > 0]]
    return shapely.polygons(rings, indices=np.unique(ring_owner, return_inverse=True)[1])


def _link_edges(owner: np.ndarray, x: np.ndarray, head_y: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The edge that follows each edge.

    Along a grid line, an object's edge ends pair up in order of x. Left edges sort first in a
    tie, so where an object touches itself at a corner it gets a hole and not a ring that touches
    itself, which would be invalid.
    """
    count = len(x)
    is_right = np.tile(np.array([0, 1], np.int32), count // 2)
    tail_y = 2 * y + 1 - head_y
    key = np.concatenate([position(line, 2 * x + is_right) for line in (head_y, tail_y)])
    pairs = np.lexsort((key, np.tile(owner, 2))).reshape(-1, 2)
    following = np.empty(count, np.int32)
    following[pairs.min(axis=1)] = pairs.max(axis=1) - count
    return following


def _walk_rings(following: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All edges in the order of their rings, and each one's ring. A shell precedes its holes."""
    ring = connected_components(_graph(following), directed=False)[1]
    starts = np.sort(np.unique(ring, return_index=True)[1])
    # Open each ring and join it to the next, so that one traversal in C walks them all.
    redirect = np.arange(len(following), dtype=np.int32)
    redirect[starts] = np.roll(starts, -1)
    edges = breadth_first_order(_graph(redirect[following]), 0, return_predecessors=False)
    return edges, np.cumsum(np.diff(ring[edges], prepend=-1) != 0) - 1


def _graph(following: np.ndarray) -> csr_array:
    count = len(following)
    return csr_array((np.ones(count), following, np.arange(count + 1, dtype=np.int32)))
