"""The shapes that HistomicsUI's region tool sends to a task, as a flat list of numbers."""

import math
from itertools import groupby

import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.errors import InputError
from qp_tangle.geometry import shapes


def parse_regions(text: str) -> list[Annotation]:
    """One region per shape, numbered as drawn. None for the whole slide."""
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
