"""The start of a round of review: the labels go out to a viewer, with the model's disagreements."""

import shutil
from collections import Counter
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Literal

import shapely
from pydantic import BaseModel, Field

from qp_tangle.annotations.annotation import Annotation, stable_id
from qp_tangle.annotations.formats import write_annotations
from qp_tangle.detection.objects import CONFIDENCE
from qp_tangle.errors import InputError
from qp_tangle.evaluation.classes import load_with_labels, model_classes, with_model_classes
from qp_tangle.evaluation.compare import Comparison, compare
from qp_tangle.files import Paths, staged, write_json
from qp_tangle.labels.dataset import LabelledSlide
from qp_tangle.labels.roles import is_rejected
from qp_tangle.labels.targets import Target
from qp_tangle.methods.catalogue import Model
from qp_tangle.progress import Progress, silent, tracked
from qp_tangle.settings import LabelSettings, RunSettings

PROPOSED, UNSURE = "Proposed", "Unsure"
MANIFEST, EXPORTED = "review.json", ".exported"
_COLORS = {PROPOSED: (255, 255, 0), UNSURE: (255, 140, 0)}


class Manifest(BaseModel):
    format_version: Literal[1] = 1
    labels: Path
    slides: list[Annotated[str, Field(pattern=r"^[^/\\]+$")]]
    model_sha256: str


def export_review(
    slides: Paths,
    labels: Path,
    model: str | Path | Model,
    out: Path,
    *,
    unsure: int = 10,
    reading: LabelSettings | None = None,
    running: RunSettings | None = None,
    progress: Progress = silent,
) -> Counter[str]:
    """Write each slide's labels with the model's false positives, for QuPath and HistomicsUI.

    Returns how many objects are flagged `Proposed`, and how many `Unsure`. The other parameters
    are those of `evaluate`.

    Parameters
    ----------
    out
        A new or empty folder.
    unsure
        How many labels to flag on each slide, of those that the model was least confident of.
    """
    _refuse_if_used(out)
    running, counts = running or RunSettings(), Counter[str]()
    model, dataset = load_with_labels(model, running, slides, labels, reading, progress)
    labelled = with_model_classes(dataset, model.card)
    label_names = {name: label for label, name in model_classes(dataset, model.card).items()}
    if clashes := [name for name in label_names.values() if name.partition(" ")[0] in _COLORS]:
        raise InputError(f"A review flags objects with the class {clashes[0]}. Rename yours.")
    with staged(out.resolve()) as draft:
        for slide in tracked(labelled, len(labelled), "Comparing", progress):
            rows = compare(slide, model, running.threshold, region=running.region)
            items, name = _for_review(slide, rows, label_names, unsure), slide.path.name
            counts.update(filter(None, map(flag_of, items)))
            write_annotations(draft / "histomicsui" / f"{name}.json", items)
            write_annotations(draft / "qupath" / f"{name}.geojson", items)
        shutil.copytree(draft / "qupath", draft / EXPORTED)
        (draft / "reviewed").mkdir()
        names = [slide.path.name for slide in labelled]
        manifest = Manifest(labels=labels.resolve(), slides=names, model_sha256=model.sha256)
        write_json(draft / MANIFEST, manifest.model_dump(mode="json"))
        _refuse_if_used(out)
    return counts


def _refuse_if_used(out: Path) -> None:
    if out.exists() and any(out.iterdir()):
        raise InputError(
            f"{out} is not empty, and may hold someone's review. Choose another --out."
        )


def _for_review(
    slide: LabelledSlide, rows: list[Comparison], label_names: dict[str, str], unsure: int
) -> list[Annotation]:
    rejected = shapely.STRtree([item.geometry for item in slide.annotations if is_rejected(item)])
    proposals, matched = [], list[tuple[float, Target]]()
    for row in rows:
        is_new = row.matched_target < 0
        targets = [row.targets[index] for index in row.matched_target[~is_new]]
        matched += zip(row.confidence[~is_new], targets, strict=True)
        is_new[rejected.query(shapely.convex_hull(row.predicted), "intersects")[0]] = False
        label = f"{PROPOSED} {label_names.get(row.label, row.label)}"
        proposals += [
            Annotation(outline, label, color=_COLORS[PROPOSED], measurements={CONFIDENCE: score})
            for outline, score in zip(
                row.predicted[is_new], row.confidence[is_new].round(3).tolist(), strict=True
            )
        ]
    doubtful = {id(target.mark) for _, target in sorted(matched, key=itemgetter(0))[:unsure]}
    marks, items = {id(target.mark) for target in slide.targets}, []
    for item in slide.annotations:
        if id(item.geometry) in doubtful:
            item = replace(item, label=f"{UNSURE} {item.label}".strip(), color=_COLORS[UNSURE])
        # Regions, exclusions and other classes are not under review.
        items.append(replace(item, locked=id(item.geometry) not in marks))
    name = slide.path.name
    return [
        replace(item, id=stable_id(f"{name} {index}".encode()), kind="annotation", image="")
        for index, item in enumerate(items + proposals)
    ]


def flag_of(item: Annotation) -> str:
    """People have classes such as `Unsure` too. Theirs went out locked."""
    first = item.label.partition(" ")[0]
    return first if first in _COLORS and not item.locked else ""
