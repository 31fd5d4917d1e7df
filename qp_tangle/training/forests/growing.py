"""One balanced random forest of Pansuwan et al.: scaling, feature elimination and thresholds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from imblearn.ensemble import BalancedRandomForestClassifier
from sklearn import model_selection
from sklearn.feature_selection import RFE
from sklearn.metrics import average_precision_score, precision_recall_curve
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from qp_tangle.evaluation.scores import f1
from qp_tangle.methods.classifier import DECIMALS
from qp_tangle.models.brain_regions import CORTEX, DENTATE, PUTAMEN, STN_GP
from qp_tangle.parallel import core_count
from qp_tangle.training.options import ClassifierSettings

SCREENING = "Screening"
_SPACE: dict[str, list[Any]] = {
    "features": [28, 30, *range(34, 55, 2)],
    "sampling_strategy": ["auto", "all", "not majority", "majority"],
    "n_estimators": list(range(100, 1001, 100)),
    "min_samples_split": [2, 5, 10],
    "min_samples_leaf": [1, 2, 4],
    "max_features": [0.2, 0.4, 0.6, 0.8, 1],  # as the paper ran it, 1 is one feature and not all
    "max_depth": [5, 10, 15, 20, None],
    "max_samples": [0.25, 0.5, 0.75, None],
}
_TABLE_3 = {
    SCREENING: (46, "auto", 600, 2, 2, 1, None, None),
    CORTEX: (40, "not majority", 800, 2, 1, 0.2, 10, 0.75),
    PUTAMEN: (34, "not majority", 500, 2, 2, 0.6, 15, 0.75),
    STN_GP: (34, "not majority", 500, 2, 2, 0.6, 15, 0.75),
    DENTATE: (34, "not majority", 100, 2, 1, 0.2, None, None),
}
_HELPER_TREES, _ELIMINATED_PER_ROUND = 60, 5
"""The forests that rank features, and that give thresholds, can be small."""
_WORTH_DEPARTING = 0.05
_INNER_FOLDS, _LEAST_CASES = 3, 3


@dataclass(frozen=True)
class Sample:
    """Features, classes numbered from 0, and, for folds by case, the case of each object."""

    table: np.ndarray
    truth: np.ndarray
    cases: np.ndarray | None
    classes: int

    def __getitem__(self, rows: np.ndarray) -> "Sample":
        cases = None if self.cases is None else self.cases[rows]
        return Sample(self.table[rows], self.truth[rows], cases, self.classes)

    @property
    def by_case(self) -> bool:
        """Every class must be left in training, whichever case is held out."""
        return self.cases is not None and all(
            len(set(self.cases[self.truth == number])) >= _LEAST_CASES for number in set(self.truth)
        )

    def folds(self, count: int, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Rows to train and to test on."""
        if self.cases is not None and self.by_case:
            count = min(count, len(set(self.cases)))
            by_case = model_selection.StratifiedGroupKFold(count, shuffle=True, random_state=seed)
            return list(by_case.split(self.table, self.truth, self.cases))
        count = min(count, np.unique(self.truth, return_counts=True)[1].min())
        plain = model_selection.StratifiedKFold(max(2, count), shuffle=True, random_state=seed)
        return list(plain.split(self.table, self.truth))


@dataclass(frozen=True)
class Grown:
    pipeline: Pipeline
    parameters: dict[str, Any]
    thresholds: tuple[float, ...]


def grow(sample: Sample, name: str, settings: ClassifierSettings) -> Grown:
    """Fit everything on `sample` alone. A region that the paper lacks starts as its cortex."""
    seed, search = settings.seed, settings.search
    fixed = {"n_estimators": settings.trees, "max_features": settings.feature_share}
    candidates = [dict(zip(_SPACE, _TABLE_3.get(name, _TABLE_3[CORTEX]), strict=True))]
    candidates += (
        model_selection.ParameterSampler(_SPACE, search, random_state=seed) if search else []
    )
    candidates = [c | {key: value for key, value in fixed.items() if value} for c in candidates]
    folds = sample.folds(_INNER_FOLDS, seed)

    def merit(parameters: dict[str, Any]) -> float:
        return mean_pr_auc(sample.truth, _out_of_fold(_pipeline(parameters, seed), sample, folds))

    parameters = max(candidates, key=merit) if search else candidates[0]
    pipeline = _pipeline(parameters, seed).fit(sample.table, sample.truth)
    if name == SCREENING:
        return Grown(pipeline, parameters, ())
    selected = Sample(pipeline[:-1].transform(sample.table), sample.truth, None, sample.classes)
    scores = _out_of_fold(_forest(parameters, seed, 2 * _HELPER_TREES), selected, folds)
    cuts = (
        _best_cut(sample.truth == number, scores[:, number]) for number in range(sample.classes)
    )
    return Grown(pipeline, parameters, _reconciled(np.array(list(cuts)), sample.truth, scores))


def probabilities(fitted: Any, sample: Sample) -> np.ndarray:
    result = np.zeros((len(sample.table), sample.classes))
    result[:, fitted.classes_] = fitted.predict_proba(sample.table)
    return result


def mean_pr_auc(truth: np.ndarray, scores: np.ndarray) -> float:
    return float(np.mean([average_precision_score(truth == n, scores[:, n]) for n in set(truth)]))


def _forest(parameters: dict[str, Any], seed: int, most_trees: float = np.inf) -> Any:
    own = {key: value for key, value in parameters.items() if key != "features"}
    own["n_estimators"] = min(own["n_estimators"], most_trees)
    return BalancedRandomForestClassifier(
        **own,
        # The defaults of imbalanced-learn 0.8, which the paper used.
        replacement=False,
        bootstrap=True,
        class_weight="balanced",
        random_state=seed,
        n_jobs=core_count(),
    )


def _pipeline(parameters: dict[str, Any], seed: int) -> Pipeline:
    ranker = _forest(parameters, seed, _HELPER_TREES)
    selection = RFE(ranker, n_features_to_select=parameters["features"], step=_ELIMINATED_PER_ROUND)
    return make_pipeline(StandardScaler(), selection, _forest(parameters, seed))


def _out_of_fold(model: Any, sample: Sample, folds: list) -> np.ndarray:
    scores = np.zeros((len(sample.table), sample.classes))
    for train, test in folds:
        model.fit(sample.table[train], sample.truth[train])
        scores[test] = probabilities(model, sample[test])
    return scores


def _best_cut(is_class: np.ndarray, scores: np.ndarray) -> float:
    """The threshold of the highest F1, halfway to the next lower score."""
    if not is_class.any():
        return 1.0
    precision, recall, cuts = precision_recall_curve(is_class, scores)
    best = np.argmax((precision * recall / np.maximum(precision + recall, 1e-12))[:-1])
    return round(float(cuts[max(best - 1, 0) : best + 1].mean()), DECIMALS - 1)


def _reconciled(cuts: np.ndarray, truth: np.ndarray, scores: np.ndarray) -> tuple[float, ...]:
    """The same thresholds, unless choosing them together gives a much higher macro F1.

    A class that is nearly everything has its best F1 at a threshold near zero. Every object of the
    other classes would pass that too, and be ambiguous.
    """
    is_class = truth[:, None] == np.arange(len(cuts))

    def macro_f1(thresholds: np.ndarray) -> float:
        passes = scores >= thresholds
        called = passes & (passes.sum(axis=1, keepdims=True) == 1)
        true = (called & is_class).sum(axis=0)
        return float(np.nanmean(f1(true, called.sum(axis=0) - true, is_class.sum(axis=0) - true)))

    best = cuts
    for moved in np.tile(np.eye(len(cuts), dtype=bool), (2, 1)):
        trials = [np.where(moved, cut, best) for cut in np.arange(1, 100) / 100]
        best = max([best, *trials], key=macro_f1)
    return tuple((best if macro_f1(best) > macro_f1(cuts) + _WORTH_DEPARTING else cuts).tolist())
