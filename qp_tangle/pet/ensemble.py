"""Fitting the ensemble: three learners, each bagged over repeated folds, under a logistic stack."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from qp_tangle.pet.model import ALWAYS, Condition, Leaf, ThetaModel, fingerprint
from qp_tangle.progress import Progress, silent, tracked

FOLDS, REPEATS = 5, 2
LEARNERS = ("boosted trees", "boosted random trees", "logistic regression")
_TREES = 150
_BOOSTING = {
    "objective": "binary",
    "max_depth": 2,  # what makes the Shapley values cheap
    "num_leaves": 4,
    "learning_rate": 0.08,
    "feature_fraction": 0.4,
    "lambda_l2": 1.0,
    "min_data_in_leaf": 5,
    "max_bin": 63,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}

Bag = tuple[lightgbm.Booster, lightgbm.Booster, Pipeline]


def folds(reads: np.ndarray, people: np.ndarray, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Rows to fit and rows to hold out, with each person on one side, and the reads balanced."""
    splitter = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=seed)
    return list(splitter.split(reads, reads, people))


@dataclass(frozen=True)
class Ensemble:
    """The libraries' own fitted objects."""

    bags: list[Bag]
    stack: LogisticRegression
    suvrs: np.ndarray

    def probabilities(self, suvrs: np.ndarray) -> np.ndarray:
        log_odds = np.mean([_log_odds(bag, suvrs) for bag in self.bags], axis=0)
        return self.stack.predict_proba(log_odds)[:, 1]

    def to_model(self, regions: Sequence[str]) -> ThetaModel:
        *tree_weights, linear_weight = self.stack.coef_[0] / len(self.bags)
        intercept, slopes = self.stack.intercept_[0], np.zeros(len(regions))
        leaves: list[Leaf] = []
        for *boosters, (scaler, linear) in self.bags:
            slope = linear.coef_[0] / scaler.scale_
            slopes += linear_weight * slope
            intercept += linear_weight * (linear.intercept_[0] - slope @ scaler.mean_)
            for booster, weight in zip(boosters, tree_weights, strict=True):
                for tree in booster.dump_model()["tree_info"]:
                    leaves += _leaves(tree["tree_structure"], [], weight)
        return ThetaModel(
            regions=list(regions),
            background=np.median(self.suvrs, axis=0).tolist(),
            intercept=intercept,
            slopes=slopes.tolist(),
            leaves=leaves,
            trained_on=sorted(map(fingerprint, self.suvrs)),
        )


def fit_ensemble(
    suvrs: np.ndarray,
    reads: np.ndarray,
    people: np.ndarray,
    seed: int = 0,
    progress: Progress = silent,
) -> Ensemble:
    """The stack learns from each bag's predictions for the people whom that bag did not see."""
    splits = [split for repeat in range(REPEATS) for split in folds(reads, people, seed + repeat)]
    bags, unseen = [], np.zeros((len(reads), len(LEARNERS)))
    for number, (rows, held_out) in enumerate(tracked(splits, len(splits), "Fitting", progress)):
        x, y, settings = suvrs[rows], reads[rows], _BOOSTING | {"seed": seed + number}
        greedy, randomised = (
            lightgbm.train(settings | {"extra_trees": extra}, lightgbm.Dataset(x, y), _TREES)
            for extra in (False, True)
        )
        linear = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=1000))
        bags.append((greedy, randomised, linear.fit(x, y)))
        unseen[held_out] += _log_odds(bags[-1], suvrs[held_out]) / REPEATS
    return Ensemble(bags, LogisticRegression(C=0.1).fit(unseen, reads), suvrs)


def _log_odds(bag: Bag, suvrs: np.ndarray) -> np.ndarray:
    *boosters, linear = bag
    trees = (booster.predict(suvrs, raw_score=True) for booster in boosters)
    return np.column_stack([*trees, linear.decision_function(suvrs)])


def _leaves(node: dict[str, Any], path: list[Condition], weight: float) -> Iterator[Leaf]:
    if "leaf_value" in node:
        first, second = [*path, ALWAYS, ALWAYS][:2]  # a leaf may lie above depth two
        yield first, second, weight * node["leaf_value"]
        return
    for child, above in (("left_child", False), ("right_child", True)):
        condition = node["split_feature"], node["threshold"], above
        yield from _leaves(node[child], [*path, condition], weight)
