"""The `raters` job: agreement, kappas and consensus, and a model among the experts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from qp_tangle import __version__
from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.formats import write_annotations
from qp_tangle.errors import InputError
from qp_tangle.evaluation.agreement import Calls, fleiss_kappa
from qp_tangle.evaluation.calls import read_calls
from qp_tangle.evaluation.classes import model_classes, with_model_classes
from qp_tangle.evaluation.compare import compare
from qp_tangle.evaluation.panel import CONSENSUS, RatedSlide, overlap, rank_raters, read_panel
from qp_tangle.evaluation.precision import IOUS, Ranking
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


def rate_calls(table: Path, out: Path, least: int | None = None) -> dict[str, Any]:
    """Write agreement.json, pairs.csv, consensus.csv and report.html, and return the first."""
    items = read_calls(table)
    calls = Calls.of([item.calls for item in items])
    record, votes = _agreement(calls, least), calls.votes()
    seen, least = votes.sum(axis=1), record["consensus_of"]
    for label, own in zip(calls.classes, votes.T, strict=True):
        record["classes"][label] = {
            "consensus": int(np.count_nonzero(own >= least)),
            "fleiss_kappa": fleiss_kappa(np.c_[own, seen - own]),
        }
    rows = []
    for item, own in zip(items, votes.tolist(), strict=True):
        ranked = sorted(zip(own, calls.classes, strict=True), key=lambda pair: -pair[0])
        agreed = "; ".join(label for count, label in ranked if count >= least)
        rows.append(item.place | {"raters": len(item.calls), "consensus": agreed})
    with ReportFolder(out, _RECORD, "raters", [table]).replacing(record) as draft:
        write_table(draft / "consensus.csv", list(rows[0]), rows)
        _write(draft, record, {})
    return record


def rate_boxes(
    slides: Sequence[Path],
    labels: Sequence[Path],
    out: Path,
    *,
    least: int | None = None,
    least_iou: float = 0.5,
    model: Model | None = None,
    reading: LabelSettings | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """As `rate_calls`, with the consensus as a folder of labels."""
    report = ReportFolder(out, _RECORD, "raters", [*labels, reading.cases if reading else None])
    report.check_free(["pairs.csv", "report.html"])
    with new_file(out / "consensus") as folder:
        classes, rated = read_panel(slides, labels, reading, progress)
        record = _agreement(Calls.of([c for slide in rated for c in slide.calls(least_iou)]), least)
        record |= {"least_iou": least_iou, "model": model and model.card.name}
        agreed = [slide.consensus(classes, record["consensus_of"], least_iou) for slide in rated]
        found = _run(model, Dataset(classes, agreed), progress) if model else {}
        for label in classes:
            for pair in record["pairs"]:
                names = pair["first"], pair["second"]
                pair[f"{label} overlap"] = overlap(rated, names, label, least_iou)
            record["classes"][label] = _precision(rated, agreed, found.get(label), label)
        for slide in agreed:
            items = [Annotation(area, "Region") for _, area in slide.regions]
            items += [Annotation(target.box, target.label) for target in slide.targets]
            write_annotations(folder / f"{slide.path.name}.geojson", items)
        charts = {label: _band_chart(record["classes"][label]) for label in classes}
        with report.replacing(record) as draft:
            _write(draft, record, charts)
    return record


def _agreement(calls: Calls, least: int | None) -> dict[str, Any]:
    count = len(calls.raters)
    if least and least > count:
        raise InputError(f"--consensus is {least}, and there are only {count} raters.")
    return {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "raters": calls.raters,
        "items": calls.codes.shape[1],
        "consensus_of": least or max(2, -(-count // 2)),
        "fleiss_kappa": fleiss_kappa(calls.votes()),
        "pairs": calls.pairs(),
        "classes": {},
    }


def _run(model: Model, dataset: Dataset, progress: Progress) -> dict[str, list[Ranking]]:
    """For each class of label that the model finds, its finds on each slide."""
    slides, names = with_model_classes(dataset, model.card), model_classes(dataset, model.card)
    by_slide = [compare(s, model) for s in tracked(slides, len(slides), "Finding", progress)]
    return {
        label: [Ranking.pooled([r.ranking for r in rows if r.label == name]) for rows in by_slide]
        for label, name in names.items()
    }


def _precision(
    rated: Sequence[RatedSlide],
    agreed: Sequence[LabelledSlide],
    found: Sequence[Ranking] | None,
    label: str,
) -> dict[str, Any]:
    """Average precision at each IoU: among the raters, and of a model against each of them."""
    experts = np.array([list(r.over_ious().values()) for r in rank_raters(rated, label)])
    experts = experts[np.isfinite(experts).all(axis=1)]
    consensus = [shapes.as_array(t.box for t in s.targets if t.label == label) for s in agreed]
    drawn = {name: [s.boxes(name, label) for s in rated] for name in sorted(rated[0].drawn)}
    return {
        "consensus": sum(map(len, consensus)),
        "rater_ap_mean": dict(zip(map(str, IOUS), experts.mean(axis=0).tolist(), strict=True)),
        "rater_ap_sd": dict(zip(map(str, IOUS), experts.std(axis=0).tolist(), strict=True)),
        "model_ap": {
            name: Ranking.pooled(
                [Ranking.of(f.found, f.confidence, b) for f, b in zip(found, boxes, strict=True)]
            ).over_ious()
            for name, boxes in ({CONSENSUS: consensus} | drawn).items()
            if found
        },
    }


def _band_chart(scores: dict[str, Any]) -> Chart:
    mean, sd = (np.array(list(scores[key].values())) for key in ("rater_ap_mean", "rater_ap_sd"))
    band = np.r_[np.c_[IOUS, mean + sd], np.c_[IOUS, mean - sd][::-1]].clip(0, 1)
    series = {"Raters": np.c_[IOUS, mean]}
    if scores["model_ap"]:
        consensus, *raters = (list(values.values()) for values in scores["model_ap"].values())
        series["Model against each"] = np.c_[IOUS, np.ma.masked_invalid(raters).mean(axis=0)]
        series["Model against consensus"] = np.c_[IOUS, consensus]
    return chart(series, "Least IoU", "Average precision", joined=True, top=1, band=band)


def _write(draft: Path, record: dict[str, Any], charts: dict[str, Chart]) -> None:
    write_table(draft / "pairs.csv", list(record["pairs"][0]), record["pairs"])
    pairs = {frozenset((pair["first"], pair["second"])): pair for pair in record["pairs"]}
    grid = [[pairs.get(frozenset((a, b))) for b in record["raters"]] for a in record["raters"]]
    write_page(draft / "report.html", "raters.html", record=record, grid=grid, charts=charts)
