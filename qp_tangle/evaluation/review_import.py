"""The end of a round of review: what the reviewer saved becomes the next version of the labels."""

import re
from collections import Counter
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import shapely
from pydantic import ValidationError

from qp_tangle.annotations.annotation import Annotation, Frame
from qp_tangle.annotations.formats import read_annotations, write_annotations
from qp_tangle.annotations.pairing import AnnotationSource
from qp_tangle.errors import InputError
from qp_tangle.evaluation.review import EXPORTED, MANIFEST, PROPOSED, UNSURE, Manifest, flag_of
from qp_tangle.files import new_file
from qp_tangle.labels.roles import REJECTED, is_rejected


def import_review(folder: Path, out: Path | None = None) -> tuple[Path, Counter[str]]:
    """Write the next version of the labels from the files saved in `folder`/reviewed.

    Returns its folder, and how many objects were accepted, rejected, added, removed or undecided.

    Parameters
    ----------
    folder
        What `export_review` wrote.
    out
        A new folder. Default: beside the old labels, ending in -v2, -v3 and so on.
    """
    try:
        manifest = Manifest.model_validate_json((folder / MANIFEST).read_bytes())
    except (OSError, ValidationError):
        raise InputError(f"{folder} was not written by this version of `review export`.") from None
    if not (out or manifest.labels.exists()):
        raise InputError(f"{manifest.labels} has moved. Say with --out where the new labels go.")
    out = out or _next_version(manifest.labels)
    source = AnnotationSource(folder / "reviewed", manifest.slides)
    counts = Counter[str]()
    claimed = {file for name in manifest.slides for file in source.files_for(name)}
    if strays := [f.name for f in source.files if f not in claimed]:
        raise InputError(f"{strays[0]} is not named after a slide of this review. Rename it.")
    if not claimed:
        raise InputError(f"{source.path} is empty. Save each reviewed slide's annotations there.")
    with new_file(out) as draft:
        for name in manifest.slides:
            exported = read_annotations(folder / EXPORTED / f"{name}.geojson")
            reviewed = source.read(name, Frame())
            items = _merge(name, exported, exported if reviewed is None else reviewed, counts)
            write_annotations(draft / f"{name}.geojson", items)
    return out, counts


def _merge(
    name: str, exported: list[Annotation], reviewed: list[Annotation], counts: Counter[str]
) -> list[Annotation]:
    before = {item.id: item for item in exported}
    by_shape = dict(zip(_shapes(exported), exported, strict=True))
    own_classes = {item.label for item in exported if item.locked}
    result, present = [], set()
    for item, shape in zip(reviewed, _shapes(reviewed), strict=True):
        # A viewer may drop ids, and an unedited shape still identifies itself.
        old = before.get(item.id) or by_shape.get(shape)
        present.add(old.id if old else "")
        was_proposed = old is not None and flag_of(old) == PROPOSED
        is_own = old.locked if old and old.label == item.label else item.label in own_classes
        flag = flag_of(replace(item, locked=is_own))
        if flag == PROPOSED:
            counts["undecided"] += 1
            continue
        if flag == UNSURE:
            item = replace(item, label=item.label.removeprefix(UNSURE).strip(), color=None)
        if is_rejected(item) and not (old and old.label == item.label):
            counts["rejected"] += 1
        elif was_proposed or old is None:
            counts["accepted" if was_proposed else "added"] += 1
        result.append(item)
    result += [item for item in exported if item.id not in present and item.locked]
    gone = [item for item in exported if item.id not in present and not item.locked]
    labels = [item for item in exported if flag_of(item) != PROPOSED and not item.locked]
    lost = [item for item in gone if flag_of(item) != PROPOSED]
    if gone and not any(present):
        raise InputError(
            f"The reviewed file of {name} holds none of the objects that went out for review. "
            "Export all objects and not a selection, or delete that file to leave the slide as it "
            f"was. To reject every proposal, class them {REJECTED}."
        )
    if lost and (len(lost) == len(labels) or len(lost) > max(2, len(labels) / 2)):
        raise InputError(
            f"The reviewed file of {name} lacks {len(lost)} of its {len(labels)} labels. "
            f"Export all objects and not a selection. To remove that many, class them {REJECTED}."
        )
    counts["removed"] += len(lost)
    for item in gone:
        if flag_of(item) == PROPOSED:  # remembered, so that the next round does not ask again
            counts["rejected"] += 1
            result.append(replace(item, label=REJECTED, color=None))
    return result


def _shapes(items: list[Annotation]) -> np.ndarray:
    return shapely.to_wkb(shapely.normalize([item.geometry for item in items]))


def _next_version(labels: Path) -> Path:
    stem = re.sub(r"-v\d+$", "", labels.name if labels.is_dir() else labels.stem)
    return next(path for n in count(2) if not (path := labels.with_name(f"{stem}-v{n}")).exists())
