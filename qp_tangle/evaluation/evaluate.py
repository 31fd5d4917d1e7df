"""The `evaluate` job: scores per region, per slide and overall, as tables and a page."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from qp_tangle import __version__
from qp_tangle.burden.grades import is_tangle, nftdetector_score
from qp_tangle.errors import InputError
from qp_tangle.evaluation.compare import Comparison, compare
from qp_tangle.evaluation.matching import ANY_OVERLAP
from qp_tangle.evaluation.precision import Ranking
from qp_tangle.evaluation.report import write_evaluation_report
from qp_tangle.evaluation.scores import intervals, total
from qp_tangle.files import write_json
from qp_tangle.labels.dataset import Dataset, LabelledSlide
from qp_tangle.models.card import Card
from qp_tangle.models.catalogue import Model
from qp_tangle.models.classes import find_class
from qp_tangle.progress import Progress, silent, tracked
from qp_tangle.slides.discovery import fingerprint
from qp_tangle.slides.stains import Stains
from qp_tangle.tables import write_table

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1


def evaluate(
    dataset: Dataset,
    model: Model,
    out: Path,
    threshold: float | None = None,
    least_iou: float = ANY_OVERLAP,
    stains: Stains | None = None,
    progress: Progress = silent,
    region: str | None = None,
) -> dict[str, Any]:
    """Write scores.json, regions.csv, slides.csv and report.html, and return the first."""
    slides = with_model_classes(dataset, model.card)
    comparisons = [
        row
        for slide in tracked(slides, len(slides), "Evaluating", progress)
        for row in compare(slide, model, threshold, least_iou, stains, region)
    ]
    seen = [s.path.name for s in slides if fingerprint(s.path) in model.card.seen_images]
    warnings = [
        f"{len(seen)} of the {len(slides)} images, such as {name}, were used to train or tune this "
        "model. Scores on them are too high."
        for name in seen[:1]
    ]
    by_region = [{"region": row.region} | _row([row], model.card) for row in comparisons]
    by_slide = [
        _row(rows, model.card)
        for rows in _grouped(comparisons, lambda row: (row.slide.path, row.label))
    ]
    record = {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "model": model.card.name,
        "model_sha256": model.sha256,
        "device": model.device,
        "threshold": threshold,
        "least_iou": least_iou,
        "warnings": warnings,
        "classes": {
            rows[0].label: _overall(rows) for rows in _grouped(comparisons, lambda row: row.label)
        },
    }
    write_json(out / "scores.json", record)
    write_table(
        out / "regions.csv", ["slide", *(key for key in by_region[0] if key != "slide")], by_region
    )
    write_table(out / "slides.csv", list(by_slide[0]), by_slide)
    write_evaluation_report(out / "report.html", model.card, record, by_slide, comparisons)
    for warning in warnings:
        logger.warning("%s", warning)
    return record


def model_classes(dataset: Dataset, card: Card) -> dict[str, str]:
    """The model's name for each class of label that it finds. One on each side is the same."""
    if len(dataset.classes) == len(card.classes) == 1:
        return {dataset.classes[0]: card.classes[0]}
    names = {label: find_class(label, card.classes) for label in dataset.classes}
    return {label: name for label, name in names.items() if name}


def with_model_classes(dataset: Dataset, card: Card) -> list[LabelledSlide]:
    """The slides, labelled in the model's words."""
    if not (names := model_classes(dataset, card)):
        raise InputError(
            f"{card.name} finds {', '.join(card.classes)}, and the labels have "
            f"{', '.join(dataset.classes)}. Choose one with --classes."
        )
    if unknown := ", ".join(label for label in dataset.classes if label not in names):
        logger.warning("%s does not find %s: those count as background.", card.name, unknown)
    return [
        replace(
            slide,
            targets=[replace(t, label=names[t.label]) for t in slide.targets if t.label in names],
        )
        for slide in dataset.slides
    ]


def _grouped(
    rows: Sequence[Comparison], key: Callable[[Comparison], object]
) -> list[list[Comparison]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return list(groups.values())


def _row(rows: list[Comparison], card: Card) -> dict[str, Any]:
    tally, area = total([row.tally for row in rows]), sum(row.area_mm2 for row in rows)
    true, false, missed = tally.objects.tolist()
    labelled, found = (true + missed) / area, (true + false) / area
    median = card.median_tissue_area_mm2 if is_tangle(rows[0].label) else None
    return {
        "slide": rows[0].slide.path.name,
        "case": rows[0].slide.case.name,
        "class": rows[0].label,
        "area_mm2": area,
        "stained_percent": sum(row.stained_percent * row.area_mm2 for row in rows) / area,
        "true": true,
        "false": false,
        "missed": missed,
        "annotator_per_mm2": labelled,
        "model_per_mm2": found,
        "annotator_score": nftdetector_score(labelled, median),
        "model_score": nftdetector_score(found, median),
        **tally.scores(),
    }


def _overall(rows: list[Comparison]) -> dict[str, Any]:
    cases = [
        total([row.tally for row in case])
        for case in _grouped(rows, lambda row: row.slide.case.name)
    ]
    bounds, of_regions = intervals(cases), [row.tally.scores() for row in rows]
    scores = {}
    for name, value in total(cases).scores().items():
        defined = [region[name] for region in of_regions if np.isfinite(region[name])]
        mean = float(np.mean(defined)) if defined else None
        scores[name] = {"pooled": value, "interval": bounds.get(name), "mean_of_regions": mean}
    true, false, missed = total(cases).objects.tolist()
    counts = {"true": true, "false": false, "missed": missed}
    precision = {"average_precision": Ranking.pooled([row.ranking for row in rows]).over_ious()}
    return {"cases": len(cases), "regions": len(rows), **counts, "scores": scores, **precision}
