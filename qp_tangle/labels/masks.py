"""From a click to an outline, by the method of Ghandian et al., in micrometres."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.geometry import shapes
from qp_tangle.geometry.tracing import trace_mask
from qp_tangle.parallel import ordered_map
from qp_tangle.progress import Progress, silent, tracked
from qp_tangle.settings import CROP_UM
from qp_tangle.slides.raster import Raster
from qp_tangle.slides.slide import Slide
from qp_tangle.slides.stains import Stains

_CROP_PX, _GROUP = 200, 32
_RADIUS_SHARE = 0.3
"""13.2 µm in a 44 µm crop."""
_DARKEST = 40
"""Below this level a pixel's density is mostly noise, and large enough to swamp Otsu's method."""
_LEAST_CONTRAST = 0.08
"""Scaling would otherwise turn the noise of an unstained crop into blobs."""
_BLUR_UM, _OPEN_UM, _CLOSE_UM = 0.35, 2.5, 2.5
_THREAD_DENSITY, _SURROUNDINGS = 0.12, 3
"""Threads are dense if a quarter of the tissue passes this, out to so many widths of the crop."""
_NUCLEAR_CHROMOGEN_RATIO = 0.3
_BODY_BLUR_UM, _BODY_REACH_UM, _BODY_SHARE = 1.5, 6, 0.45


@dataclass(frozen=True)
class Mask:
    outline: BaseGeometry
    """In full-resolution pixels. Empty where the click has no stained body near it."""
    widened: bool = False
    """Whether the body did not fit the crop, and was outlined in one twice as wide."""


@dataclass(frozen=True)
class _Crop:
    mask: np.ndarray
    corner: np.ndarray
    overflows: bool
    widened: bool = False


def masks_from_clicks(
    slide: Slide,
    clicks: Sequence[Sequence[float]] | np.ndarray,
    crop_um: float = CROP_UM,
    stains: Stains | None = None,
    progress: Progress = silent,
) -> list[Mask]:
    """A mask for each (x, y) click. Only the crops are read."""
    raster = slide.at(max(slide.mpp, crop_um / _CROP_PX))
    points, stains = np.reshape(clicks, (-1, 2)) / raster.downsample, stains or Stains()

    def segment(click: np.ndarray) -> _Crop:
        crop = _segment(raster, click, crop_um, stains, 1)
        if not crop.overflows:
            return crop
        wide = _segment(raster, click, crop_um, stains, 2)
        return replace(wide, widened=True) if wide.mask.sum() > crop.mask.sum() else crop

    def outline(group: np.ndarray) -> list[Mask]:
        return _traced([segment(click) for click in points[group]], raster.downsample)

    order = np.lexsort((points[:, 0], points[:, 1] // 1024))  # neighbours share decoded tiles
    groups = [order[start : start + _GROUP] for start in range(0, len(order), _GROUP)]
    results = tracked(ordered_map(outline, groups), len(groups), "Outlining clicks", progress)
    masks = [mask for group in results for mask in group]
    return [masks[position] for position in np.argsort(order)]


def _traced(crops: Sequence[_Crop], downsample: float) -> list[Mask]:
    """Traced as one tall picture, since starting a tracing costs more than a crop does."""
    height, width = np.max([crop.mask.shape for crop in crops], axis=0) + 1
    picture = np.zeros((len(crops), height, width), bool)
    for layer, crop in zip(picture, crops, strict=True):
        layer[: crop.mask.shape[0], : crop.mask.shape[1]] = crop.mask
    polygons, masks = trace_mask(picture.reshape(-1, width)), []
    owners = shapely.bounds(polygons)[:, 1] // height
    for index, crop in enumerate(crops):
        parts = polygons[owners == index]
        shape = parts[0] if len(parts) == 1 else shapely.MultiPolygon(list(parts))
        corner = crop.corner - (0, index * height)
        masks.append(
            Mask(shapes.scaled(shape.simplify(0.75), downsample, corner * downsample), crop.widened)
        )
    return masks


def _segment(raster: Raster, click: np.ndarray, crop_um: float, stains: Stains, zoom: int) -> _Crop:
    side = round(zoom * crop_um / raster.mpp)
    if not ((click >= 0) & (click <= (raster.width, raster.height))).all():
        return _Crop(np.zeros((1, 1), bool), click, overflows=False)
    pixels, low = _read_around(raster, click, side)
    density = stains.dab_density(pixels, _DARKEST).clip(0)
    # A large plaque fills its crop too, but the tissue beyond it is clean.
    among_threads = _has_stained_rim(density) and _has_stained_rim(
        stains.dab_density(_read_around(raster, click, _SURROUNDINGS * side)[0][::2, ::2])
    )
    if among_threads:
        stained = _body_among_threads(pixels, click - low, stains, zoom / raster.mpp)
    else:
        density = cv2.GaussianBlur(density, (0, 0), zoom * _BLUR_UM / raster.mpp)
        stained = (density > _otsu(density)).view(np.uint8)
    stained = cv2.morphologyEx(stained, cv2.MORPH_OPEN, _disc(_OPEN_UM / raster.mpp))
    stained = cv2.morphologyEx(stained, cv2.MORPH_CLOSE, _disc(zoom * _CLOSE_UM / raster.mpp))

    _, labels, stats, centers = cv2.connectedComponentsWithStats(stained, connectivity=4)
    areas = np.r_[0, stats[1:, cv2.CC_STAT_AREA]]
    near = areas * (np.hypot(*(centers + 0.5 + low - click).T) <= _RADIUS_SHARE * side)
    kept = (near > 0) & (near >= near.max() / 2)
    # A body larger than the crop shows as far more stain at the border than near the click.
    cut = areas[np.unique(np.r_[labels[0], labels[-1], labels[:, 0], labels[:, -1]])].sum()
    overflows = cut > max(1.5 * near[kept].sum(), 0.08 * side**2 * kept.any())
    return _Crop(kept[labels], low, bool(overflows))


def _read_around(raster: Raster, click: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The part of a square that lies on the slide, and its corner."""
    low, size = np.round(click - side / 2).astype(int), (raster.width, raster.height)
    low, high = low.clip(0, size), (low + side).clip(0, size)
    return raster.read(*low.tolist(), *(high - low).tolist()), low


def _has_stained_rim(density: np.ndarray) -> bool:
    rim = np.r_[density[0], density[-1], density[:, 0], density[:, -1]]
    return bool(np.percentile(rim, 75) > _THREAD_DENSITY)


def _otsu(density: np.ndarray) -> float:
    """Otsu's threshold. Nothing passes it in a crop without contrast."""
    if np.ptp(density) < _LEAST_CONTRAST:
        return np.inf
    grey = cv2.normalize(density, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    level = cv2.threshold(grey, 0, 1, cv2.THRESH_OTSU)[0]
    return float(density.min() + np.ptp(density) * (level + 0.5) / 255)


def _body_among_threads(
    pixels: np.ndarray, click: np.ndarray, stains: Stains, px_per_um: float
) -> np.ndarray:
    """The pixels that are about halfway from the neuropil to the clicked body in darkness.

    Otsu's method would part the threads from the gaps between them, and deconvolution gives a
    nearly black body less chromogen than the brown around it.
    """
    chromogen = stains.dab_density(pixels)
    counterstain = stains.table(0)[pixels, np.arange(3)].sum(axis=2)
    darkness = -np.log10(np.maximum(pixels, _DARKEST / 2) / stains.background).sum(axis=2)
    is_nucleus = chromogen <= _NUCLEAR_CHROMOGEN_RATIO * counterstain
    density = np.where(is_nucleus, chromogen, darkness / stains.matrix[1].sum()).clip(0)
    fine, smooth = (
        cv2.GaussianBlur(density, (0, 0), blur_um * px_per_um)
        for blur_um in (2 * _BLUR_UM, _BODY_BLUR_UM)
    )
    rows, columns = np.indices(density.shape) + 0.5
    distance_um = np.hypot(columns - click[0], rows - click[1]) / px_per_um
    body = smooth[distance_um <= max(_BODY_REACH_UM, distance_um.min())].max()
    neuropil = np.median(smooth[distance_um >= np.median(distance_um)])
    return (fine > max(_otsu(fine), neuropil + _BODY_SHARE * (body - neuropil))).view(np.uint8)


def _disc(diameter_px: float) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (int(diameter_px) | 1,) * 2)
