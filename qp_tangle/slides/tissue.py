"""Where a slide has tissue. This area is the denominator of every density."""

import logging
from dataclasses import replace

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.errors import require_extra
from qp_tangle.geometry import shapes
from qp_tangle.geometry.morphology import dilated, keep_pieces, opened
from qp_tangle.geometry.tracing import trace_mask
from qp_tangle.progress import Progress, silent
from qp_tangle.settings import TissueMethod
from qp_tangle.slides.artefacts import find_ink, without_dust, without_lines
from qp_tangle.slides.slide import MAX_FIELD_MM2, Overview, Slide

logger = logging.getLogger(__name__)

_CUT_RANGE = (0.015, 0.06)
"""By how much tissue must be darker than glass, on the palest slides and on the darkest."""
_SMOOTH, _BARE_UM = 1.5, 60
"""Glass varies by fewer grey levels than this, over patches too wide to fit between nuclei."""
_SMOOTHING_UM = 10
_LEAST_HOLE_UM2 = 10_000
_MARGIN_UM = 2000
"""Enough around a region to know a pen stroke or a coverslip's edge by its length."""


def find_tissue(
    slide: Slide,
    method: TissueMethod = "auto",
    progress: Progress = silent,
    wanted: BaseGeometry | None = None,
) -> shapely.MultiPolygon:
    """The tissue in full-resolution pixels. With the method `none`, the whole slide.

    Where only a small area is `wanted`, tissue far from it may be left out.
    """
    overview, bounds = slide.overview(progress), shapely.box(0, 0, slide.width, slide.height)
    if method == "none":
        return shapes.area_of(bounds)
    corner = np.zeros(2)
    if method == "histomicstk":
        mask = _histomicstk_mask(overview)
    elif window := _window(overview, wanted):
        left, top, right, bottom = window
        # Glass and contrast are still the whole slide's, or the mask would vary with the region.
        survey = _Shades(np.ascontiguousarray(overview.pixels[::2, ::2]), 2 * overview.mpp)
        part = replace(overview, pixels=overview.pixels[top:bottom, left:right])
        mask, corner = tissue_mask(part, survey), np.array([left, top])
    else:
        mask = tissue_mask(overview)
    # Traced past the slide's edge and cut there, so that simplifying takes nothing off a field.
    outlines = shapely.MultiPolygon(list(trace_mask(np.pad(mask, 2, "edge")))).simplify(0.9)
    placed = shapes.scaled(outlines, overview.downsample, (corner - 2) * overview.downsample)
    return shapes.area_of(shapely.make_valid(placed, method="structure") & bounds)


def _window(overview: Overview, wanted: BaseGeometry | None) -> list[int] | None:
    """The overview's pixels around an area, if they are few enough to save time."""
    if wanted is None or wanted.is_empty:
        return None
    size, margin = overview.pixels.shape[1::-1], _MARGIN_UM / overview.mpp
    corners = np.reshape(wanted.bounds, (2, 2)) / overview.downsample + [[-margin], [margin]]
    low, high = corners = corners.clip(0, size).astype(int)
    is_small = (high - low).min() >= margin and np.prod(high - low) < np.prod(size) / 4
    return [*low, *high] if is_small else None


class _Shades:
    """How much darker than glass each pixel is, and which pixels cannot be tissue."""

    def __init__(self, pixels: np.ndarray, mpp: float, survey: "_Shades | None" = None) -> None:
        red, green, blue = cv2.split(pixels)
        self.darkest = darkest = cv2.min(cv2.min(red, green), blue)
        lightest = cv2.max(cv2.max(red, green), blue)
        grey = darkest.astype(np.float32) - 128
        variance = cv2.sqrBoxFilter(grey, -1, (3, 3)) - cv2.blur(grey, (3, 3)) ** 2
        self.chroma = lightest - darkest
        bare = opened((variance < _SMOOTH**2) & (self.chroma < 16), _BARE_UM / mpp)
        self.glass: float = survey.glass if survey else _glass_level(darkest, bare)
        unscanned = dilated(opened(lightest < 8, 3), 3)
        self.ink = find_ink(pixels, ~unscanned, self.glass, mpp)
        self.artefact = unscanned | self.ink

        self.contrast = 1 - darkest / np.float32(self.glass)
        # Glass is not evenly lit.
        self.contrast[self.artefact | (bare & (self.contrast < _CUT_RANGE[1]))] = 0
        self.cut: float = survey.cut if survey else _contrast_cut(self.contrast, mpp)


def tissue_mask(overview: Overview, survey: _Shades | None = None) -> np.ndarray:
    """What is darker than this slide's own glass, less ink, unscanned areas and coverslip edges."""
    mpp = overview.mpp
    shades = _Shades(overview.pixels, mpp, survey)
    cut, chroma, artefact = shades.cut, shades.chroma, shades.artefact
    if ink_mm2 := np.count_nonzero(shades.ink) * mpp**2 / 1e6:
        logger.warning("%s: %.2g mm² looks like pen ink, and is left out.", overview.name, ink_mm2)
    # Capped before smoothing, so that the edge of dark tissue does not spread onto the glass.
    mask = cv2.GaussianBlur(shades.contrast.clip(0, 2 * cut), (0, 0), _SMOOTHING_UM / mpp) > cut
    mask = without_lines(mask, shades.darkest, chroma, shades.glass, mpp)
    mask = without_dust(mask, chroma, mpp)
    if not mask.any():
        # A close-up of stained lesions on a ground as even as glass, such as one without a
        # counterstain, is still tissue.
        is_field = mask.size * mpp**2 <= MAX_FIELD_MM2 * 1e6
        mask[:] = is_field and np.mean((chroma > 30) & ~artefact) > 0.001
    else:
        mask = ~keep_pieces(
            ~mask, lambda stats: stats[:, cv2.CC_STAT_AREA] >= _LEAST_HOLE_UM2 / mpp**2
        )
    return mask & ~artefact


def _glass_level(darkest: np.ndarray, bare: np.ndarray) -> float:
    """The grey level of glass, which is smooth, colourless and as bright as anything scanned.

    A field that shows no glass gets white, so that all of it is tissue.
    """
    # Scanners fill what they skipped with white or black.
    scanned = (darkest < 254) & (darkest > 0)
    smooth = scanned & bare & (darkest > 150)
    if np.count_nonzero(smooth) < 0.01 * np.count_nonzero(scanned) + 1:
        return 255
    # Even white matter can be smooth. It is then the darker of two levels.
    levels = darkest[smooth]
    glass = float(np.median(levels[levels >= np.percentile(levels, 98) * 0.96]))
    brighter = np.count_nonzero(scanned & (darkest > glass * 1.04))
    return 255 if brighter > 0.5 * np.count_nonzero(smooth) else glass


def _contrast_cut(contrast: np.ndarray, mpp: float) -> float:
    """Halfway between the glass and the slide's palest solid tissue."""
    solid = contrast[opened(contrast > _CUT_RANGE[0], _BARE_UM / mpp)]
    palest = np.percentile(solid[::5], 5) if solid.size else 1
    return float(np.clip(palest / 2, *_CUT_RANGE))


def _histomicstk_mask(overview: Overview) -> np.ndarray:
    require_extra("histomicstk", "histomicstk")
    from histomicstk.saliency.tissue_detection import get_tissue_mask

    options = {"deconvolve_first": True, "n_thresholding_steps": 1, "sigma": 1.5}
    pieces, _ = get_tissue_mask(overview.pixels, **options)
    return pieces > 0
