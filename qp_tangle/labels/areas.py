"""Drawn anatomical regions, such as grey and white matter, as labels to learn them from."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.detection.regions import is_drawn_area, is_exclusion, merged
from qp_tangle.detection.shape_roles import report_roles
from qp_tangle.errors import InputError
from qp_tangle.files import Paths
from qp_tangle.geometry import shapes
from qp_tangle.labels.cases import Case, read_cases
from qp_tangle.labels.dataset import Dataset, LabelledSlide
from qp_tangle.labels.files import read_labels
from qp_tangle.labels.roles import check_class_count, is_named_region
from qp_tangle.labels.targets import Target
from qp_tangle.names import class_key
from qp_tangle.progress import Progress, silent, tracked
from qp_tangle.settings import LabelSettings
from qp_tangle.slides.given_mpp import open_with
from qp_tangle.slides.slide import Slide
from qp_tangle.slides.tissue import find_tissue

_BLOCK_UM, _PIECE_UM = 3000, 750
"""With one case, some blocks validate. Tiles are sampled around pieces."""


def load_areas(
    slides: Paths,
    labels: str | Path,
    settings: LabelSettings | None = None,
    progress: Progress = silent,
) -> Dataset:
    settings = settings or LabelSettings()
    found = read_labels(slides, labels, settings)
    drawn = {path: list(filter(is_drawn_area, items)) for path, (_, items) in found.items()}
    spellings = {class_key(name): name for items in drawn.values() for name in map(_class, items)}
    classes = settings.classes or tuple(sorted(filter(None, spellings.values())))
    if not any(name and class_key(name) in spellings for name in classes):
        raise InputError(f"{labels} has no drawn area with a class, such as Grey matter.")
    check_class_count(classes)
    cases = read_cases(settings.cases, [path.name for path in found])
    loaded, is_alone = [], len(spellings.keys() - {""}) == 1
    for path, items in tracked(drawn.items(), len(drawn), "Reading regions", progress):
        with open_with(path, settings) as slide:
            loaded.append(_labelled(slide, cases[path.name], items, classes, is_alone))
    return Dataset(classes, loaded)


def _class(item: Annotation) -> str:
    return "" if is_exclusion(item) or is_named_region(item) else item.label or item.name


def _labelled(
    slide: Slide, case: Case, items: Sequence[Annotation], classes: Sequence[str], is_alone: bool
) -> LabelledSlide:
    """Within a `Region`, or where only one class is ever drawn, what is not drawn is background.

    Elsewhere only glass is, so that a few samples of each class will do.
    """
    by_role = {"regions": is_named_region, "exclusions": is_exclusion, "labels": _class}
    report_roles(slide.name, {role: list(filter(test, items)) for role, test in by_role.items()})
    bounds, tissue = shapely.box(0, 0, slide.width, slide.height), find_tissue(slide)
    areas = {
        name: merged([item for item in items if class_key(_class(item)) == class_key(name)])
        for name in classes
    }
    counted = merged(list(filter(is_named_region, items)))
    if counted.is_empty:
        classed = [item for item in items if _class(item)]
        counted = bounds if is_alone else merged(classed) | (bounds - tissue)
    counted = shapes.area_of(
        shapes.area_of(counted & bounds) - merged(list(filter(is_exclusion, items)))
    )
    targets = [
        Target.drawn(name, piece)
        for name, area in areas.items()
        for piece in _cut(
            shapes.area_of(shapes.area_of(area & tissue) & counted), _PIECE_UM / slide.mpp
        )
    ]
    blocks = [(f"Block {n}", b) for n, b in enumerate(_cut(counted, _BLOCK_UM / slide.mpp), 1)]
    return LabelledSlide(slide.path, slide.mpp, case, blocks, targets, list(items))


def _cut(area: BaseGeometry, side_px: float) -> list[BaseGeometry]:
    if area.is_empty:
        return []
    left, top, right, bottom = np.floor_divide(area.bounds, side_px)
    x, y = np.mgrid[left : right + 1, top : bottom + 1].reshape(2, -1) * side_px
    pieces = shapely.intersection(area, shapely.box(x, y, x + side_px, y + side_px))
    return [shapes.area_of(piece) for piece in pieces if piece.area]
