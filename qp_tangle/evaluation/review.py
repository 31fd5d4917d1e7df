"""A round of review: the model's disagreements go out to a viewer, and come back as new labels."""

import re
from collections import Counter
from dataclasses import replace
from itertools import count
from pathlib import Path

import shapely
from pydantic import BaseModel, ValidationError

from qp_tangle.annotations.annotation import Annotation, Frame, stable_id
from qp_tangle.annotations.formats import read_annotations, write_annotations
from qp_tangle.annotations.pairing import AnnotationSource
from qp_tangle.detection.objects import CONFIDENCE
from qp_tangle.errors import InputError
from qp_tangle.evaluation.compare import compare
from qp_tangle.evaluation.evaluate import model_classes, with_model_classes
from qp_tangle.files import staged, write_json
from qp_tangle.labels.dataset import Dataset, LabelledSlide
from qp_tangle.labels.roles import REJECTED, single_clicks
from qp_tangle.models.catalogue import Model
from qp_tangle.progress import Progress, silent, tracked

PROPOSED, UNSURE = "Proposed", "Unsure"
MANIFEST = "review.json"
_COLORS = {PROPOSED: (255, 255, 0), UNSURE: (255, 140, 0)}


class Manifest(BaseModel):
    format_version: int = 1
    labels: Path
    slides: list[str]
    model_sha256: str


def export_review(
    dataset: Dataset,
    labels: Path,
    model: Model,
    out: Path,
    threshold: float | None = None,
    unsure: int = 10,
    progress: Progress = silent,
    region: str | None = None,
) -> Counter[str]:
    """Write each slide's labels with the model's unmatched finds, for QuPath and HistomicsUI.

    The `unsure` labels per slide that the model was least confident of are flagged too.
    """
    if out.exists() and any(out.iterdir()):
        raise InputError(
            f"{out} is not empty, and may hold someone's review. Choose another --out."
        )
    counts: Counter[str] = Counter()
    slides = with_model_classes(dataset, model.card)
    words = {name: label for label, name in model_classes(dataset, model.card).items()}
    with staged(out) as draft:
        for slide in tracked(slides, len(slides), "Comparing", progress):
            items = _for_review(slide, model, words, threshold, unsure, region)
            counts.update(_flag(item) for item in items if _flag(item))
            name = slide.path.name
            write_annotations(draft / "qupath" / f"{name}.geojson", items)
            write_annotations(draft / "histomicsui" / f"{name}.json", items)
            write_annotations(draft / ".exported" / f"{name}.geojson", items)
        (draft / "reviewed").mkdir()
        names = [slide.path.name for slide in slides]
        manifest = Manifest(labels=labels.resolve(), slides=names, model_sha256=model.sha256)
        write_json(draft / MANIFEST, manifest.model_dump(mode="json"))
    return counts


def _for_review(
    slide: LabelledSlide,
    model: Model,
    words: dict[str, str],
    threshold: float | None,
    unsure: int,
    region: str | None,
) -> list[Annotation]:
    items = single_clicks(slide.annotations)
    rejected = shapely.STRtree(
        [i.geometry for i in items if i.label.casefold() == REJECTED.casefold()]
    )
    proposals, matched = [], []
    for row in compare(slide, model, threshold, region=region):
        label = words.get(row.label, row.label)
        for outline, confidence, partner in zip(
            row.found, row.confidence, row.partner, strict=True
        ):
            if partner >= 0:
                matched.append((confidence, row.targets[partner].mark))
            elif not len(rejected.query(outline.convex_hull, "intersects")):
                score = {CONFIDENCE: round(float(confidence), 3)}
                proposals.append(_flagged(Annotation(outline, label, measurements=score), PROPOSED))
    doubtful = {mark.wkb for _, mark in sorted(matched, key=lambda pair: pair[0])[:unsure]}
    # Regions, exclusions and other classes are not under review.
    marks = {target.mark.wkb for target in slide.targets}
    items = [replace(item, locked=item.geometry.wkb not in marks) for item in items]
    items = [_flagged(item, UNSURE) if item.geometry.wkb in doubtful else item for item in items]
    return [
        replace(
            item, id=stable_id(f"{slide.path.name} {index}".encode()), kind="annotation", image=""
        )
        for index, item in enumerate(items + proposals)
    ]


def _flagged(item: Annotation, flag: str) -> Annotation:
    return replace(item, label=f"{flag} {item.label}".strip(), color=_COLORS[flag])


def _flag(item: Annotation) -> str:
    first = item.label.partition(" ")[0]
    return first if first in _COLORS else ""


def import_review(folder: Path, out: Path | None = None) -> tuple[Path, Counter[str]]:
    """Write the next version of the labels from the files saved in `folder`/reviewed."""
    try:
        manifest = Manifest.model_validate_json((folder / MANIFEST).read_bytes())
    except (OSError, ValidationError):
        raise InputError(f"{folder} was not written by `qp-tangle review export`.") from None
    out = out or _next_version(manifest.labels)
    if out.exists():
        raise InputError(f"{out} exists, and labels are never overwritten. Choose another --out.")
    source, counts = AnnotationSource(folder / "reviewed"), Counter[str]()
    claimed = {file for name in manifest.slides for file in source.files_for(name)}
    if strays := [f.name for f in source.files if f not in claimed]:
        raise InputError(f"{strays[0]} is not named after a slide of this review. Rename it.")
    if not claimed:
        raise InputError(f"{source.path} is empty. Save each reviewed slide's annotations there.")
    with staged(out) as draft:
        for name in manifest.slides:
            exported = read_annotations(folder / ".exported" / f"{name}.geojson")
            reviewed = source.read(name, Frame())
            items = _merge(name, exported, exported if reviewed is None else reviewed, counts)
            write_annotations(draft / f"{name}.geojson", items)
    return out, counts


def _merge(
    name: str, exported: list[Annotation], reviewed: list[Annotation], counts: Counter[str]
) -> list[Annotation]:
    before = {item.id: item for item in exported}
    by_shape = {item.geometry.normalize().wkb: item.id for item in exported}
    result, present = [], set()
    for item in reviewed:
        # A viewer may drop ids, and an unedited shape still identifies itself.
        old = before.get(item.id) or before.get(by_shape.get(item.geometry.normalize().wkb, ""))
        present.add(old.id if old else "")
        was_proposed = old is not None and _flag(old) == PROPOSED
        is_rejected = item.label.casefold() == REJECTED.casefold()
        if _flag(item) == PROPOSED:
            counts["undecided"] += 1
            continue
        if _flag(item) == UNSURE:
            item = replace(item, label=item.label.removeprefix(UNSURE).strip(), color=None)
        if is_rejected and not (old and old.label == item.label):
            counts["rejected"] += 1
        elif was_proposed or old is None:
            counts["accepted" if was_proposed else "added"] += 1
        result.append(item)
    result += [item for item in exported if item.id not in present and item.locked]
    gone = [item for item in exported if item.id not in present and not item.locked]
    labels = [item for item in exported if _flag(item) != PROPOSED and not item.locked]
    if len(lost := [item for item in gone if _flag(item) != PROPOSED]) > max(2, len(labels) / 2):
        raise InputError(
            f"The reviewed file of {name} lacks {len(lost)} of its {len(labels)} labels. "
            f"Export all objects and not a selection. To remove that many, class them {REJECTED}."
        )
    counts["removed"] += len(lost)
    for item in gone:
        if _flag(item) == PROPOSED:  # remembered, so that the next round does not ask again
            counts["rejected"] += 1
            result.append(replace(item, label=REJECTED, color=None))
    return result


def _next_version(labels: Path) -> Path:
    stem = re.sub(r"-v\d+$", "", labels.name if labels.is_dir() else labels.stem)
    return next(path for n in count(2) if not (path := labels.with_name(f"{stem}-v{n}")).exists())
