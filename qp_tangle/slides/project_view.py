"""A slide's file as a QuPath project shows it: with its scene, crop, pixel size and stains."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from pydantic import ValidationError

from qp_tangle.annotations.project import image_at
from qp_tangle.annotations.project_image import Box, Image
from qp_tangle.annotations.qpdata import read_stains
from qp_tangle.errors import AnnotationError, SlideError, describe_invalid
from qp_tangle.settings import STAIN_VECTORS, SlideSettings
from qp_tangle.slides.canvas import cropped
from qp_tangle.slides.source import Scene, Source
from qp_tangle.slides.stains import Stains

S = TypeVar("S", bound=SlideSettings)


def with_own_stains(settings: S, slide: Path) -> S:
    """The settings, with the stains of the slide's QuPath project where none were given."""
    if not ((image := image_at(slide)) and (file := image.saved_file())):
        return settings
    try:
        return settings.model_validate(
            _chosen(read_stains(file)) | settings.model_dump(exclude_unset=True)
        )
    except ValidationError as error:
        cause = describe_invalid(error)
        raise SlideError(f"{image.name}: {cause}. Set its stains again in QuPath.") from None
    except AnnotationError as error:
        raise SlideError(str(error)) from None  # it fails this slide alone


def _chosen(stains: dict[str, tuple[float, ...]]) -> dict[str, tuple[float, ...]]:
    """Without QuPath's own defaults, which every image has until someone sets its stains."""
    usual = Stains()
    defaults = dict(zip(STAIN_VECTORS, (*usual.matrix[:2], usual.background), strict=True))
    return {
        name: values
        for name, values in stains.items()
        if len(values) != 3 or not np.allclose(values, defaults[name], rtol=0, atol=1e-4)
    }


def scene_boxes(scenes: Sequence[Scene]) -> dict[int, Box]:
    """Where each scene lies on its slide, by its series."""
    return {scene.series: (scene.x, scene.y, scene.width, scene.height) for scene in scenes}


class ProjectView(Source):
    def __init__(self, source: Source, image: Image) -> None:
        self._source, self.format, self.levels = source, source.format, source.levels
        self.pixel_size_um = image.pixel_size_um or source.pixel_size_um
        self.warnings = source.warnings
        boxes = scene_boxes(source.scenes or [Scene(0, 0, source.levels)])
        if (series := image.scene_among(boxes)) is not None:
            # Its own pixels, and no crop of the canvas, on which scenes can overlap.
            self.levels = next(scene.levels for scene in source.scenes if scene.series == series)
        size = self.levels[0].width, self.levels[0].height
        corner = image.corner_in(size)
        if image.size_px and image.size_px != size:
            self.levels = cropped(self.levels, corner, image.size_px)
        elif series is None:
            self.scenes = source.scenes

    def close(self) -> None:
        self._source.close()
