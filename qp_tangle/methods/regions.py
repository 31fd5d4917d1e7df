"""Outlining anatomical regions with a network, as annotations that people can correct."""

import shapely

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.detection.regions import Regions
from qp_tangle.errors import SlideError
from qp_tangle.geometry import shapes
from qp_tangle.methods.base import Search
from qp_tangle.methods.segmenter import SegmenterMethod
from qp_tangle.progress import Progress, silent
from qp_tangle.slides.slide import Slide
from qp_tangle.slides.tissue import find_tissue

_TOLERANCE_PX = 3
"""In the model's pixels. Few vertices are easier to drag."""


class RegionMethod(SegmenterMethod):
    geometry = "regions"

    def outline(self, slide: Slide, progress: Progress = silent) -> list[Annotation]:
        """One annotation per class, without islands and holes below the card's minimum area."""
        self.check_resolution(slide)
        card, parts = self.card, {label: list[shapely.Polygon]() for label in self.card.classes}
        min_px2 = card.min_area_um2 / slide.mpp**2
        # A region's centre can lie on glass, as that of a ring of cortex does.
        everywhere = Regions.within(shapes.area_of(find_tissue(slide, progress=progress).envelope))
        for objects in self.find(Search(slide, everywhere, card.thresholds, progress=progress)):
            for piece in objects.outlines:
                holes = [ring for ring in piece.interiors if shapely.Polygon(ring).area >= min_px2]
                parts[objects.label].append(shapely.Polygon(piece.exterior, holes))
        annotations, taken = [], shapely.MultiPolygon()
        for label, polygons in parts.items():
            area = shapely.union_all(polygons).simplify(_TOLERANCE_PX * card.mpp / slide.mpp)
            if area := shapes.area_of(shapes.rounded(shapes.as_array([area - taken]))[0]):
                annotations.append(Annotation(area, label))
                taken = taken | area
        if not annotations:
            raise SlideError(f"{card.name} found no {' or '.join(card.classes)} on {slide.name}.")
        return annotations
