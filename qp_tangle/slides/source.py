"""What a file format must provide: its stored levels, one block of pixels at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

WHITE = 255
"""Stands for whatever the scanner did not scan."""
MAX_BLOCK_PX = 16_384
"""The side of the largest square that is decoded in one piece."""


@dataclass(frozen=True)
class Level:
    """One resolution of a slide, cut into the blocks that are cheapest to decode."""

    downsample: float
    width: int
    height: int
    block_width: int
    block_height: int
    read_block: Callable[[int, int], np.ndarray]
    """From a column and row to uint8 RGB (h, w, 3). Any thread may call it."""

    @property
    def is_tiled(self) -> bool:
        """Otherwise its blocks are strips, as wide as itself."""
        return self.block_width < self.width


class Source(Protocol):
    levels: list[Level]
    """Finest first."""
    pixel_size_um: tuple[float, float] | None
    format: str

    def close(self) -> None: ...


class UnusableError(Exception):
    """Raised by a source with a cause that reads on from the slide's name."""


NOT_BRIGHTFIELD = "Only 8-bit RGB brightfield slides can be analysed."


def check_block(width: int, height: int) -> None:
    if width * height > MAX_BLOCK_PX**2:
        raise UnusableError(
            f"stores {width:,} by {height:,} px in one piece, over the limit of {MAX_BLOCK_PX:,} "
            "squared. Save it as a tiled TIFF."
        )


def opaque(pixels: np.ndarray) -> np.ndarray:
    """RGB from RGB or RGBA, with white where that is transparent."""
    if pixels.shape[2] == 3:
        return pixels
    rgb, alpha = cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB), cv2.extractChannel(pixels, 3)
    if not alpha.all():
        rgb[alpha == 0] = WHITE
    return rgb


def level_downsample(full: tuple[int, int], reduced: tuple[int, int]) -> float:
    """The reduction between two (width, height) sizes, which scanners round to whole pixels."""
    ratio = max(full) / max(reduced)
    exact = all(abs(a / round(ratio) - b) < 2 for a, b in zip(full, reduced, strict=True))
    return float(round(ratio)) if exact else ratio
