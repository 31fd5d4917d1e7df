"""Which windows of a raster to read in order to cover an area."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.geometry import shapes
from qp_tangle.geometry.morphology import dilated
from qp_tangle.slides.raster import Raster

CELL_PX = 64
"""Tiles are made of whole cells, so they start on a multiple of any network's stride."""
_REACH_UM = 30
"""How far past the area to look, so that an object on its border is seen whole."""


@dataclass(frozen=True, eq=False)
class Tile:
    x: int
    y: int
    cells: np.ndarray
    """Which of its cells are wanted, as a boolean (rows, columns)."""

    @property
    def size(self) -> tuple[int, int]:
        return self.cells.shape[1] * CELL_PX, self.cells.shape[0] * CELL_PX


def plan_tiles(
    raster: Raster, area: BaseGeometry, tile_px: int, reach_um: float = _REACH_UM
) -> list[list[Tile]]:
    """Rows of tiles, trimmed to the cells near `area`. Those do not depend on `tile_px`."""
    columns, rows = -(-raster.width // CELL_PX), -(-raster.height // CELL_PX)
    in_cells = shapes.scaled(area, 1 / (CELL_PX * raster.downsample))
    cells = shapes.rasterize(in_cells, columns, rows)
    # A piece of the area can cross a cell and miss its centre.
    x, y = shapely.get_coordinates(shapely.segmentize(in_cells, 0.25)).astype(int).T
    cells[y.clip(0, rows - 1), x.clip(0, columns - 1)] = True
    reach = int(np.ceil(reach_um / (CELL_PX * raster.mpp)))
    cells = dilated(cells, 2 * reach + 1).view(np.uint8)

    side = tile_px // CELL_PX
    plan = []
    for top in range(0, rows, side):
        band = []
        for left in range(0, columns, side):
            x, y, width, height = cv2.boundingRect(cells[top : top + side, left : left + side])
            if width:
                x, y = x + left, y + top
                band.append(
                    Tile(x * CELL_PX, y * CELL_PX, cells[y : y + height, x : x + width] > 0)
                )
        if band:
            plan.append(band)
    return plan
