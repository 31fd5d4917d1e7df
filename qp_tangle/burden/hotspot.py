"""The densest square millimetre, on which CERAD-like grades are read."""

from dataclasses import dataclass

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.geometry.shapes import rectangle

FIELD_UM = 1000
_STEP_UM = 2
"""Fields are tried at every multiple of this."""


@dataclass(frozen=True)
class Hotspot:
    """An upright square of 1 mm², by its centre in full-resolution pixels."""

    count: int
    x: float
    y: float


def hotspot_field(x: float | None, y: float | None, mpp: float) -> BaseGeometry:
    """The square around a hotspot's centre, or an empty shape where there is none."""
    if x is None or y is None:
        return shapely.Polygon()
    return rectangle(x, y, FIELD_UM / mpp, FIELD_UM / mpp)


def find_hotspot(centers_px: np.ndarray, mpp: float) -> Hotspot | None:
    """The field that holds the most of the (n, 2) points, or None if there are none."""
    if not len(centers_px):
        return None
    side = FIELD_UM // _STEP_UM
    x, y = (centers_px * mpp // _STEP_UM).astype(np.int64).T
    # A best field can always be moved until a point lies on its left side and one on its top.
    lefts, column = np.unique(x, return_inverse=True)
    beyond = np.searchsorted(lefts, lefts + side)
    order = np.argsort(y)
    rows, column = y[order], column[order] + 1
    tops, firsts = np.unique(rows, return_index=True)
    lasts = np.searchsorted(rows, tops + side)

    in_band = np.zeros(len(lefts) + 1, np.int64)
    best, corner, dropped, added = 0, (0, 0), 0, 0
    for top, first, last in zip(tops, firsts, lasts, strict=True):
        np.add.at(in_band, column[added:last], 1)
        np.subtract.at(in_band, column[dropped:first], 1)
        grew, dropped, added = last > added, first, last
        if grew and last - first > best:
            running = in_band.cumsum()
            counts = running[beyond] - running[:-1]
            if counts.max() > best:
                best, corner = int(counts.max()), (lefts[counts.argmax()], top)

    offsets = np.column_stack([x, y]) - corner
    inside = centers_px[((offsets >= 0) & (offsets < side)).all(axis=1)]
    center_x, center_y = ((inside.min(axis=0) + inside.max(axis=0)) / 2).round(2).tolist()
    return Hotspot(best, center_x, center_y)
