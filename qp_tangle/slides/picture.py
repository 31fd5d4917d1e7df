"""PNG, JPEG and BMP fields. A camera's note of rotation is not applied."""

import threading
from pathlib import Path

import numpy as np
from PIL import Image

from qp_tangle.slides.source import (
    NOT_BRIGHTFIELD,
    Level,
    Source,
    UnusableError,
    check_block,
    on_white,
)

_BLOCK_PX = 1024

Image.MAX_IMAGE_PIXELS = None  # `check_block` takes its place, with a higher limit


class PictureSource(Source):
    def __init__(self, path: Path) -> None:
        self.format, self._lock = path.suffix[1:].upper(), threading.Lock()
        self._image = Image.open(path)
        try:
            check_block(*self._image.size)
            if Image.getmodebase(self._image.mode) == "L":
                raise UnusableError(f"is not a colour image. {NOT_BRIGHTFIELD}")
        except UnusableError:
            self.close()
            raise
        self.levels = [Level(1, *self._image.size, _BLOCK_PX, _BLOCK_PX, self._read_block)]

    def close(self) -> None:
        self._image.close()

    def _read_block(self, column: int, row: int) -> np.ndarray:
        x, y = column * _BLOCK_PX, row * _BLOCK_PX
        right, bottom = np.minimum((x + _BLOCK_PX, y + _BLOCK_PX), self._image.size).tolist()
        with self._lock:  # the first crop decodes the whole file
            block = self._image.crop((x, y, right, bottom))
        return on_white(np.asarray(block if block.mode == "RGB" else block.convert("RGBA")))
