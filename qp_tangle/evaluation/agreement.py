"""How far raters agree, from their calls on the same items, and their consensus."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from qp_tangle.geometry.boxes import overlaps

Calls = Mapping[str, str]
"""One item's class, by each rater who saw it."""


def compare_pair(items: Sequence[Calls], first: str, second: str) -> dict[str, float]:
    """The share of equal calls, and Cohen's kappa, over the items that both saw."""
    both = [(item[first], item[second]) for item in items if first in item and second in item]
    if not (count := len(both)):
        return {"items": 0, "agreement": np.nan, "cohen_kappa": np.nan}
    observed = sum(a == b for a, b in both) / count
    one, other = map(Counter, zip(*both, strict=True))
    chance = sum(one[label] * other[label] for label in one) / count**2
    return {"items": count, "agreement": observed, "cohen_kappa": _kappa(observed, chance)}


def fleiss_kappa(items: Sequence[Calls]) -> float:
    """Over the items that two raters or more saw, each with the same weight."""
    tallies = [Counter(item.values()) for item in items if len(item) > 1]
    if not tallies:
        return np.nan
    labels = sorted(set().union(*tallies))
    counts = np.array([[tally[label] for label in labels] for tally in tallies])
    raters = counts.sum(axis=1, keepdims=True)
    observed = (counts * (counts - 1) / (raters * (raters - 1))).sum(axis=1).mean()
    return _kappa(observed, ((counts / raters).mean(axis=0) ** 2).sum())


def consensus(item: Calls, least: int) -> list[str]:
    """The classes that at least `least` raters gave, the commonest first."""
    return [
        label for label, votes in Counter(sorted(item.values())).most_common() if votes >= least
    ]


def group_boxes(by_rater: Sequence[np.ndarray], least_iou: float) -> list[dict[int, int]]:
    """Objects, each as the index of its box for every rater who drew it.

    The best overlaps are joined first, and no object has two boxes of one rater.
    """
    groups = {(r, i): {r: i} for r, boxes in enumerate(by_rater) for i in range(len(boxes))}
    links = [
        (-iou, (a, i), (b, j))
        for a, b in combinations(range(len(by_rater)), 2)
        for i, j, iou, _ in zip(*overlaps(by_rater[a], by_rater[b]), strict=True)
        if iou >= least_iou
    ]
    for _, one, other in sorted(links):
        if groups[one].keys().isdisjoint(groups[other]):
            joined = groups[one] | groups[other]
            groups.update(dict.fromkeys(joined.items(), joined))
    return list({id(group): group for group in groups.values()}.values())


def _kappa(observed: float, chance: float) -> float:
    return float((observed - chance) / (1 - chance)) if chance < 1 else np.nan
