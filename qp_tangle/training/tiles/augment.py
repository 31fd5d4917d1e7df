"""Random changes of geometry, stain and focus, so that a model carries over to other labs."""

import cv2
import numpy as np

from qp_tangle.slides.stains import Stains

_STAINS = Stains().matrix
_TO_RED = np.array([[0, 0, 0], [-0.1, 0.28, -0.25], [0, 0, 0]])
_TO_VIOLET, _TO_OLIVE = np.array([-0.12, 0.15, -0.12]), np.array([0.04, -0.12, 0.2])
_DENSITY = -np.log((np.arange(256, dtype=np.float32) + 1) / 256)


def placement(
    rng: np.random.Generator, center: np.ndarray, tile_px: int, upright: bool = False
) -> np.ndarray:
    """The 2 by 3 map from a tile's pixels to a patch's: turned, flipped, scaled and sheared."""
    quarters = rng.uniform(0, 4)
    angle = (int(quarters) if upright else quarters) * np.pi / 2
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    stretch = np.diag([rng.choice([-1, 1]), 1]) + rng.normal(0, 0.04, (2, 2))
    linear = turn @ stretch * np.exp(rng.uniform(-0.15, 0.15))
    return np.column_stack([linear, center - linear.sum(axis=1) * tile_px / 2])


def warp(
    image: np.ndarray,
    to_image: np.ndarray,
    side: int,
    method: int,
    mirrored: bool = False,
    outside: int = 0,
) -> np.ndarray:
    """The square tile that a `placement` cuts. Past the image is `outside`, unless `mirrored`."""
    border = cv2.BORDER_REFLECT if mirrored else cv2.BORDER_CONSTANT
    flags = method | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        image, to_image, (side, side), flags=flags, borderMode=border, borderValue=[outside] * 4
    )


def to_density(rgb: np.ndarray) -> np.ndarray:
    """Optical density in natural logarithms, as float32."""
    return cv2.LUT(rgb, _DENSITY)


def from_density(density: np.ndarray) -> np.ndarray:
    return cv2.convertScaleAbs(cv2.exp(-density), alpha=255)


def white_balanced(rng: np.random.Generator, rgb: np.ndarray) -> np.ndarray:
    """As if calibration had taken the brightest tissue, wholly or in part, for glass."""
    density = to_density(rgb)
    glass = np.percentile(density[::4, ::4], 3, axis=(0, 1)).astype(np.float32)
    return from_density(density - glass * min(1, rng.uniform(0.3, 1.5)))


def counterstained(rng: np.random.Generator, rgb: np.ndarray) -> np.ndarray:
    """With a counterstain from blue to violet or none, and a chromogen from brown to olive."""
    stains = _STAINS.copy()
    stains[0] = (stains[0] + rng.uniform(-1, 1) * _TO_VIOLET) * max(0, rng.uniform(-0.3, 1.6))
    stains[1] += rng.uniform(-0.6, 1) * _TO_OLIVE
    density = to_density(rgb)
    # Only blue pixels are counterstain: the darkest chromogen also seems to hold some.
    blueness = np.clip(4 * (density[..., :1] - density[..., 2:]) + 0.8, 0, 1)
    amounts = cv2.transform(density, np.linalg.inv(_STAINS).T)
    change = (stains - _STAINS).astype(np.float32)
    density += blueness * amounts[..., :1] * change[0] + amounts[..., 1:2] * change[1]
    return from_density(density)


def coarsened(rgb: np.ndarray, factor: float) -> np.ndarray:
    """With the detail of a scan whose pixels are `factor` times as wide."""
    small = cv2.resize(rgb, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
    return cv2.resize(small, rgb.shape[1::-1], interpolation=cv2.INTER_CUBIC)


def restained(rng: np.random.Generator, rgb: np.ndarray, redness: float = 0) -> np.ndarray:
    """The same tissue with other stain strengths and hues, under another lamp.

    A `redness` of 1 turns DAB into a red chromogen.
    """
    stains = _STAINS + redness * _TO_RED
    strength = np.exp(rng.normal(0, [0.22, 0.18, 0.3]))[:, None]
    mix = np.linalg.inv(_STAINS) @ (strength * (stains + rng.normal(0, 0.045, (3, 3))))
    shift = rng.uniform(-0.05, 0.1) + rng.normal(0, 0.015, 3)
    density = cv2.transform(to_density(rgb), np.column_stack([mix.T, shift]))
    return from_density(density)


def destained(rng: np.random.Generator, rgb: np.ndarray) -> np.ndarray:
    """The same structures in haematoxylin, with a trace of their chromogen at most."""
    density, darkest = to_density(rgb), rng.uniform(0.3, 1)
    grey = darkest * np.tanh(cv2.transform(density, np.full((1, 3), 1 / 3 / darkest)))
    hue = 1 + rng.uniform(0.3, 1) * (_STAINS[0] / _STAINS[0].mean() - 1)
    density = cv2.addWeighted(grey[..., None] * np.float32(hue), 1, density, rng.uniform(0, 0.1), 0)
    return from_density(density)


def marred(rng: np.random.Generator, rgb: np.ndarray) -> np.ndarray:
    """With a fold, which may trap chromogen, or with dirt or a bubble's rim on the coverslip."""
    side, density = len(rgb), to_density(rgb)
    shape, middle = np.zeros((side, side), np.float32), rng.uniform(0.2, 0.8, 2) * side
    if rng.random() < 0.6:
        path = middle + np.outer([-1, -0.3, 0.3, 1], rng.normal(0, side, 2))
        path = (path + rng.normal(0, side / 16, path.shape)).astype(np.int32)
        cv2.polylines(shape, [path], False, 1, int(rng.integers(5, side // 3)))
        layer = np.minimum(density[::-1, ::-1], 1) * rng.uniform(1, 5)
        layer += (_STAINS[1] * rng.uniform(-0.5, 0.7)).clip(0)
    else:
        axes = (np.exp(rng.uniform(1.5, 4.2)) * rng.uniform(0.6, 1, 2)).astype(int).tolist()
        rim = int(rng.choice([cv2.FILLED, rng.integers(2, 12)]))
        cv2.ellipse(shape, middle.astype(int).tolist(), axes, rng.uniform(0, 180), 0, 360, 1, rim)
        layer = rng.uniform(0.3, 3) * rng.uniform([0.8, 0.7, 0.6], 1.1)
    density += cv2.GaussianBlur(shape, (0, 0), rng.uniform(0.7, 4))[..., None] * layer
    return from_density(density)


def rescanned(rng: np.random.Generator, rgb: np.ndarray) -> np.ndarray:
    """Sometimes out of focus or sharpened, and sometimes compressed again."""
    blurred = cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.5, 1.3))
    amount = rng.choice([-1, 0, rng.uniform(0.5, 2)], p=[0.2, 0.45, 0.35])
    rgb = cv2.addWeighted(rgb, 1 + amount, blurred, -amount, 0)
    if rng.random() < 0.3:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 90))]
        rgb = cv2.imdecode(cv2.imencode(".jpg", rgb, quality)[1], cv2.IMREAD_COLOR)
    return rgb
