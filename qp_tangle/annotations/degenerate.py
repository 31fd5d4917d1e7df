"""Leaving out what a slip of the mouse left in a file: empty shapes, and rings without an area."""

from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.annotations.annotation import Annotation, report_left_out
from qp_tangle.geometry import shapes


def without_degenerate(annotations: list[Annotation], path: Path) -> list[Annotation]:
    """The rest of each shape. `path` is named in the warnings."""
    geometries = shapes.as_array(item.geometry for item in annotations)
    is_kept = ~shapely.is_empty(geometries)
    report_left_out(path, ["shape"] * np.count_nonzero(~is_kept), "empty")
    is_plain = (
        (shapely.get_type_id(geometries) == shapely.GeometryType.POLYGON)
        & (shapely.get_num_interior_rings(geometries) == 0)
        & (shapely.area(geometries) > 0)
    )
    suspects = np.flatnonzero(shapes.is_areal(geometries) & ~is_plain)
    parts, owners = shapes.polygon_parts(geometries[suspects])
    rings, ring_parts = shapely.get_rings(parts, return_index=True)
    is_flat = _is_flat(rings)
    report_left_out(path, ["ring"] * np.count_nonzero(is_flat), "it encloses nothing")
    result = list(annotations)
    for index in np.unique(suspects[owners[ring_parts[is_flat]]]).tolist():
        rest = _without_flat_rings(geometries[index])
        result[index], is_kept[index] = replace(result[index], geometry=rest), not rest.is_empty
    return list(compress(result, is_kept))


def _is_flat(rings: np.ndarray) -> np.ndarray:
    """By their hulls, since the two loops of a figure of eight cancel each other's area."""
    return shapely.area(shapely.convex_hull(rings)) == 0


def _without_flat_rings(geometry: BaseGeometry) -> BaseGeometry:
    polygons = []
    for part in shapes.polygon_parts(geometry)[0]:
        rings = shapely.get_rings(part)
        if not (is_flat := _is_flat(rings))[0]:
            shell, *holes = rings[~is_flat]
            polygons.append(shapely.Polygon(shell, holes))
    return polygons[0] if len(polygons) == 1 else shapely.MultiPolygon(polygons)
