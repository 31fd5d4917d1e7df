"""What is darker than glass and is not tissue: pen, coverslip edges and dust.

Pixels are white-balanced.
"""

import cv2
import numpy as np

from qp_tangle.geometry.morphology import closed, dilated, keep_pieces, keep_pieces_where, opened

_INK_WIDTH_UM, _INK_LENGTH_UM = 160, 1_000
"""A pen stroke is at least this large, which stained vessels and plaques of its colour are not."""
_INK_HOLE_UM = 80
_LINE_WIDTH_UM, _LINE_LENGTH_UM = 500, 1_500
_GREY, _COLOURED = 4, 10
"""Of chroma: the lightest channel less the darkest."""
_VESSEL_UM2 = 1_000
_LEAST_PIECE_UM2, _LEAST_COLOURLESS_PIECE_UM2 = 2_500, 30_000
_LEAST_FAINT_PIECE_UM2 = 3_000_000


def find_ink(pixels: np.ndarray, scanned: np.ndarray, mpp: float) -> np.ndarray:
    """Long strokes in colours that neither haematoxylin, DAB nor eosin gives, and their fringe."""
    red, green, blue = (channel.astype(np.int16) for channel in cv2.split(pixels))
    ink = (green > red + 20) & (green > blue - 15)
    ink |= (blue > red + 80) & (blue > green + 25) & (red < 135) & ((green > red + 12) | (red < 60))
    ink |= (red > green + 100) & (red > blue + 85) & (green < blue + 25)
    ink |= (np.maximum(red, blue) < 110) & (np.abs(red - blue) < 16) & (np.abs(red - green) < 12)
    ink &= scanned
    if not (ink := opened(ink, 3)).any():
        return ink
    # Lesions show through thin ink, and leave holes in it.
    solid = opened(closed(ink, _INK_HOLE_UM / mpp), _INK_WIDTH_UM / mpp)
    if not solid.any():
        return solid
    strokes = keep_pieces_where(solid, ink, 0.7)
    strokes = keep_pieces(strokes, lambda stats: _length(stats) > _INK_LENGTH_UM / mpp)
    return dilated(strokes, max(3, 80 / mpp))


def without_lines(
    mask: np.ndarray, darkest: np.ndarray, chroma: np.ndarray, mpp: float
) -> np.ndarray:
    """Remove coverslip edges and streaks of mounting medium, also where they run into the tissue.

    They are long, thin and nearly colourless, as meninges can be, and also straight, dark,
    faint all over or quite grey.
    """
    thin = mask & ~opened(mask, _LINE_WIDTH_UM / mpp)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(thin.view(np.uint8))
    result = mask.copy()
    for label in np.flatnonzero(_length(stats)[1:] > _LINE_LENGTH_UM / mpp) + 1:
        x, y, width, height, _ = stats[label]
        window = np.s_[y : y + height, x : x + width]
        line = labels[window] == label
        breadth, length = sorted(cv2.minAreaRect(cv2.findNonZero(line.view(np.uint8)))[1])
        is_dark = np.percentile(darkest[window][line], 25) < 0.6 * 255
        is_straight = breadth < max(_LINE_WIDTH_UM / 2 / mpp, length / 15)
        is_faint = np.percentile(darkest[window][line], 2) > 0.86 * 255
        most_chroma = _COLOURED if is_dark or is_straight or is_faint else _GREY
        if np.median(chroma[window][line]) < most_chroma:
            result[window] &= ~line
    return result


def without_dust(mask: np.ndarray, chroma: np.ndarray, dark: np.ndarray, mpp: float) -> np.ndarray:
    """Remove small pieces, and larger ones if they are colourless or are hardly anywhere `dark`.

    Beside other tissue, a small piece that is stained stays: a vessel that lies free.
    """
    count, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    areas = stats[:, cv2.CC_STAT_AREA]
    kept = areas >= min(_LEAST_FAINT_PIECE_UM2 / mpp**2, mask.size / 20)
    kept[0] = False
    doubtful = mask & ~kept[labels]
    pieces, their_chroma = labels[doubtful], chroma[doubtful]

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(pieces, values, count) / np.maximum(areas, 1)

    is_coloured = mean(their_chroma) >= _COLOURED
    is_coloured[np.r_[labels[0], labels[-1], labels[:, 0], labels[:, -1]]] = True  # may go on
    least_um2 = np.where(is_coloured, _LEAST_PIECE_UM2, _LEAST_COLOURLESS_PIECE_UM2)
    kept |= (areas * mpp**2 >= least_um2) & (mean(dark[doubtful]) >= 0.2)
    if kept.any():
        kept |= (areas * mpp**2 > _VESSEL_UM2) & (mean(their_chroma > 30) > 0.25)
    return kept[labels]


def _length(stats: np.ndarray) -> np.ndarray:
    return np.hypot(stats[:, cv2.CC_STAT_WIDTH], stats[:, cv2.CC_STAT_HEIGHT])
