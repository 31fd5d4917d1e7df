"""Relative depth in a ribbon of cortex, from 0 at the pia to 1 at the white matter."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage
from shapely.geometry.base import BaseGeometry

from qp_tangle.geometry import shapes
from qp_tangle.geometry.pia import MAX_GAP_UM, MAX_THICKNESS_UM, find_pia

_PIXEL_UM, _MAX_PIXELS = 25.0, 4e6
_MIN_ANGLE = np.radians(130)
"""Between the ways to the pia and to the white matter. It is less where one of them is missing."""
_PATH_STEPS = 8
_MAX_DETOUR = 1.15
"""Of the way from pia to white matter through a pixel, over the thickness at that piece of pia."""


@dataclass(frozen=True)
class DepthMap:
    """A grid over the grey matter. Coordinates are the slide's full-resolution pixels."""

    depth: np.ndarray
    """float32 (rows, columns), and NaN where either border of the cortex is missing."""
    corner: np.ndarray
    step_px: float
    mean_thickness_mm: float

    def at(self, xy: np.ndarray) -> np.ndarray:
        """The depth at each of (n, 2) points, or NaN."""
        column, row = np.floor((xy - self.corner) / self.step_px).astype(int).T
        rows, columns = self.depth.shape
        return self.depth[row.clip(0, rows - 1), column.clip(0, columns - 1)].astype(float)

    def mask(self, area: BaseGeometry) -> np.ndarray:
        """Which cells of the grid have their centre in `area`."""
        local = shapes.scaled(area, 1 / self.step_px, -self.corner / self.step_px)
        return shapes.rasterize(local, *self.depth.shape[::-1])


def map_depth(
    grey: BaseGeometry, white: BaseGeometry, scanned: BaseGeometry, mpp: float
) -> DepthMap | None:
    """Each place's distance from the pia, as a share of its distances from pia and white matter.

    Parameters
    ----------
    grey, white
        The two areas, in full-resolution pixels. They may overlap, or leave a narrow gap.
    scanned
        The slide's bounds, along which no pia lies.
    mpp
        Micrometres per pixel.

    Returns None if no cortex has both of its borders.
    """
    grey = shapes.area_of(grey - white)
    if grey.is_empty or white.is_empty:
        return None
    ribbon, pia_xy = find_pia(grey, white, scanned, mpp)
    if not len(pia_xy):
        return None
    low, high = np.reshape(grey.bounds, (2, 2))
    step_px = max(_PIXEL_UM / mpp, np.sqrt(np.prod(high - low) / _MAX_PIXELS))
    margin_px = 500 / mpp + 3 * step_px
    columns, rows = np.ceil((high - low + 2 * margin_px) / step_px).astype(int)
    grid = DepthMap(np.full((rows, columns), np.nan, np.float32), low - margin_px, step_px, np.nan)

    is_pia, is_white = np.zeros((rows, columns), bool), grid.mask(white)
    column, row = ((pia_xy - grid.corner) // step_px).astype(int).T
    is_pia[row, column] = True
    if not is_white.any():
        return None
    # One cell wider, so that an object at the very edge has a depth too.
    is_cortex = cv2.dilate(grid.mask(ribbon).view(np.uint8), np.ones((3, 3))) > 0
    cells = np.argwhere(is_cortex).T
    white_distances, nearest_white = ndimage.distance_transform_edt(~is_white, return_indices=True)
    nearest_pia = ndimage.distance_transform_edt(~is_pia, None, False, True)[:, *cells]
    to_pia, to_white = nearest_pia - cells, nearest_white[:, *cells] - cells
    from_pia, from_white = np.hypot(*to_pia), np.hypot(*to_white)

    # A cell next to a border has no clear direction to it.
    is_between = (to_pia * to_white).sum(axis=0) <= np.cos(_MIN_ANGLE) * from_pia * from_white
    is_between |= np.minimum(from_pia, from_white) < 3
    is_between &= from_pia + from_white <= _MAX_DETOUR * white_distances[*nearest_pia] + 3
    # The column of cortex through a cell must be whole, and cross no sulcus or cut.
    is_passable = is_cortex | (white_distances <= MAX_GAP_UM / (step_px * mpp))
    upward = -to_white * from_pia / np.maximum(from_white, 1)
    for end in (to_white, 0.85 * upward):
        for share in np.linspace(0, 1, _PATH_STEPS)[1:]:
            row, column = (cells + share * end).round().astype(int)
            is_between &= is_passable[row.clip(0, rows - 1), column.clip(0, columns - 1)]

    from_white = np.maximum(from_white - 0.5, 0)  # its border runs between cells
    thickness = from_pia + from_white
    thickness_um, depth = thickness * step_px * mpp, from_pia / np.maximum(thickness, 1)
    is_between &= thickness_um <= MAX_THICKNESS_UM
    grid.depth[*cells[:, is_between]] = depth[is_between]
    # Along the middle of the ribbon, so that thick parts do not count for more.
    is_middle = is_between & (np.abs(from_pia - from_white) < 2)
    if not is_middle.any():
        return None
    return DepthMap(grid.depth, grid.corner, step_px, float(thickness_um[is_middle].mean() / 1000))
