"""Scores of objects' predicted classes, against their true ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from qp_tangle.evaluation.agreement import cohen_kappa
from qp_tangle.evaluation.scores import f1
from qp_tangle.models.classes import AMBIGUOUS


@dataclass(frozen=True)
class Confusion:
    classes: tuple[str, ...]
    counts: np.ndarray
    """A row for each true class. A column for each predicted one, and last for the ambiguous."""

    @classmethod
    def of(cls, truth: np.ndarray, predicted: np.ndarray, classes: Sequence[str]) -> Self:
        """From each object's true and predicted class. The latter may be `AMBIGUOUS`."""
        counts = [
            [np.sum((truth == a) & (predicted == b)) for b in (*classes, AMBIGUOUS)]
            for a in classes
        ]
        return cls(tuple(classes), np.array(counts))

    def by_class(self) -> dict[str, dict[str, float]]:
        """An ambiguous object counts as missed."""
        true, labelled = self.counts.diagonal(), self.counts.sum(axis=1)
        predicted = self.counts.sum(axis=0)[:-1]
        with np.errstate(invalid="ignore"):
            scores = np.c_[
                true / predicted, true / labelled, f1(true, predicted - true, labelled - true)
            ]
        return {
            label: dict(zip(("precision", "recall", "f1"), row, strict=True))
            for label, row in zip(self.classes, scores.tolist(), strict=True)
        }

    def scores(self) -> dict[str, float]:
        """Pansuwan et al. leave ambiguous objects out of their F1, so that is given too."""
        unambiguous = self.counts.copy()
        unambiguous[:, -1] = 0
        return {
            "macro_f1": self._macro_f1(self.counts),
            "macro_f1_without_ambiguous": self._macro_f1(unambiguous),
            "kappa": cohen_kappa(np.pad(self.counts, [(0, 1), (0, 0)])),
            "ambiguous_share": float(self.counts[:, -1].sum() / self.counts.sum()),
        }

    def _macro_f1(self, counts: np.ndarray) -> float:
        """The mean over the classes of which any object is labelled."""
        by_class = Confusion(self.classes, counts).by_class()
        f1_scores = np.nan_to_num([scores["f1"] for scores in by_class.values()])
        return float(f1_scores[self.counts.any(axis=1)].mean())
