"""Areas against each other, and against many points or outlines, in about linear time."""

from collections import defaultdict

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.geometry import shapes

_FEW_VERTICES = 500


def partition(areas: np.ndarray) -> dict[tuple[int, ...], BaseGeometry]:
    """The pieces into which areas cut each other, by the indices of the areas that cover each."""
    faces = shapely.get_parts(shapely.polygonize([shapely.union_all(shapely.boundary(areas))]))
    covers, pieces = defaultdict(list), defaultdict(list)
    for area, face in shapely.STRtree(shapely.point_on_surface(faces)).query(areas, "contains").T:
        covers[face].append(int(area))
    for face, cover in covers.items():
        pieces[tuple(cover)].append(faces[face])
    return {cover: shapely.union_all(pieces[cover]) for cover in sorted(pieces)}


def locate(areas: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """For each of the (n, 2) points, the last of the areas that holds it, or -1."""
    located, order = np.full(len(xy), -1), np.argsort(xy[:, 0])
    left, top, right, bottom = shapely.bounds(areas).T
    x, y = xy[order].T
    starts, stops = np.searchsorted(x, left), np.searchsorted(x, right, "right")
    in_reach = (top <= y.max(initial=-np.inf)) & (bottom >= y.min(initial=np.inf))
    for index in np.flatnonzero(in_reach & (starts < stops)):
        span = slice(starts[index], stops[index])
        located[order[span][shapely.intersects_xy(areas[index], x[span], y[span])]] = index
    return located


def clip(areas: np.ndarray, outlines: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut polygons at the borders of areas. Returns the pieces, and each one's outline and area."""
    pairs = shapely.STRtree(outlines).query(areas)
    area, outline = pairs[:, np.lexsort(pairs[::-1])]
    pieces = outlines[outline]
    beyond = np.flatnonzero(~shapely.covers(areas[area], pieces))
    crosses = shapely.intersects(areas[area[beyond]], pieces[beyond])
    pieces[beyond[~crosses]], crossing = None, beyond[crosses]
    indices, firsts = np.unique(area[crossing], return_index=True)
    for index, group in zip(indices, np.split(crossing, firsts)[1:], strict=True):
        pieces[group] = _inside(areas[index], pieces[group])
    pieces[crossing] = shapely.normalize(shapes.rounded(pieces[crossing]))
    parts, source = shapes.polygon_parts(pieces)
    return parts, outline[source], area[source]


def _inside(area: BaseGeometry, outlines: np.ndarray) -> np.ndarray:
    """`outlines & area`. An intricate area is halved until each outline meets few vertices."""
    if len(outlines) < 4 or shapely.get_num_coordinates(area) <= _FEW_VERTICES:
        return shapes.as_array(map(shapes.area_of, shapely.intersection(outlines, area)))
    corners, result = shapely.bounds(outlines)[:, :2], outlines.copy()
    for half in np.array_split(np.argsort(corners[:, np.ptp(corners, axis=0).argmax()]), 2):
        nearby = shapes.area_of(area & shapely.box(*shapely.total_bounds(outlines[half])))
        result[half] = _inside(nearby, outlines[half])
    return result
