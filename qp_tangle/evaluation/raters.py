"""The `raters` job: agreement, kappas and consensus, and a model among the experts."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from qp_tangle import __version__
from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.formats import write_annotations
from qp_tangle.errors import InputError
from qp_tangle.evaluation.agreement import Ratings, fleiss_interval, fleiss_kappa
from qp_tangle.evaluation.classes import model_classes, warn_of_training_images, with_model_classes
from qp_tangle.evaluation.compare import compare
from qp_tangle.evaluation.panel import (
    CONSENSUS,
    RatedSlide,
    rank_raters,
    read_panel,
    shared_fraction,
)
from qp_tangle.evaluation.precision import IOUS, Ranking
from qp_tangle.evaluation.rating_table import read_ratings
from qp_tangle.files import new_file
from qp_tangle.geometry import shapes
from qp_tangle.labels.dataset import Dataset, LabelledSlide
from qp_tangle.methods.catalogue import Model
from qp_tangle.progress import Progress, silent, tracked
from qp_tangle.reports.charts import Chart, chart
from qp_tangle.reports.folder import ReportFolder
from qp_tangle.reports.page import write_page
from qp_tangle.settings import LabelSettings
from qp_tangle.tables import write_table

FORMAT_VERSION = 1
_RECORD = "agreement.json"


def agreement_from_table(table: Path, out: Path, min_raters: int | None = None) -> dict[str, Any]:
    """Write agreement.json, pairs.csv, consensus.csv and report.html, and return the first.

    Parameters
    ----------
    table
        The class that each rater gave to each item.
    out
        The folder to write to.
    min_raters
        How many must agree for a consensus. Default: half of them, and at least two.
    """
    items = read_ratings(table)
    ratings = Ratings.of([item.ratings for item in items])
    record, votes = _agreement(ratings, min_raters), ratings.votes()
    seen, min_raters = votes.sum(axis=1), record["consensus_of"]
    for label, own in zip(ratings.classes, votes.T, strict=True):
        record["classes"][label] = {
            "consensus": int(np.count_nonzero(own >= min_raters)),
            "fleiss_kappa": fleiss_kappa(np.c_[own, seen - own]),
            "fleiss_kappa_interval": fleiss_interval(np.c_[own, seen - own]),
        }
    rows = []
    for item, own in zip(items, votes.tolist(), strict=True):
        ranked = sorted(zip(own, ratings.classes, strict=True), key=lambda pair: -pair[0])
        agreed = "; ".join(label for count, label in ranked if count >= min_raters)
        rows.append(item.identity | {"raters": len(item.ratings), "consensus": agreed})
    with ReportFolder(out, _RECORD, "raters", [table]).replacing(record) as draft:
        write_table(draft / "consensus.csv", list(rows[0]), rows)
        _write(draft, record, {})
    return record


def agreement_from_boxes(
    slides: Sequence[Path],
    labels: Sequence[Path],
    out: Path,
    *,
    min_raters: int | None = None,
    min_iou: float = 0.5,
    model: Model | None = None,
    reading: LabelSettings | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """As `agreement_from_table`, with the consensus as a folder of labels.

    Parameters
    ----------
    slides
        The slides on which the raters drew.
    labels
        Each rater's boxes, in a file or folder that is named after the rater.
    min_iou
        The intersection over union from which two boxes are the same object.
    model
        A model to score against each rater and against the consensus.
    reading
        How to read the labels.
    """
    report = ReportFolder(out, _RECORD, "raters", [*labels, reading.cases if reading else None])
    report.check_free(["pairs.csv", "report.html"])
    with new_file(out / "consensus") as folder:
        classes, rated = read_panel(slides, labels, reading, progress)
        ratings = Ratings.of([item for slide in rated for item in slide.ratings(min_iou)])
        record = _agreement(ratings, min_raters)
        record |= {"least_iou": min_iou, "model": model and model.card.name}
        agreed = [slide.consensus(classes, record["consensus_of"], min_iou) for slide in rated]
        if model:
            record["warnings"] = warn_of_training_images(agreed, model.card)
        predictions = _predict(model, Dataset(classes, agreed), progress) if model else {}
        for label in classes:
            for pair in record["pairs"]:
                names = pair["first"], pair["second"]
                pair[f"{label} overlap"] = shared_fraction(rated, names, label, min_iou)
            record["classes"][label] = _precision(rated, agreed, predictions.get(label), label)
        for slide in agreed:
            items = [Annotation(area, "Region") for _, area in slide.regions]
            items += [Annotation(target.box, target.label) for target in slide.targets]
            write_annotations(folder / f"{slide.path.name}.geojson", items)
        charts = {label: _band_chart(record["classes"][label]) for label in classes}
        with report.replacing(record) as draft:
            _write(draft, record, charts)
    return record


def _agreement(ratings: Ratings, min_raters: int | None) -> dict[str, Any]:
    count = len(ratings.raters)
    if min_raters and min_raters > count:
        raise InputError(f"--consensus is {min_raters}, and there are only {count} raters.")
    return {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "raters": ratings.raters,
        "items": ratings.codes.shape[1],
        "consensus_of": min_raters or max(2, math.ceil(count / 2)),
        "fleiss_kappa": fleiss_kappa(ratings.votes()),
        "fleiss_kappa_interval": fleiss_interval(ratings.votes()),
        "warnings": [],
        "pairs": ratings.pairs(),
        "classes": {},
    }


def _predict(model: Model, dataset: Dataset, progress: Progress) -> dict[str, list[Ranking]]:
    """For each class of label that the model detects, its predictions on each slide."""
    slides, names = with_model_classes(dataset, model.card), model_classes(dataset, model.card)
    by_slide = [compare(s, model) for s in tracked(slides, len(slides), "Predicting", progress)]
    return {
        label: [Ranking.pooled([r.ranking for r in rows if r.label == name]) for rows in by_slide]
        for label, name in names.items()
    }


def _precision(
    rated: Sequence[RatedSlide],
    agreed: Sequence[LabelledSlide],
    predictions: Sequence[Ranking] | None,
    label: str,
) -> dict[str, Any]:
    """Average precision at each IoU: among the raters, and of a model against each of them."""
    experts = np.array(
        [list(r.average_precision_by_iou().values()) for r in rank_raters(rated, label)]
    )
    experts = experts[np.isfinite(experts).all(axis=1)]
    consensus = [shapes.as_array(t.box for t in s.targets if t.label == label) for s in agreed]
    drawn = {name: [s.boxes(name, label) for s in rated] for name in sorted(rated[0].drawn)}
    model_ap = {}
    if predictions:
        for name, by_slide in ({CONSENSUS: consensus} | drawn).items():
            rankings = [
                Ranking.of(predicted.boxes, predicted.confidence, truth)
                for predicted, truth in zip(predictions, by_slide, strict=True)
            ]
            model_ap[name] = Ranking.pooled(rankings).average_precision_by_iou()
    return {
        "consensus": sum(map(len, consensus)),
        "rater_ap_mean": dict(zip(map(str, IOUS), experts.mean(axis=0).tolist(), strict=True)),
        "rater_ap_sd": dict(zip(map(str, IOUS), experts.std(axis=0).tolist(), strict=True)),
        "model_ap": model_ap,
    }


def _band_chart(scores: dict[str, Any]) -> Chart:
    mean, sd = (np.array(list(scores[key].values())) for key in ("rater_ap_mean", "rater_ap_sd"))
    band = np.r_[np.c_[IOUS, mean + sd], np.c_[IOUS, mean - sd][::-1]].clip(0, 1)
    series = {"Raters": np.c_[IOUS, mean]}
    if scores["model_ap"]:
        consensus, *raters = (list(values.values()) for values in scores["model_ap"].values())
        series["Model against each"] = np.c_[IOUS, np.ma.masked_invalid(raters).mean(axis=0)]
        series["Model against consensus"] = np.c_[IOUS, consensus]
    return chart(series, "Minimum IoU", "Average precision", joined=True, top=1, band=band)


def _write(draft: Path, record: dict[str, Any], charts: dict[str, Chart]) -> None:
    write_table(draft / "pairs.csv", list(record["pairs"][0]), record["pairs"])
    pairs = {frozenset((pair["first"], pair["second"])): pair for pair in record["pairs"]}
    grid = [[pairs.get(frozenset((a, b))) for b in record["raters"]] for a in record["raters"]]
    write_page(draft / "report.html", "raters.html", record=record, grid=grid, charts=charts)
