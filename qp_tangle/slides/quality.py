"""Which of a slide's tissue cannot be measured: what is blurred, folded, or under air or ink."""

from dataclasses import dataclass
from typing import Literal
from weakref import WeakKeyDictionary

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.geometry import shapes
from qp_tangle.progress import Progress, silent
from qp_tangle.settings import TissueMethod
from qp_tangle.slides import focus
from qp_tangle.slides.chromogen import OPTICAL_DENSITY
from qp_tangle.slides.folds import find_bubbles, find_folds
from qp_tangle.slides.missing import missing_warnings, scanned_part
from qp_tangle.slides.slide import Slide
from qp_tangle.slides.tissue import TissueMap, map_tissue
from qp_tangle.slides.white_balance import white_balance

Artefact = Literal["pen", "bubble", "fold", "blur"]

_MOST_PIXELS = 2.1e6
"""A larger overview is halved to look for folds and bubbles."""
_COARSEST_GAPS_MPP, _CLOSE_UP_UM = 2.5, 40
_INSPECTED: WeakKeyDictionary[Slide, dict[object, "Inspection"]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Inspection:
    """Areas are in full-resolution pixels."""

    tissue: shapely.MultiPolygon
    """With its artefacts."""
    artefacts: dict[Artefact, shapely.MultiPolygon]
    """Those that were found. They lie within the tissue, and do not overlap."""
    usable: shapely.MultiPolygon
    """The tissue less its artefacts. With the tissue method `none`, all that was scanned."""
    focus_judged: bool
    warnings: list[str]
    """Of what the file lacks, and of what it holds that is not analysed."""


def inspect_slide(
    slide: Slide,
    method: TissueMethod = "auto",
    progress: Progress = silent,
    wanted: BaseGeometry | None = None,
) -> Inspection:
    """Find a slide's tissue and its artefacts, once while it is open.

    The parameters are those of `find_tissue`.
    """
    inspected = _INSPECTED.setdefault(slide, {})
    if (method, wanted) not in inspected:
        inspected[method, wanted] = _inspect(slide, method, progress, wanted)
    return inspected[method, wanted]


def _inspect(
    slide: Slide, method: TissueMethod, progress: Progress, wanted: BaseGeometry | None
) -> Inspection:
    found = map_tissue(slide, method, progress, wanted)
    traced = found.outline(found.tissue, slide)
    tissue = usable = scanned_part(slide, traced)
    artefacts: dict[Artefact, shapely.MultiPolygon] = {}

    def take_out(name: Artefact, area: BaseGeometry) -> None:
        nonlocal usable
        if not area.is_empty and (part := shapes.area_of(area & usable)):
            artefacts[name], usable = part, shapes.area_of(usable - area)

    for name, mask in _visible_artefacts(slide, found).items():
        if mask.any():
            take_out(name, found.outline(mask, slide))
    if focus_judged := slide.mpp <= focus.COARSEST_MPP:
        progress("Checking the focus", 0)
        take_out("blur", focus.find_blur(slide, usable, wanted))
    if method == "none":
        usable = scanned_part(slide, shapely.box(0, 0, slide.width, slide.height))
    warnings = slide.warnings + missing_warnings(slide, traced, wanted)
    return Inspection(tissue, artefacts, usable, focus_judged, warnings)


def _visible_artefacts(slide: Slide, found: TissueMap) -> dict[Artefact, np.ndarray]:
    """Those that the overview shows, as masks of its size."""
    pixels, tissue = found.overview.pixels, found.tissue & ~found.ink
    step = 2 if tissue.size > _MOST_PIXELS else 1
    if step > 1:
        tissue = np.ascontiguousarray(tissue[::step, ::step])
        pixels = cv2.resize(pixels, tissue.shape[::-1], interpolation=cv2.INTER_AREA)
    mpp, scale = step * found.overview.mpp, step * found.overview.downsample
    corner = np.multiply(found.corner, found.overview.downsample)

    folds = np.zeros_like(tissue)
    for fold in find_folds(pixels, tissue, mpp):
        if not _has_pale_gaps(slide, corner + np.add(fold.middle, 0.5) * scale, fold.usual_density):
            folds[fold.window] |= fold.mask

    def enlarged(mask: np.ndarray) -> np.ndarray:
        size = found.tissue.shape[::-1]
        return cv2.resize(mask.view(np.uint8), size, interpolation=cv2.INTER_NEAREST).view(bool)

    return {
        "pen": found.ink,
        "bubble": enlarged(find_bubbles(pixels, mpp)),
        "fold": enlarged(folds),
    }


def _has_pale_gaps(slide: Slide, point: np.ndarray, usual_density: float) -> bool:
    """Packed nuclei, as in the dentate gyrus, have gaps between them. A fold has none."""
    if slide.mpp > _COARSEST_GAPS_MPP:
        return False
    raster = white_balance(slide).raster(slide.at(max(1, slide.mpp)))
    side = round(_CLOSE_UP_UM / raster.mpp)
    last = np.maximum((raster.width - side - 1, raster.height - side - 1), 0)
    x, y = (point / raster.downsample - side / 2).clip(0, last).astype(int).tolist()
    grey = cv2.cvtColor(raster.read(x, y, side, side), cv2.COLOR_RGB2GRAY)
    return bool(np.percentile(OPTICAL_DENSITY[grey], 10) < usual_density)
