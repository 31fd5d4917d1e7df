"""QuPath's data files, of versions 0.2 to 0.6, read without Java."""

import hashlib
import json
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from shapely.geometry.base import BaseGeometry

from qp_tangle.annotations import java_stream, qpdata_shapes
from qp_tangle.annotations.annotation import (
    MALFORMED,
    Annotation,
    Color,
    describe_malformed,
    report_left_out,
    stable_id,
    unpack_color,
)
from qp_tangle.annotations.geojson import KINDS_BY_CLASS
from qp_tangle.annotations.java_stream import JavaObject
from qp_tangle.errors import AnnotationError
from qp_tangle.limits import GIB, SizeLimit

_SIZE_LIMIT = SizeLimit(2 * GIB, "Export what you need instead", AnnotationError)
ID_KEY = "Object ID"
_HEAD_BYTES = 2**22
_MAX_CLASS_LETTERS = 2000


@dataclass(frozen=True)
class ImageData:
    """What QuPath keeps for one image. The default is an image that was never saved."""

    objects: list[Annotation] = field(default_factory=list)
    """Parents before their children."""
    order: list[str] = field(default_factory=lambda: [""])
    """The ids in QuPath's own order: the root's as empty text, and those of empty shapes too."""
    parents: dict[str, str] = field(default_factory=dict)
    generated_ids: frozenset[str] = frozenset()
    """Of objects that the file gives none, as before 0.4, or one that another object has."""
    measurements: Mapping[str, float] = field(default_factory=dict)
    """Of the image as a whole."""
    properties: Mapping[str, str] = field(default_factory=dict)
    sha256: str | None = None


def read(path: Path, class_colors: Mapping[str, Color] | None = None) -> ImageData:
    """`class_colors` are the project's, which QuPath prefers to those in the file."""
    data = _SIZE_LIMIT.read_bytes(path)
    with _explained(path):
        values = list(java_stream.parse(data))
        if not isinstance(values[-1], str) or values[-1] != "EOF":
            raise ValueError("it is cut short")
        parts = {value.kind: value for value in values if isinstance(value, JavaObject)}
        root = _Node(parts["PathObjectHierarchy"].fields["rootObject"])
        nodes = list(_descendants(root, len(data)))
        shapes = qpdata_shapes.geometries([node.roi for node in nodes])
        generated = _assign_missing_ids(nodes, shapes)
        classes = _Classes(class_colors or {})
        nuclei = qpdata_shapes.geometries([node.nucleus for node in nodes])
        objects = [
            node.annotation(shape, nucleus, classes)
            for node, shape, nucleus in zip(nodes, shapes, nuclei, strict=True)
            if shape is not None
        ]
        pairs = parts["HashMap"].contents if "HashMap" in parts else []
        properties = _texts(pairs[::2], pairs[1::2])
    report_left_out(path, ["object"] * (len(nodes) - len(objects)), "empty, or of an unknown shape")
    order, parents = ["", *(node.id for node in nodes)], {node.id: node.parent.id for node in nodes}
    digest = hashlib.sha256(data).hexdigest()
    return ImageData(objects, order, parents, generated, root.measurements, properties, digest)


def read_stains(path: Path) -> dict[str, tuple[float, ...]]:
    """The image's counterstain, chromogen and background, as settings. Empty for H&E."""
    with path.open("rb") as file, _explained(path):
        for value in java_stream.parse(file.read(_HEAD_BYTES)):
            kind = getattr(value, "kind", "")
            if kind == "ColorDeconvolutionStains":
                stains = json.loads(value.contents[0], strict=False)
                names = stains["Stain 1"].casefold(), stains["Stain 2"].casefold()
                order = ("Values 2", "Values 1") if names[0] == "dab" else ("Values 1", "Values 2")
                vectors = [tuple(map(float, stains[key].split())) for key in (*order, "Background")]
                found = dict(zip(("hematoxylin", "dab", "background"), vectors, strict=True))
                return {} if "eosin" in names else found
            if kind in ("Workflow", "PathObjectHierarchy"):
                break
    return {}


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        with np.errstate(invalid="ignore", over="ignore"):
            yield
    except MALFORMED as error:
        cause = describe_malformed(error)
        raise AnnotationError(
            f"{path} cannot be read ({cause}). Save the image again in QuPath, or restore a backup."
        ) from error


class _Classes:
    def __init__(self, colors: Mapping[str, Color]) -> None:
        self._colors = colors
        self._known: dict[JavaObject | None, tuple[str, Color | None]] = {None: ("", None)}

    def label_and_color(self, path_class: JavaObject | None) -> tuple[str, Color | None]:
        if path_class and path_class not in self._known:
            label, part = "", path_class
            while part and part.fields["name"]:
                label = f"{part.fields['name']}: {label}" if label else part.fields["name"]
                part = part.fields["parentClass"]
                if len(label) > _MAX_CLASS_LETTERS:
                    raise ValueError(f"a class has a name of over {_MAX_CLASS_LETTERS} letters")
            color = self._colors.get(label) or _color(path_class.fields["colorRGB"])
            self._known[path_class] = label, color
        return self._known[path_class]


class _Node:
    """One object of the hierarchy. Versions differ in which of its parts they write."""

    def __init__(self, source: JavaObject, parent: "_Node | None" = None) -> None:
        self.kind, self.parent = source.kind, parent or self
        self.name, self.color, *rest = source.contents
        self.id, self.locked, self.path_class = "", False, None
        texts: list[Any] = [[], []]
        numbers = None
        self.children, rois = list[JavaObject](), []
        for part in filter(None, rest):
            if part.kind in KINDS_BY_CLASS:
                self.children.append(part)
            elif part.kind == "MetadataMap":
                texts = part.contents[1:3]
            elif "MeasurementList" in part.kind:
                numbers = part.fields
            elif part.kind == "Boolean":
                self.locked = bool(part.fields["value"])
            elif part.kind == "PathClass":
                self.path_class = part
            elif part.kind == "UUID":
                high, low = (part.fields[f"{end}SigBits"] % 2**64 for end in ("most", "least"))
                self.id = str(uuid.UUID(int=high << 64 | low))
            else:
                rois.append(part)
        self.roi = rois[0] if rois else None
        self.nucleus = rois[1] if len(rois) > 1 else None
        names, values = _measurements(numbers) if numbers else ([], [])
        self.metadata, self.measurements = _texts(*texts), dict(zip(names, values, strict=False))
        self.size = len(texts[0]) + len(values) + sum(map(qpdata_shapes.vertex_count, rois[:2]))
        self.id = self.metadata.pop(ID_KEY, self.id)
        if not parent or len(self.id) != 36:
            self.id = ""

    def annotation(
        self, shape: BaseGeometry, nucleus: BaseGeometry | None, classes: _Classes
    ) -> Annotation:
        label, class_color = classes.label_and_color(self.path_class)
        own_color = _color(self.color)
        return Annotation(
            shape,
            label,
            name=self.name if isinstance(self.name, str) else "",
            id=self.id,
            kind=KINDS_BY_CLASS[self.kind],
            color=class_color if label else own_color,
            own_color=own_color if label else None,
            measurements=self.measurements,
            metadata=self.metadata,
            locked=self.locked,
            plane=qpdata_shapes.plane(self.roi),
            is_ellipse=qpdata_shapes.is_ellipse(self.roi),
            nucleus=nucleus,
            parent=self.parent.id,
        )


def _descendants(root: _Node, budget: int) -> Iterator[_Node]:
    """References let a small file name the same parts over and over, which `budget` bounds."""
    waiting, seen = [(child, root) for child in reversed(root.children)], set()
    while waiting:
        source, parent = waiting.pop()
        node = _Node(source, parent)
        budget -= node.size
        if source in seen or budget < 0:
            raise ValueError("its objects repeat themselves")
        seen.add(source)
        yield node
        waiting += [(child, node) for child in reversed(node.children)]


def _assign_missing_ids(nodes: list[_Node], shapes: list[BaseGeometry | None]) -> frozenset[str]:
    """A generated id follows from the shape, so that it is the same at each read."""
    taken, generated, repeats = {""}, set(), Counter[bytes]()
    for node, shape in zip(nodes, shapes, strict=True):
        if node.id in taken:
            content = f"{node.id} {node.kind}".encode() + (shape.wkb if shape else b"")
            repeats[content] += 1
            node.id = stable_id(b"%d " % repeats[content] + content)
            generated.add(node.id)
        taken.add(node.id)
    return frozenset(generated)


def _texts(keys: list[Any], values: list[Any]) -> dict[str, str]:
    pairs = zip(keys, values, strict=True)
    return {key: value for key, value in pairs if isinstance(key, str) and isinstance(value, str)}


def _measurements(fields: dict[str, Any]) -> tuple[list[str], list[float]]:
    if "values" in fields:
        values = fields["values"].astype(float).tolist()
        names = fields["names"].fields.get("list", fields["names"]).contents[: len(values)]
    else:
        names, values = ([m.fields[k] for m in fields["list"].contents] for k in ("name", "value"))
        values = list(map(float, values))
    if set(map(type, names)) - {str}:
        raise ValueError("a measurement has no name")
    return names, values


def _color(value: JavaObject | None) -> Color | None:
    return unpack_color(value.fields["value"]) if value else None
