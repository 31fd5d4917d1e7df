"""From the colour spaces in which TIFF stores pixels, to RGB. tifffile converts none of them."""

from collections.abc import Sequence

import cv2
import numpy as np
import tifffile

_LUMA = 0.299, 0.587, 0.114
_JPEG_FRAME_MARKERS, _JPEG_SCAN_MARKER = (0xC0, 0xC1, 0xC2), 0xDA
_JPEG_2000_START = b"\xff\x4f\xff\x51"


def ycbcr_matrix(page: tifffile.TiffPage) -> np.ndarray:
    """The affine (3, 4) map from a page's Y, Cb and Cr to R, G and B."""
    top = np.iinfo(page.dtype).max
    middle = (top + 1) // 2
    red, green, blue = _rationals(page, "YCbCrCoefficients", _LUMA)
    reference = _rationals(page, "ReferenceBlackWhite", (0, top, middle, top, middle, top))
    black, white = reference[::2], reference[1::2]
    to_red, to_blue = np.array([1, 0, 2 - 2 * red]), np.array([1, 2 - 2 * blue, 0])
    to_green = (np.array([1, 0, 0]) - red * to_red - blue * to_blue) / green
    linear = np.array([to_red, to_green, to_blue]) * (top, middle - 1, middle - 1) / (white - black)
    return np.column_stack([linear, -linear @ black])


def _rationals(page: tifffile.TiffPage, name: str, default: Sequence[float]) -> np.ndarray:
    values = np.array(page.tags.valueof(name, ()), float)
    if page.photometric != tifffile.PHOTOMETRIC.YCBCR or len(values) != 2 * len(default):
        return np.array(default, float)
    return values[::2] / values[1::2]


def with_full_chroma(
    data: bytes, width: int, height: int, subsampling: tuple[int, int]
) -> np.ndarray:
    """YCbCr (height, width, 3) from cells that each hold several Y, and then one Cb and one Cr."""
    across, down = subsampling
    rows, columns = -(-height // down), -(-width // across)
    cells = np.frombuffer(data, np.uint8, rows * columns * (across * down + 2))
    cells = cells.reshape(rows, columns, -1)
    pixels = np.empty((rows, down, columns, across, 3), np.uint8)
    pixels[..., 0] = cells[..., :-2].reshape(rows, columns, down, across).swapaxes(1, 2)
    pixels[..., 1:] = cells[:, None, :, None, -2:]
    return pixels.reshape(rows * down, columns * across, 3)[:height, :width]


def lab_to_rgb(pixels: np.ndarray, is_signed: bool) -> np.ndarray:
    """uint8 sRGB, with Lab's white as white. CIELab has signed a and b, and ICCLab shifted ones."""
    top = np.iinfo(pixels.dtype).max
    lab = pixels[..., :3].astype(np.float32)
    if is_signed:
        lab[..., 1:] = pixels[..., 1:3].astype(f"i{pixels.itemsize}")
    else:
        lab[..., 1:] -= (top + 1) // 2
    lab *= np.array([100 / top, 256 / (top + 1), 256 / (top + 1)], np.float32)
    return cv2.convertScaleAbs(cv2.cvtColor(lab, cv2.COLOR_Lab2RGB), alpha=255)


def jpeg_holds_ycbcr(stream: bytes) -> bool:
    """Whether a JPEG's own markers say so, whatever the TIFF around it says."""
    position = 2
    while position + 4 < len(stream) and stream[position + 1] != _JPEG_SCAN_MARKER:
        marker, length = stream[position + 1], int.from_bytes(stream[position + 2 : position + 4])
        body = stream[position + 4 : position + 2 + length]
        if body.startswith(b"JFIF") or (body.startswith(b"Adobe") and body[11:12] == b"\x01"):
            return True
        if marker in _JPEG_FRAME_MARKERS:
            return len(set(body[7::3])) > 1  # only chroma is subsampled
        position += 2 + length
    return False


def jpeg_2000_is_subsampled(stream: bytes) -> bool:
    """The decoder takes such a stream for YCbCr, and gives RGB."""
    components = stream.find(_JPEG_2000_START) + 42
    return stream[components + 4] != 1


def values_are_ycbcr(sample: np.ndarray, matrix: np.ndarray) -> bool:
    """Whether values (n, 3) are YCbCr, which some writers tag just as others tag RGB.

    Taken as YCbCr, the RGB of glass or pale tissue is far outside the colours that there are.
    In darker tissue, all three of R, G and B rise together, and Cb and Cr do not rise with Y.
    """
    top = np.iinfo(sample.dtype).max
    values = sample[sample[:, :3].any(axis=1), :3].astype(float)  # without the black of padding
    if not len(values):
        return False
    rgb = values @ matrix[:, :3].T + matrix[:, 3]
    if np.mean(((rgb < -0.1 * top) | (rgb > 1.1 * top)).any(axis=1)) > 0.05:
        return False
    values -= values.mean(axis=0)
    covariance = values[:, 0] @ values
    return not covariance[1:].min() > 0.5 * covariance[0]
