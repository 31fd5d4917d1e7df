"""Running a detector over a slide, and settling between boxes that overlap."""

from collections.abc import Callable, Iterator

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.detection.decoding import CHECK_PX, decode
from qp_tangle.detection.engine import Observer, on_slide, scan
from qp_tangle.detection.reinhard import normalizer
from qp_tangle.detection.tiles import CELL_PX, Tile, plan_tiles
from qp_tangle.geometry import shapes
from qp_tangle.geometry.boxes import merge_overlapping, suppress
from qp_tangle.methods.catalogue import Model
from qp_tangle.progress import Progress
from qp_tangle.slides.raster import Raster
from qp_tangle.slides.slide import Slide
from qp_tangle.slides.source import WHITE

_WINDOW_PX = 1024
"""Smaller than a segmenter's, since a ResNet holds more memory per pixel."""
_REACH_UM = 150
"""A vessel's centre can lie this far from any tissue."""
_SEAM_PX = 8
"""Two tiles can differ slightly on a box's centre, so both keep one this near their seam."""
_MOST_SHARED = 0.5
_BATCH = 20_000


def find_boxes(
    slide: Slide,
    raster: Raster,
    model: Model,
    area: BaseGeometry,
    thresholds: tuple[float, ...],
    progress: Progress,
    tile_px: int | None = None,
    observe: Observer | None = None,
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield batches of a class, its boxes near `area` in full-resolution pixels, and confidence."""
    card, session = model.card, model.session
    assert session is not None
    margin, recolor = card.context_px, normalizer(slide, card.reinhard)

    def find(tile: Tile, pixels: np.ndarray) -> np.ndarray:
        if observe:
            observe(raster, tile.x, tile.y, pixels[on_slide(raster, tile, margin)], None)
        if card.window_px:
            missing = [(0, card.window_px - side) for side in pixels.shape[:2]]
            pixels = np.pad(pixels, [*missing, (0, 0)], constant_values=WHITE)
        rows = decode(session.run(recolor(pixels)), min(thresholds))
        rows = rows[_belongs(tile, _centers(rows) - margin)]
        rows[:, 2:] += np.tile((tile.x - margin, tile.y - margin), 2)
        rows = rows[rows[:, 1] >= np.take(thresholds, rows[:, 0].astype(int))]
        return rows[_pass_check(rows, model, lambda *window: recolor(raster.read(*window)))]

    tile_px = tile_px or (card.window_px or max(_WINDOW_PX, 4 * margin)) - 2 * margin
    bands = plan_tiles(raster, area, tile_px, _REACH_UM)
    scanned = scan(raster, bands, margin, find, session.workers, progress)
    rows = np.vstack([np.empty((0, 6)), *(np.vstack(band) for band in scanned)])
    rows[:, 2:] *= raster.downsample
    for index, label in enumerate(card.classes):
        # Lowering the threshold adds boxes, and leaves the confident ones as they were.
        merged_from = card.thresholds[index] if label in card.merged_classes else np.inf
        boxes, confidence = settle(
            rows[rows[:, 0] == index], slide.width, slide.height, merged_from
        )
        for start in range(0, len(boxes), _BATCH):
            yield label, boxes[start : start + _BATCH], confidence[start : start + _BATCH]


def settle(
    rows: np.ndarray, width: float, height: float, merged_from: float = np.inf
) -> tuple[np.ndarray, np.ndarray]:
    """One class's decoded rows as distinct boxes on the image, most confident first.

    Boxes with a confidence of `merged_from` or more are joined where they overlap.
    """
    rows = rows[((_centers(rows) >= 0) & (_centers(rows) <= (width, height))).all(axis=1)]
    rows = rows[np.lexsort((rows[:, 2], rows[:, 3], -rows[:, 1]))]
    bounds = rows[:, 2:].clip(0, (width, height) * 2).round(shapes.DECIMALS)
    has_area = (bounds[:, 2:] > bounds[:, :2]).all(axis=1)
    boxes, confidence = shapely.box(*bounds[has_area].T), rows[has_area, 1]
    kept = suppress(boxes, _MOST_SHARED)
    boxes, confidence = boxes[kept], confidence[kept]
    if sure := np.count_nonzero(confidence >= merged_from):
        merged, group = merge_overlapping(boxes[:sure])
        leaders = np.sort(np.unique(group, return_index=True)[1])
        boxes = np.r_[merged[group[leaders]], boxes[sure:]]
        confidence = np.r_[confidence[leaders], confidence[sure:]]
        kept = suppress(boxes, _MOST_SHARED)
        boxes, confidence = boxes[kept], confidence[kept]
    return boxes, confidence


def _centers(rows: np.ndarray) -> np.ndarray:
    return (rows[:, 2:4] + rows[:, 4:]) / 2


def _belongs(tile: Tile, centers: np.ndarray) -> np.ndarray:
    nearest = centers.clip(0, np.subtract(tile.size, 1))
    column, row = (nearest // CELL_PX).astype(int).T
    return (np.abs(centers - nearest) <= _SEAM_PX).all(axis=1) & tile.cells[row, column]


def _pass_check(rows: np.ndarray, model: Model, read: Callable[..., np.ndarray]) -> np.ndarray:
    card, passed = model.card, np.ones(len(rows), bool)
    assert model.session is not None
    corners = (_centers(rows) - CHECK_PX / 2).round().astype(int).tolist()
    for number in map(card.classes.index, card.checked_classes):
        for index in np.flatnonzero(rows[:, 0] == number):
            crop = read(*corners[index], CHECK_PX, CHECK_PX)
            passed[index] = model.session.call(crops=crop[None])[1][0, number] >= 0.5
    return passed
