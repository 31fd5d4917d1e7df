"""Whether one image of a file is a reduced copy of another, by windows spread over both."""

from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np

from qp_tangle.slides.gaps import StoredLevel
from qp_tangle.slides.raster import Pyramid, Raster

_WINDOWS_PER_SIDE = 4
_BLANK_RANGE = 16
_SAME_COLOR = 8


def shows_the_same(
    levels: Sequence[StoredLevel], other: StoredLevel, downsample: float, if_blank: bool = False
) -> bool:
    """Whether `other` shows `levels` at this reduction. `if_blank` where the pixels cannot tell."""
    finer = [level for level in levels if level.downsample <= downsample][-1]
    windows = _paired_windows(finer, other, downsample / finer.downsample)
    if not windows:
        return if_blank
    expected, found = np.mean(windows, axis=-1).swapaxes(0, 1)
    if max(np.ptp(expected), np.ptp(found)) < _BLANK_RANGE:
        return if_blank
    # A thumbnail may have had its contrast raised, or a colour profile applied.
    gain = np.clip(expected.std() / (found.std() + 1e-6), 0.5, 2)
    difference = np.abs(expected - expected.mean() - gain * (found - found.mean()))
    return bool(difference.mean() < 0.4 * expected.std() + 4 and np.mean(difference > 48) < 0.005)


def has_same_colors(finer: StoredLevel, reduced: StoredLevel) -> bool:
    windows = _paired_windows(finer, reduced, reduced.downsample / finer.downsample)
    if not windows:
        return False
    expected, found = np.mean(windows, axis=(0, 2, 3))
    return bool(np.abs(expected - found).max() < _SAME_COLOR)


def _paired_windows(
    finer: StoredLevel, reduced: StoredLevel, scale: float
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The same places in both, but for those that have gaps."""
    step = max(1, int(scale))
    width = min(reduced.width, int(finer.width / scale))
    height = min(reduced.height, int(finer.height / scale))
    side = max(1, min(width, height, 128, max(16, 512 // step)))
    places = (np.arange(_WINDOWS_PER_SIDE) + 0.5) / _WINDOWS_PER_SIDE
    corners = product((places * (width - side)).astype(int), (places * (height - side)).astype(int))
    boxes = [np.array([x, y, x + side, y + side]) for x, y in corners]
    first = Raster(Pyramid([finer]), finer.downsample * step, 1)
    second = Raster(Pyramid([reduced]), reduced.downsample, 1)

    def read(raster: Raster, box: np.ndarray) -> np.ndarray:
        """Reduced by four, since writers differ in how they resample."""
        left, top, right, bottom = np.round(box).astype(int).tolist()
        pixels = raster.read(left, top, right - left, bottom - top)
        return cv2.resize(pixels, (max(1, side // 4),) * 2, interpolation=cv2.INTER_AREA)

    return [
        (read(first, box * scale / step), read(second, box))
        for box in boxes
        if not (finer.gaps.under(box * scale).any() or reduced.gaps.under(box).any())
    ]
