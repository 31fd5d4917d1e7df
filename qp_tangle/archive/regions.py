"""An item's regions: from its annotations, from the region tool, and from its metadata."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.archive_json import document_class
from qp_tangle.annotations.vocabulary import is_color_name, meaning_of
from qp_tangle.archive.client import Record
from qp_tangle.archive.document import mark
from qp_tangle.archive.drawn import (
    drawn_in,
    exclusions_beside,
    name_of,
    named,
    read_shapes,
    split_names,
)
from qp_tangle.archive.slides import ArchiveSlide
from qp_tangle.archive.viewer import mpp_of
from qp_tangle.detection.regions import Regions
from qp_tangle.detection.shape_roles import REMEDY, given_areas, report_areas
from qp_tangle.errors import InputError, QpTangleError, SlideError
from qp_tangle.geometry import shapes
from qp_tangle.methods.catalogue import Model
from qp_tangle.names import name_key
from qp_tangle.settings import Settings
from qp_tangle.slides.slide import MAX_SIDE_PX


def regions_of(
    slide: ArchiveSlide, listed: Sequence[Record], names: str, lesions: Sequence[str]
) -> list[Annotation]:
    """The areas in the annotations of those names, and the exclusions in any of the item's.

    Parameters
    ----------
    slide, listed
        The item, and its annotations without their elements.
    names
        As typed, with commas between them. Empty for no regions.
    lesions
        The classes that the model finds, whose outlines are no regions.
    """
    for name in split_names(listed, names):
        # A pattern may match nothing, but a mistyped name must not drop a region unseen.
        if "*" not in name and not named(listed, name):
            others = ", ".join(name_of(record) for record in listed if not mark(record)) or "none"
            raise SlideError(f"{slide.name} has no annotation named {name}. It has: {others}.")
    chosen, drawn, areas = [], [], []
    if names.strip():
        chosen = named(listed, names)
        drawn = _without_styles([(record, _shapes_in(slide, record)) for record in chosen])
        mpp = mpp_of(slide.archive, slide.item)
        if not (areas := given_areas(drawn, lesions, mpp)):
            raise SlideError(
                f"{slide.name} has no area in {names.strip()}. Draw its regions there. {REMEDY}"
            )
    areas += exclusions_beside(slide, listed, chosen)
    report_areas(slide.name, areas, drawn)
    return areas


def _shapes_in(slide: ArchiveSlide, record: Record) -> list[Annotation]:
    """A model's regions can be named like anyone's."""
    if mark(record).get("role") == "regions":
        return read_shapes(slide, slide.archive.annotation(record["_id"]))
    return drawn_in(slide, record)


def _without_styles(documents: list[tuple[Record, list[Annotation]]]) -> list[Annotation]:
    """The shapes, with their annotation's name for any group that is only the selected style.

    That is a colour, or a word of unknown meaning that is the only group of several annotations.
    """
    names_by_group = defaultdict(set)
    for record, items in documents:
        if len(groups := {item.label for item in items}) == 1:
            names_by_group[groups.pop()].add(name_key(name_of(record)))
    result = []
    for record, items in documents:
        name = document_class(record["annotation"])
        for item in items:
            is_shared = len(names_by_group[item.label]) > 1 and not meaning_of(item.label)
            is_style = name and (is_shared or is_color_name(item.label))
            result.append(replace(item, label=name) if is_style else item)
    return result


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
