"""The page for one analysed slide."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.annotations.annotation import Annotation, Color
from qp_tangle.annotations.palette import class_color
from qp_tangle.burden.counting import BurdenCounter
from qp_tangle.burden.hotspot import hotspot_field
from qp_tangle.burden.measures import MEASURES
from qp_tangle.burden.summary import Summary
from qp_tangle.detection.objects import AREA, CONFIDENCE
from qp_tangle.detection.regions import WHOLE, Regions
from qp_tangle.geometry import shapes
from qp_tangle.parallel import ordered_map
from qp_tangle.reports.density import GRADIENT, density_map
from qp_tangle.reports.depth import depth_charts
from qp_tangle.reports.page import write_page
from qp_tangle.reports.pictures import View, close_up, padded_bounds
from qp_tangle.slides.quality import Artefact
from qp_tangle.slides.slide import Slide

_MAP_PX = 512, 900
_MAX_NAMES = 40
_TISSUE, _REGION, _EXCLUDED, _HOTSPOT = (0, 158, 96), (30, 100, 220), (213, 60, 60), (255, 64, 64)
_ARTEFACTS: dict[Artefact, tuple[str, Color]] = {
    "blur": ("Out of focus", (255, 190, 0)),
    "fold": ("Folds", (200, 40, 200)),
    "bubble": ("Bubbles", (0, 200, 230)),
    "pen": ("Pen", (255, 110, 0)),
}


def write_slide_report(
    path: Path,
    slide: Slide,
    summary: Summary,
    regions: Regions,
    artefacts: Mapping[Artefact, BaseGeometry],
    counter: BurdenCounter,
    gallery: Sequence[Annotation],
) -> None:
    bounds: tuple[float, ...] = (0, 0, slide.width, slide.height)
    if regions.drawn and not regions.analysed.is_empty:
        bounds = padded_bounds(shapely.union_all(list(regions.drawn.values())), slide)
    extent_px = max(bounds[2] - bounds[0], bounds[3] - bounds[1])
    base = View.of(slide, bounds, int(np.clip(extent_px, *_MAP_PX)))
    inside = base.mask(regions.analysed)
    named = regions.drawn if len(regions.drawn) <= _MAX_NAMES else {}
    wholes = [
        row
        for row in summary.regions
        if row.region == WHOLE and row.label not in summary.method.side_classes
    ]
    maps = []
    for row in wholes:
        density = density_map(base, counter.centers(row.label), inside, slide.mpp)
        density.view.outline(hotspot_field(row.hotspot_x, row.hotspot_y, slide.mpp), _HOTSPOT, 2)
        maps.append((row, density))

    def picture(item: Annotation) -> dict[str, Any]:
        return {
            "label": item.label,
            "pixels": close_up(slide, item.geometry, class_color(item.label)).pixels,
            "confidence": item.measurements[CONFIDENCE],
            "area_um2": item.measurements[AREA],
            "center": item.geometry.centroid,
        }

    downward = sorted(gallery, key=lambda item: item.geometry.bounds[1])  # these share blocks
    write_page(
        path,
        "slide.html",
        summary=summary,
        columns={
            key: measure
            for key, measure in MEASURES.items()
            if measure.unit != "px" and any(getattr(r, key) is not None for r in summary.regions)
        },
        mask=_mask_picture(base, regions, artefacts),
        artefacts=_ARTEFACTS,
        names=[(name, *_percent(base, area)) for name, area in named.items() if area.area],
        stain_color=_stain_color,
        has_regions=bool(regions.drawn),
        has_exclusions=not regions.excluded.is_empty,
        bar=_scale_bar((bounds[2] - bounds[0]) * slide.mpp),
        maps=maps,
        depth_charts=depth_charts(summary.depth) if summary.depth else [],
        gradient=GRADIENT,
        gallery=sorted(ordered_map(picture, downward), key=lambda item: -item["confidence"]),
    )


def _mask_picture(
    base: View, regions: Regions, artefacts: Mapping[Artefact, BaseGeometry]
) -> np.ndarray:
    view = base.copy()
    view.tint(view.mask(regions.excluded), _EXCLUDED, 0.3)
    for name, area in artefacts.items():
        view.tint(view.mask(area), _ARTEFACTS[name][1], 0.45)
    view.outline(regions.analysed, _TISSUE, 2)
    view.outline(shapes.as_array(regions.drawn.values()), _REGION, 2)
    return view.pixels


def _percent(view: View, area: BaseGeometry) -> tuple[float, float]:
    point = view.place(area.representative_point())
    return 100 * point.x / view.pixels.shape[1], 100 * point.y / view.pixels.shape[0]


def _scale_bar(width_um: float) -> tuple[str, float]:
    """A round length's name, and its share of the picture's width in percent."""
    power = 10 ** np.floor(np.log10(width_um / 4))
    length = max(step * power for step in (1, 2, 5) if step * power <= width_um / 4)
    return f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm", 100 * length / width_um


def _stain_color(density: Sequence[float]) -> list[int]:
    """How a stain with this unit vector looks at a moderate strength."""
    return [round(255 * 10 ** (-0.7 * channel)) for channel in density]
