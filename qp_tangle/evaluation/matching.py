"""Pairing found objects with labelled ones by their boxes, as Ghandian et al. do."""

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

MERGE_UM = 16.5
"""150 px of the paper's scans."""
ANY_OVERLAP = 0.001


def merge_boxes(geometries: np.ndarray, within_px: float) -> tuple[np.ndarray, np.ndarray]:
    """One box for each chain of boxes whose centres are that near, and each geometry's box."""
    bounds, count = shapely.bounds(geometries).reshape(-1, 4), len(geometries)
    pairs = KDTree((bounds[:, :2] + bounds[:, 2:]) / 2).query_pairs(
        within_px, output_type="ndarray"
    )
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), (count, count))
    groups, group = connected_components(graph, directed=False)
    low, high = np.full((groups, 2), np.inf), np.full((groups, 2), -np.inf)
    np.minimum.at(low, group, bounds[:, :2])
    np.maximum.at(high, group, bounds[:, 2:])
    return shapely.box(*low.T, *high.T), group


def match_boxes(found: np.ndarray, truth: np.ndarray, least_iou: float = ANY_OVERLAP) -> np.ndarray:
    """For each found box, its true box, or -1. The best overlaps are paired first."""
    a, b = shapely.STRtree(truth).query(found)
    shared = shapely.area(shapely.intersection(found[a], truth[b]))
    iou = shared / (shapely.area(found[a]) + shapely.area(truth[b]) - shared)
    partner, taken = np.full(len(found), -1), np.zeros(len(truth), bool)
    for pair in np.argsort(-iou, kind="stable"):
        if iou[pair] >= least_iou and partner[a[pair]] < 0 and not taken[b[pair]]:
            partner[a[pair]], taken[b[pair]] = b[pair], True
    return partner
