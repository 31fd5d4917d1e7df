"""Reinhard's colour normalisation: a slide's tissue gets a chosen mean and spread of colour."""

from collections.abc import Callable

import cv2
import numpy as np

from qp_tangle.models.card import ColorStatistics
from qp_tangle.slides.slide import Slide
from qp_tangle.slides.tissue import map_tissue

_TO_CONES = np.array([[0.3811, 0.5783, 0.0402], [0.1967, 0.7244, 0.0782], [0.0241, 0.1288, 0.8444]])
_TO_OPPONENT = np.array([[1, 1, 1], [1, 1, -2], [1, -1, 0]]) / np.sqrt([[3], [6], [2]])
_MIN_DEVIATION = 1e-3


def color_statistics(rgb: np.ndarray) -> ColorStatistics:
    opponent = _log_cones(rgb.reshape(1, -1, 3))[0] @ _TO_OPPONENT.T
    deviation = np.maximum(opponent.std(axis=0), _MIN_DEVIATION)
    return ColorStatistics(mean=opponent.mean(axis=0).tolist(), deviation=deviation.tolist())


def tissue_statistics(slide: Slide) -> ColorStatistics:
    """Of the whole slide, so that an object does not depend on which regions are analysed."""
    overview, found = slide.overview(), map_tissue(slide)
    tissue = found.tissue & ~found.ink
    return color_statistics(overview.pixels[tissue] if tissue.any() else overview.pixels)


def normalized(rgb: np.ndarray, source: ColorStatistics, target: ColorStatistics) -> np.ndarray:
    gain, back = np.divide(target.deviation, source.deviation), np.linalg.inv(_TO_OPPONENT)
    shift = back @ (target.mean - gain * source.mean)
    cones = cv2.transform(_log_cones(rgb), np.column_stack([back * gain @ _TO_OPPONENT, shift]))
    result = cv2.transform(cv2.exp(cones), np.linalg.inv(_TO_CONES))
    return cv2.convertScaleAbs(result.clip(0, 255))


def normalizer(slide: Slide, target: ColorStatistics | None) -> Callable[[np.ndarray], np.ndarray]:
    """What to do to this slide's pixels for a model. Without a target, nothing."""
    if target is None:
        return lambda rgb: rgb
    source = tissue_statistics(slide)
    return lambda rgb: normalized(rgb, source, target)


def _log_cones(rgb: np.ndarray) -> np.ndarray:
    return cv2.log(cv2.transform(np.maximum(rgb, 1).astype(np.float32), _TO_CONES))
