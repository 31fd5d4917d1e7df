"""Pairing predicted objects with labelled ones by their boxes, as Ghandian et al. do."""

import numpy as np
import shapely
from scipy.spatial import KDTree

from qp_tangle.geometry.boxes import enclose_linked, overlaps

MERGE_UM = 16.5
"""150 px of the paper's scans."""
ANY_OVERLAP = 0.001


def merge_boxes(geometries: np.ndarray, within_px: float) -> tuple[np.ndarray, np.ndarray]:
    """One box for each chain of boxes whose centres are that near, and each geometry's box."""
    bounds = shapely.bounds(geometries)
    centers = KDTree((bounds[:, :2] + bounds[:, 2:]) / 2)
    return enclose_linked(geometries, *centers.query_pairs(within_px, output_type="ndarray").T)


def match_boxes(
    predicted: np.ndarray, truth: np.ndarray, min_iou: float = ANY_OVERLAP
) -> np.ndarray:
    """For each predicted box, the index of its true box, or -1.

    The best overlaps are paired first, down to an intersection over union of `min_iou`.
    """
    a, b, iou, _ = overlaps(predicted, truth)
    match, taken = np.full(len(predicted), -1), np.zeros(len(truth), bool)
    for pair in np.argsort(-iou, kind="stable"):
        if iou[pair] >= min_iou and match[a[pair]] < 0 and not taken[b[pair]]:
            match[a[pair]], taken[b[pair]] = b[pair], True
    return match
