"""How far raters agree, from their ratings on the same items."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from qp_tangle.geometry.boxes import overlaps


@dataclass(frozen=True)
class Ratings:
    raters: list[str]
    classes: list[str]
    codes: np.ndarray
    """(raters, items): an index into `classes`, or one past the last for an item not seen."""

    @classmethod
    def of(cls, items: Sequence[Mapping[str, str]]) -> Self:
        """From each item's class by each rater who saw it."""
        raters = sorted({rater for item in items for rater in item})
        classes = sorted({label for item in items for label in item.values()})
        code = {label: index for index, label in enumerate([*classes, None])}
        rows = [np.array([code[item.get(rater)] for item in items], np.int16) for rater in raters]
        return cls(raters, classes, np.array(rows))

    def votes(self) -> np.ndarray:
        """(items, classes): how many raters gave each."""
        return np.column_stack([(self.codes == n).sum(axis=0) for n in range(len(self.classes))])

    def pairs(self) -> list[dict[str, object]]:
        """The share of equal ratings, and Cohen's kappa, over the items that both raters saw."""
        side, rows = len(self.classes) + 1, []
        for (first, a), (second, b) in combinations(zip(self.raters, self.codes, strict=True), 2):
            counts = np.bincount(a.astype(int) * side + b, minlength=side**2)
            counts = counts.reshape(side, side)[:-1, :-1]
            items = int(counts.sum())
            low, high = cohen_interval(counts)
            rows.append(
                {
                    "first": first,
                    "second": second,
                    "items": items,
                    "agreement": int(counts.trace()) / items if items else np.nan,
                    "cohen_kappa": cohen_kappa(counts),
                    "cohen_kappa_low": low,
                    "cohen_kappa_high": high,
                }
            )
        return rows


def cohen_kappa(counts: np.ndarray) -> float:
    """From a square table of one rater's classes against another's."""
    if not counts.any():
        return np.nan
    shares = counts / counts.sum()
    return _kappa(shares.trace(), shares.sum(axis=0) @ shares.sum(axis=1))


def fleiss_kappa(votes: np.ndarray) -> float:
    """Over the items that two raters or more saw, each with the same weight."""
    if not len(votes := votes[votes.sum(axis=1) > 1]):
        return np.nan
    raters = votes.sum(axis=1, keepdims=True)
    return _kappa(_agreeing_pairs(votes).mean(), ((votes / raters).mean(axis=0) ** 2).sum())


def cohen_interval(counts: np.ndarray) -> tuple[float, float]:
    """The 95% interval of `cohen_kappa`, from its large-sample variance."""
    shares = counts / max(counts.sum(), 1)
    by_chance = np.add.outer(shares.sum(axis=0), shares.sum(axis=1)) / 2
    return _interval(np.eye(len(counts)).ravel(), by_chance.ravel(), counts.ravel())


def fleiss_interval(votes: np.ndarray) -> tuple[float, float]:
    """The 95% interval of `fleiss_kappa`, from its large-sample variance."""
    if not len(votes := votes[votes.sum(axis=1) > 1]):
        return np.nan, np.nan
    shares = votes / votes.sum(axis=1, keepdims=True)
    return _interval(_agreeing_pairs(votes), shares @ shares.mean(axis=0), np.ones(len(votes)))


def _agreeing_pairs(votes: np.ndarray) -> np.ndarray:
    """For each item, the share of the pairs of its raters who agree."""
    raters = votes.sum(axis=1, keepdims=True)
    return (votes * (votes - 1) / (raters * (raters - 1))).sum(axis=1)


def _interval(observed: np.ndarray, chance: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """By the delta method, from each kind of item's agreement, share in chance, and number."""
    if (items := counts.sum()) < 2:
        return np.nan, np.nan
    expected = chance @ counts / items
    if np.isnan(kappa := _kappa(observed @ counts / items, expected)):
        return np.nan, np.nan
    influence = (observed - 2 * (1 - kappa) * chance) / (1 - expected)
    variance = (influence - influence @ counts / items) ** 2 @ counts / items**2
    margin = 1.96 * float(np.sqrt(variance))
    return max(-1.0, kappa - margin), min(1.0, kappa + margin)


def group_boxes(by_rater: Sequence[np.ndarray], min_iou: float) -> list[dict[int, int]]:
    """Objects, each as the index of its box for every rater who drew it.

    The best overlaps are joined first, and no object has two boxes of one rater.
    """
    groups = {(r, i): {r: i} for r, boxes in enumerate(by_rater) for i in range(len(boxes))}
    links = [
        (-iou, (a, i), (b, j))
        for a, b in combinations(range(len(by_rater)), 2)
        for i, j, iou, _ in zip(*overlaps(by_rater[a], by_rater[b]), strict=True)
        if iou >= min_iou
    ]
    for _, one, other in sorted(links):
        if groups[one].keys().isdisjoint(groups[other]):
            joined = groups[one] | groups[other]
            groups.update(dict.fromkeys(joined.items(), joined))
    return list({id(group): group for group in groups.values()}.values())


def _kappa(observed: float, chance: float) -> float:
    return float((observed - chance) / (1 - chance)) if chance < 1 else np.nan
