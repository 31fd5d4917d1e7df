"""A slide's file as a QuPath project shows it: with its crop, pixel size and stains."""

from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from qp_tangle.annotations.project import image_at
from qp_tangle.annotations.project_image import Image
from qp_tangle.annotations.qpdata import read_stains
from qp_tangle.errors import AnnotationError, SlideError, describe_invalid
from qp_tangle.settings import SlideSettings
from qp_tangle.slides.canvas import cropped
from qp_tangle.slides.source import Source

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


class ProjectView(Source):
    def __init__(self, source: Source, image: Image) -> None:
        self._source, self.format, self.levels = source, source.format, source.levels
        self.pixel_size_um = image.pixel_size_um or source.pixel_size_um
        self.warnings = source.warnings
        size = source.levels[0].width, source.levels[0].height
        corner = image.corner_in(size)
        if image.size_px and image.size_px != size:
            self.levels = cropped(source.levels, corner, image.size_px)
        else:
            self.scenes = source.scenes

    def close(self) -> None:
        self._source.close()
