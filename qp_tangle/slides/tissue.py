"""Where a slide has tissue. This area is the denominator of every density."""

import logging
from collections.abc import Callable

import cv2
import numpy as np
import shapely

from qp_tangle.errors import require_extra
from qp_tangle.geometry import shapes
from qp_tangle.geometry.tracing import trace_mask
from qp_tangle.progress import Progress, silent
from qp_tangle.settings import TissueMethod
from qp_tangle.slides.slide import MAX_FIELD_MM2, Overview, Slide

logger = logging.getLogger(__name__)

_CUT_RANGE = (0.015, 0.06)
"""By how much tissue must be darker than glass, on the palest slides and on the darkest."""
_SMOOTH, _BARE_UM = 1.5, 60
"""Glass varies by fewer grey levels than this, over patches too wide to fit between nuclei."""
_SMOOTHING_UM = 10
_LEAST_PIECE_UM2, _LEAST_COLOURLESS_PIECE_UM2 = 2_500, 30_000
_LEAST_HOLE_UM2 = 10_000
_INK_WIDTH_UM, _INK_LENGTH_UM = 160, 1_000
"""A pen stroke is at least this large, which stained vessels and plaques of its colour are not."""
_LINE_WIDTH_UM, _LINE_LENGTH_UM = 250, 1_500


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
    bare = _open((variance < _SMOOTH**2) & (chroma < 16), _BARE_UM / mpp)
    glass = _glass_level(darkest, bare)
    unscanned = _dilate(_open(lightest < 8, 3), 3)
    artefact = unscanned | _ink(overview.pixels, ~unscanned, glass, mpp)

    contrast = 1 - darkest / np.float32(glass)
    contrast[artefact | (bare & (contrast < _CUT_RANGE[1]))] = 0  # glass is not evenly lit
    cut = _contrast_cut(contrast, mpp)
    # Capped before smoothing, so that the edge of dark tissue does not spread onto the glass.
    mask = cv2.GaussianBlur(contrast.clip(0, 2 * cut), (0, 0), _SMOOTHING_UM / mpp) > cut
    mask = _without_lines(mask, darkest, chroma, glass, mpp)
    mask = _without_dust(mask, chroma, mpp)
    if not mask.any():
        # A close-up of stained lesions on a ground as even as glass, such as one without a
        # counterstain, is still tissue.
        is_field = mask.size * mpp**2 <= MAX_FIELD_MM2 * 1e6
        mask[:] = is_field and np.mean((chroma > 30) & ~artefact) > 0.001
    else:
        mask = ~_keep(~mask, lambda stats: stats[:, cv2.CC_STAT_AREA] >= _LEAST_HOLE_UM2 / mpp**2)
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
    solid = contrast[_open(contrast > _CUT_RANGE[0], _BARE_UM / mpp)]
    palest = np.percentile(solid[::5], 5) if solid.size else 1
    return float(np.clip(palest / 2, *_CUT_RANGE))


def _ink(pixels: np.ndarray, scanned: np.ndarray, glass: float, mpp: float) -> np.ndarray:
    """Long strokes in colours that neither haematoxylin, DAB nor eosin gives, and their fringe."""
    red, green, blue = (
        c.astype(np.int16) for c in cv2.split(cv2.convertScaleAbs(pixels, alpha=255 / glass))
    )
    ink = (green > red + 20) & (green > blue - 15)
    ink |= (blue > red + 80) & (blue > green + 25) & (red < 135) & ((green > red + 12) | (red < 60))
    ink |= (red > green + 100) & (red > blue + 85) & (green < blue + 25)
    ink |= (np.maximum(red, blue) < 110) & (np.abs(red - blue) < 16) & (np.abs(red - green) < 12)
    ink &= scanned
    if not ink.any():
        return ink
    strokes = _keep(
        _open(ink, _INK_WIDTH_UM / mpp), lambda stats: _length(stats) > _INK_LENGTH_UM / mpp
    )
    if strokes.any():
        logger.warning(
            "%.2g mm² looks like pen ink, and is left out.", strokes.sum() * mpp**2 / 1e6
        )
    return _dilate(strokes, max(3, 80 / mpp))


def _without_lines(
    mask: np.ndarray, darkest: np.ndarray, chroma: np.ndarray, glass: float, mpp: float
) -> np.ndarray:
    """Remove coverslip edges, also where they run into the tissue.

    They are long, thin and colourless, as meninges can be, and also straight or dark.
    """
    thin = mask & ~_open(mask, _LINE_WIDTH_UM / mpp)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(thin.view(np.uint8))
    result = mask.copy()
    for label in np.flatnonzero(_length(stats)[1:] > _LINE_LENGTH_UM / mpp) + 1:
        x, y, width, height, _ = stats[label]
        window = np.s_[y : y + height, x : x + width]
        line = labels[window] == label
        breadth = min(cv2.minAreaRect(cv2.findNonZero(line.view(np.uint8)))[1])
        is_dark = np.percentile(darkest[window][line], 25) < 0.6 * glass
        if np.median(chroma[window][line]) < 10 and (is_dark or breadth < _LINE_WIDTH_UM / mpp):
            result[window] &= ~line
    return result


def _without_dust(mask: np.ndarray, chroma: np.ndarray, mpp: float) -> np.ndarray:
    count, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    areas = stats[:, cv2.CC_STAT_AREA]
    is_coloured = np.bincount(labels.ravel(), chroma.ravel(), count) >= 10 * areas
    is_coloured[np.r_[labels[0], labels[-1], labels[:, 0], labels[:, -1]]] = True  # may go on
    least = np.where(is_coloured, _LEAST_PIECE_UM2, _LEAST_COLOURLESS_PIECE_UM2) / mpp**2
    return mask & (areas >= np.minimum(least, mask.size / 20))[labels]


def _histomicstk_mask(overview: Overview) -> np.ndarray:
    require_extra("histomicstk", "histomicstk")
    from histomicstk.saliency.tissue_detection import get_tissue_mask

    return (
        get_tissue_mask(overview.pixels, deconvolve_first=True, n_thresholding_steps=1, sigma=1.5)[
            0
        ]
        > 0
    )


def _keep(mask: np.ndarray, wanted: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    return mask & wanted(stats)[labels]


def _length(stats: np.ndarray) -> np.ndarray:
    return np.hypot(stats[:, cv2.CC_STAT_WIDTH], stats[:, cv2.CC_STAT_HEIGHT])


def _square(side_px: float) -> np.ndarray:
    return np.ones((round(side_px) | 1,) * 2, np.uint8)


def _open(mask: np.ndarray, side_px: float) -> np.ndarray:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, _square(side_px)).view(bool)


def _dilate(mask: np.ndarray, side_px: float) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), _square(side_px)).view(bool)
