"""Precision against recall over all confidences, and PASCAL VOC's average precision."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from qp_tangle.geometry.boxes import overlaps

IOUS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
MIN_CONFIDENCE = 0.01
"""A detector's curves are drawn down to this."""


@dataclass(frozen=True)
class Curve:
    """One entry for each distinct confidence, from the highest down."""

    confidence: np.ndarray
    precision: np.ndarray
    recall: np.ndarray

    @property
    def f1(self) -> np.ndarray:
        return 2 * self.precision * self.recall / np.maximum(self.precision + self.recall, 1e-12)


@dataclass(frozen=True)
class Ranking:
    """Predictions, each with the labelled box that it overlaps most. They pool over images."""

    boxes: np.ndarray
    confidence: np.ndarray
    iou: np.ndarray
    earlier_iou: np.ndarray
    """The highest IoU of a more confident prediction with the same labelled box."""
    labelled: int

    @classmethod
    def of(cls, boxes: np.ndarray, confidence: np.ndarray, truth: np.ndarray) -> Self:
        """From one image's predicted `boxes`, their `confidence`, and its labelled boxes."""
        pairs = overlaps(boxes, truth)
        target, iou = np.full(len(boxes), -1), np.zeros(len(boxes))
        for pair in np.lexsort((-pairs.second, pairs.iou)):  # the best overlap is assigned last
            target[pairs.first[pair]] = pairs.second[pair]
            iou[pairs.first[pair]] = pairs.iou[pair]
        earlier_iou, best_iou = np.zeros(len(boxes)), np.zeros(len(truth))
        for index in np.lexsort((-iou, -confidence)):
            if target[index] >= 0:
                earlier_iou[index] = best_iou[target[index]]
                best_iou[target[index]] = max(earlier_iou[index], iou[index])
        return cls(boxes, confidence, iou, earlier_iou, len(truth))

    @classmethod
    def pooled(cls, rankings: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([ranking.boxes for ranking in rankings]),
            np.concatenate([ranking.confidence for ranking in rankings]),
            np.concatenate([ranking.iou for ranking in rankings]),
            np.concatenate([ranking.earlier_iou for ranking in rankings]),
            sum(ranking.labelled for ranking in rankings),
        )

    def subset(self, indices: np.ndarray, labelled: int) -> Self:
        """The predictions at `indices`, for a part of the image that has `labelled` objects."""
        return type(self)(
            self.boxes[indices],
            self.confidence[indices],
            self.iou[indices],
            self.earlier_iou[indices],
            labelled,
        )

    def curve(self, min_iou: float) -> Curve:
        """A second prediction of one object is false. Equal confidences enter together."""
        levels, level = np.unique(-self.confidence, return_inverse=True)
        is_true = (self.iou >= min_iou) & (self.earlier_iou < min_iou)
        true = np.bincount(level, is_true).cumsum()
        predicted = np.bincount(level).cumsum()
        return Curve(-levels, true / predicted, true / max(self.labelled, 1))

    def average_precision(self, min_iou: float) -> float:
        """The area under the curve's upper envelope, as from 2010 on. NaN without labels."""
        curve = self.curve(min_iou)
        envelope = np.maximum.accumulate(curve.precision[::-1])[::-1]
        return float(envelope @ np.diff(curve.recall, prepend=0)) if self.labelled else np.nan

    def average_precision_by_iou(self) -> dict[str, float]:
        return {str(iou): self.average_precision(iou) for iou in IOUS}
