"""What a file format must provide: its stored levels, one block of pixels at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

WHITE = 255
"""Stands for whatever the scanner did not scan."""
MAX_BLOCK_PX = 16_384
"""The side of the largest square that is decoded in one piece."""
NOT_BRIGHTFIELD = "Only brightfield slides in colour can be analysed."

PixelSize = tuple[float, float]
"""Width and height in µm."""


@dataclass(frozen=True, eq=False)
class Level:
    """One resolution of a slide, cut into the blocks that are cheapest to decode."""

    downsample: float
    width: int
    height: int
    block_width: int
    block_height: int
    read_block: Callable[[int, int], np.ndarray]
    """From a column and row to uint8 RGB (h, w, 3). Any thread may call it."""
    find_missing: Callable[[], BaseGeometry] = shapely.Polygon
    """The area for which the file holds no pixels. It is asked of the finest level only."""

    @property
    def is_tiled(self) -> bool:
        """Otherwise its blocks are strips, as wide as itself."""
        return self.block_width < self.width

    @property
    def grid_shape(self) -> tuple[int, int]:
        """The number of rows and columns of blocks."""
        return -(-self.height // self.block_height), -(-self.width // self.block_width)

    def converted(self, convert: Callable[[np.ndarray], np.ndarray]) -> Self:
        """This level, with a function applied to each block that is not blank."""

        def read_block(column: int, row: int) -> np.ndarray:
            block = self.read_block(column, row)
            return block if is_blank(block) else convert(block)

        return replace(self, read_block=read_block)


@dataclass(frozen=True)
class Scene:
    """One separately scanned area, and where its corner lies on the slide, in full resolution."""

    x: int
    y: int
    levels: Sequence[Level]
    """Its own pixels, from its own corner, without those of any scene that overlaps it."""
    series: int = 0
    """Its place among all the file's images, labels included, as Bio-Formats counts them."""

    @property
    def width(self) -> int:
        return self.levels[0].width

    @property
    def height(self) -> int:
        return self.levels[0].height


class Source:
    """An open file of one format."""

    format: str
    levels: Sequence[Level]
    """All scenes on one canvas, finest first."""
    pixel_size_um: PixelSize | None = None
    scenes: Sequence[Scene] = ()
    """In the file's order. A format that has no scenes leaves this empty."""
    is_side_by_side = False
    """The file gives its scenes no places, so those on the canvas are made up."""
    warnings: Sequence[str] = ()
    """What the file holds that is not analysed, in whole sentences."""

    def close(self) -> None:
        """Release the file."""


class UnusableError(Exception):
    """Raised by a source with a cause that reads on from the slide's name."""


class TruncatedError(UnusableError):
    def __init__(self) -> None:
        super().__init__("is truncated: the file ends before its pixels do. Copy it again.")


def check_block(width: int, height: int) -> None:
    if width * height > MAX_BLOCK_PX**2:
        raise UnusableError(
            f"stores {width:,} by {height:,} px in one piece, over the limit of {MAX_BLOCK_PX:,} "
            "squared. Save it as a tiled TIFF."
        )


def blank(width: int, height: int) -> np.ndarray:
    """A white block that takes no memory."""
    return np.broadcast_to(np.uint8(WHITE), (height, width, 3))


def is_blank(block: np.ndarray) -> bool:
    return block.strides[0] == 0


def on_white(pixels: np.ndarray, premultiplied: bool = False) -> np.ndarray:
    """uint8 RGB from RGB or RGBA, with white showing through where that is transparent."""
    if pixels.shape[2] == 3:
        return pixels
    rgb, alpha = cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB), cv2.extractChannel(pixels, 3)
    if alpha.min() == WHITE:
        return rgb
    alpha = cv2.cvtColor(alpha, cv2.COLOR_GRAY2RGB)
    if not premultiplied:
        rgb = cv2.multiply(rgb, alpha, scale=1 / WHITE)
    return cv2.add(rgb, WHITE - alpha)


def level_downsample(full: tuple[int, int], reduced: tuple[int, int]) -> float:
    """The reduction between two (width, height) sizes, which scanners round to whole pixels."""
    ratio = max(full) / max(reduced)
    for whole in (2 ** round(np.log2(ratio)), round(ratio)):
        if all(abs(a / whole - b) < 2 for a, b in zip(full, reduced, strict=True)):
            return float(whole)
    return ratio
