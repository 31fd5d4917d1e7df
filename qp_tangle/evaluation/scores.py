"""Scores from counts, and intervals that treat a case's regions as one observation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit

SCORE_BINS = 1024
_RESAMPLES = 2000
_MIN_CASES = 3


@dataclass(frozen=True)
class Tally:
    """The counts behind every score. They add up over regions."""

    pixels: np.ndarray
    """True positive, false positive, false negative and true negative area in µm²."""
    objects: np.ndarray
    """True positive, false positive and false negative objects."""
    histogram: np.ndarray
    """(2, SCORE_BINS): the probabilities of background pixels, and of labelled ones."""

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.pixels + other.pixels,
            self.objects + other.objects,
            self.histogram + other.histogram,
        )

    def scores(self) -> dict[str, float]:
        """A score that is undefined, such as recall where nothing is labelled, is NaN."""
        values = _scores(self.pixels, self.objects, self.histogram)
        return {name: float(value) for name, value in values.items()}


def total(tallies: Sequence[Tally]) -> Tally:
    return sum(tallies[1:], tallies[0])


def probability_bins(probabilities: np.ndarray) -> np.ndarray:
    """Bins that are even in log odds, since a network's probabilities crowd near 0 and 1."""
    odds = logit(probabilities.clip(1e-7, 1 - 1e-7))
    return ((odds + 16.5) * (SCORE_BINS / 33)).astype(np.intp)


def intervals(cases: Sequence[Tally]) -> dict[str, tuple[float, float]]:
    """95% percentile intervals from resampling whole cases. None with fewer than three."""
    if (count := len(cases)) < _MIN_CASES:
        return {}
    weights = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    resampled = _scores(
        weights @ np.array([case.pixels for case in cases], float),
        weights @ np.array([case.objects for case in cases], float),
        np.tensordot(weights, np.array([case.histogram for case in cases], float), 1),
    )
    bounds = {}
    for name, values in resampled.items():
        if np.isfinite(values).any():
            low, high = np.nanpercentile(values, [2.5, 97.5])
            bounds[name] = float(low), float(high)
    return bounds


def f1(true: np.ndarray, false: np.ndarray, missed: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.divide(2 * true, 2 * true + false + missed)


def count_scores(
    unit: str, true: np.ndarray, false: np.ndarray, missed: np.ndarray
) -> dict[str, Any]:
    """Precision, recall and F1, under keys that start with `unit`. An undefined one is NaN."""
    with np.errstate(invalid="ignore"):
        return {
            f"{unit}_precision": true / (true + false),
            f"{unit}_recall": true / (true + missed),
            f"{unit}_f1": f1(true, false, missed),
        }


def _scores(
    pixels: np.ndarray, objects: np.ndarray, histogram: np.ndarray
) -> dict[str, np.ndarray]:
    tp, fp, fn, tn = pixels.T
    negative, positive = np.moveaxis(histogram.astype(float), -2, 0)
    outranked = (positive * (negative.cumsum(-1) - negative / 2)).sum(-1)
    with np.errstate(invalid="ignore"):
        return {
            **count_scores("object", *objects.T),
            **count_scores("pixel", tp, fp, fn),
            "pixel_iou": tp / (tp + fp + fn),
            "pixel_miou": (tp / (tp + fp + fn) + tn / (tn + fp + fn)) / 2,
            "pixel_auroc": outranked / (positive.sum(-1) * negative.sum(-1)),
        }
