"""Changes to one image's objects, and the steps by which QuPath's own classes make them."""

import json
import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from qp_tangle.annotations.annotation import Annotation, Color, as_uuid
from qp_tangle.annotations.palette import class_color
from qp_tangle.annotations.qpdata import ImageData
from qp_tangle.qupath.encoding import encode, pack_color

_KINDS = ("annotation", "detection", "cell", "tile")


@dataclass(frozen=True)
class Changes:
    put: Sequence[Annotation] = ()
    """Each is added, or takes the place, the parent and the children of the object with its id."""
    remove: frozenset[str] = frozenset()
    """Their children move up."""
    measurements: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """All the measurements of objects that stay. Empty text names the image as a whole."""
    properties: Mapping[str, str] = field(default_factory=dict)


@cache
def class_name(label: str) -> str:
    """As QuPath spells it: `Tau:NFT` is the derived class `Tau: NFT`."""
    return ": ".join(filter(None, (" ".join(part.split()) for part in label.split(":"))))


class Plan:
    """Objects go by their place in QuPath's own listing, after which come the new ones."""

    def __init__(self, data: ImageData, changes: Changes, known: Mapping[str, Color]) -> None:
        self.data, self.changes = data, changes
        self.class_colors: dict[str, Color] = {}
        """Of the classes of the new objects."""
        colors = {item.label: item.color for item in data.objects} | dict(known)
        for text, color in {item.label: item.color for item in reversed(changes.put)}.items():
            if label := class_name(text):
                self.class_colors[label] = colors.get(label) or color or class_color(label)
        put = {item.id: item for item in map(self._as_stored, changes.put)}
        gone = changes.remove - put.keys()
        asked = {key: item.parent for key, item in put.items()}
        wanted = asked | {k: v for k, v in data.parents.items() if k not in changes.remove}
        self.parents: dict[str, str] = {}
        """Of every object afterwards."""
        for key, parent in wanted.items():
            while parent in gone:
                parent = data.parents.get(parent, "")
            self.parents[key] = parent if parent in wanted and parent != key else ""
        self.put = sorted(put.values(), key=lambda item: self.parents[item.id])

    def save(self, folder: Path) -> None:
        """The Groovy script and the paquo process both follow these two files."""
        old = {key: place for place, key in enumerate(self.data.order)}
        new = {item.id: place for place, item in enumerate(self.put, len(old))}
        places, before = old | new, self.data.parents
        leaving = [key for key in before if key in new or key not in self.parents]
        arriving = [k for k, p in self.parents.items() if k in new or p in new or p != before[k]]
        steps = {
            "count": len(old),
            "count_after": len(self.parents),
            "ids": [[old[key], key] for key in self.data.generated_ids],
            "remove": _runs([(old[before[key]], old[key]) for key in leaving]),
            "add": _runs([(places[self.parents[key]], places[key]) for key in arriving]),
            # As text, since JSON has no NaN.
            "measurements": [
                [old[key], list(values), [json.dumps(float(v)) for v in values.values()]]
                for key, values in self.changes.measurements.items()
            ],
            "properties": dict(self.changes.properties),
            "classes": {label: pack_color(color) for label, color in self.class_colors.items()},
        }
        (folder / "steps.json").write_text(json.dumps(steps))
        (folder / "new.qpdata").write_bytes(encode(self.put, self.class_colors))

    def _as_stored(self, item: Annotation) -> Annotation:
        label, key = class_name(item.label), as_uuid(item.id or str(uuid.uuid4()))
        kind = item.kind if item.kind in _KINDS else "annotation"
        own = item.own_color if label and item.own_color != self.class_colors[label] else None
        if (label, key, kind, own) == (item.label, item.id, item.kind, item.own_color):
            return item
        parent = item.parent and as_uuid(item.parent)
        return replace(item, label=label, id=key, kind=kind, own_color=own, parent=parent)


def _runs(pairs: list[tuple[int, int]]) -> list[list[int]]:
    """Pairs of parent and child as [parent, first child, the one after the last]."""
    runs: dict[int, list[list[int]]] = defaultdict(list)
    for parent, child in sorted(pairs):
        if runs[parent] and runs[parent][-1][2] == child:
            runs[parent][-1][2] += 1
        else:
            runs[parent].append([parent, child, child + 1])
    return [run for group in runs.values() for run in group]
