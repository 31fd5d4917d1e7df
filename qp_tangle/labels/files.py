"""Reading each slide's labels, and writing new files without overwriting anyone's."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import shapely

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.checked import analysed_tissue, is_corrected_result, is_result
from qp_tangle.annotations.formats import write_annotations
from qp_tangle.annotations.pairing import AnnotationSource
from qp_tangle.errors import InputError
from qp_tangle.files import Paths, new_file
from qp_tangle.geometry import shapes
from qp_tangle.labels.roles import is_named_region, single_clicks
from qp_tangle.names import listing
from qp_tangle.settings import PixelSettings
from qp_tangle.slides.discovery import find_slides
from qp_tangle.slides.given_mpp import check_mpp, open_with, own_sizes
from qp_tangle.slides.slide import Slide, open_slide

logger = logging.getLogger(__name__)


def annotations_of(slide: Slide, path: Path) -> list[Annotation]:
    if (found := AnnotationSource(path).read(slide.name, slide.frame)) is None:
        raise InputError(f"{path} has no annotations for {slide.name}.")
    return found


def read_labels(
    slides: Paths,
    labels: str | Path,
    settings: PixelSettings,
    warn: bool = True,
    known_mpp: Mapping[str, float] | None = None,
) -> dict[Path, tuple[float, list[Annotation]]]:
    """Each labelled slide's µm per pixel, and its labels as single clicks and valid shapes.

    `known_mpp` replaces the pixel size in slides' files, by the slide's name.
    """
    known_mpp = {} if settings.force_mpp else known_mpp or {}
    paths = find_slides(slides)
    source = AnnotationSource(Path(labels), [path.name for path in paths])
    labelled, found = [path for path in paths if source.files_for(path.name)], {}
    corrected = _corrected_results(source, labelled)
    if corrected:  # a model must not learn its own guesses
        labelled = [p for p in labelled if p in corrected or not _is_result(source, p)]
    check_mpp(((name, known_mpp.get(name, own)) for name, own in own_sizes(labelled)), settings)
    for path in labelled:
        known = known_mpp.get(path.name)
        with open_slide(path, known) if known else open_with(path, settings) as slide:
            if (annotations := source.read(path.name, slide.frame)) is not None:
                if path in corrected and not any(map(is_named_region, annotations)):
                    annotations = annotations + analysed_tissue(corrected[path])
                found[path] = slide.mpp, annotations
    if not found:
        raise InputError(f"{source.path} has no labels for {paths[0].name} or any other slide.")
    if len(found) > 1 and not source.path.is_dir() and not source.names_images:
        raise InputError(
            f"{source.path.name} does not say which of the {len(found)} slides it belongs to. "
            "Give a folder with one file per slide, or a table with an image column."
        )
    if (unpaired := source.table_rows - sum(len(items) for _, items in found.values())) > 0:
        logger.warning("%s: %d rows name none of these slides.", source.path.name, unpaired)
    if warn and (missing := [path.name for path in paths if path not in found]):
        logger.warning(
            "Left out %d slides that have no labels: %s.", len(missing), listing(missing, 5)
        )
    return {path: (size, _valid(single_clicks(items))) for path, (size, items) in found.items()}


def _corrected_results(source: AnnotationSource, slides: list[Path]) -> dict[Path, Path]:
    """The objects.geojson of each slide whose labels are a corrected result."""
    files = ((slide, file) for slide in slides for file in source.files_for(slide.name))
    return {slide: file for slide, file in files if is_corrected_result(file)}


def _is_result(source: AnnotationSource, slide: Path) -> bool:
    return all(map(is_result, source.files_for(slide.name)))


def _valid(items: list[Annotation]) -> list[Annotation]:
    """The two loops of a self-crossing outline would otherwise cancel each other's area."""
    repaired = shapes.repaired(shapes.as_array(item.geometry for item in items))
    return [
        item if geometry is item.geometry else replace(item, geometry=shapely.normalize(geometry))
        for item, geometry in zip(items, repaired, strict=True)
    ]


@contextmanager
def new_labels(out: Path) -> Iterator[Path]:
    with new_file(out) as draft:
        write_annotations(draft, [])  # an unknown format then fails before the work
        yield draft
