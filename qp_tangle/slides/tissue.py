"""Where a slide has tissue. This area is the denominator of every density."""

import cv2
import numpy as np
import shapely

from qp_tangle.errors import require_extra
from qp_tangle.geometry import shapes
from qp_tangle.geometry.morphology import dilated, keep_pieces, opened
from qp_tangle.geometry.tracing import trace_mask
from qp_tangle.progress import Progress, silent
from qp_tangle.settings import TissueMethod
from qp_tangle.slides.artefacts import find_ink, without_dust, without_lines
from qp_tangle.slides.slide import MAX_FIELD_MM2, Overview, Slide

_CUT_RANGE = (0.015, 0.06)
"""By how much tissue must be darker than glass, on the palest slides and on the darkest."""
_SMOOTH, _BARE_UM = 1.5, 60
"""Glass varies by fewer grey levels than this, over patches too wide to fit between nuclei."""
_SMOOTHING_UM = 10
_LEAST_HOLE_UM2 = 10_000


def find_tissue(
    slide: Slide, method: TissueMethod = "auto", progress: Progress = silent
) -> shapely.MultiPolygon:
    """The tissue in full-resolution pixels. With the method `none`, the whole slide."""
    overview, bounds = slide.overview(progress), shapely.box(0, 0, slide.width, slide.height)
    if method == "none":
        return shapes.area_of(bounds)
    mask = tissue_mask(overview) if method == "auto" else _histomicstk_mask(overview)
    # Traced past the slide's edge and cut there, so that simplifying takes nothing off a field.
    outlines = shapely.MultiPolygon(list(trace_mask(np.pad(mask, 2, "edge")))).simplify(0.9)
    placed = shapes.scaled(outlines, overview.downsample, -2 * overview.downsample)
    return shapes.area_of(shapely.make_valid(placed, method="structure") & bounds)


def tissue_mask(overview: Overview) -> np.ndarray:
    """What is darker than this slide's own glass, less ink, unscanned areas and coverslip edges."""
    mpp = overview.mpp
    red, green, blue = cv2.split(overview.pixels)
    darkest, lightest = cv2.min(cv2.min(red, green), blue), cv2.max(cv2.max(red, green), blue)
    grey = darkest.astype(np.float32) - 128
    variance = cv2.sqrBoxFilter(grey, -1, (3, 3)) - cv2.blur(grey, (3, 3)) ** 2
    chroma = lightest - darkest
    bare = opened((variance < _SMOOTH**2) & (chroma < 16), _BARE_UM / mpp)
    glass = _glass_level(darkest, bare)
    unscanned = dilated(opened(lightest < 8, 3), 3)
    artefact = unscanned | find_ink(overview.pixels, ~unscanned, glass, mpp)

    contrast = 1 - darkest / np.float32(glass)
    contrast[artefact | (bare & (contrast < _CUT_RANGE[1]))] = 0  # glass is not evenly lit
    cut = _contrast_cut(contrast, mpp)
    # Capped before smoothing, so that the edge of dark tissue does not spread onto the glass.
    mask = cv2.GaussianBlur(contrast.clip(0, 2 * cut), (0, 0), _SMOOTHING_UM / mpp) > cut
    mask = without_lines(mask, darkest, chroma, glass, mpp)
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
