"""Pairing found objects with labelled ones by their boxes, as Ghandian et al. do."""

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


def match_boxes(found: np.ndarray, truth: np.ndarray, least_iou: float = ANY_OVERLAP) -> np.ndarray:
    """For each found box, its true box, or -1. The best overlaps are paired first."""
    a, b, iou, _ = overlaps(found, truth)
    partner, taken = np.full(len(found), -1), np.zeros(len(truth), bool)
    for pair in np.argsort(-iou, kind="stable"):
        if iou[pair] >= least_iou and partner[a[pair]] < 0 and not taken[b[pair]]:
            partner[a[pair]], taken[b[pair]] = b[pair], True
    return partner
