"""The area to analyse: the tissue, within any named regions, less any exclusions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.geometry import shapes

WHOLE = "All"
"""The name under which everything that was analysed is reported."""
_UNNAMED = "Region"
_EXCLUSION = re.compile(
    r"(exclu(de[ds]?|sions?)|ignored?|art[ei]facts?|folds?|tears?)(?-i:(?![a-z]))", re.I
)
_CLIP_CELL_PX = 8192


def is_drawn_area(item: Annotation) -> bool:
    return item.kind in ("annotation", "tmaCore") and bool(shapes.is_areal(item.geometry))


def is_exclusion(item: Annotation) -> bool:
    return any(_EXCLUSION.match(text.strip().replace("_", " ")) for text in (item.label, item.name))


def region_name(item: Annotation) -> str:
    """A shape's name, or else its class, without the star of QuPath's `Region*`."""
    return " ".join((item.name or item.label).rstrip("*").split()) or _UNNAMED


def merged(items: Sequence[Annotation]) -> BaseGeometry:
    geometries = shapes.rounded(shapes.as_array(item.geometry for item in items))
    return shapes.area_of(shapely.union_all(geometries))


@dataclass(frozen=True)
class Zone:
    """A piece of the analysed area that lies wholly in or out of each region."""

    area: BaseGeometry
    regions: tuple[str, ...]
    """Smallest first."""

    @property
    def name(self) -> str:
        return self.regions[0] if self.regions else WHOLE


@dataclass(frozen=True)
class Regions:
    """Regions may overlap or nest. Their zones do not, so that each object lies in one zone."""

    drawn: dict[str, BaseGeometry]
    excluded: BaseGeometry
    analysed: BaseGeometry
    zones: list[Zone]

    @classmethod
    def within(cls, tissue: BaseGeometry, annotations: Sequence[Annotation] = ()) -> Self:
        """Shapes of one name, in any letter case, are one region."""
        excluded = merged([item for item in annotations if is_exclusion(item)])
        groups: dict[str, list[Annotation]] = {}
        for item in annotations:
            if not is_exclusion(item):
                groups.setdefault(region_name(item).casefold(), []).append(item)
        drawn = {
            f"{WHOLE} (drawn)" if key == WHOLE.casefold() else region_name(group[0]): merged(group)
            for key, group in groups.items()
        }
        analysed = shapes.area_of(tissue - excluded)
        if drawn:
            analysed = shapes.area_of(analysed & shapely.union_all(list(drawn.values())))
        zones = [Zone(shapes.area_of(a & analysed), names) for a, names in _partition(drawn)]
        zones = [zone for zone in zones if zone.area.area > 1e-6] if drawn else [Zone(analysed, ())]
        shapely.prepare([zone.area for zone in zones])
        return cls(drawn, excluded, analysed, zones)

    def zones_of(self, name: str) -> list[int]:
        return [i for i, zone in enumerate(self.zones) if name == WHOLE or name in zone.regions]

    def locate(self, xy: np.ndarray) -> np.ndarray:
        """The zone of each (n, 2) point, or -1 outside them all."""
        located = np.full(len(xy), -1)
        for index, zone in enumerate(self.zones):
            located[shapely.intersects_xy(zone.area, xy)] = index
        return located

    def locate_boxes(self, boxes: np.ndarray) -> np.ndarray:
        """The zone of each box's centre. If that is bare, as a lumen is, the nearest in the box."""
        centers = shapely.centroid(boxes)
        located = self.locate(shapely.get_coordinates(centers))
        bare = (located < 0) & ~shapely.intersects(self.excluded, centers)
        if self.drawn:
            bare &= np.any([shapely.intersects(a, centers) for a in self.drawn.values()], axis=0)
        for index in np.flatnonzero(bare):
            touched = [i for i, zone in enumerate(self.zones) if zone.area.intersects(boxes[index])]
            located[index] = min(
                touched, key=lambda i: self.zones[i].area.distance(centers[index]), default=-1
            )
        return located

    def clip(self, outlines: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Cut outlines at zones' borders. Returns the pieces, and each one's outline and zone."""
        pieces, sources, zones = [outlines[:0]], [np.empty(0, int)], [np.empty(0, int)]
        tree = shapely.STRtree(outlines)
        for index, zone in enumerate(self.zones):
            near = np.sort(tree.query(zone.area, "intersects"))
            parts, source = shapes.polygon_parts(_inside(zone.area, outlines[near]))
            pieces.append(parts)
            sources.append(near[source])
            zones.append(np.full(len(parts), index))
        return np.concatenate(pieces), np.concatenate(sources), np.concatenate(zones)


def _partition(drawn: dict[str, BaseGeometry]) -> list[tuple[BaseGeometry, tuple[str, ...]]]:
    pieces: list[tuple[BaseGeometry, tuple[str, ...]]] = []
    for name, region in sorted(drawn.items(), key=lambda item: item[1].area):
        rest = region
        for index in np.flatnonzero(shapely.intersects(region, [area for area, _ in pieces])):
            area, names = pieces[index]
            pieces[index] = shapes.area_of(area - region), names
            pieces.append((shapes.area_of(area & region), (*names, name)))
            rest = shapes.area_of(rest - area)
        pieces.append((rest, (name,)))
    return pieces


def _inside(area: BaseGeometry, outlines: np.ndarray) -> np.ndarray:
    """`outlines & area`, cutting against a small part of an intricate area at a time."""
    result = outlines.copy()
    crossing = np.flatnonzero(~shapely.covers(area, outlines))
    cells = shapely.bounds(outlines[crossing])[:, :2] // _CLIP_CELL_PX
    for cell in np.unique(cells, axis=0):
        group = crossing[(cells == cell).all(axis=1)]
        nearby = shapes.area_of(area & shapely.box(*shapely.total_bounds(outlines[group])))
        parts = shapes.as_array(map(shapes.area_of, shapely.intersection(outlines[group], nearby)))
        result[group] = shapely.normalize(shapes.rounded(parts))
    return result
