"""16-bit colour. Cameras fill 10 to 16 of the bits, and files seldom say how many."""

from collections.abc import Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from qp_tangle.slides.source import NOT_BRIGHTFIELD, WHITE, Level, UnusableError, blank, is_blank

_SAMPLED_BLOCKS, _SAMPLED_PX = 16, 32e6
_PIXELS_PER_BLOCK = 20_000

L = TypeVar("L", bound=Level)


def sample_pixels(levels: Sequence[Level]) -> np.ndarray:
    """Stored values (n, channels) from blocks spread over each level, the same on every run.

    Blocks of one colour are fill or bare glass, and count only if no others are found.
    """
    varied, flat = [], []
    for level in levels:
        rows, columns = level.grid_shape
        block_px = level.block_width * level.block_height
        wanted = max(1, min(_SAMPLED_BLOCKS, _SAMPLED_PX // block_px))
        found = 0
        for index in np.random.default_rng(0).permutation(rows * columns)[: 16 * _SAMPLED_BLOCKS]:
            row, column = divmod(int(index), columns)
            height = level.height - row * level.block_height
            width = level.width - column * level.block_width
            block = level.read_block(column, row)[:height, :width]
            if is_blank(block):
                continue
            step = 1 + int(np.sqrt(block.shape[0] * block.shape[1] / _PIXELS_PER_BLOCK))
            pixels = block[::step, ::step].reshape(-1, block.shape[2])
            if (pixels == pixels[0]).all():
                flat.append(pixels[:1])
                continue
            varied.append(pixels)
            found += 1
            if found == wanted:
                break
    return np.concatenate(varied or flat or [blank(1, 1)[0]])


def bits_used(sample: np.ndarray) -> int:
    """The bit depth of a sample's values, in which glass is nearly the brightest there can be.

    Raises `UnusableError` for fluorescence, which would look brighter once it was scaled.
    """
    darkest, lightest = sample.min(axis=1), sample.max(axis=1)
    # What was not scanned is filled with black, or with the white of the data type.
    is_scanned = (lightest > 0) & (darkest < np.iinfo(sample.dtype).max)
    if not is_scanned.any():
        return 16
    median, brightest = np.percentile(lightest[is_scanned], (50, 99.99))
    if median < brightest / 2 and np.mean(darkest > brightest / 2) < 0.01:
        raise UnusableError(f"is dark, as fluorescence scans are. {NOT_BRIGHTFIELD}")
    return max(8, int(brightest).bit_length())


def to_8_bits(pixels: np.ndarray, bits: int) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    return np.minimum(pixels >> (bits - 8), WHITE).astype(np.uint8)


def with_8_bits(levels: Sequence[L], bits: int) -> list[L]:
    return [level.converted(partial(to_8_bits, bits=bits)) for level in levels]
