"""An item's regions: from its annotations, from the region tool, and from its metadata."""

import math
from collections.abc import Sequence
from itertools import groupby

import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.archive.client import Record
from qp_tangle.archive.document import mark
from qp_tangle.archive.drawn import drawn_by_people, name_of, named, split_names
from qp_tangle.archive.slides import ArchiveSlide
from qp_tangle.detection.regions import Regions, is_drawn_area
from qp_tangle.errors import InputError, QpTangleError, SlideError
from qp_tangle.geometry import shapes
from qp_tangle.methods.catalogue import Model
from qp_tangle.settings import Settings
from qp_tangle.slides.slide import MAX_SIDE_PX


def regions_of(slide: ArchiveSlide, listed: Sequence[Record], names: str) -> list[Annotation]:
    """The areas in the annotations of those names. With no names, none."""
    if not names.strip():
        return []
    for name in split_names(listed, names):
        # A pattern may match nothing, but a mistyped name must not drop a region unseen.
        if "*" not in name and not named(listed, name):
            others = ", ".join(name_of(record) for record in listed if not mark(record)) or "none"
            raise SlideError(f"{slide.name} has no annotation named {name}. It has: {others}.")
    if not (areas := list(filter(is_drawn_area, drawn_by_people(slide, named(listed, names))))):
        raise SlideError(f"{slide.name} has no area in {names.strip()}. Draw its regions there.")
    return areas


def with_brain_region(
    settings: Settings, slide: ArchiveSlide, model: Model, drawn: Sequence[Annotation]
) -> Settings:
    """Where a classifier is told no brain region, it takes the one in the item's metadata."""
    anywhere = Regions.within(shapely.box(0, 0, MAX_SIDE_PX, MAX_SIDE_PX), drawn)
    for region in (settings.region, settings.region or slide.metadata("region") or None):
        try:
            model.method.classes_sought(anywhere, region)
        except QpTangleError as error:
            cause = error
        else:
            return settings.model_copy(update={"region": region}) if region else settings
    raise SlideError(f"{slide.name}: {cause} The item's metadata can give it too, as region.")


def parse_regions(text: str) -> list[Annotation]:
    """The region tool's list of numbers: a region per shape, and none for the whole slide."""
    try:
        values = [float(word) for word in text.strip("[] ").split(",") if word.strip()]
    except ValueError:
        values = [math.nan]
    if len(values) % 2 or not all(map(math.isfinite, values)):
        raise InputError(
            f"The region {text[:60]!r} is not a list of x and y values. Draw it again."
        )
    if all(value == -1 for value in values):
        return []
    drawn = _shapes(values)
    if not all(shape.convex_hull.area for shape in drawn):
        raise InputError("A region is a point or a line. Draw rectangles or polygons.")
    return [Annotation(shape, name=f"Region {number}") for number, shape in enumerate(drawn, 1)]


def _shapes(values: list[float]) -> list[BaseGeometry]:
    match values:
        case [left, top, width, height]:
            return [shapely.box(left, top, left + width, top + height)]
        case [x, y, _, across, down, _]:
            return [shapes.rectangle(x, y, 2 * across, 2 * down)]
    vertices = zip(values[::2], values[1::2], strict=True)
    runs = [list(run) for is_gap, run in groupby(vertices, lambda xy: xy == (-1, -1)) if not is_gap]
    return [shapely.Point(run[0]) if (-2, -2) in run else shapes.polygon(run) for run in runs]
