"""Outlining anatomical regions with a model, as annotations that people can correct."""

from pathlib import Path

import shapely

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.detection.regions import Regions
from qp_tangle.errors import ModelError, SlideError
from qp_tangle.geometry import shapes
from qp_tangle.methods.catalogue import Model, load_model
from qp_tangle.methods.detect import detect
from qp_tangle.progress import Progress, silent
from qp_tangle.settings import Device
from qp_tangle.slides.slide import Slide
from qp_tangle.slides.tissue import find_tissue

_TOLERANCE_PX = 3
"""In the model's pixels. Few vertices are easier to drag."""


def load_region_model(path: Path, device: Device) -> Model:
    model = load_model(path, device)
    if model.card.kind != "regions":
        raise ModelError(
            f"{model.card.name} finds objects, and not regions. "
            "Make a model of regions with `train segmenter --recipe regions`."
        )
    return model


def find_regions(slide: Slide, model: Model, progress: Progress = silent) -> list[Annotation]:
    """One annotation per class. Islands and holes below the card's least area are left out."""
    card, parts = model.card, {label: list[shapely.Polygon]() for label in model.card.classes}
    least_px2 = card.min_area_um2 / slide.mpp**2
    # A region's centre can lie on glass, as that of a ring of cortex does.
    everywhere = Regions.within(shapes.area_of(find_tissue(slide, progress=progress).envelope))
    for objects in detect(slide, model, everywhere, progress=progress):
        for outline in objects.outlines:
            holes = [ring for ring in outline.interiors if shapely.Polygon(ring).area >= least_px2]
            parts[objects.label].append(shapely.Polygon(outline.exterior, holes))
    annotations, taken = [], shapely.MultiPolygon()
    for label, polygons in parts.items():
        area = shapely.union_all(polygons).simplify(_TOLERANCE_PX * card.mpp / slide.mpp)
        if area := shapes.area_of(shapes.rounded(shapes.as_array([area - taken]))[0]):
            annotations.append(Annotation(area, label))
            taken = taken | area
    if not annotations:
        raise SlideError(f"{card.name} found no {' or '.join(card.classes)} on {slide.name}.")
    return annotations
