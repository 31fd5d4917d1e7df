"""Shapley values of a model's positive probability, against its background, and THETA from them.

This is Kernel SHAP's weighted regression, with two savings. The coalitions are the same for every
scan, so the regression is solved once. And for one scan, the log-odds are a quadratic in which
regions are present, so no tree is walked for any coalition.
"""

from itertools import combinations
from math import comb, fsum
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from qp_tangle.pet.model import ThetaModel

COALITIONS = 2**13
"""With up to 13 regions that is all of them, and the values are exact."""


class Explainer:
    def __init__(self, model: ThetaModel, coalitions: int = COALITIONS) -> None:
        self._model, self._background = model, np.array(model.background)
        self._base = model.log_odds(self._background)
        self._met = model.met(self._background)
        regions = model.conditions[0]
        self._pairs = regions[0] * len(model.regions) + regions[1]
        self._partners = model.values * self._met[::-1]
        self._present, weights = _design(len(model.regions), coalitions)
        # The last region's value is what the others leave of the total.
        self._solution = np.linalg.pinv(
            (self._present[:, :-1] - self._present[:, -1:]) * np.sqrt(weights)[:, None]
        ) * np.sqrt(weights)

    def explain(self, suvrs: np.ndarray) -> np.ndarray:
        """One scan's values, which add up to its probability less the background's."""
        model, present, count = self._model, self._present, len(suvrs)
        # A leaf adds value * (met + change * z) * (met' + change' * z'), and z * z is z.
        change = model.met(suvrs) - self._met
        single = np.bincount(model.conditions[0].ravel(), (change * self._partners).ravel(), count)
        paired = np.bincount(self._pairs, model.values * change[0] * change[1], count * count)
        linear = single + (suvrs - self._background) * model.slopes
        quadratic = paired.reshape(count, count) + np.diag(linear)
        # The second half of the coalitions are the complements of the first.
        half, whole = present[: len(present) // 2], quadratic.sum()
        shift = np.einsum("ij,ij->i", half @ quadratic, half)
        complements = shift + whole - half @ (quadratic + quadratic.T).sum(axis=0)
        gains = expit(self._base + np.r_[shift, complements]) - expit(self._base)
        total = expit(self._base + whole) - expit(self._base)
        values = self._solution @ (gains - total * present[:, -1])
        return np.append(values, total - values.sum())


def _design(regions: int, budget: int) -> tuple[np.ndarray, np.ndarray]:
    """Coalitions, each with its complement, and their weights under the Shapley kernel.

    Each size gets its share of the budget, and is enumerated where that share covers it.
    """
    rng = np.random.RandomState(0)  # unlike a Generator's, its stream is fixed for all versions
    sizes = np.arange(1, regions // 2 + 1)
    masses = 1 / (sizes * (regions - sizes)) / np.where(2 * sizes == regions, 2, 1)
    left, blocks, weights = budget // 2, [], []
    for index, size in enumerate(sizes.tolist()):
        share = max(1, round(left * masses[index] / masses[index:].sum()))
        if 2**regions <= budget or comb(regions, size) <= share:
            members = np.array(list(combinations(range(regions), size)))
        else:
            members = rng.random_sample((share, regions)).argsort(axis=1)[:, :size]
        blocks.append(np.zeros((len(members), regions)))
        np.put_along_axis(blocks[-1], members, 1, axis=1)
        weights += [masses[index] / len(members)] * len(members)
        left -= len(members)
    half = np.vstack(blocks)
    return np.vstack([half, 1 - half]), np.tile(weights, 2)


class Theta(NamedTuple):
    theta: np.ndarray
    theta_abs: np.ndarray
    contributions: np.ndarray
    """Of each region. A scan's add up to its `theta`."""


def theta(shapley: np.ndarray, suvrs: np.ndarray) -> Theta:
    """Equation 1 of Gebre et al., and their code's variant. Arrays are (scans, regions)."""
    low, high = np.percentile(shapley, [1, 99], axis=1, keepdims=True)
    weighted = np.where((low < shapley) & (shapley < high), shapley * suvrs, 0)
    first, second = (np.array([fsum(row) for row in part]) for part in (shapley, weighted))
    return Theta(first + second, abs(first) + abs(second), shapley + weighted)
