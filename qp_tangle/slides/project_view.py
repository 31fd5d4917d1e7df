"""A slide's file as a QuPath project shows it: with its crop, pixel size and stains."""

import math
from pathlib import Path
from typing import TypeVar

import numpy as np
from pydantic import ValidationError

from qp_tangle.annotations.project import image_at
from qp_tangle.annotations.project_image import Image
from qp_tangle.annotations.qpdata import read_stains
from qp_tangle.errors import AnnotationError, SlideError, describe_invalid
from qp_tangle.settings import SlideSettings
from qp_tangle.slides.raster import Pyramid, Raster
from qp_tangle.slides.source import Level, Source

_BLOCK_PX, _STRIP_PX = 1024, 64

S = TypeVar("S", bound=SlideSettings)


def with_own_stains(settings: S, slide: Path) -> S:
    """The settings, with the stains of the slide's QuPath project where none were given."""
    if not ((image := image_at(slide)) and (file := image.saved_file())):
        return settings
    try:
        return settings.model_validate(read_stains(file) | settings.model_dump(exclude_unset=True))
    except ValidationError as error:
        cause = describe_invalid(error)
        raise SlideError(f"{image.name}: {cause}. Set its stains again in QuPath.") from None
    except AnnotationError as error:
        raise SlideError(str(error)) from None  # it fails this slide alone


class ProjectView:
    def __init__(self, source: Source, image: Image) -> None:
        self._source, self.format, self.levels = source, source.format, source.levels
        self.pixel_size_um = image.pixel_size_um or source.pixel_size_um
        size = source.levels[0].width, source.levels[0].height
        corner = image.corner_in(size)
        if image.size_px and image.size_px != size:
            pyramid = Pyramid(source.levels)
            self.levels = [_cropped(pyramid, level, corner, image.size_px) for level in self.levels]

    def close(self) -> None:
        self._source.close()


def _cropped(
    pyramid: Pyramid, level: Level, corner: tuple[int, int], size: tuple[int, int]
) -> Level:
    raster = Raster(pyramid, level.downsample, 1)
    x, y = (round(value / level.downsample) for value in corner)
    width, height = (math.ceil(side / level.downsample) for side in size)
    across, down = (_BLOCK_PX, _BLOCK_PX) if level.is_tiled else (width, _STRIP_PX)

    def read_block(column: int, row: int) -> np.ndarray:
        return raster.read(x + column * across, y + row * down, across, down)

    return Level(level.downsample, width, height, across, down, read_block)
