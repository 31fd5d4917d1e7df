"""The three-way merge of one image's objects, by id. It reads and writes nothing."""

import colorsys
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from qp_tangle.annotations.annotation import Annotation, Color, stable_id
from qp_tangle.annotations.identity import digests, portable
from qp_tangle.geometry import shapes
from qp_tangle.qupath.changes import class_name

FROM_PROJECT, FROM_ARCHIVE = "[conflict: QuPath]", "[conflict: archive]"
UNCLASSED_COLOR = (255, 0, 0)  # as QuPath shows it


@dataclass(frozen=True)
class Version:
    """An object in the form that both sides can hold."""

    item: Annotation
    digest: str


Objects = Mapping[str, Version]
Edits = dict[str, Version | None]
"""By id. None deletes."""


@dataclass(frozen=True)
class Merge:
    pull: Edits = field(default_factory=dict)
    """To make in the project, first."""
    push: Edits = field(default_factory=dict)
    """To make in the archive, after which the sides are equal."""
    conflicts: dict[str, str] = field(default_factory=dict)
    """For each object that both sides edited, the id that the archive's version gets."""


def versions(items: Sequence[Annotation]) -> dict[str, Version]:
    outlines = portable(shapes.as_array(i.geometry for i in items), [i.is_ellipse for i in items])
    nuclei = portable(shapes.as_array(item.nucleus for item in items))
    common = []
    for item, outline, nucleus in zip(items, outlines, nuclei, strict=True):
        label = class_name(item.label)
        shown = item.own_color or item.color or _default_color(label)
        common.append(
            replace(
                item, geometry=outline, nucleus=nucleus, label=label, color=shown, own_color=shown
            )
        )
    return {i.id: Version(i, digest) for i, digest in zip(common, digests(common), strict=True)}


def _default_color(label: str) -> Color:
    """Of a shape that has none. Stored digests hold it, so it cannot follow the palette."""
    if not label:
        return UNCLASSED_COLOR
    hue = 0.28 + 0.62 * zlib.crc32(label.encode()) / 2**32
    red, green, blue = (round(255 * value) for value in colorsys.hsv_to_rgb(hue, 0.9, 0.9))
    return red, green, blue


def digest_of(objects: Mapping[str, Version | None], key: str) -> str | None:
    return version.digest if (version := objects.get(key)) else None


def merge(
    base: Mapping[str, str], project: Objects, archive: Objects, held: Collection[str] = ()
) -> Merge:
    """`base` has the digests of the last sync. The ids in `held` are left alone."""
    result = Merge()
    for key in _keys(project, archive):
        ours, theirs = project.get(key), archive.get(key)
        here, there = digest_of(project, key), digest_of(archive, key)
        if here == there or key in held:
            continue
        if here == base.get(key):
            result.pull[key] = theirs
        elif there == base.get(key):
            result.push[key] = ours
        elif ours is None:  # a deletion never beats an edit
            result.pull[key] = theirs
        elif theirs is None:
            result.push[key] = ours
        else:
            copy_id = result.conflicts[key] = stable_id(f"{key} {there}".encode())
            kept = result.pull[key] = _flagged(ours.item, FROM_PROJECT, key)
            if kept.digest != there:  # or else an earlier sync has resolved it in this way
                result.push[key] = kept
                if copy_id not in project and copy_id not in archive:
                    copy = _flagged(theirs.item, FROM_ARCHIVE, copy_id)
                    result.pull[copy_id] = result.push[copy_id] = copy
    return result


def _keys(*sides: Objects) -> Iterable[str]:
    return dict.fromkeys(key for side in sides for key in side)


def _flagged(item: Annotation, flag: str, key: str) -> Version:
    name = item.name.removesuffix(FROM_PROJECT).removesuffix(FROM_ARCHIVE)
    return versions([replace(item, id=key, name=f"{name.rstrip()} {flag}".lstrip())])[key]
