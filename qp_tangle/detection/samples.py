"""The pixels inside many outlines at once, sampled on the grid that QuPath would use for each."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from qp_tangle.geometry import shapes
from qp_tangle.geometry.indexing import ranges
from qp_tangle.slides.raster import Raster


@dataclass(frozen=True)
class Samples:
    """One entry per pixel, outline after outline. Each outline has a grid in one flat array."""

    owner: np.ndarray
    rgb: np.ndarray
    place: np.ndarray
    pitch: np.ndarray
    """From a place to the one below it. A grid has a spare column and row, which nothing owns."""
    places: int


def sample(raster: Raster, outlines: np.ndarray, step: float) -> Samples:
    """`step` is the grid's spacing in the raster's pixels."""
    bounds = shapely.bounds(outlines)
    corner = np.floor(bounds[:, :2]).astype(int)
    extent = np.ceil(bounds[:, 2:]).astype(int) - corner
    width, height = np.maximum(np.floor(extent / step + 0.5), 1).astype(int).T
    sizes = (width + 1) * (height + 1)
    starts = sizes.cumsum() - sizes

    polygons, polygon_owner = shapes.polygon_parts(outlines)
    rings, polygon = shapely.get_rings(polygons, return_index=True)
    xy, ring = shapely.get_coordinates(rings, return_index=True)
    ring_owner = polygon_owner[polygon]
    # Java fills a pixel if the point three quarters across it is inside.
    xy = (xy - corner[ring_owner[ring]]) / step - 0.25
    ring, row, column, _ = shapes.crossings(xy, ring, height[ring_owner[ring]])
    owner = ring_owner[ring]
    edges = np.sort(starts[owner] + row * (width[owner] + 1) + column.clip(0, width[owner]))
    first, lengths = edges[::2], edges[1::2] - edges[::2]
    place, owner = ranges(first, lengths), np.searchsorted(starts, first, "right") - 1

    grids = np.empty((sizes.sum(), 3), np.uint8)
    for x, y, w, h, across, down, start in np.c_[corner, extent, width, height, starts].tolist():
        grid = grids[start : start + down * (across + 1)].reshape(down, across + 1, 3)
        grid[:, :across] = _resampled(raster.read(x, y, w, h), across, down, step)
    pitch = np.repeat(width[owner] + 1, lengths)
    return Samples(np.repeat(owner, lengths), grids.take(place, 0), place, pitch, len(grids))


def _resampled(pixels: np.ndarray, width: int, height: int, step: float) -> np.ndarray:
    if step == 1:
        return pixels
    if step < 1:
        sources = ((np.arange(max(width, height)) + 0.5) * step).astype(int)
        return pixels.take(sources[:height], 0, mode="clip").take(sources[:width], 1, mode="clip")
    to_source = np.array([[step, 0, (step - 1) / 2], [0, step, (step - 1) / 2]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(pixels, to_source, (width, height), None, flags, cv2.BORDER_REPLICATE)
