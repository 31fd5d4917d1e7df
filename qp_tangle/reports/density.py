"""A map of objects per mm² of tissue."""

from dataclasses import dataclass

import cv2
import numpy as np

from qp_tangle.reports.pictures import View

_COLORS = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], cv2.COLORMAP_VIRIDIS)[0, :, ::-1]
_SMOOTHING_UM = 250
_CELL_PX = 4

GRADIENT = ", ".join(f"rgb({r},{g},{b})" for r, g, b in _COLORS[::51])
"""The colour scale, for CSS."""


@dataclass(frozen=True)
class DensityMap:
    view: View
    peak_per_mm2: float


def density_map(base: View, centers: np.ndarray, inside: np.ndarray, mpp: float) -> DensityMap:
    """Smoothed counts over the smoothed tissue `inside`, so that density holds at its edge."""
    view = base.copy()
    height, width = inside.shape
    cells = max(1, width // _CELL_PX), max(1, height // _CELL_PX)
    cell_um = width / cells[0] / view.scale * mpp
    x, y = ((centers - view.corner) * view.scale).T
    counts = np.histogram2d(y, x, cells[::-1], ((0, height), (0, width)))[0].astype(np.float32)
    tissue = cv2.resize(inside.astype(np.float32), cells, interpolation=cv2.INTER_AREA)
    sigma = _SMOOTHING_UM / cell_um
    counts, tissue = (
        cv2.GaussianBlur(layer, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT)
        for layer in (counts, tissue)
    )
    per_cell = cv2.resize(counts / np.maximum(tissue, 0.2), (width, height))
    peak = cv2.minMaxLoc(per_cell, inside.view(np.uint8))[1]
    levels = cv2.convertScaleAbs(per_cell, alpha=255 / (peak or 1))
    view.tint(inside, cv2.applyColorMap(levels, _COLORS[:, None].copy()), 0.85)
    return DensityMap(view, peak * 1e6 / cell_um**2)
