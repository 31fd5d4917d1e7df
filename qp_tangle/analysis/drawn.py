"""Regions and exclusions that people drew, looked up by slide in files or a QuPath project."""

from collections.abc import Sequence
from pathlib import Path

from qp_tangle.annotations.annotation import Annotation, report_left_out
from qp_tangle.annotations.checked import REGIONS, is_tissue_outline
from qp_tangle.annotations.formats import read_annotations
from qp_tangle.annotations.pairing import AnnotationSource
from qp_tangle.annotations.project import image_at, project_file
from qp_tangle.detection.regions import is_drawn_area, is_exclusion
from qp_tangle.detection.shape_roles import REMEDY, given_areas, project_areas, report_areas
from qp_tangle.errors import AnnotationError, InputError, SlideError
from qp_tangle.slides.slide import Slide


class DrawnRegions:
    def __init__(self, path: Path, slide_names: Sequence[str], lesions: Sequence[str]) -> None:
        self._source = AnnotationSource(path, slide_names)
        self._lesions, self._is_project = lesions, bool(project_file(path))

    @property
    def is_one_for_all(self) -> bool:
        """Whether the slides that were read so far all got the same regions."""
        return not (self._source.path.is_dir() or self._source.names_images)

    def read(self, slide: Slide) -> list[Annotation]:
        """Raises `SlideError` for a fault that is this slide's alone."""
        try:
            return self._areas(slide)
        except InputError as error:
            if self.is_one_for_all:
                raise
            raise SlideError(str(error)) from error

    def _areas(self, slide: Slide) -> list[Annotation]:
        path = self._source.path
        if (found := self._source.read(slide.name, slide.frame)) is None:
            raise SlideError(f"{path} has no regions for {slide.name}. Name its file after it.")
        if self._is_project:
            areas = project_areas(found, self._lesions, slide.frame)
        else:
            areas = given_areas(found, self._lesions, slide.frame.mpp)
            others = [f"{i.kind} {i.geometry.geom_type}" for i in found if not is_drawn_area(i)]
            report_left_out(path, others, "only drawn areas are regions")
        areas = [item for item in areas if not is_tissue_outline(item)]
        if not areas:
            raise AnnotationError(
                f"{path} has no area to use as a region of {slide.name}. {REMEDY}"
            )
        report_areas(slide.name, areas, found)
        return areas


def corrected_regions(folder: Path) -> list[Annotation]:
    """As `read_drawn`, and says what it found."""
    areas = read_drawn(folder)
    report_areas(f"{folder.name}, corrected", areas, ())
    return areas


def read_drawn(folder: Path) -> list[Annotation]:
    """The regions and exclusions in a result's regions.geojson, as a person has left them."""
    try:
        found = read_annotations(folder / REGIONS)
    except AnnotationError as error:
        raise SlideError(str(error)) from None  # it fails this slide alone
    return [item for item in found if is_drawn_area(item) and not is_tissue_outline(item)]


def own_exclusions(slide: Path, besides: Sequence[Annotation]) -> list[Annotation]:
    """For an image of a QuPath project, the exclusions drawn on it that are not among `besides`."""
    if (image := image_at(slide)) is None:
        return []
    try:
        areas = project_areas(image.read().objects, (), image.frame)
    except AnnotationError as error:
        raise SlideError(str(error)) from None  # it fails this slide alone
    known = {item.id for item in besides}
    exclusions = [item for item in areas if is_exclusion(item) and item.id not in known]
    report_areas(image.name, exclusions, ())
    return exclusions
