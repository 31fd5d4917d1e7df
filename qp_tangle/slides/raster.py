"""A slide at one resolution, in which a pixel has the same value whichever window reads it."""

import copy
import math
import random
import threading
from collections.abc import Callable, Sequence
from itertools import product

import cv2
import numpy as np
from cachetools import LRUCache, cached

from qp_tangle.parallel import ordered_map
from qp_tangle.progress import Progress, silent, tracked
from qp_tangle.slides.source import WHITE, Level, blank, is_blank

_CACHE_BYTES = 160_000_000
_WINDOW_PX = 2048
_CACHED_PX = 3200
"""The side of a network's tile with its margins, in the pixels that it is resampled from."""
_STEP_PRECISION = 64
_THIN_PX = 64
_SHUFFLER = random.Random()

Recolor = Callable[[np.ndarray, int, int], np.ndarray]
"""From a window's pixels, and the x and y of its corner, to new pixels."""


class Pyramid:
    """A slide's levels, and one cache of their decoded blocks."""

    def __init__(self, levels: Sequence[Level]) -> None:
        self.levels = levels
        # Room for all the blocks under one window, or huge blocks would be decoded for each tile.
        full = levels[0]
        width = min(full.width, full.block_width * (_CACHED_PX // full.block_width + 2))
        height = min(full.height, full.block_height * (_CACHED_PX // full.block_height + 2))
        self.cache_bytes = max(_CACHE_BYTES, 3 * width * height)
        cache: LRUCache = LRUCache(self.cache_bytes, lambda block: block.nbytes)
        self.block = cached(cache, condition=threading.Condition())(_read_block)

    def shared_with(self, levels: Sequence[Level]) -> "Pyramid":
        """A pyramid of other levels, whose blocks go into this one's cache."""
        other = copy.copy(self)
        other.levels = levels
        return other


class Raster:
    """Pixels from the nearest finer level: a mean over whole pixels, then bilinear for the rest.

    Pixel (x, y) covers full-resolution coordinates from (x, y) to (x + 1, y + 1) times
    `downsample`, which is within 1% of the one asked for.
    """

    def __init__(self, pyramid: Pyramid, downsample: float, slide_mpp: float) -> None:
        levels, self._pyramid = pyramid.levels, pyramid
        usable = [level for level in levels if level.downsample <= downsample * 1.01]
        level = self._level = usable[-1] if usable else levels[0]
        # In 64ths, sample positions are exact in floating point and so the same in every window.
        ratio = round(downsample / level.downsample * _STEP_PRECISION) / _STEP_PRECISION
        mean = int(ratio) if ratio.is_integer() else 2 ** max(0, math.floor(math.log2(ratio)))
        self._step = round(ratio / mean * _STEP_PRECISION) / _STEP_PRECISION
        # Blocks are shrunk before they are cached, as far as their size divides evenly.
        self._stacked = _strips_per_block(level, mean)
        self._block_height = level.block_height * self._stacked
        self._block_mean = math.gcd(mean, self._block_height, level.block_width * level.is_tiled)
        self._window_mean = mean // self._block_mean
        self._recolor: Recolor | None = None

        self.downsample = level.downsample * mean * self._step
        self.mpp = slide_mpp * self.downsample
        self.width = math.ceil(levels[0].width / self.downsample)
        self.height = math.ceil(levels[0].height / self.downsample)

    def caches(self, rows: int) -> bool:
        """Whether the cache holds this many rows, right across the slide."""
        level, mean = self._level, self._block_mean
        stored_rows = rows * self.downsample / level.downsample + 2 * self._block_height
        size = 3 * level.width * stored_rows / mean**2
        return not level.is_tiled or size <= self._pyramid.cache_bytes

    def recolored(self, recolor: Recolor) -> "Raster":
        """The same raster, but that `recolor` is applied to each window that is read."""
        raster = copy.copy(self)
        raster._recolor = recolor
        return raster

    def read(self, x: int, y: int, width: int, height: int) -> np.ndarray:
        """A window as uint8 RGB (height, width, 3), white beyond the slide.

        Parameters
        ----------
        x, y
            Its top left corner, in this raster's pixels.
        width, height
            Its size, in this raster's pixels.
        """
        pixels = self._resample(x, y, width, height)
        return self._recolor(pixels, x, y) if self._recolor else pixels

    def _resample(self, x: int, y: int, width: int, height: int) -> np.ndarray:
        step = self._step
        if step == 1:
            return self._read_mean(x, y, width, height)
        first_x, first_y = (x + 0.5) * step - 0.5, (y + 0.5) * step - 0.5
        left, top = math.floor(first_x), math.floor(first_y)
        source = self._read_mean(left, top, int(width * step) + 3, int(height * step) + 3)
        to_source = np.array([[step, 0, first_x - left], [0, step, first_y - top]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(source, to_source, (width, height), flags=flags)

    def read_large(
        self, x: int, y: int, out: np.ndarray, stage: str = "", progress: Progress = silent
    ) -> np.ndarray:
        """Fill `out` with a window of any size, on all cores and in bounded extra memory."""
        # Each thread gets blocks of its own, so that none waits for another's decoding.
        block_px = min(self._level.block_width, self._block_height)
        side = max(16, max(_WINDOW_PX, block_px) // self._window_mean // self._block_mean)

        def fill(corner: tuple[int, int]) -> None:
            left, top = corner
            part = out[top : top + side, left : left + side]
            part[:] = self.read(x + left, y + top, part.shape[1], part.shape[0])

        height, width = out.shape[:2]
        corners = [(i, j) for j in range(0, height, side) for i in range(0, width, side)]
        for _ in tracked(ordered_map(fill, corners), len(corners), stage, progress):
            pass
        return out

    def read_all(self, stage: str = "", progress: Progress = silent) -> np.ndarray:
        out = np.empty((self.height, self.width, 3), np.uint8)
        return self.read_large(0, 0, out, stage, progress)

    def _read_mean(self, x: int, y: int, width: int, height: int) -> np.ndarray:
        mean = self._window_mean
        return _shrink(self._assemble(x * mean, y * mean, width * mean, height * mean), mean)

    def _assemble(self, x: int, y: int, width: int, height: int) -> np.ndarray:
        level, mean = self._level, self._block_mean
        across, down = -(-level.block_width // mean), self._block_height // mean
        right = min(x + width, -(-level.width // mean))
        bottom = min(y + height, -(-level.height // mean))
        out = np.full((height, width, 3), WHITE, np.uint8)
        if right <= max(x, 0) or bottom <= max(y, 0):
            return out
        rows = range(max(y, 0) // down, -(-bottom // down))
        places = list(product(rows, range(max(x, 0) // across, -(-right // across))))
        # Threads that need the same blocks would each wait for the other's in a fixed order.
        _SHUFFLER.shuffle(places)
        for row, column in places:
            dx, dy = column * across - x, row * down - y
            block = self._pyramid.block(level, column, row, self._stacked, mean)
            part = block[max(-dy, 0) : height - dy, max(-dx, 0) : width - dx]
            out[max(dy, 0) :, max(dx, 0) :][: part.shape[0], : part.shape[1]] = part
        return out


def _strips_per_block(level: Level, mean: int) -> int:
    """Thin strips are stacked to a height that the reduction divides, or most of a large one."""
    if level.is_tiled or level.block_height > _THIN_PX:
        return 1
    height = math.lcm(level.block_height, mean if mean < 16 else math.gcd(mean, 8))
    return height * -(-_THIN_PX // height) // level.block_height


def _read_block(level: Level, column: int, row: int, stacked: int, mean: int) -> np.ndarray:
    first, count = row * stacked, -(-level.height // level.block_height)
    pieces = [level.read_block(column, r) for r in range(first, min(first + stacked, count))]
    pixels = np.vstack(pieces) if stacked > 1 else pieces[0]
    # Tiles at the edge are padded with anything.
    rows = level.height - first * level.block_height
    return _shrink(pixels[:rows, : level.width - column * level.block_width], mean)


def _shrink(pixels: np.ndarray, factor: int) -> np.ndarray:
    """The mean of each `factor` by `factor` square, rounded half up as in QuPath."""
    if factor == 1:
        return pixels
    height, width = (-(-side // factor) for side in pixels.shape[:2])
    if is_blank(pixels):
        return blank(width, height)
    below, beside = height * factor - pixels.shape[0], width * factor - pixels.shape[1]
    if below or beside:
        pixels = cv2.copyMakeBorder(pixels, 0, below, 0, beside, cv2.BORDER_REPLICATE)
    if factor == 2:
        return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    # For other factors OpenCV rounds halves to even.
    rows = pixels.reshape(height, factor, width * factor, 3).sum(axis=1, dtype=np.float32)
    means = cv2.resize(rows, (width, height), interpolation=cv2.INTER_AREA)
    return cv2.convertScaleAbs(means, alpha=1 / factor, beta=0.25 / factor**2)
