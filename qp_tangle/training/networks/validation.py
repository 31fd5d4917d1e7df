"""Scoring a network on validation patches, to choose its epoch and its cuts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from scipy.ndimage import uniform_filter1d

from qp_tangle.detection.engine import class_masks
from qp_tangle.evaluation.matching import MERGE_UM, match_boxes, merge_boxes
from qp_tangle.evaluation.scores import f1
from qp_tangle.training.tiles.patches import IGNORED, Patch

Predict = Callable[[np.ndarray], np.ndarray]
"""From uint8 (h, w, 3) to probabilities (classes, h, w)."""

_OUTLINE_CUTS = np.array([0.2, 0.35, 0.5, 0.7])
_CONFIDENCE_CUTS = np.arange(0.3, 0.96, 0.05).round(2)
_AREA_SHARES = np.array([0.1, 0.2, 0.35])
"""Least areas to try, as shares of the median labelled object's."""
_AREA_CUT, _LEAST_REGION_UM2 = 0.4, 250_000
"""The cut is below one half, so that no gap opens where two regions meet."""


@dataclass(frozen=True)
class Validation:
    """Means over classes, at the cuts that gave the best `score`."""

    object_f1: float
    pixel_f1: float
    outline_threshold: float
    thresholds: tuple[float, ...]
    min_area_um2: float

    @property
    def score(self) -> float:
        """Users want both the count and the outlines right."""
        return float(np.nanmean([self.object_f1, self.pixel_f1]))


def validate(
    predict: Predict, patches: Sequence[Patch], mpp: float, typical_um2: float
) -> Validation:
    return choose_cuts(count_errors(predict, patches, mpp, typical_um2), typical_um2)


def count_errors(
    predict: Predict, patches: Sequence[Patch], mpp: float, typical_um2: float
) -> np.ndarray:
    """True, false and missed objects and pixels, at every cut. Those of several sets add up.

    The axes are outline threshold, least area, class, least confidence, 2 and 3.
    """
    classes, least_px = len(patches[0].boxes), _AREA_SHARES * typical_um2 / mpp**2
    counts = np.zeros((len(_OUTLINE_CUTS), len(least_px), classes, len(_CONFIDENCE_CUTS), 2, 3))
    for patch in patches:
        data = np.array(patch.load())
        labels = data[..., 3].copy()
        for index, probability in enumerate(predict(np.ascontiguousarray(data[..., :3]))):
            probability, truth = probability * (labels != IGNORED), labels == index + 1
            for level, cut in enumerate(_OUTLINE_CUTS):
                counts[level, :, index] += _count(
                    probability, cut, truth, patch.boxes[index], least_px, mpp
                )
    return counts


def choose_cuts(counts: np.ndarray, typical_um2: float) -> Validation:
    """The best cuts for the `counts` of `count_errors`, and the scores there."""
    best = level, area, _, cuts = _best_index(counts)
    object_f1, pixel_f1 = _f1_scores(counts[best]).mean(axis=0).tolist()
    return Validation(
        object_f1,
        pixel_f1,
        float(_OUTLINE_CUTS[level]),
        tuple(np.maximum(_CONFIDENCE_CUTS[cuts], _OUTLINE_CUTS[level]).tolist()),
        round(float(_AREA_SHARES[area] * typical_um2), 1),
    )


def cross_validated_errors(folds: Sequence[np.ndarray]) -> np.ndarray:
    """The folds' errors as (classes, 2, 3), each counted at the cuts that the others choose."""
    everything = np.sum(folds, axis=0)
    return np.sum([fold[_best_index(everything - fold)] for fold in folds], axis=0)


def _best_index(counts: np.ndarray) -> tuple[int, int, np.ndarray, np.ndarray]:
    # Validation sets are small, so a cut is judged together with its neighbours.
    merit = uniform_filter1d(_f1_scores(counts).mean(axis=-1), 3, mode="nearest")
    # Among equals, and for a class that validation lacks, the cut nearest one half.
    merit -= 1e-6 * np.abs(_CONFIDENCE_CUTS - 0.5)
    level, area = np.unravel_index(merit.max(axis=-1).mean(axis=-1).argmax(), merit.shape[:2])
    cuts = merit[level, area].argmax(axis=-1)
    return int(level), int(area), np.arange(len(cuts)), cuts


def _f1_scores(counts: np.ndarray) -> np.ndarray:
    return np.nan_to_num(f1(*np.moveaxis(counts, -1, 0)))


def validate_areas(predict: Predict, patches: Sequence[Patch]) -> Validation:
    """Regions are judged by their pixels alone, at fixed cuts."""
    cuts, counts = (_AREA_CUT,) * len(patches[0].boxes), np.zeros((3, len(patches[0].boxes)))
    for patch in patches:
        data = np.array(patch.load())
        counted = data[..., 3] != IGNORED
        found = class_masks(predict(np.ascontiguousarray(data[..., :3])), cuts)[:, counted]
        truth = data[..., 3][counted] == np.arange(1, len(cuts) + 1)[:, None]
        counts += np.sum([found & truth, found & ~truth, truth & ~found], axis=2)
    return Validation(np.nan, float(np.nanmean(f1(*counts))), _AREA_CUT, cuts, _LEAST_REGION_UM2)


def _count(
    probability: np.ndarray,
    cut: float,
    truth: np.ndarray,
    true_boxes: np.ndarray,
    least_px: np.ndarray,
    mpp: float,
) -> np.ndarray:
    """True, false and missed objects and pixels, for each least area and least confidence."""
    mask = probability > cut
    count, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    x, y, width, height, area = stats[1:].T
    boxes = shapely.box(x, y, x + width, y + height)
    on_truth = np.bincount(labels[truth], minlength=count)
    confidence = np.bincount(labels[mask], probability[mask], count)[1:] / area

    def tally(kept: np.ndarray) -> list[list[int]]:
        found, _ = merge_boxes(boxes[kept], MERGE_UM / mpp)
        hits, overlap = int((match_boxes(found, true_boxes) >= 0).sum()), on_truth[1:][kept].sum()
        objects = [hits, len(found) - hits, len(true_boxes) - hits]
        return [objects, [overlap, area[kept].sum() - overlap, on_truth.sum() - overlap]]

    choices = (area >= least_px[:, None, None]) & (confidence >= _CONFIDENCE_CUTS[:, None])
    flat = choices.reshape(len(least_px) * len(_CONFIDENCE_CUTS), len(area))
    tallies = {key: tally(kept) for key, kept in {row.tobytes(): row for row in flat}.items()}
    return np.reshape([tallies[row.tobytes()] for row in flat], (*choices.shape[:2], 2, 3))
