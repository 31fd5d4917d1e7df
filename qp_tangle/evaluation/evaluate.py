"""The `evaluate` job: scores per region, per slide and overall, as tables and a page."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from qp_tangle import __version__
from qp_tangle.burden.grades import is_tangle, nftdetector_score
from qp_tangle.evaluation.classes import load_with_labels, with_model_classes
from qp_tangle.evaluation.compare import Comparison, compare
from qp_tangle.evaluation.matching import ANY_OVERLAP
from qp_tangle.evaluation.precision import Ranking
from qp_tangle.evaluation.report import write_evaluation_report
from qp_tangle.evaluation.scores import intervals, total
from qp_tangle.files import Paths
from qp_tangle.labels.dataset import LabelledSlide
from qp_tangle.methods.catalogue import Model
from qp_tangle.models.card import Card
from qp_tangle.progress import Progress, silent, tracked
from qp_tangle.reports.folder import ReportFolder
from qp_tangle.settings import LabelSettings, RunSettings
from qp_tangle.slides.discovery import fingerprint
from qp_tangle.tables import write_table

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1


def evaluate(
    slides: Paths,
    labels: str | Path,
    model: str | Path | Model,
    out: str | Path,
    *,
    iou: float = ANY_OVERLAP,
    reading: LabelSettings | None = None,
    running: RunSettings | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Score a model against labels, in the regions that they mark as searched.

    Writes scores.json, slides.csv, regions.csv and report.html into `out`, and returns the first:
    `record["classes"]["NFT"]["scores"]["object_f1"]["pooled"]` is one score.

    Parameters
    ----------
    slides
        Slides, folders of them, or QuPath projects.
    labels
        An annotation file, a folder with one for each slide, or a QuPath project.
    model
        The name of a bundled model, an ONNX file, or a loaded model.
    out
        The folder for the tables and the report.
    iou
        The intersection over union from which two boxes are the same object.
    reading
        How to read the labels: their classes, the case sheet and the pixel size.
    running
        How to run the model: its threshold, device and brain region.
    progress
        Called with a stage's name and the fraction of it that is done.
    """
    running = running or RunSettings()
    inputs = [Path(labels), reading.cases if reading else None]
    folder = ReportFolder(Path(out), "scores.json", "evaluate", inputs)
    folder.check_free(["slides.csv", "regions.csv", "report.html"])
    model, dataset = load_with_labels(model, running, slides, labels, reading, progress)
    card, labelled = model.card, with_model_classes(dataset, model.card)
    rows = [
        row
        for slide in tracked(labelled, len(labelled), "Evaluating", progress)
        for row in compare(slide, model, running.threshold, iou, running.region)
    ]
    record = {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "model": card.name,
        "model_sha256": model.sha256,
        "device": model.device,
        "threshold": running.threshold,
        "least_iou": iou,
        "warnings": _warn_of_training_images(labelled, card),
        "classes": {own[0].label: _overall(own) for own in _grouped(rows, lambda r: r.label)},
    }
    by_region = [{"slide": "", "region": row.region} | _row([row], card) for row in rows]
    by_slide = [_row(own, card) for own in _grouped(rows, lambda r: (r.slide.path, r.label))]
    with folder.replacing(record) as draft:
        write_table(draft / "regions.csv", list(by_region[0]), by_region)
        write_table(draft / "slides.csv", list(by_slide[0]), by_slide)
        write_evaluation_report(draft / "report.html", card, record, by_slide, rows)
    return record


def _warn_of_training_images(slides: Sequence[LabelledSlide], card: Card) -> list[str]:
    if not (seen := [s.path.name for s in slides if fingerprint(s.path) in card.seen_images]):
        return []
    warning = (
        f"{len(seen)} of the {len(slides)} images, such as {seen[0]}, were used to train or tune "
        "this model. Scores on them are too high."
    )
    logger.warning("%s", warning)
    return [warning]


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
    labelled_per_mm2, predicted_per_mm2 = (true + missed) / area, (true + false) / area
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
        "annotator_per_mm2": labelled_per_mm2,
        "model_per_mm2": predicted_per_mm2,
        "annotator_score": nftdetector_score(labelled_per_mm2, median),
        "model_score": nftdetector_score(predicted_per_mm2, median),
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
    ranking = Ranking.pooled([row.ranking for row in rows])
    return {
        "cases": len(cases),
        "regions": len(rows),
        "true": true,
        "false": false,
        "missed": missed,
        "scores": scores,
        "average_precision": ranking.average_precision_by_iou(),
    }
