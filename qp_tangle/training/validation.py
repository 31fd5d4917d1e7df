"""Scoring a network on validation patches, to choose its epoch, thresholds and least area."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from qp_tangle.evaluation.matching import MERGE_UM, match_boxes, merge_boxes
from qp_tangle.evaluation.scores import f1
from qp_tangle.training.patches import IGNORED, Patch

_THRESHOLDS = np.array([0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.96])
_AREA_SHARES = np.array([0.05, 0.1, 0.2, 0.3, 0.4])
"""Least areas to try, as shares of the median labelled object's."""


@dataclass(frozen=True)
class Validation:
    """Means over classes, at the cuts that gave the best `score`."""

    object_f1: float
    pixel_f1: float
    thresholds: tuple[float, ...]
    min_area_um2: float

    @property
    def score(self) -> float:
        """Users want both the count and the outlines right."""
        return (self.object_f1 + self.pixel_f1) / 2


def validate(
    predict: Callable[[np.ndarray], np.ndarray],
    patches: Sequence[Patch],
    mpp: float,
    typical_um2: float,
) -> Validation:
    """`predict` maps uint8 (h, w, 3) to probabilities (classes, h, w)."""
    least_px = _AREA_SHARES * typical_um2 / mpp**2
    counts = np.zeros((len(patches[0].boxes), len(_THRESHOLDS), len(least_px), 2, 3))
    for patch in patches:
        data = np.array(patch.load())
        labels = data[..., 3].copy()
        for index, probability in enumerate(predict(np.ascontiguousarray(data[..., :3]))):
            probability = probability * (labels != IGNORED)
            for level, threshold in enumerate(_THRESHOLDS):
                mask, truth = probability > threshold, labels == index + 1
                counts[index, level] += _count(mask, truth, patch.boxes[index], least_px, mpp)
    scores = np.nan_to_num(f1(*np.moveaxis(counts, -1, 0)))
    combined = scores.mean(axis=-1)
    area = int(combined.max(axis=1).mean(axis=0).argmax())
    levels = combined[:, :, area].argmax(axis=1)
    # A class that validation lacks gives no evidence for any threshold.
    levels[combined[:, :, area].max(axis=1) == 0] = np.searchsorted(_THRESHOLDS, 0.5)
    object_f1, pixel_f1 = scores[np.arange(len(levels)), levels, area].mean(axis=0).tolist()
    least_um2 = round(float(_AREA_SHARES[area] * typical_um2), 1)
    return Validation(object_f1, pixel_f1, tuple(_THRESHOLDS[levels].tolist()), least_um2)


def _count(
    mask: np.ndarray, truth: np.ndarray, true_boxes: np.ndarray, least_px: np.ndarray, mpp: float
) -> np.ndarray:
    """True, false and missed objects and pixels, for each least area."""
    count, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    on_truth = np.bincount(labels[truth], minlength=count)
    x, y, width, height, area = stats[1:].T
    boxes = shapely.box(x, y, x + width, y + height)
    rows = []
    for least in least_px:
        kept = area >= least
        found, _ = merge_boxes(boxes[kept], MERGE_UM / mpp)
        hits, overlap = (
            np.count_nonzero(match_boxes(found, true_boxes) >= 0),
            on_truth[1:][kept].sum(),
        )
        objects = [hits, len(found) - hits, len(true_boxes) - hits]
        rows.append([objects, [overlap, area[kept].sum() - overlap, on_truth.sum() - overlap]])
    return np.array(rows)
