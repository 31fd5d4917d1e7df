"""The shapes in QuPath's data files, which it calls ROIs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.annotations.annotation import Plane
from qp_tangle.annotations.java_stream import JavaObject
from qp_tangle.geometry import shapes


def geometries(rois: Sequence[Any]) -> list[BaseGeometry | None]:
    """None for a shape that is absent, empty or unknown."""
    result = np.full(len(rois), None)
    polygons = []  # nearly everything in a large file, so they are built together
    for index, roi in enumerate(rois):
        if roi is None:
            continue
        if roi.kind.startswith("PolygonROI") and len(roi.fields["x"]) > 3:
            polygons.append(index)
        else:
            result[index] = _geometry(roi.kind.partition("$")[0], roi.fields)
    if polygons:
        xs, ys = ([rois[index].fields[axis] for index in polygons] for axis in "xy")
        ring = np.repeat(np.arange(len(xs)), [len(x) for x in xs])
        rings = shapely.linearrings(np.concatenate(xs), np.concatenate(ys), indices=ring)
        result[polygons] = shapely.polygons(rings)
    if not np.isfinite(shapely.get_coordinates(result)).all():
        raise ValueError("it has coordinates that are not numbers")
    result[shapely.is_empty(result)] = None
    return result.tolist()


def _geometry(kind: str, fields: dict[str, Any]) -> BaseGeometry | None:
    if "wkb" in fields:
        return shapely.from_wkb(fields["wkb"].tobytes())
    if "x2" in fields:
        x, y, x2, y2 = (float(fields[name]) for name in ("x", "y", "x2", "y2"))
        if kind == "LineROI":
            return shapely.LineString([(x, y), (x2, y2)])
        if kind == "EllipseROI":
            return shapes.ellipse((x + x2) / 2, (y + y2) / 2, abs(x2 - x), abs(y2 - y))
        return shapely.box(min(x, x2), min(y, y2), max(x, x2), max(y, y2))
    if "x" not in fields or not len(fields["x"]):
        return None
    points = np.column_stack([fields["x"], fields["y"]])
    if kind == "PointsROI" and len(points) > 1:
        return shapely.multipoints(points)
    return shapes.polygon(points) if kind == "PolygonROI" else shapes.line(points)


def plane(roi: Any) -> Plane:
    return Plane(int(roi.fields["c"]), int(roi.fields["z"]), int(roi.fields["t"]))


def is_ellipse(roi: Any) -> bool:
    return roi.kind.startswith("EllipseROI")


def vertex_count(roi: JavaObject) -> int:
    if "wkb" in roi.fields:
        return len(roi.fields["wkb"]) // 16
    return sum(getattr(roi.fields.get(axis), "size", 0) for axis in "xy") // 2
