"""PNG, JPEG and BMP fields. A camera's note of rotation is not applied."""

import contextlib
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import BmpImagePlugin, Image, JpegImagePlugin, PngImagePlugin

from qp_tangle.slides.depth import bits_used, sample_pixels, with_8_bits
from qp_tangle.slides.gaps import transparent_area
from qp_tangle.slides.source import (
    NOT_BRIGHTFIELD,
    Level,
    Source,
    UnusableError,
    check_block,
    on_white,
)

_BLOCK_PX = 1024
_READERS = PngImagePlugin.PngImageFile, JpegImagePlugin.JpegImageFile, BmpImagePlugin.BmpImageFile
_PNG_BIT_DEPTH = 24
"""The place of that byte in the file."""


class PictureSource(Source):
    def __init__(self, path: Path) -> None:
        self.format, self._lock = path.suffix[1:].upper(), threading.Lock()
        self._image = _open_image(path)
        try:
            check_block(*self._image.size)
            if Image.getmodebase(self._image.mode) == "L":
                raise UnusableError(f"is greyscale. {NOT_BRIGHTFIELD}")
            if self._image.format == "PNG" and _is_16_bit_png(path):
                self.levels = _png_levels(path)
            else:
                self.levels = [Level(1, *self._image.size, _BLOCK_PX, _BLOCK_PX, self._read_block)]
            if self._image.has_transparency_data:
                alpha = replace(self.levels[0], read_block=self._read_alpha)
                self.levels = [
                    replace(self.levels[0], find_missing=partial(transparent_area, [alpha]))
                ]
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._image.close()

    def _read_block(self, column: int, row: int) -> np.ndarray:
        return on_white(self._read(column, row, self._image.has_transparency_data))

    def _read_alpha(self, column: int, row: int) -> np.ndarray:
        return self._read(column, row, with_alpha=True)[..., 3]

    def _read(self, column: int, row: int, with_alpha: bool) -> np.ndarray:
        x, y = column * _BLOCK_PX, row * _BLOCK_PX
        right, bottom = np.minimum((x + _BLOCK_PX, y + _BLOCK_PX), self._image.size).tolist()
        with self._lock:  # the first crop decodes the whole file
            block = self._image.crop((x, y, right, bottom))
        mode = "RGBA" if with_alpha else "RGB"
        return np.asarray(block if block.mode == mode else block.convert(mode))


def _open_image(path: Path) -> Image.Image:
    """`Image.open` has a limit on size that is lower than ours, and can be lifted only for all."""
    for reader in _READERS:
        with contextlib.suppress(SyntaxError):
            return reader(path)
    return Image.open(path)


def _is_16_bit_png(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(_PNG_BIT_DEPTH + 1)[-1] == 16


def _png_levels(path: Path) -> list[Level]:
    """Pillow keeps only the upper 8 bits, in which a camera's 12 are nearly black."""
    values = imagecodecs.png_decode(path.read_bytes())
    if values.shape[2] < 3:
        raise UnusableError(f"is greyscale. {NOT_BRIGHTFIELD}")
    if values.shape[2] == 4:
        values[values[..., 3] == 0] = np.iinfo(values.dtype).max

    def read_block(column: int, row: int) -> np.ndarray:
        return values[row * _BLOCK_PX :, column * _BLOCK_PX :][:_BLOCK_PX, :_BLOCK_PX, :3]

    levels = [Level(1, values.shape[1], values.shape[0], _BLOCK_PX, _BLOCK_PX, read_block)]
    return with_8_bits(levels, bits_used(sample_pixels(levels)))
