"""Whether an image's file and an item of the archive are one slide, whatever their names."""

import io
import math
from pathlib import Path

import cv2
import numpy as np
from PIL import Image as Picture

from qp_tangle.annotations.project_image import Image
from qp_tangle.archive.slides import ArchiveSlide
from qp_tangle.archive.viewer import size_of
from qp_tangle.slides.slide import Slide, open_slide

_BLOCKS, _BLOCK_BYTES = 16, 2**18
_OVERVIEW_PX, _PATCH_PX, _PATCHES = 512, 256, 3
_MIN_CORRELATION = 0.95


def is_same_slide(image: Image, stored: ArchiveSlide) -> bool:
    """By samples of their bytes, or for a copy in another format by samples of their pixels.

    Raises `SlideError` if one of them cannot be read.
    """
    file = image.find_file()
    if file.is_file() and file.stat().st_size == stored.file.get("size"):
        return _has_same_bytes(file, stored)
    with open_slide(file, 1.0) as slide:  # the pixel size plays no part
        is_same_size = (slide.width, slide.height) == size_of(stored.archive, stored.item)
        return is_same_size and _has_same_pixels(slide, stored)


def _has_same_bytes(file: Path, stored: ArchiveSlide) -> bool:
    size = file.stat().st_size
    count = min(_BLOCKS, math.ceil(size / _BLOCK_BYTES))
    with file.open("rb") as content:
        for start in np.linspace(0, max(0, size - _BLOCK_BYTES), count).astype(int).tolist():
            content.seek(start)
            theirs = stored.archive.read_range(stored.file, start, _BLOCK_BYTES)
            if content.read(_BLOCK_BYTES) != theirs:
                return False
    return True


def _has_same_pixels(slide: Slide, stored: ArchiveSlide) -> bool:
    """Serial sections look alike from afar, so the busiest places are compared close up too."""
    downsample = max(1, max(slide.width, slide.height) // _OVERVIEW_PX)
    overview = slide.reduced(downsample).read_all()
    if not _shows(stored, (0, 0, slide.width, slide.height), overview):
        return False
    width, height = min(_PATCH_PX, slide.width), min(_PATCH_PX, slide.height)
    window = max(3, _PATCH_PX // downsample)
    detail = cv2.blur(np.abs(cv2.Laplacian(_grey(overview), cv2.CV_32F)), (window, window))
    for _ in range(_PATCHES):
        column, row = cv2.minMaxLoc(detail)[3]
        x = min(max(0, column * downsample - width // 2), slide.width - width)
        y = min(max(0, row * downsample - height // 2), slide.height - height)
        if not _shows(stored, (x, y, width, height), slide.reduced(1).read(x, y, width, height)):
            return False
        cv2.circle(detail, (column, row), window, 0, cv2.FILLED)
    return True


def _shows(stored: ArchiveSlide, box: tuple[int, int, int, int], pixels: np.ndarray) -> bool:
    """Whether the item has these pixels in this box, but for compression and colour profiles."""
    height, width = pixels.shape[:2]
    region = dict(zip(("left", "top", "regionWidth", "regionHeight"), box, strict=True))
    path = f"item/{stored.item['_id']}/tiles/region"
    content = stored.archive.content(path, **region, width=width, height=height, encoding="PNG")
    picture = Picture.open(io.BytesIO(content)).convert("RGBA").resize((width, height))
    on_white = Picture.alpha_composite(Picture.new("RGBA", picture.size, "white"), picture)
    ours, theirs = (
        cv2.GaussianBlur(_grey(side), (0, 0), 1.5) for side in (pixels, np.asarray(on_white))
    )
    if min(ours.std(), theirs.std()) == 0:
        return bool(np.allclose(ours, theirs, atol=1))
    return bool(np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] >= _MIN_CORRELATION)


def _grey(pixels: np.ndarray) -> np.ndarray:
    return pixels[..., :3].mean(axis=2, dtype=np.float32)
