"""Outlining anatomical regions with a network, as annotations that people can correct."""

from collections.abc import Iterable

import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.detection.regions import Regions
from qp_tangle.errors import SlideError
from qp_tangle.geometry import shapes
from qp_tangle.methods.base import Search
from qp_tangle.methods.segmenter import SegmenterMethod
from qp_tangle.progress import Progress, silent
from qp_tangle.slides.slide import Slide
from qp_tangle.slides.tissue import find_tissue

_TOLERANCE_PX, _MAX_TOLERANCE_UM = 3, 60
"""In the model's pixels. Few vertices are easier to drag."""
_RIM_PX = 1.5
"""Tissue this near a region belongs to it, since the network cannot place an edge more finely."""


class NoRegionsError(SlideError):
    """A sound slide does not show the anatomy that a model of regions outlines."""


class RegionMethod(SegmenterMethod):
    geometry = "regions"

    @property
    def classes(self) -> tuple[str, ...]:
        card = self.card
        return (*card.classes, card.remainder) if card.remainder else card.classes

    def outline(self, slide: Slide, progress: Progress = silent) -> list[Annotation]:
        """One annotation per class, without islands and holes below the card's minimum area."""
        self.check_resolution(slide)
        card, tissue = self.card, find_tissue(slide, progress=progress)
        if (tissue_mm2 := tissue.area * slide.mpp**2 / 1e6) < card.min_tissue_mm2:
            raise NoRegionsError(
                f"{slide.name} is too small to show a cortex: it has {tissue_mm2:.2g} mm² of "
                f"tissue, and {card.name} needs {card.min_tissue_mm2:g}. Use no model of regions."
            )
        areas = self._predict(slide, tissue, progress)
        if all(area.is_empty for area in areas.values()):
            classes = " or ".join(card.classes)
            raise NoRegionsError(f"{card.name} found no {classes} on {slide.name}.")
        if card.remainder:
            areas = self._share_out(tissue, areas, slide.mpp)
        rounded = map(shapes.area_of, shapes.rounded(shapes.as_array(areas.values())))
        return [Annotation(area, label) for label, area in zip(areas, rounded, strict=True) if area]

    def _predict(
        self, slide: Slide, tissue: BaseGeometry, progress: Progress
    ) -> dict[str, BaseGeometry]:
        card, parts = self.card, {label: list[shapely.Polygon]() for label in self.card.classes}
        # A region's centre can lie on glass, as that of a ring of cortex does.
        everywhere = Regions.within(shapes.area_of(tissue.envelope))
        for objects in self.find(Search(slide, everywhere, card.thresholds, progress=progress)):
            parts[objects.label] += list(objects.outlines)
        tolerance_px = min(_TOLERANCE_PX * card.mpp, _MAX_TOLERANCE_UM) / slide.mpp
        areas, taken = {}, shapely.MultiPolygon()
        for label, polygons in parts.items():
            area = _without_small_holes(polygons, card.min_area_um2 / slide.mpp**2)
            areas[label] = shapes.area_of(area.simplify(tolerance_px) - taken)
            taken = taken | areas[label]
        return areas

    def _share_out(
        self, tissue: BaseGeometry, predicted: dict[str, BaseGeometry], mpp: float
    ) -> dict[str, BaseGeometry]:
        """Divide all the tissue among the classes and the remainder, and leave out the glass."""
        rim_px = _RIM_PX * self.card.mpp / mpp
        left = _without_small_holes(shapely.get_parts(tissue), self.card.min_area_um2 / mpp**2)
        areas = {}
        for label, area in predicted.items():
            others = shapely.union_all([a for name, a in predicted.items() if name != label])
            reach = area.buffer(rim_px, quad_segs=2) - others
            areas[label], left = shapes.area_of(left & reach), shapes.area_of(left - reach)
        return areas | {self.card.remainder: left}


def _without_small_holes(polygons: Iterable[shapely.Polygon], min_px2: float) -> BaseGeometry:
    filled = []
    for polygon in polygons:
        holes = [ring for ring in polygon.interiors if shapely.Polygon(ring).area >= min_px2]
        filled.append(shapely.Polygon(polygon.exterior, holes))
    return shapely.union_all(filled)
