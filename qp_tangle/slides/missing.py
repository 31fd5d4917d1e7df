"""Tissue that a slide's file has lost: empty tiles and absent chunks, which read as white."""

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.geometry import shapes
from qp_tangle.geometry.morphology import dilated, opened
from qp_tangle.slides.gaps import Gaps
from qp_tangle.slides.slide import Overview, Slide

_BLACK, _MIN_TILE_PX = 2, 96
"""Ink and dense stain can be as black as fill, but not over a square as wide as a tile."""
_REACH_UM, _REACH_PX = 25, 1.5
"""Tissue that runs into a gap is traced this near to it, in µm or in overview pixels."""
_MIN_CUT_REACHES, _MIN_CUT_SHARE = 8, 0.25
"""Tissue that only grazes what a scanner skipped follows less of its edge than either of these."""
_STEPS_PER_REACH = 3


def scanned_part(slide: Slide, area: BaseGeometry) -> shapely.MultiPolygon:
    """An area in full-resolution pixels, less what is missing or lies between the scenes."""
    if len(slide.scenes) > 1:
        boxes = [shapely.box(s.x, s.y, s.x + s.width, s.y + s.height) for s in slide.scenes]
        area = shapes.area_of(area & shapely.union_all(boxes))
    return shapes.area_of(area if slide.missing.is_empty else area - slide.missing)


def fill_mask(slide: Slide, overview: Overview) -> np.ndarray:
    """Boolean (h, w): the pixels of an overview that are white for want of any in the file."""
    height, width = overview.pixels.shape[:2]
    if len(slide.scenes) == 1 and slide.missing.is_empty:
        return np.zeros((height, width), bool)
    scanned = scanned_part(slide, shapely.box(0, 0, slide.width, slide.height))
    return ~shapes.rasterize([shapes.scaled(scanned, 1 / overview.downsample)], width, height)


def missing_warnings(slide: Slide, tissue: BaseGeometry, wanted: BaseGeometry | None) -> list[str]:
    """One warning if tissue runs into what is missing. Gaps in the glass are normal.

    Parameters
    ----------
    slide
        An open slide.
    tissue
        Its tissue in full-resolution pixels. Small gaps are within it, as holes are filled.
    wanted
        The regions to analyse, if there are any. Gaps outside them are not reported.
    """
    overview, missing = slide.overview(), slide.missing
    # Some programs fill with black instead, which is no tissue either.
    if (black := cv2.inRange(overview.pixels, (0,) * 3, (_BLACK,) * 3) > 0).any():
        black = dilated(opened(black, max(3, _MIN_TILE_PX / overview.downsample)), 3)
        cells = Gaps(black, overview.downsample, overview.downsample)
        missing = shapes.area_of(missing | cells.outline(slide.width, slide.height))
    if missing.is_empty:
        return []
    reach_px = max(_REACH_UM / slide.mpp, _REACH_PX * overview.downsample)
    lost = _lost_tissue(missing, tissue, reach_px)
    if wanted is not None and not wanted.is_empty:
        lost = lost & wanted
    return [] if lost.is_empty else [_warning(lost, slide)]


def _lost_tissue(missing: BaseGeometry, tissue: BaseGeometry, reach: float) -> BaseGeometry:
    """What is missing within the tissue or between its cut edges, and a line for a straight cut."""
    shapely.prepare(tissue)
    overlap = tissue & missing
    lost = [shapely.buffer(overlap.buffer(-reach), reach, join_style="mitre")]
    for ring in shapely.get_rings(shapely.get_parts(missing)):
        xy = shapely.get_coordinates(ring.segmentize(reach / _STEPS_PER_REACH))[:-1]
        touches = shapely.dwithin(tissue, shapely.points(xy), reach)
        start = np.argmin(touches)  # so that no run wraps around
        xy, touches = np.roll(xy, -start, axis=0), np.roll(touches, -start)
        minimum = max(2, min(_MIN_CUT_REACHES * _STEPS_PER_REACH, _MIN_CUT_SHARE * len(xy)))
        runs = np.flatnonzero(np.diff(touches, prepend=False, append=False)).reshape(-1, 2)
        for first, last in runs[np.diff(runs).ravel() >= minimum]:
            lost.append(shapely.MultiPoint(xy[first:last]).convex_hull & missing)
    return shapely.union_all(lost)


def _warning(lost: BaseGeometry, slide: Slide) -> str:
    area_mm2 = lost.area * slide.mpp**2 / 1e6
    parts = shapely.get_parts(lost)
    x, y = max(parts, key=lambda part: (part.area, part.length)).centroid.coords[0]
    amount = f"for about {area_mm2:.2g} mm² of tissue" if area_mm2 else "where the tissue goes on"
    return (
        f"Pixels are missing {amount}, as at x {x:.0f}, y {y:.0f}: it was not scanned, or its "
        "tiles are empty, lost or transparent. It is left out of the area and the counts."
    )
