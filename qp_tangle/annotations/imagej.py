"""ImageJ's ROIs: one `.roi` file, or those of a set that the ROI Manager saved as a zip file."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
import shapely
from roifile import ROI_COLOR_NONE, ROI_SUBTYPE, ROI_TYPE, ImagejRoi
from shapely.geometry.base import BaseGeometry

from qp_tangle.annotations.annotation import Annotation, report_left_out
from qp_tangle.geometry import shapes

_is_automatic = re.compile(r"\d{4,}(-\d{4,}){1,2}(-\d+)*").fullmatch
"""The ROI Manager names a shape after its position until someone renames it."""
_MOVE_TO, _CLOSE = 0, 4
_POINTS_OF_STEP = {_MOVE_TO: 1, 1: 1, 2: 2, 3: 3, _CLOSE: 0}
"""The steps of a Java path: a move, a line, a quadratic or cubic curve, and the closing line."""
_ALONG_CURVE = np.linspace(0, 1, 26)[1:, None, None]


def read(files: Mapping[str, bytes], path: Path) -> list[Annotation]:
    """`files` has each ROI's content by its name in the set, which is empty for a single file."""
    annotations, skipped = [], []
    for entry, data in files.items():
        roi = ImagejRoi.frombytes(data)
        if (geometry := _geometry(roi)) is None:
            skipped.append((roi.subtype or roi.roitype).name.lower())
            continue
        name = (roi.name or _entry_name(entry, files)).strip()
        name = "" if _is_automatic(name) else name
        _, red, green, blue = roi.stroke_color
        item = Annotation(
            geometry,
            label=name or (f"Group {roi.group}" if roi.group else ""),
            color=None if roi.stroke_color == ROI_COLOR_NONE else (red, green, blue),
            metadata={"Group": str(roi.group)} if name and roi.group else {},
        )
        annotations += [item] if roi.counters is None else _by_counter(item, roi.counters)
    report_left_out(path, skipped, "not a point, line or area")
    return annotations


def _entry_name(entry: str, files: Mapping[str, bytes]) -> str:
    """A zip file cannot hold a name twice, so the second `Grey` is stored as `Grey-1`."""
    first = re.sub(r"-\d+$", "", entry)
    return (first if first in files else entry).rpartition("/")[2]


def _by_counter(item: Annotation, counters: np.ndarray) -> list[Annotation]:
    """The multi-point tool has a counter for each kind of object."""
    if not counters.any():
        return [item]
    xy = shapely.get_coordinates(item.geometry)
    return [
        replace(
            item,
            geometry=shapely.MultiPoint(xy[counters == number]),
            label=f"{item.label} Counter {number}".strip(),
        )
        for number in np.unique(counters).tolist()
    ]


def _geometry(roi: ImagejRoi) -> BaseGeometry | None:
    if roi.subtype in (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.IMAGE):
        return None
    if roi.multi_coordinates is not None:  # a composite, in which a ring within another is a hole
        rings = shapes.repaired(shapes.as_array(map(shapes.polygon, _rings(roi.multi_coordinates))))
        return reduce(shapely.symmetric_difference, map(shapes.area_of, rings))
    match roi.roitype:
        case ROI_TYPE.RECT | ROI_TYPE.OVAL:
            return _within_bounds(roi)
        case ROI_TYPE.POINT:
            return shapely.MultiPoint(roi.coordinates())
        case ROI_TYPE.POLYGON | ROI_TYPE.FREEHAND | ROI_TYPE.TRACED:
            return shapes.polygon(roi.coordinates())
        case ROI_TYPE.LINE | ROI_TYPE.POLYLINE | ROI_TYPE.FREELINE | ROI_TYPE.ANGLE:
            return shapes.line(roi.coordinates())
    return None


def _within_bounds(roi: ImagejRoi) -> BaseGeometry:
    if roi.subpixelrect:
        left, top, width, height = roi.xd, roi.yd, roi.widthd, roi.heightd
    else:
        left, top, width, height = roi.left, roi.top, roi.right - roi.left, roi.bottom - roi.top
    x, y = left + width / 2, top + height / 2
    if roi.roitype == ROI_TYPE.OVAL:
        return shapes.ellipse(x, y, width, height)
    if (corner := min(roi.rounded_rect_arc_size, width, height)) > 0:
        inner = shapes.rectangle(x, y, width - corner, height - corner)
        return inner.convex_hull.buffer(corner / 2)
    return shapes.rectangle(x, y, width, height)


def _rings(path: np.ndarray) -> Iterator[list[np.ndarray]]:
    """The vertices of each part of a path. roifile's own function refuses curves."""
    ring: list[np.ndarray] = []
    start = 0
    while start < len(path):
        step = int(path[start])
        end = start + 1 + 2 * _POINTS_OF_STEP[step]
        points, start = path[start + 1 : end].reshape(-1, 2).astype(float), end
        if step == _MOVE_TO and ring:
            yield ring
            ring = []
        ring.extend(_bezier(np.vstack([ring[-1], points])) if len(points) > 1 else points)
    yield ring


def _bezier(control_points: np.ndarray) -> np.ndarray:
    """Points along a curve, by de Casteljau's algorithm."""
    points = control_points[None]
    while points.shape[1] > 1:
        points = (1 - _ALONG_CURVE) * points[:, :-1] + _ALONG_CURVE * points[:, 1:]
    return points[:, 0]
