"""Precision against recall over all confidences, and PASCAL VOC's average precision."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from qp_tangle.geometry.boxes import overlaps

IOUS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
LEAST_CONFIDENCE = 0.01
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
    """Finds, each with the labelled box that it overlaps most. They pool over images."""

    found: np.ndarray
    confidence: np.ndarray
    iou: np.ndarray
    taken_at: np.ndarray
    """The highest IoU of a more confident find with the same labelled box."""
    labelled: int

    @classmethod
    def of(cls, found: np.ndarray, confidence: np.ndarray, truth: np.ndarray) -> Self:
        pairs, (iou, taken_at) = overlaps(found, truth), np.zeros((2, len(found)))
        target, best = np.full(len(found), -1), np.zeros(len(truth))
        for pair in np.lexsort((-pairs.second, pairs.iou)):
            target[pairs.first[pair]], iou[pairs.first[pair]] = pairs.second[pair], pairs.iou[pair]
        for index in np.lexsort((-iou, -confidence)):
            if target[index] >= 0:
                taken_at[index] = best[target[index]]
                best[target[index]] = max(taken_at[index], iou[index])
        return cls(found, confidence, iou, taken_at, len(truth))

    @classmethod
    def pooled(cls, rankings: Sequence[Self]) -> Self:
        *columns, labelled = zip(*(vars(ranking).values() for ranking in rankings), strict=True)
        found, confidence, iou, taken_at = map(np.concatenate, columns)
        return cls(found, confidence, iou, taken_at, sum(labelled))

    def only(self, chosen: np.ndarray, labelled: int) -> Self:
        columns = self.found, self.confidence, self.iou, self.taken_at
        found, confidence, iou, taken_at = (column[chosen] for column in columns)
        return type(self)(found, confidence, iou, taken_at, labelled)

    def curve(self, least_iou: float) -> Curve:
        """A second find of one object is false. Finds of equal confidence enter together."""
        levels, level = np.unique(-self.confidence, return_inverse=True)
        is_true = (self.iou >= least_iou) & (self.taken_at < least_iou)
        true, found = np.bincount(level, is_true).cumsum(), np.bincount(level).cumsum()
        return Curve(-levels, true / found, true / max(self.labelled, 1))

    def average_precision(self, least_iou: float) -> float:
        """The area under the curve's upper envelope, as from 2010 on. NaN without labels."""
        curve = self.curve(least_iou)
        envelope = np.maximum.accumulate(curve.precision[::-1])[::-1]
        return float(envelope @ np.diff(curve.recall, prepend=0)) if self.labelled else np.nan

    def over_ious(self) -> dict[str, float]:
        return {str(iou): self.average_precision(iou) for iou in IOUS}
