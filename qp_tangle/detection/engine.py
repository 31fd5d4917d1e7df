"""The tile engine: threads read and score tiles, while the caller's thread joins and outlines."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import cv2
import numpy as np
from shapely.geometry.base import BaseGeometry

from qp_tangle.detection.joining import Blobs, Joiner
from qp_tangle.detection.tiles import CELL_PX, Tile, plan_tiles
from qp_tangle.geometry.runs import Runs, find_runs
from qp_tangle.parallel import ordered_map
from qp_tangle.progress import Progress, tracked
from qp_tangle.slides.raster import Raster

_WINDOW_PX = 1536
"""A tile with its margins. Larger wastes less on margins, and misses the processor's cache more."""
_BARE_TILE_PX = 1024

Observer = Callable[[Raster, int, int, np.ndarray, np.ndarray], None]
"""Shown each tile's raster, x, y, pixels and scores, from any thread."""


@dataclass(frozen=True)
class Scorer:
    """How a model turns pixels into masks."""

    score: Callable[[np.ndarray], np.ndarray]
    """From uint8 RGB (h, w, 3) to float (classes, h, w)."""
    thresholds: tuple[float, ...]
    context_px: int = 0
    workers: int | None = None


def find_blobs(
    raster: Raster,
    scorer: Scorer,
    area: BaseGeometry,
    progress: Progress,
    tile_px: int | None = None,
    observe: Observer | None = None,
) -> Iterator[Blobs]:
    """Yield the objects near `area` as soon as no later tile can add to them."""

    def run(tile: Tile) -> list[Runs]:
        margin, (width, height) = scorer.context_px, tile.size
        pixels = raster.read(
            tile.x - margin, tile.y - margin, width + 2 * margin, height + 2 * margin
        )
        bottom = margin + min(height, raster.height - tile.y)
        right = margin + min(width, raster.width - tile.x)
        scores = scorer.score(pixels)[:, margin:bottom, margin:right]
        if observe:
            observe(raster, tile.x, tile.y, pixels[margin:bottom, margin:right], scores)
        masks = class_masks(scores, scorer.thresholds)
        if not tile.cells.all():
            wanted = cv2.resize(
                tile.cells.view(np.uint8), tile.size, interpolation=cv2.INTER_NEAREST_EXACT
            )
            masks &= wanted.view(bool)[: masks.shape[1], : masks.shape[2]]
        return [find_runs(*layer, tile.x, tile.y) for layer in zip(masks, scores, strict=True)]

    usual_px = _WINDOW_PX - 2 * scorer.context_px if scorer.context_px else _BARE_TILE_PX
    bands = plan_tiles(raster, area, tile_px or usual_px)
    tiles = [tile for band in bands for tile in band]
    work = ordered_map(run, tiles, scorer.workers, ahead=16)
    results = tracked(work, len(tiles), "Finding objects", progress)
    joiners = [Joiner(index) for index in range(len(scorer.thresholds))]
    try:
        for band, following in zip(bands, [*bands[1:], []], strict=False):
            frontier = min((tile.y for tile in following), default=raster.height + CELL_PX)
            by_class = zip(*islice(results, len(band)), strict=True)
            for joiner, parts in zip(joiners, by_class, strict=True):
                yield from joiner.add(parts, frontier)
        next(results, None)  # reports the last tile as done
    finally:
        work.close()


def class_masks(scores: np.ndarray, thresholds: tuple[float, ...]) -> np.ndarray:
    """Boolean (classes, h, w). A pixel above several thresholds goes to the likeliest class."""
    masks = scores > np.array(thresholds, np.float32)[:, None, None]
    if len(masks) > 1:
        masks &= (
            np.where(masks, scores, -np.inf).argmax(axis=0) == np.arange(len(masks))[:, None, None]
        )
    return masks
