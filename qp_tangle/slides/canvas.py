"""Scenes put together on one canvas, and parts cut out of one."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.geometry import shapes
from qp_tangle.slides.raster import Pyramid, Raster
from qp_tangle.slides.source import WHITE, Level, PixelSize, Scene, blank

_BLOCK_PX, _STRIP_PX = 1024, 64
_GAP_UM = 1000
"""Between scenes, so that no hotspot spans two of them."""
_USUAL_MPP = 0.5


def cropped(levels: Sequence[Level], corner: tuple[int, int], size: tuple[int, int]) -> list[Level]:
    """The levels of a rectangle, given by its (x, y) and (width, height) in full resolution."""
    scene, pyramid = Scene(-corner[0], -corner[1], levels), Pyramid(levels)
    return [
        _canvas_level({Raster(pyramid, level.downsample, 1): scene}, size, level.is_tiled)
        for level in levels
    ]


def side_by_side(scenes: Sequence[Scene], pixel_size_um: PixelSize | None) -> list[Scene]:
    """Scenes to which the file gives no place, in rows. The first keeps its own coordinates."""
    gap_px = _GAP_UM / (pixel_size_um[0] if pixel_size_um else _USUAL_MPP)
    gap_px = min(max(gap_px, 1), 8 * _BLOCK_PX)  # the pixel size is not yet checked

    def after(end_px: int) -> int:
        return math.ceil((end_px + gap_px) / _BLOCK_PX) * _BLOCK_PX

    placed: list[Scene] = []
    x, y, per_row = 0, 0, math.ceil(math.sqrt(len(scenes)))
    for scene in scenes:
        placed.append(replace(scene, x=x, y=y))
        x = after(x + scene.width)
        if len(placed) % per_row == 0:
            x, y = 0, after(max(other.y + other.height for other in placed))
    return placed


def combined(scenes: Sequence[Scene]) -> Sequence[Level]:
    """The levels of a canvas that holds scenes which do not overlap, the first at its corner."""
    if len(scenes) == 1:
        return scenes[0].levels
    size = max(s.x + s.width for s in scenes), max(s.y + s.height for s in scenes)
    largest = max(scenes, key=lambda scene: scene.width * scene.height)
    cache = Pyramid(largest.levels)

    def reduced(scene: Scene, downsample: float) -> Raster:
        # Only whole reductions are exact, and any other would shift the scene.
        exact = [level for level in scene.levels if downsample % level.downsample == 0]
        return Raster(cache.shared_with(exact), downsample, 1)

    return [
        _canvas_level({reduced(scene, level.downsample): scene for scene in scenes}, size, True)
        for level in largest.levels
        if level.downsample % 1 == 0
    ]


def _canvas_level(scenes: dict[Raster, Scene], size: tuple[int, int], tiled: bool) -> Level:
    downsample = next(iter(scenes)).downsample
    width, height = (math.ceil(side / downsample) for side in size)
    across, down = (_BLOCK_PX, _BLOCK_PX) if tiled else (width, _STRIP_PX)

    def read_block(column: int, row: int) -> np.ndarray:
        block = None
        for raster, scene in scenes.items():
            x = column * across - round(scene.x / downsample)
            y = row * down - round(scene.y / downsample)
            left, right = max(x, 0), min(x + across, raster.width)
            top, bottom = max(y, 0), min(y + down, raster.height)
            if left >= right or top >= bottom:
                continue
            pixels = raster.read(left, top, right - left, bottom - top)
            if pixels.shape[:2] == (down, across):
                return pixels
            if block is None:
                block = np.full((down, across, 3), WHITE, np.uint8)
            block[top - y : bottom - y, left - x : right - x] = pixels
        return blank(across, down) if block is None else block

    def find_missing() -> BaseGeometry:
        areas = [shapes.scaled(s.levels[0].find_missing(), 1, (s.x, s.y)) for s in scenes.values()]
        return shapely.union_all(areas) & shapely.box(0, 0, *size)

    return Level(downsample, width, height, across, down, read_block, find_missing)
