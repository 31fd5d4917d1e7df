"""A few close-ups that stand for a slide, for what its overview is too coarse to show."""

from collections.abc import Callable

import cv2
import numpy as np

from qp_tangle.parallel import ordered_map
from qp_tangle.slides.raster import Raster
from qp_tangle.slides.slide import Slide

_MPP = 1.0
_SIDE_PX = 256
_COUNT, _CHOSEN_COUNT = 16, 4


def window_mpp(slide: Slide) -> float:
    return max(_MPP, slide.mpp)


def read_windows(
    slide: Slide,
    wanted: np.ndarray,
    blank: int,
    interest: np.ndarray | None = None,
    prepare: Callable[[Raster], Raster] | None = None,
) -> list[np.ndarray]:
    """Squares at 1 µm/px, or at the slide's own resolution if that is coarser.

    They are taken from a grid in a fixed, shuffled order, so that a small change of `wanted`
    seldom changes which are read. All of a small field is read.

    Parameters
    ----------
    slide
        The slide to read.
    wanted
        A boolean picture of the whole slide, of any size. Squares that it fills come first.
    blank
        The grey level of the pixels that are not wanted.
    interest
        A float32 picture of the same size. A few more squares are read where it is highest.
    prepare
        What to do to the raster before it is read, such as balancing it.

    Returns
    -------
    uint8 RGB (h, w, 3) pixels of each square. Those at the slide's edge are smaller.
    """
    raster = slide.at(window_mpp(slide))
    raster = prepare(raster) if prepare else raster
    # Resampling mixes the last row and column with the white beyond the slide.
    right, bottom = max(1, raster.width - 1), max(1, raster.height - 1)
    columns, rows = -(-right // _SIDE_PX), -(-bottom // _SIDE_PX)

    def by_square(picture: np.ndarray) -> np.ndarray:
        height, width = picture.shape
        below = round(height * (rows * _SIDE_PX / bottom - 1))
        beside = round(width * (columns * _SIDE_PX / right - 1))
        padded = np.pad(picture.astype(np.float32), ((0, below), (0, beside)))
        return cv2.resize(padded, (columns, rows), interpolation=cv2.INTER_AREA).ravel()

    shares = by_square(wanted)
    order = np.random.default_rng(0).permutation(rows * columns)
    order = order[shares[order] > 0]
    chosen = order[np.argsort(shares[order] < 0.9, kind="stable")][:_COUNT]
    if interest is not None:
        highest = order[np.argsort(-by_square(interest)[order])][:_CHOSEN_COUNT]
        chosen = np.union1d(chosen, highest)

    def read(square: int) -> np.ndarray:
        y, x = square // columns * _SIDE_PX, square % columns * _SIDE_PX
        width, height = min(_SIDE_PX, right - x), min(_SIDE_PX, bottom - y)
        down = np.arange(y, y + height) * wanted.shape[0] // raster.height
        across = np.arange(x, x + width) * wanted.shape[1] // raster.width
        pixels, inside = raster.read(x, y, width, height), wanted[down].take(across, axis=1)
        return pixels if inside.all() else np.where(inside[..., None], pixels, np.uint8(blank))

    return list(ordered_map(read, sorted(chosen.tolist())))
