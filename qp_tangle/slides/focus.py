"""Where a scan is out of focus: where its fine detail is faint beside its coarse detail.

Reading all of a slide for this would cost as much as analysing it. So a lattice of squares is
read, and then the neighbours of each blurred square, until the blur's edge is found.
"""

import math

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.geometry import shapes
from qp_tangle.geometry.morphology import dilated
from qp_tangle.geometry.tracing import trace_mask
from qp_tangle.parallel import ordered_map
from qp_tangle.slides.raster import Raster
from qp_tangle.slides.slide import Slide

COARSEST_MPP = 1.05
"""Larger pixels hide the blur that matters."""
_CELL_PX, _CELLS = 64, 4
"""The side of what is judged, and how many of those make the side of a square that is read."""
_LATTICE_SQUARES, _WIDEST_STEP = 64, 5
_MIN_RATIO, _CLEAR_RATIO = 0.17, 0.21
"""Detail at 1 µm over that at 4 µm. A blur of 0.6 µm leaves it above both, 2 µm below."""
_BLURRED, _DOUBTFUL, _SHARP = 3, -1, -3
"""A cell's vote on its neighbourhood. A featureless cell has none."""
_MIN_COARSE_RATIO = 0.4
"""Detail at 4 µm over that at 8 µm, for blur so heavy that all finer detail is noise."""
_MARGIN_UM = 250
_MIN_DETAIL = 2.0
"""In grey levels. A cell with less has nothing in it to judge."""
_MIN_BLUR_UM2 = 60_000
"""A diffuse plaque can look blurred, but it is smaller than this."""


def find_blur(
    slide: Slide, tissue: BaseGeometry, wanted: BaseGeometry | None = None
) -> shapely.MultiPolygon:
    """The part of `tissue` that is too blurred to measure, in full-resolution pixels.

    The slide's pixels must be no larger than `COARSEST_MPP`. If an area is `wanted`, only the
    tissue near it is judged.
    """
    if wanted is not None and not wanted.is_empty:
        tissue = shapes.area_of(tissue & wanted.envelope.buffer(_MARGIN_UM / slide.mpp, 1))
    raster = slide.at(1)
    scale = _CELL_PX * raster.downsample
    columns, rows = (math.ceil(side / _CELL_PX / _CELLS) for side in (raster.width, raster.height))
    in_tissue = shapes.rasterize(shapes.scaled(tissue, 1 / scale), columns * _CELLS, rows * _CELLS)
    has_tissue = _by_square(in_tissue).sum(axis=(1, 3)) > 0
    votes = np.zeros(in_tissue.shape, np.int8)

    def judge(squares: np.ndarray) -> None:
        places = np.argwhere(squares).tolist()
        judged = ordered_map(lambda place: _judge_square(raster, *place), places)
        for (row, column), cells in zip(places, judged, strict=True):
            _by_square(votes)[row, :, column] = cells * _by_square(in_tissue)[row, :, column]

    judge(read := _lattice(has_tissue))
    if _is_wholly_blurred(votes, _by_square(in_tissue).sum(axis=(1, 3))[read].sum()):
        return shapes.area_of(tissue)
    while True:
        is_blurred = (_by_square(votes) > 0).mean(axis=(1, 3)) >= 0.2
        if not (unread := dilated(is_blurred, 3) & has_tissue & ~read).any():
            break
        judge(unread)
        read |= unread

    majority = cv2.boxFilter(
        votes.astype(np.float32), -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT
    )
    cell_um2 = (_CELL_PX * raster.mpp) ** 2
    min_cells = min(_MIN_BLUR_UM2 / cell_um2, max(6, np.count_nonzero(in_tissue) / 4))
    blurred = _pieces_with(majority > 0, votes > 0, min_cells)
    # A cell that is partly blurred looks sharp, and those on the tissue's rim were not judged.
    blurred = dilated(blurred, 3)
    outlines = shapes.scaled(shapely.MultiPolygon(list(trace_mask(blurred))), scale)
    return shapes.area_of(shapely.make_valid(outlines, method="structure") & tissue)


def blurred_pixels(window: np.ndarray) -> np.ndarray:
    """Boolean (h, w): the blur in a uint8 RGB close-up at 1 µm/px, of up to 256 px a side."""
    cells = _votes(window) == _BLURRED
    mask = cells.repeat(_CELL_PX, axis=0).repeat(_CELL_PX, axis=1)
    return mask[: window.shape[0], : window.shape[1]]


def _is_wholly_blurred(votes: np.ndarray, cells_read: int) -> bool:
    judged, blurred = np.count_nonzero(votes), np.count_nonzero(votes == _BLURRED)
    is_mostly_blurred = blurred > 0.5 * judged and blurred > 0.25 * cells_read
    return bool(is_mostly_blurred and np.count_nonzero(votes == _SHARP) < 0.05 * judged)


def _by_square(cells: np.ndarray) -> np.ndarray:
    """A view of (h, w) cells as (row, row within the square, column, column within the square)."""
    return cells.reshape(cells.shape[0] // _CELLS, _CELLS, cells.shape[1] // _CELLS, _CELLS)


def _lattice(has_tissue: np.ndarray) -> np.ndarray:
    """The squares to read first: all of a field, and one in 25 of a large section."""
    step = math.ceil(math.sqrt(np.count_nonzero(has_tissue) / _LATTICE_SQUARES))
    step = min(max(step, 1), _WIDEST_STEP)
    rows, columns = np.indices(has_tissue.shape)
    # Each row is shifted, so that the lattice meets a scanner's upright stripes.
    return has_tissue & (rows % step == step // 2) & ((columns + 2 * (rows // step)) % step == 0)


def _pieces_with(mask: np.ndarray, marked: np.ndarray, min_count: float) -> np.ndarray:
    count, labels = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
    return mask & (np.bincount(labels[marked], minlength=count) >= min_count)[labels]


def _judge_square(raster: Raster, row: int, column: int) -> np.ndarray:
    """The vote of each of a square's cells."""
    side = _CELL_PX * _CELLS
    x, y = column * side, row * side
    # Without the last row and column, which are mixed with the white beyond the slide.
    width, height = min(side, raster.width - 1 - x), min(side, raster.height - 1 - y)
    if min(width, height) < _CELL_PX / 4:
        return np.zeros((_CELLS, _CELLS), np.int8)
    return _votes(raster.read(x, y, width, height))


def _votes(pixels: np.ndarray) -> np.ndarray:
    (height, width), side = pixels.shape[:2], _CELL_PX * _CELLS
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    grey = cv2.copyMakeBorder(grey, 0, side - height, 0, side - width, cv2.BORDER_REFLECT)
    at_1um = grey.astype(np.float32)
    at_4um = cv2.pyrDown(cv2.pyrDown(at_1um))
    fine = _detail(cv2.GaussianBlur(at_1um, (7, 7), 1))
    coarse, coarsest = _detail(at_4um), _detail(cv2.pyrDown(at_4um))
    # Mirroring doubles the coarsest detail of a sharp edge at the square's border, so ask for both.
    is_smeared = (coarse < _MIN_COARSE_RATIO * coarsest) & (fine < _MIN_RATIO / 2 * coarsest)
    is_blurred = (fine < _MIN_RATIO * coarse) | is_smeared
    votes = np.select([is_blurred, fine < _CLEAR_RATIO * coarse], [_BLURRED, _DOUBTFUL], _SHARP)
    return votes * (np.maximum(coarse, coarsest) > _MIN_DETAIL)


def _detail(grey: np.ndarray) -> np.ndarray:
    """The root mean square of a square's Laplacian, in each of its cells."""
    energy = cv2.resize(cv2.Laplacian(grey, -1) ** 2, (32, 32), interpolation=cv2.INTER_AREA)
    # An edge's coarse detail reaches into the next cell, so its fine detail must reach as far.
    energy = cv2.GaussianBlur(energy, (0, 0), 2)
    return np.sqrt(cv2.resize(energy, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA))
