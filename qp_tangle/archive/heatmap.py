"""A class's density as a grid that HistomicsUI draws, and its hotspot."""

from typing import Any

import cv2
import numpy as np

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.archive.document import HOTSPOT
from qp_tangle.burden.hotspot import hotspot_field
from qp_tangle.burden.measures import Burden

DENSITY = "Density"
_HOTSPOT_COLOR = (255, 64, 64)
_DENSEST_COLOR = "rgba(255,70,0,0.8)"
"""No class has this hue, so that outlines show on the map."""
_SMOOTHING_UM = 50, 250
"""In a small region, and on a whole slide."""
_MAX_CELLS = 300


def density_grid(centers: np.ndarray, label: str, mpp: float) -> dict[str, Any]:
    """From the (n, 2) centres of a class's objects. The grid's values are objects per mm²."""
    extent = np.ptp(centers, axis=0).max()
    sigma = float(np.clip(extent * mpp / 12, *_SMOOTHING_UM)) / mpp
    cell = max(sigma / 2, extent / _MAX_CELLS)
    low, high = centers.min(axis=0) - 3 * sigma - cell, centers.max(axis=0) + 3 * sigma + 2 * cell
    across, down = (np.arange(*span, cell) for span in zip(low, high, strict=True))
    counts = np.histogram2d(centers[:, 1], centers[:, 0], (down, across))[0]
    density = cv2.GaussianBlur(counts, (0, 0), sigma / cell) * 1e6 / (cell * mpp) ** 2
    return {
        "type": "griddata",
        "interpretation": "contour",
        "origin": [*(low + cell / 2).round(2).tolist(), 0],
        "dx": round(float(cell), 3),
        "dy": round(float(cell), 3),
        "gridWidth": density.shape[1],
        "values": density.round(2).ravel().tolist(),
        "maxColor": _DENSEST_COLOR,
        "group": DENSITY,
        "label": {"value": f"{label}: up to {density.max():,.0f} per mm²"},
    }


def hotspot(burden: Burden, mpp: float) -> Annotation:
    field = hotspot_field(burden.hotspot_x, burden.hotspot_y, mpp)
    name = f"{HOTSPOT}: {burden.hotspot_count} {burden.label}"
    return Annotation(field, HOTSPOT, name, color=_HOTSPOT_COLOR)
