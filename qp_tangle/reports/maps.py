"""Overviews of a slide: what was analysed, and where its objects are dense."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from shapely.geometry.base import BaseGeometry

from qp_tangle.annotations.annotation import Color
from qp_tangle.burden.hotspot import hotspot_field
from qp_tangle.burden.measures import Burden
from qp_tangle.detection.regions import WHOLE, Regions
from qp_tangle.geometry import shapes
from qp_tangle.reports.density import density_map
from qp_tangle.reports.pictures import View
from qp_tangle.slides.quality import Artefact

MAX_NAMES = 40
"""More regions than this would cover a map with their names and hotspots."""
ARTEFACTS: dict[Artefact, tuple[str, Color]] = {
    "blur": ("Out of focus", (255, 190, 0)),
    "fold": ("Folds", (200, 40, 200)),
    "bubble": ("Bubbles", (0, 200, 230)),
    "pen": ("Pen", (255, 110, 0)),
}
_TISSUE, _REGION, _EXCLUDED = (0, 220, 110), (20, 40, 170), (213, 60, 60)
_HOTSPOT, _REGION_HOTSPOT = (255, 64, 64), (255, 255, 255)
_THUMBNAIL_PX = 240

Tag = tuple[str, float, float]
"""A text, and its place in percent of a picture's width and height."""


@dataclass(frozen=True)
class ClassMap:
    row: Burden
    pixels: np.ndarray
    peak_per_mm2: float
    region_hotspots: list[Tag]


def mask_picture(
    base: View, regions: Regions, artefacts: Mapping[Artefact, BaseGeometry]
) -> np.ndarray:
    """Where a region follows the tissue's edge, its wider line shows on both sides."""
    view = base.copy()
    view.tint(view.mask(regions.excluded), _EXCLUDED, 0.3)
    for name, area in artefacts.items():
        view.tint(view.mask(area), ARTEFACTS[name][1], 0.45)
    view.outline(shapes.as_array(regions.drawn.values()), _REGION, 5)
    view.outline(regions.analysed, _TISSUE, 2)
    return view.pixels


def thumbnail(
    base: View, regions: Regions, artefacts: Mapping[Artefact, BaseGeometry]
) -> np.ndarray:
    """As `mask_picture`, with lines that still show at this size."""
    zoom = _THUMBNAIL_PX / max(base.pixels.shape)
    size = [max(1, round(side * zoom)) for side in base.pixels.shape[1::-1]]
    pixels = cv2.resize(base.pixels, size, interpolation=cv2.INTER_AREA)
    return mask_picture(View(pixels, base.scale * zoom, base.corner), regions, artefacts)


def region_names(base: View, regions: Regions) -> list[Tag]:
    named = regions.drawn if len(regions.drawn) <= MAX_NAMES else {}
    points = {name: area.representative_point() for name, area in named.items() if area.area}
    return [_tag(base, name, point.x, point.y) for name, point in points.items()]


def class_map(
    base: View, inside: np.ndarray, rows: Sequence[Burden], centers: np.ndarray, mpp: float
) -> ClassMap:
    """One class's density, with the hotspot of each of its `rows`. The first is for `WHOLE`."""
    density, tags = density_map(base, centers, inside, mpp), []
    for row in reversed(rows if len(rows) <= MAX_NAMES + 1 else rows[:1]):
        square = hotspot_field(row.hotspot_x, row.hotspot_y, mpp)
        if row.region == WHOLE:
            density.view.outline(square, _HOTSPOT, 2)
        elif not square.is_empty:
            density.view.outline(square, _REGION_HOTSPOT, 4 if _same(row, rows[0]) else 2)
            text = f"{row.region}: {row.hotspot_count:,}"
            tags.append(_tag(base, text, square.centroid.x, square.bounds[1]))
    return ClassMap(rows[0], density.view.pixels, density.peak_per_mm2, tags)


def _same(row: Burden, other: Burden) -> bool:
    return (row.hotspot_x, row.hotspot_y) == (other.hotspot_x, other.hotspot_y)


def _tag(view: View, text: str, x: float, y: float) -> Tag:
    place = 100 * (np.array([x, y]) - view.corner) * view.scale / view.pixels.shape[1::-1]
    across, down = place.clip(3, 97).round(1).tolist()
    return text, across, down
