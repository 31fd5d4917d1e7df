"""QuPath's GeoJSON. Reads the dialects of 0.2 to 0.6, and writes what 0.4 and later import."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import shapely
from shapely.geometry import shape
from shapely.geometry.base import BaseGeometry

from qp_tangle.annotations.annotation import (
    DEFAULT_PLANE,
    Annotation,
    Color,
    Plane,
    as_uuid,
    class_color,
    report_left_out,
    unpack_color,
)
from qp_tangle.geometry.shapes import as_array, rounded
from qp_tangle.parallel import ordered_map

KINDS_BY_CLASS = {  # QuPath 0.2 put these where later versions put the id
    "PathAnnotationObject": "annotation",
    "PathDetectionObject": "detection",
    "PathCellObject": "cell",
    "PathTileObject": "tile",
    "TMACoreObject": "tmaCore",
}
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_BATCH = 10_000


def convert_early(node: dict[str, Any]) -> Any:
    """As json's `object_hook`, this frees each feature's lists of vertices while the rest parse."""
    is_leaf = node.get("type") == "Feature" and "childObjects" not in _properties(node)
    return _annotation(node) if is_leaf and node.get("geometry") and _kind(node) != "root" else node


def read(document: Any, path: Path) -> list[Annotation]:
    found = list(_walk(document))
    report_left_out(path, ["feature" for item in found if item is None], "no geometry")
    return [item for item in found if item]


def _walk(node: Any, parent: str = "") -> Iterator[Annotation | None]:
    """None stands for a feature without a geometry."""
    if isinstance(node, Annotation):
        yield replace(node, parent=parent) if parent else node
    elif isinstance(node, list):
        for item in node:
            yield from _walk(item, parent)
    elif "features" in node or "root" in node:
        yield from _walk(node.get("features", node.get("root")))
    elif node["type"].lower() != "feature":
        yield _annotation({"geometry": node})
    elif _kind(node) == "root":
        yield from _walk(_properties(node).get("childObjects", []))
    else:
        yield from _walk(_annotation(node), parent) if node.get("geometry") else [None]
        yield from _walk(_properties(node).get("childObjects", []), str(node.get("id") or ""))


def _properties(feature: dict[str, Any]) -> dict[str, Any]:
    return feature.get("properties") or {}


def _kind(feature: dict[str, Any]) -> str:
    properties = _properties(feature)
    kind = properties.get("objectType") or properties.get("object_type")
    return kind or KINDS_BY_CLASS.get(feature.get("id", ""), "annotation")


def _annotation(feature: dict[str, Any]) -> Annotation:
    properties, geometry = _properties(feature), feature["geometry"]
    measurements = properties.get("measurements") or {}
    if isinstance(measurements, list):
        measurements = {item["name"]: item["value"] for item in measurements}
    classification = properties.get("classification") or properties.get("class") or ""
    identifier = str(feature.get("id") or "")
    nucleus = feature.get("nucleusGeometry")
    color, own_color = _color(classification), _color(properties)
    return Annotation(
        geometry=_shape(geometry),
        label=_label(classification),
        name=str(properties.get("name") or ""),
        id="" if identifier in KINDS_BY_CLASS else identifier,
        kind=_kind(feature),
        color=color or own_color,
        measurements={k: math.nan if v is None else float(v) for k, v in measurements.items()},
        metadata={k: str(v) for k, v in (properties.get("metadata") or {}).items()},
        locked=bool(properties.get("isLocked")),
        plane=Plane(**geometry["plane"]) if "plane" in geometry else DEFAULT_PLANE,
        is_ellipse=bool(geometry.get("isEllipse")),
        nucleus=_shape(nucleus) if nucleus else None,
        parent=str(properties.get("parent") or ""),
        own_color=own_color if color else None,
    )


def _shape(geometry: dict[str, Any]) -> BaseGeometry:
    match geometry:
        case {"type": "Polygon", "coordinates": [[[_, _], _, _, _, *_] as ring]}:
            return shapely.polygons(np.array(ring, float))  # the usual case, five times as fast
    return shapely.force_2d(shape(geometry))


def _label(classification: str | dict[str, Any]) -> str:
    if isinstance(classification, str):
        return classification
    if "parentClass" in classification:
        return f"{_label(classification['parentClass'])}: {classification['name']}"
    return ": ".join(classification.get("names") or [classification.get("name") or ""])


def _color(holder: str | dict[str, Any]) -> Color | None:
    value = None if isinstance(holder, str) else holder.get("color", holder.get("colorRGB"))
    if isinstance(value, list):
        return value[0], value[1], value[2]
    return unpack_color(value) if isinstance(value, int) else None


@contextmanager
def writer(path: Path) -> Iterator[Callable[[bytearray], None]]:
    """Write a FeatureCollection from batches of `encode`, so that it need not fit in memory."""
    with path.open("wb") as file:
        start = file.write(b'{"type":"FeatureCollection","features":[')

        def append(features: bytearray) -> None:
            file.write(features if file.tell() > start else features[1:])

        yield append
        file.write(b"\n]}\n")


def write(path: Path, annotations: Sequence[Annotation]) -> None:
    batches = (annotations[i : i + _BATCH] for i in range(0, len(annotations), _BATCH))
    with writer(path) as append:
        for features in ordered_map(encode, batches, ahead=1):
            append(features)


def encode(annotations: Sequence[Annotation]) -> bytearray:
    """Features at QuPath's precision, each after a comma and on a line of its own."""
    geometries = shapely.to_geojson(rounded(as_array(item.geometry for item in annotations)))
    features = bytearray()
    for item, text in zip(annotations, geometries, strict=True):
        geometry: Any = orjson.Fragment(text)
        if item.is_ellipse or item.plane != DEFAULT_PLANE:
            geometry = orjson.loads(text) | {"plane": item.plane._asdict()}
            if item.is_ellipse:
                geometry["isEllipse"] = True
        feature = {"type": "Feature", "geometry": geometry, "properties": _encode_properties(item)}
        if item.id:
            feature["id"] = as_uuid(item.id)
        if item.nucleus is not None:
            feature["nucleusGeometry"] = orjson.Fragment(shapely.to_geojson(item.nucleus))
        features += b",\n" + orjson.dumps(feature, option=orjson.OPT_SERIALIZE_NUMPY)
    return features


def _encode_properties(item: Annotation) -> dict[str, Any]:
    properties: dict[str, Any] = {"objectType": item.kind}
    if item.name:
        properties["name"] = item.name
    if item.label:  # QuPath refuses a class without a colour
        color = item.color or class_color(item.label)
        properties["classification"] = {"name": item.label, "color": color}
    if own_color := item.own_color or (None if item.label else item.color):
        properties["color"] = own_color
    if item.parent:  # QuPath's own exports are flat, and it ignores this
        properties["parent"] = as_uuid(item.parent)
    if item.locked:
        properties["isLocked"] = True
    if not all(map(math.isfinite, item.measurements.values())):
        # The one spelling of NaN that is valid JSON and that QuPath 0.4 imports.
        properties["measurements"] = [
            {"name": name, "value": _NOT_FINITE.get(str(value), value)}
            for name, value in item.measurements.items()
        ]
    elif item.measurements:
        properties["measurements"] = item.measurements
    if item.metadata:
        properties["metadata"] = item.metadata
    return properties
