"""From labelled slides to a tested detector, by held-out cases or by cross-validation."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from qp_tangle.evaluation.compare import Comparison, compare_boxes
from qp_tangle.evaluation.precision import MIN_CONFIDENCE, Ranking
from qp_tangle.evaluation.predictions import Predictions, run_model
from qp_tangle.evaluation.scores import total
from qp_tangle.labels.dataset import Dataset, LabelledSlide
from qp_tangle.methods.catalogue import Model, load_model
from qp_tangle.models.card import Trial
from qp_tangle.progress import Progress, prefixed, silent, tracked
from qp_tangle.training import cards
from qp_tangle.training.cards import Trained
from qp_tangle.training.model_file import rewrite_card
from qp_tangle.training.networks.devices import join_workers
from qp_tangle.training.networks.rounds import CONFIDENT, DetectorTrainer
from qp_tangle.training.options import DetectorSettings
from qp_tangle.training.tiles.splits import Split, deal_folds, refuse_test_cases, split_by_case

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
        refuse_test_cases(dataset.slides)
        folds = deal_folds({s.case.name for s in dataset.slides}, settings.folds, settings.seed)
    split = Split(dataset.slides, [], []) if folds else split_by_case(dataset.slides, settings.seed)
    with join_workers(settings.device) as worker:
        trainer = DetectorTrainer(dataset.classes, settings, work, worker)
        cards.check_resolutions(dataset.slides, trainer.recipe.mpp)
        scored = cross_validate(trainer, dataset.slides, folds, progress) if folds else {}
        fitted = trainer.learn(split.train, progress)
    if not worker.leads:
        return None
    model = load_model(fitted.path, settings.device)
    if folds:
        tested = [row for rows in scored.values() for row in rows]
        thresholds = _choose_thresholds(dataset.classes, tested)
    else:
        validated = _compared(_run(model, split.validation, progress), {})
        thresholds = _choose_thresholds(dataset.classes, validated)
        model = _finished(model, thresholds, trainer.merged)
        tested = _compared(_run(model, split.test, progress), thresholds)
    how = f"in {len(scored)}-fold cross-validation by case" if folds else "on held-out cases"
    card = _finished(model, thresholds, trainer.merged).card.model_copy(
        update=cards.origin(split, settings, trainer.parent)
        | {"name": out.stem, "tested_on": trials(tested, how)}
    )
    rewrite_card(fitted.path, card, out)
    return Trained(card, trainer.recipe, split, fitted.history)


def cross_validate(
    trainer: DetectorTrainer,
    slides: Sequence[LabelledSlide],
    folds: Mapping[str, str],
    progress: Progress = silent,
) -> Scored:
    """Each fold is scored by a model that never saw it, at the thresholds of the other folds."""
    runs, device = {}, trainer.settings.device
    for fold in sorted(set(folds.values())):
        held_out = [slide for slide in slides if folds[slide.case.name] == fold]
        rest = [slide for slide in slides if folds[slide.case.name] != fold]
        path = trainer.learn(rest, prefixed(progress, f"Fold {fold}")).path
        runs[fold] = path, held_out, _run(load_model(path, device), held_out, progress)
    first = {fold: _compared(predictions, {}) for fold, (*_, predictions) in runs.items()}
    scored = {}
    for fold, (path, held_out, predictions) in runs.items():
        others = [row for other, rows in first.items() if other != fold for row in rows]
        thresholds = _choose_thresholds(trainer.classes, others)
        if trainer.merged:  # which boxes are joined depends on the thresholds
            model = _finished(load_model(path, device), thresholds, trainer.merged)
            predictions = _run(model, held_out, progress)
        scored[fold] = _compared(predictions, thresholds)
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


def _finished(model: Model, thresholds: Mapping[str, float], merged: tuple[str, ...]) -> Model:
    changes = {"thresholds": tuple(thresholds.values()), "merged_classes": merged}
    return replace(model, card=model.card.model_copy(update=changes))


def _run(model: Model, slides: Sequence[LabelledSlide], progress: Progress) -> list[Predictions]:
    each = tracked(slides, len(slides), "Testing", progress)
    return [
        predictions for slide in each for predictions in run_model(slide, model, MIN_CONFIDENCE)
    ]


def _compared(found: Sequence[Predictions], thresholds: Mapping[str, float]) -> list[Comparison]:
    return [
        row
        for predictions in found
        for row in compare_boxes(
            predictions, thresholds.get(predictions.label, CONFIDENT), COUNTING_IOU
        )
    ]


def _choose_thresholds(classes: Sequence[str], rows: Sequence[Comparison]) -> dict[str, float]:
    """The middle of the cuts whose F1 is near the best, which varies less than the best cut."""
    thresholds = {}
    for label in classes:
        curve = Ranking.pooled([r.ranking for r in rows if r.label == label]).curve(COUNTING_IOU)
        f1 = np.r_[0, curve.f1][np.searchsorted(-curve.confidence, -_CUTS, "right")]
        best = np.median(_CUTS[f1 >= 0.95 * f1.max()]) if f1.any() else CONFIDENT
        thresholds[label] = round(float(best), 2)
    return thresholds
