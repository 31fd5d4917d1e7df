"""The `raters` job: agreement, kappas and consensus, and a model among the experts."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from qp_tangle import __version__
from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.formats import write_annotations
from qp_tangle.errors import InputError
from qp_tangle.evaluation import agreement
from qp_tangle.evaluation.calls import Item
from qp_tangle.evaluation.compare import compare
from qp_tangle.evaluation.evaluate import model_classes, with_model_classes
from qp_tangle.evaluation.matching import match_boxes
from qp_tangle.evaluation.panel import RatedSlide, rank_raters
from qp_tangle.evaluation.precision import IOUS, Ranking
from qp_tangle.files import write_json
from qp_tangle.geometry import shapes
from qp_tangle.labels.dataset import Dataset
from qp_tangle.models.catalogue import Model
from qp_tangle.progress import Progress, silent, tracked
from qp_tangle.reports.charts import Chart, chart
from qp_tangle.reports.page import write_page
from qp_tangle.tables import write_table

FORMAT_VERSION = 1


def rate_calls(items: Sequence[Item], out: Path, least: int | None = None) -> dict[str, Any]:
    """Write agreement.json, pairs.csv, consensus.csv and report.html, and return the first."""
    record = _agreement([item.calls for item in items], least)
    agreed = [agreement.consensus(item.calls, record["consensus_of"]) for item in items]
    rows = [
        item.place | {"raters": len(item.calls), "consensus": "; ".join(labels)}
        for item, labels in zip(items, agreed, strict=True)
    ]
    for label in sorted({label for item in items for label in item.calls.values()}):
        against_rest = [{r: str(c == label) for r, c in item.calls.items()} for item in items]
        record["classes"][label] = {
            "consensus": sum(label in labels for labels in agreed),
            "fleiss_kappa": agreement.fleiss_kappa(against_rest),
        }
    write_table(out / "consensus.csv", list(rows[0]), rows)
    return _write(out, record, {})


def rate_boxes(
    classes: tuple[str, ...],
    rated: Sequence[RatedSlide],
    out: Path,
    least: int | None = None,
    least_iou: float = 0.5,
    model: Model | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """As `rate_calls`, with the consensus as a folder of labels."""
    if (out / "consensus").exists():
        raise InputError(f"{out} holds a consensus, which may be in use. Choose another --out.")
    record = _agreement([calls for slide in rated for calls in slide.calls(least_iou)], least)
    record |= {"least_iou": least_iou, "model": model and model.card.name}
    agreed = [slide.consensus(classes, record["consensus_of"], least_iou) for slide in rated]
    found = _run(model, Dataset(classes, agreed), progress) if model else {}
    charts = {}
    for label in classes:
        for pair in record["pairs"]:
            pair[f"{label} overlap"] = _overlap(
                rated, pair["first"], pair["second"], label, least_iou
            )
        experts = np.array([list(r.over_ious().values()) for r in rank_raters(rated, label)])
        experts = experts[np.isfinite(experts).all(axis=1)]
        truths = {
            "Consensus": [
                shapes.as_array(t.box for t in s.targets if t.label == label) for s in agreed
            ]
        }
        consensus_count = sum(map(len, truths["Consensus"]))
        truths |= {name: [s.boxes(name, label) for s in rated] for name in record["raters"]}
        record["classes"][label] = {
            "consensus": consensus_count,
            "rater_ap_mean": dict(zip(map(str, IOUS), experts.mean(axis=0).tolist(), strict=True)),
            "rater_ap_sd": dict(zip(map(str, IOUS), experts.std(axis=0).tolist(), strict=True)),
            "model_ap": {
                name: Ranking.pooled(list(map(Ranking.of, *found[label], boxes))).over_ious()
                for name, boxes in truths.items()
                if label in found
            },
        }
        charts[label] = _band_chart(record["classes"][label])
    for slide in agreed:
        items = [Annotation(slide.searched, "Region")]
        items += [Annotation(target.box, target.label) for target in slide.targets]
        write_annotations(out / "consensus" / f"{slide.path.name}.geojson", items)
    return _write(out, record, charts)


def _agreement(items: Sequence[agreement.Calls], least: int | None) -> dict[str, Any]:
    raters = sorted({rater for item in items for rater in item})
    if least and least > len(raters):
        raise InputError(f"--consensus is {least}, and there are only {len(raters)} raters.")
    return {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "raters": raters,
        "items": len(items),
        "consensus_of": least or max(2, -(-len(raters) // 2)),
        "fleiss_kappa": agreement.fleiss_kappa(items),
        "pairs": [
            {"first": a, "second": b, **agreement.compare_pair(items, a, b)}
            for a, b in combinations(raters, 2)
        ],
        "classes": {},
    }


def _overlap(rated: Sequence[RatedSlide], a: str, b: str, label: str, least_iou: float) -> float:
    """The agreement of Wong et al.: the objects that both drew, of those that either did."""
    pairs = [(slide.boxes(a, label), slide.boxes(b, label)) for slide in rated]
    both = sum(np.count_nonzero(match_boxes(*pair, least_iou) >= 0) for pair in pairs)
    either = sum(len(one) + len(other) for one, other in pairs) - both
    return float(both / either) if either else np.nan


def _run(
    model: Model, dataset: Dataset, progress: Progress
) -> dict[str, tuple[list[np.ndarray], list[np.ndarray]]]:
    """For each class of label that the model finds, its boxes and confidences on each slide."""
    names, found = model_classes(dataset, model.card), defaultdict(list)
    slides = with_model_classes(dataset, model.card)
    for slide in tracked(slides, len(slides), "Running the model", progress):
        rows = compare(slide, model)
        for label, name in names.items():
            found[label].append(Ranking.pooled([row.ranking for row in rows if row.label == name]))
    return {
        label: ([r.found for r in of], [r.confidence for r in of]) for label, of in found.items()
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


def _write(out: Path, record: dict[str, Any], charts: dict[str, Chart]) -> dict[str, Any]:
    write_json(out / "agreement.json", record)
    write_table(out / "pairs.csv", list(record["pairs"][0]), record["pairs"])
    pairs = {frozenset((pair["first"], pair["second"])): pair for pair in record["pairs"]}
    grid = [[pairs.get(frozenset((a, b))) for b in record["raters"]] for a in record["raters"]]
    write_page(out / "report.html", "raters.html", record=record, grid=grid, charts=charts)
    return record
