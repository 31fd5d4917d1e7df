"""From classed objects to a tested classifier: a screening forest, and one per region group."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from qp_tangle.detection.features import FEATURES
from qp_tangle.errors import InputError, ModelError
from qp_tangle.evaluation.confusion import Confusion
from qp_tangle.files import staged
from qp_tangle.labels.examples import Examples
from qp_tangle.methods.catalogue import QUPATH_STAIN, Model, load_model
from qp_tangle.methods.classifier import ClassifierMethod, as_input, decide
from qp_tangle.models.card import Card, Forest, Trial
from qp_tangle.models.classes import AMBIGUOUS, NON_TAU
from qp_tangle.progress import Progress, silent, tracked
from qp_tangle.slides.stains import Stains
from qp_tangle.training.forests import growing
from qp_tangle.training.forests.export import forests_to_onnx
from qp_tangle.training.forests.growing import SCREENING, Grown, Sample
from qp_tangle.training.model_file import save
from qp_tangle.training.options import ClassifierSettings

logger = logging.getLogger(__name__)

_TAU = "Tau"
_LEAST_OBJECTS = 6
_FOLDS = {"slide": 5, "stratified": 10}
_COARSEST_MPP = 0.6
"""Texture is measured at 0.25 µm/px. Ordinary 20x scans pass."""


@dataclass(frozen=True)
class Tested:
    """A forest, and how forests grown in the same way did on the folds that they never saw."""

    name: str
    forest: Forest
    grown: Grown
    how: str
    confusion: Confusion
    pr_auc: float

    @property
    def importance(self) -> list[tuple[str, float]]:
        """The selected features, the most important first."""
        _, selection, trees = self.grown.pipeline
        names = np.array(FEATURES)[selection.support_].tolist()
        return sorted(zip(names, trees.feature_importances_, strict=True), key=lambda x: -x[1])


def train_classifier(
    examples: Examples,
    out: Path,
    settings: ClassifierSettings,
    progress: Progress = silent,
) -> tuple[Card, list[Tested]]:
    table = as_input(examples.features)
    is_tau, used = examples.labels != NON_TAU, ~examples.held_out
    groups = sorted(set(examples.groups[is_tau & used]))
    if len(groups) > 1 and not groups[0]:
        unplaced = np.count_nonzero(is_tau & (examples.groups == groups.pop(0)))
        logger.warning("%d objects lie in no named region, and only help to screen.", unplaced)
    jobs = [
        (group, used & is_tau & (examples.groups == group), examples.labels) for group in groups
    ]
    if not is_tau.all():
        jobs.insert(0, (SCREENING, used, np.where(is_tau, _TAU, NON_TAU)))
    classes = [_classes(name, labels[rows]) for name, rows, labels in jobs]
    if not any(own for (name, *_), own in zip(jobs, classes, strict=True) if name != SCREENING):
        raise InputError(f"Two classes of tau or more need {_LEAST_OBJECTS} objects each.")
    tested = []
    for (name, rows, labels), own in compress(zip(jobs, classes, strict=True), classes):
        rows = rows & np.isin(labels, own)
        truth = np.array([own.index(label) for label in labels[rows]])
        cases = examples.cases[rows] if settings.folds == "slide" else None
        tested.append(
            _test(name, own, Sample(table[rows], truth, cases, len(own)), settings, progress)
        )

    by_region = [item.forest for item in tested if item.name != SCREENING]
    types = tuple(sorted({label for forest in by_region for label in forest.classes}))
    card = Card(
        name=out.stem,
        kind="classifier",
        classes=types,
        thresholds=(examples.settings.threshold or QUPATH_STAIN.thresholds[0],) * len(types),
        min_area_um2=QUPATH_STAIN.min_area_um2,
        mpp=QUPATH_STAIN.mpp,
        coarsest_mpp=_COARSEST_MPP,
        stain=settings.stain,
        simulated=settings.simulated,
        trained_on=f"{_describe(examples, used)}. {settings.credit}".strip(),
        tested_on=tuple(
            Trial.of(
                f"{t.name or 'All regions'}, {t.how}", t.confusion.scores() | {"pr_auc": t.pr_auc}
            )
            for t in tested
        ),
        seen_images=examples.fingerprints,
        screening=next((item.forest for item in tested if item.name == SCREENING), None),
        forests=tuple(by_region),
        stain_vectors=Stains.of(examples.settings).vectors,
    )
    progress("Exporting", 0)
    graph = forests_to_onnx([item.grown.pipeline for item in tested])
    with staged(out) as draft:
        save(graph, card, draft)
        model = load_model(draft, "cpu")
        _check_export(model, tested, table)
        card = card.model_copy(update={"tested_on": _held_out(model, examples) + card.tested_on})
        save(graph, card, draft)
    return card, tested


def _classes(name: str, labels: np.ndarray) -> tuple[str, ...]:
    """Those with enough objects, or none if that leaves nothing to tell apart."""
    counts, where = Counter(labels.tolist()), f" in {name}" if name else ""
    for label, count in counts.items():
        if count < _LEAST_OBJECTS:
            logger.warning("%s has only %d objects%s, and is left out there.", label, count, where)
    kept = sorted(label for label, count in counts.items() if count >= _LEAST_OBJECTS)
    if len(kept) < 2:
        logger.warning("No forest is grown%s, for want of two classes.", where)
        return ()
    return (_TAU, NON_TAU) if name == SCREENING else tuple(kept)


def _test(
    name: str,
    classes: tuple[str, ...],
    sample: Sample,
    settings: ClassifierSettings,
    progress: Progress,
) -> Tested:
    def grow(part: Sample) -> tuple[Grown, Forest]:
        grown = growing.grow(part, name, settings)
        region = "" if name == SCREENING else name
        return grown, Forest(region=region, classes=classes, thresholds=grown.thresholds)

    folds = sample.folds(_FOLDS["slide" if sample.by_case else "stratified"], settings.seed)
    scores = np.zeros((len(sample.truth), len(classes)))
    called = np.empty(len(sample.truth), object)
    for train, test in tracked(folds, len(folds) + 1, f"Growing forests: {name}", progress):
        grown, forest = grow(sample[train])
        scores[test] = growing.probabilities(grown.pipeline, sample[test])
        called[test] = decide(forest, scores[test])[0]
    how = "by case" if sample.by_case else "that mixes each case's objects, which flatters"
    grown, forest = grow(sample)
    return Tested(
        name,
        forest,
        grown,
        how=f"in {len(folds)}-fold cross-validation {how}",
        confusion=Confusion.of(np.array(classes)[sample.truth], called, classes),
        pr_auc=growing.mean_pr_auc(sample.truth, scores),
    )


def _check_export(model: Model, tested: Sequence[Tested], table: np.ndarray) -> None:
    assert model.session is not None
    rows = table[:: -(-len(table) // 5000)]
    for number, item in enumerate(tested):
        exported = model.session.call(**{f"{number}.features": rows})[number]
        if not np.abs(exported - item.grown.pipeline.predict_proba(rows)).max() < 1e-4:
            raise ModelError("The ONNX export differs from scikit-learn, and was not kept.")


def _held_out(model: Model, examples: Examples) -> tuple[Trial, ...]:
    rows = examples.held_out & np.isin(examples.groups, [f.region for f in model.card.forests])
    if not rows.any():
        return ()
    truth, data = examples.labels[rows], _describe(examples, rows)
    classifier = ClassifierMethod(model.card, model.session)
    called, _ = classifier.predict(examples.features[rows], examples.groups[rows].tolist())
    parts = {f"Held-out cases: {data}": np.ones(len(truth), bool)}
    if model.card.screening:
        parts["Of those, the tau that passed screening"] = (truth != NON_TAU) & (called != NON_TAU)
    trials = []
    for name, part in filter(lambda item: item[1].any(), parts.items()):
        classes = sorted({*truth[part], *called[part]} - {AMBIGUOUS})
        trials.append(Trial.of(name, Confusion.of(truth[part], called[part], classes).scores()))
    return tuple(trials)


def _describe(examples: Examples, rows: np.ndarray) -> str:
    counts, cases = Counter(examples.labels[rows].tolist()), len(set(examples.cases[rows]))
    listed = ", ".join(f"{count:,} {label}" for label, count in sorted(counts.items()))
    return f"{listed}, from {cases:,} case" + "s" * (cases != 1)
