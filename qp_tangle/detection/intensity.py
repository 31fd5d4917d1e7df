"""How dark the stained pixels of each zone are: their tiers, and their summed optical density."""

import threading

import numpy as np
import shapely

from qp_tangle.detection.regions import Regions
from qp_tangle.geometry import shapes
from qp_tangle.slides.raster import Raster

TIERS = ("weak", "moderate", "strong")
DENSITY_SUM = "optical density"
_MODERATE, _STRONG = 0.4, 0.6
_STEPS = 4096
"""Densities are summed as whole numbers of steps, so that the order of tiles changes nothing."""


class IntensityCounter:
    """Counts the pixels above a threshold, tile by tile and from any thread."""

    def __init__(self, regions: Regions, threshold: float) -> None:
        self._zones = shapely.STRtree([zone.area for zone in regions.zones])
        self._threshold, self._lock = np.float32(threshold), threading.Lock()
        self._sums = np.zeros((len(regions.zones), len(TIERS) + 1), np.int64)

    def add(self, raster: Raster, x: int, y: int, density: np.ndarray) -> None:
        """`density` is the float32 (h, w) tile whose corner is at `x` and `y` in the raster."""
        stained = density > self._threshold
        if not stained.any():
            return
        height, width = density.shape
        window = shapely.box(*np.multiply((x, y, x + width, y + height), raster.downsample))
        for zone in self._zones.query(window):
            part = shapely.clip_by_rect(self._zones.geometries[zone], *window.bounds)
            inside = stained
            if part.area < window.area * (1 - 1e-9):
                part = shapes.scaled(part, 1 / raster.downsample, (-x, -y))
                inside = stained & shapes.rasterize(part, width, height)
            values = density[inside]
            moderate, strong = (np.count_nonzero(values > least) for least in (_MODERATE, _STRONG))
            steps = (values * _STEPS).round().sum(dtype=np.int64)
            with self._lock:
                self._sums[zone] += (len(values) - moderate, moderate - strong, strong, steps)

    def zone_sums(self) -> dict[str, np.ndarray]:
        """For each zone, the pixels of each of `TIERS`, and their `DENSITY_SUM`."""
        *counts, steps = self._sums.T
        return dict(zip(TIERS, counts, strict=True)) | {DENSITY_SUM: steps / _STEPS}
