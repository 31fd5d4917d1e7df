"""From labelled slides to a tested detector, by held-out cases or by cross-validation."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from qp_tangle.evaluation.compare import Comparison, compare
from qp_tangle.evaluation.precision import Ranking
from qp_tangle.evaluation.scores import total
from qp_tangle.labels.dataset import Dataset, LabelledSlide
from qp_tangle.models.card import Trial
from qp_tangle.models.catalogue import load_model
from qp_tangle.progress import Progress, prefixed, silent, tracked
from qp_tangle.training import cards
from qp_tangle.training.cards import Trained
from qp_tangle.training.detector import DetectorTrainer, Fitted
from qp_tangle.training.devices import join_workers
from qp_tangle.training.model_file import rewrite_card
from qp_tangle.training.recipes import DetectorSettings
from qp_tangle.training.splits import Split, deal_folds, split_by_case

COUNTING_IOU = 0.1
"""Thresholds are chosen for counting, for which a box need not fit closely."""
_CUTS = np.arange(0.1, 0.8, 0.01)

Scored = dict[str, list[Comparison]]
"""By the fold that was held out."""


def train_detector(
    dataset: Dataset,
    out: Path,
    settings: DetectorSettings,
    progress: Progress = silent,
    folds: Mapping[str, str] | None = None,
) -> Trained | None:
    """Train a detector and write it to `out`. The same call resumes a run that was interrupted.

    `folds` gives each case's fold. Under torchrun, all processes but the first return None.
    """
    work = settings.work_folder(out)
    if settings.folds and not folds:
        folds = deal_folds({s.case.name for s in dataset.slides}, settings.folds, settings.seed)
    split = Split(dataset.slides, [], []) if folds else split_by_case(dataset.slides, settings.seed)
    with join_workers(settings.device) as worker:
        trainer = DetectorTrainer(dataset.classes, settings, work, worker)
        cards.check_resolutions(dataset.slides, trainer.recipe.mpp)
        scored = cross_validate(trainer, dataset.slides, folds, progress) if folds else {}
        fitted = trainer.learn(split.train, progress)
    if not worker.leads:
        return None
    tested = [row for rows in scored.values() for row in rows]
    thresholds = _choose_thresholds(
        trainer, tested or _score(trainer, fitted, split.validation, None, progress)
    )
    tested = tested or _score(trainer, fitted, split.test, thresholds, progress)
    how = f"in {len(scored)}-fold cross-validation by case" if folds else "on held-out cases"
    card = fitted.card.model_copy(
        update=cards.origin(split, trainer.recipe, settings, trainer.parent)
        | {"name": out.stem, "thresholds": thresholds, "merged_classes": trainer.merged}
        | {"tested_on": trials(tested, how)}
    )
    rewrite_card(fitted.path, card, out)
    if settings.work is None:
        shutil.rmtree(work / "patches")
    return Trained(card, trainer.recipe, split, fitted.history)


def cross_validate(
    trainer: DetectorTrainer,
    slides: Sequence[LabelledSlide],
    folds: Mapping[str, str],
    progress: Progress = silent,
) -> Scored:
    """Each fold is scored by a model that never saw it, at the thresholds of the other folds."""
    runs, first = {}, {}
    for fold in sorted(set(folds.values())):
        held_out = [slide for slide in slides if folds[slide.case.name] == fold]
        rest = [slide for slide in slides if folds[slide.case.name] != fold]
        runs[fold] = trainer.learn(rest, prefixed(progress, f"Fold {fold}")), held_out
        first[fold] = _score(trainer, *runs[fold], None, progress)
    scored = {}
    for fold, run in runs.items():
        others = [row for other, rows in first.items() if other != fold for row in rows]
        scored[fold] = _score(trainer, *run, _choose_thresholds(trainer, others), progress)
    return scored


def trials(rows: Sequence[Comparison], how: str) -> tuple[Trial, ...]:
    result = []
    for label in dict.fromkeys(row.label for row in rows):
        own = [row for row in rows if row.label == label]
        ranking = Ranking.pooled([row.ranking for row in own])
        scores = {f"ap_at_iou_{iou}": ranking.average_precision(iou) for iou in (0.1, 0.5)}
        slides = {id(r.slide): r.slide for r in own}.values()
        counted = [replace(s, targets=[t for t in s.targets if t.label == label]) for s in slides]
        data = f"{label}, {how}: {cards.describe(counted)}"
        result.append(Trial.of(data, scores | total([row.tally for row in own]).scores()))
    return tuple(result)


def _score(
    trainer: DetectorTrainer,
    fitted: Fitted,
    slides: Sequence[LabelledSlide],
    thresholds: tuple[float, ...] | None,
    progress: Progress,
) -> list[Comparison]:
    model = load_model(fitted.path, trainer.settings.device)
    if thresholds:
        changes = {"thresholds": thresholds, "merged_classes": trainer.merged}
        model = replace(model, card=model.card.model_copy(update=changes))
    return [
        row
        for slide in tracked(slides, len(slides), "Testing", progress)
        for row in compare(slide, model, least_iou=COUNTING_IOU)
    ]


def _choose_thresholds(trainer: DetectorTrainer, rows: Sequence[Comparison]) -> tuple[float, ...]:
    """The middle of the cuts whose F1 is near the best, which varies less than the best cut."""
    thresholds = []
    for label in trainer.classes:
        curve = Ranking.pooled([r.ranking for r in rows if r.label == label]).curve(COUNTING_IOU)
        f1 = np.r_[0, curve.f1][np.searchsorted(-curve.confidence, -_CUTS, "right")]
        thresholds.append(round(float(np.median(_CUTS[f1 >= 0.95 * f1.max()])), 2))
    return tuple(thresholds)
