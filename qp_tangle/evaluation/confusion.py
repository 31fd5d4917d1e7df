"""Scores of classes that were given to objects, against their true ones."""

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
    """A row for each true class. A column for each given one, and last for the ambiguous."""

    @classmethod
    def of(cls, truth: np.ndarray, called: np.ndarray, classes: Sequence[str]) -> Self:
        counts = [
            [np.sum((truth == a) & (called == b)) for b in (*classes, AMBIGUOUS)] for a in classes
        ]
        return cls(tuple(classes), np.array(counts))

    def by_class(self) -> dict[str, dict[str, float]]:
        """An ambiguous object counts as missed."""
        true, labelled = self.counts.diagonal(), self.counts.sum(axis=1)
        called = self.counts.sum(axis=0)[:-1]
        with np.errstate(invalid="ignore"):
            scores = np.c_[true / called, true / labelled, f1(true, called - true, labelled - true)]
        return {
            label: dict(zip(("precision", "recall", "f1"), row, strict=True))
            for label, row in zip(self.classes, scores.tolist(), strict=True)
        }

    def scores(self) -> dict[str, float]:
        """Pansuwan et al. leave ambiguous objects out of their F1, so that is given too."""
        clear = type(self)(self.classes, self.counts * np.r_[[1] * len(self.classes), 0])
        f1s = [[scores["f1"] for scores in c.by_class().values()] for c in (self, clear)]
        strict, lenient = np.nan_to_num(f1s)[:, self.counts.any(axis=1)]
        return {
            "macro_f1": float(np.mean(strict)),
            "macro_f1_without_ambiguous": float(np.mean(lenient)),
            "kappa": cohen_kappa(np.pad(self.counts, [(0, 1), (0, 0)])),
            "ambiguous_share": float(self.counts[:, -1].sum() / self.counts.sum()),
        }
