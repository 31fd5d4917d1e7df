"""Where a file holds no pixels: empty tiles, absent chunks and what is transparent."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.slides.raster import Pyramid, Raster
from qp_tangle.slides.source import Level, UnusableError, blank

_MAX_ALPHA_PX = 4e6
_MIN_ALPHA_STEP = 4


@dataclass(frozen=True, eq=False)
class Gaps:
    """Which cells of a level's grid of tiles or chunks are empty."""

    is_empty: np.ndarray
    """Boolean (rows, columns)."""
    cell_width: float
    cell_height: float

    def under(self, box: np.ndarray) -> np.ndarray:
        """The part of `is_empty` that a (left, top, right, bottom) box of pixels overlaps."""
        cells = box / (self.cell_width, self.cell_height, self.cell_width, self.cell_height)
        left, top, right, bottom = cells.tolist()
        return self.is_empty[int(top) : math.ceil(bottom), int(left) : math.ceil(right)]

    def outline(self, width: int, height: int) -> BaseGeometry:
        """The empty area of a level of this size."""
        rows, columns = np.nonzero(np.diff(self.is_empty, prepend=False, append=False))
        left, right = np.minimum(columns * self.cell_width, width).reshape(-1, 2).T
        top = rows[::2] * self.cell_height
        runs = shapely.box(left, top, right, np.minimum(top + self.cell_height, height))
        return shapely.union_all(runs)


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredLevel(Level):
    """A level as a file stores it. Its blocks are RGB of `dtype`, or else blank."""

    dtype: np.dtype
    gaps: Gaps
    is_suspect: bool = False
    """Some programs that store levels in this way spoil the colours of the reduced ones."""
    read_alpha: Callable[[int, int], np.ndarray] | None = None
    """As `read_block`, for uint8 (h, w) opacity."""


def transparent_area(levels: Sequence[Level]) -> BaseGeometry:
    """The transparent area in full resolution, from levels whose blocks are uint8 (h, w) alpha."""
    full = levels[0]
    minimum = max(_MIN_ALPHA_STEP, math.sqrt(full.width * full.height / _MAX_ALPHA_PX))
    as_gray = partial(cv2.cvtColor, code=cv2.COLOR_GRAY2RGB)
    pyramid = Pyramid([level.converted(as_gray) for level in levels])
    raster = Raster(pyramid, 2 ** math.ceil(math.log2(minimum)), 1)
    gaps = Gaps(raster.read_all()[..., 0] < 128, raster.downsample, raster.downsample)
    return gaps.outline(full.width, full.height)


def with_gaps_filled(levels: Sequence[StoredLevel], gaps_spread: bool = False) -> list[Level]:
    """Levels in which a reduced block that is empty is made from the next finer level.

    With `gaps_spread`, so is a block above an empty one. Aperio's are sometimes corrupt.
    """
    full = levels[0]
    if full.gaps.is_empty.all():
        raise UnusableError("has parts missing: it holds no pixels. Copy all of it again.")
    filled: list[Level] = [replace(full, find_missing=partial(_missing, levels))]
    if not any(level.gaps.is_empty.any() for level in levels):
        return [*filled, *levels[1:]]
    cache = Pyramid(filled[:1])
    for number, level in enumerate(levels[1:], 1):
        suspect = levels[: number + 1] if gaps_spread else [level]
        filled.append(_filled(level, cache.shared_with(filled[-1:]), full, suspect))
    return filled


def _missing(levels: Sequence[StoredLevel]) -> BaseGeometry:
    full = levels[0]
    empty = full.gaps.outline(full.width, full.height)
    if not full.read_alpha:
        return empty
    alpha = [replace(level, read_block=level.read_alpha) for level in levels if level.read_alpha]
    return empty | transparent_area(alpha)


def _filled(
    level: StoredLevel, finer: Pyramid, full: StoredLevel, suspect: Sequence[StoredLevel]
) -> Level:
    finer_downsample = finer.levels[0].downsample
    whole_step = max(1, int(level.downsample / finer_downsample))
    raster = Raster(finer, finer_downsample * whole_step, 1)
    size = level.block_width, level.block_height

    def read_block(column: int, row: int) -> np.ndarray:
        box = np.array([column, row, column + 1, row + 1]) * (*size, *size) * level.downsample
        if not any(other.gaps.under(box / other.downsample).any() for other in suspect):
            return level.read_block(column, row)
        if full.gaps.under(box).all():
            return blank(*size)
        left, top, right, bottom = np.round(box / raster.downsample).astype(int).tolist()
        pixels = raster.read(left, top, right - left, bottom - top)
        return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)

    return replace(level, read_block=read_block)
