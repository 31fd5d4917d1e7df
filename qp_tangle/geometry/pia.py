"""Telling the pial surface from the other edges of grey matter: cuts, tears and the scan's end."""

from dataclasses import dataclass

import numpy as np
import shapely
from scipy import ndimage
from scipy.spatial import KDTree
from shapely.geometry.base import BaseGeometry

MAX_THICKNESS_UM = 6000
"""Neocortex is up to 4.5 mm thick. More is a slanted section, or no cortex."""
MAX_GAP_UM = 300
"""That people leave between the grey and the white matter that they draw."""
_MIN_THICKNESS_UM = 400
_MIN_THICKNESS_SHARE = 0.5
"""Of the section's median thickness."""
_STEP_UM, _SMOOTHING_UM = 20, 150
_MAX_SLANT = np.radians(40)
"""Pia runs about parallel to the white matter."""
_MIN_CUT_SLANT = np.radians(12)
_MIN_RING_UM2 = 50_000


@dataclass(frozen=True)
class _Edge:
    """Even samples along one ring of the grey matter's outline."""

    xy: np.ndarray
    from_white_um: np.ndarray
    may_be_pia: np.ndarray


def find_pia(
    grey: BaseGeometry, white: BaseGeometry, scanned: BaseGeometry, mpp: float
) -> tuple[BaseGeometry, np.ndarray]:
    """The grey matter with its tears and vessels filled in, and (n, 2) points along its pia."""
    white_edge = shapely.segmentize(white.boundary, 2 * _STEP_UM / mpp)
    nearest_white = KDTree(shapely.get_coordinates(white_edge))
    min_px2, edges, pieces = _MIN_RING_UM2 / mpp**2, [], []
    for piece in shapely.get_parts(shapely.orient_polygons(grey)):
        if piece.area < min_px2 or not shapely.dwithin(white, piece, MAX_GAP_UM / mpp):
            continue
        edges.append(_sample(piece.exterior, nearest_white, scanned, mpp))
        holes = []
        for ring in piece.interiors:
            if (hole := shapely.Polygon(ring)).area >= min_px2:
                edge = _sample(ring, nearest_white, scanned, mpp)
                # A sulcus has pia on both of its banks, and a tear seems to on one at most.
                if edge.may_be_pia.mean() > 0.5 or (hole & white).area > hole.area / 4:
                    edges.append(edge)
                    holes.append(ring)
        pieces.append(shapely.Polygon(piece.exterior, holes))
    ribbon = shapely.union_all(pieces)
    if not any(edge.may_be_pia.any() for edge in edges):
        return ribbon, np.empty((0, 2))
    xy = np.vstack([edge.xy[edge.may_be_pia] for edge in edges])
    thickness = np.concatenate([edge.from_white_um[edge.may_be_pia] for edge in edges])
    return ribbon, xy[thickness >= _MIN_THICKNESS_SHARE * np.median(thickness)]


def _sample(ring: BaseGeometry, nearest_white: KDTree, scanned: BaseGeometry, mpp: float) -> _Edge:
    """`ring` has the grey matter on its left, as in shapely's oriented polygons."""
    vertices = shapely.get_coordinates(ring)
    along = np.r_[0, np.hypot(*np.diff(vertices, axis=0).T).cumsum()]
    places = np.arange(0, along[-1], _STEP_UM / mpp)
    xy = np.column_stack([np.interp(places, along, values) for values in vertices.T])
    dx, dy = ndimage.gaussian_filter1d(xy, _SMOOTHING_UM / _STEP_UM, 0, order=1, mode="wrap").T
    distance, index = nearest_white.query(xy)
    wx, wy = (nearest_white.data[index] - xy).T
    slant = np.abs(np.arctan2(dx * wx + dy * wy, dx * wy - dy * wx))
    from_white_um = distance * mpp

    # A cut starts at the white matter, and leads away from it until it meets the pia.
    is_near = from_white_um < _MIN_THICKNESS_UM
    runs, _ = ndimage.label(is_near | (slant > _MIN_CUT_SLANT))
    if runs[0] and runs[-1]:
        runs[runs == runs[-1]] = runs[0]
    is_cut = np.isin(runs, runs[is_near])
    is_scan_edge = shapely.dwithin(scanned.boundary, shapely.points(xy), _STEP_UM / mpp)
    is_parallel = (slant < _MAX_SLANT) & (from_white_um <= MAX_THICKNESS_UM)
    return _Edge(xy, from_white_um, is_parallel & ~is_cut & ~is_scan_edge)
