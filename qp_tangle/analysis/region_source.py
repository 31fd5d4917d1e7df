"""What `--regions` names: annotations that are looked up by slide, or a model that draws them."""

from collections.abc import Sequence
from pathlib import Path

from qp_tangle.annotations.annotation import Annotation, report_left_out
from qp_tangle.annotations.pairing import AnnotationSource
from qp_tangle.annotations.project import project_file
from qp_tangle.detection.regions import is_drawn_area, project_areas
from qp_tangle.errors import AnnotationError, InputError, SlideError
from qp_tangle.methods.catalogue import Model, load_region_model
from qp_tangle.methods.detect import find_regions
from qp_tangle.slides.slide import Slide


class RegionSource:
    def __init__(self, path: Path, lesions: Sequence[str]) -> None:
        self._source: Model | AnnotationSource = (
            load_region_model(path, "cpu")
            if path.suffix.lower() == ".onnx"
            else AnnotationSource(path)
        )
        self._lesions, self._is_project = lesions, bool(project_file(path))

    @property
    def is_one_for_all(self) -> bool:
        """Whether the slides that were read so far all got the same regions."""
        source = self._source
        return not (isinstance(source, Model) or source.path.is_dir() or source.names_images)

    def read(self, slide: Slide) -> list[Annotation]:
        """Raises `SlideError` for a fault that is this slide's alone."""
        if isinstance(self._source, Model):
            return find_regions(slide, self._source)
        try:
            return self._drawn(self._source, slide)
        except InputError as error:
            if self._source.path.is_dir():
                raise SlideError(str(error)) from error
            raise

    def _drawn(self, source: AnnotationSource, slide: Slide) -> list[Annotation]:
        if (found := source.read(slide.name, slide.frame)) is None:
            raise SlideError(
                f"{source.path} has no regions for {slide.name}. Name its file after it."
            )
        if self._is_project:
            found = project_areas(found, self._lesions)
        if not (areas := list(filter(is_drawn_area, found))):
            raise AnnotationError(f"{source.path} has no area to use as a region of {slide.name}.")
        others = [f"{i.kind} {i.geometry.geom_type}" for i in found if not is_drawn_area(i)]
        report_left_out(source.path, others, "only drawn areas are regions")
        return areas
