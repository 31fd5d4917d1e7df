"""Random changes of geometry, stain and focus, so that a model carries over to other labs."""

import cv2
import numpy as np

from qp_tangle.slides.stains import Stains

_STAINS = Stains().matrix
_DENSITY = -np.log((np.arange(256, dtype=np.float32) + 1) / 256)


def placement(rng: np.random.Generator, center: np.ndarray, tile_px: int) -> np.ndarray:
    """The 2 by 3 map from a tile's pixels to a patch's: turned, flipped, scaled and sheared."""
    angle = rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    stretch = np.diag([rng.choice([-1, 1]), 1]) + rng.normal(0, 0.04, (2, 2))
    linear = turn @ stretch * np.exp(rng.uniform(-0.15, 0.15))
    return np.column_stack([linear, center - linear.sum(axis=1) * tile_px / 2])


def restained(rng: np.random.Generator, rgb: np.ndarray) -> np.ndarray:
    """The same tissue with other stain strengths and hues, under another lamp."""
    strength = np.exp(rng.normal(0, [0.22, 0.18, 0.3]))[:, None]
    mix = np.linalg.inv(_STAINS) @ (strength * (_STAINS + rng.normal(0, 0.045, (3, 3))))
    shift = rng.uniform(-0.05, 0.1) + rng.normal(0, 0.015, 3)
    density = cv2.transform(cv2.LUT(rgb, _DENSITY), -np.column_stack([mix.T, shift]))
    return cv2.convertScaleAbs(cv2.exp(density), alpha=255)


def rescanned(rng: np.random.Generator, rgb: np.ndarray) -> np.ndarray:
    """Sometimes out of focus or sharpened, and sometimes compressed again."""
    blurred = cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.5, 1.3))
    amount = rng.choice([-1, 0, rng.uniform(0.5, 2)], p=[0.2, 0.45, 0.35])
    rgb = cv2.addWeighted(rgb, 1 + amount, blurred, -amount, 0)
    if rng.random() < 0.3:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 90))]
        rgb = cv2.imdecode(cv2.imencode(".jpg", rgb, quality)[1], cv2.IMREAD_COLOR)
    return rgb
