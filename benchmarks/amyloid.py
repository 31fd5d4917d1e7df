"""Cross-validated average precision: python -m benchmarks.amyloid AMYLOID_DATA WORK [NAME...]

It compares the default detector with a plain baseline, and with each optional step of Wong et al.
The design was chosen on folds 0 and 1, so folds 2 and 3 are also given by themselves.
"""

import sys
from pathlib import Path

from benchmarks import amyloid_baseline as baseline
from qp_tangle.evaluation.precision import Ranking
from qp_tangle.labels.dataset import Dataset
from qp_tangle.training.detector import DetectorTrainer
from qp_tangle.training.detector_trials import cross_validate
from qp_tangle.training.devices import join_workers
from recipes import amyloid as recipe

VARIANTS: dict[str, dict[str, object]] = {
    "default": {},
    "reinhard": {"reinhard": True},
    "merge": {"merge": ("Cored plaque", "CAA")},
    "second-round": {"second_round": True},
    "check": {"check": ("CAA",)},
}

Ranked = list[tuple[str, str, Ranking]]
"""Fold, class and ranking."""


def rank_baseline(dataset: Dataset, folds: dict[str, str], fold: str) -> Ranked:
    rest = [field for field in dataset.slides if folds[field.case.name] != fold]
    network = baseline.train(rest, dataset.classes)
    return [
        (fold, label, ranking)
        for field in dataset.slides
        if folds[field.case.name] == fold
        for label, ranking in baseline.rank(network, field, dataset.classes).items()
    ]


def rank_variant(dataset: Dataset, folds: dict[str, str], work: Path, name: str) -> Ranked:
    settings = recipe.SETTINGS.model_copy(update=VARIANTS[name])
    with join_workers(settings.device) as worker:
        trainer = DetectorTrainer(dataset.classes, settings, work, worker)
        scored = cross_validate(trainer, dataset.slides, folds)
    return [(fold, row.label, row.ranking) for fold, rows in scored.items() for row in rows]


def describe(ranked: Ranked, folds: str) -> str:
    return ", ".join(
        f"{label} at IoU {iou}: "
        + format(
            Ranking.pooled(
                [ranking for fold, of, ranking in ranked if fold in folds and of == label]
            ).average_precision(iou),
            ".3f",
        )
        for label, iou in (("Cored plaque", 0.5), ("CAA", 0.1), ("CAA", 0.5))
    )


def main(amyloid: Path, work: Path, names: list[str]) -> None:
    dataset, folds = recipe.load(amyloid), recipe.groups(amyloid, "fold")
    for name in names or ["baseline", *VARIANTS]:
        if name == "baseline":
            ranked = [row for fold in "0123" for row in rank_baseline(dataset, folds, fold)]
        else:
            ranked = rank_variant(dataset, folds, work, name)
        for chosen in ("0123", "23"):
            print(f"{name}, folds {chosen}: {describe(ranked, chosen)}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
