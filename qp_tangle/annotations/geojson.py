"""QuPath's GeoJSON. Reads the dialects of 0.2 to 0.6, and writes what 0.4 and later import."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import orjson
import shapely
from shapely.geometry import shape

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

KINDS_BY_CLASS = {  # QuPath 0.2 put these where later versions put the id
    "PathAnnotationObject": "annotation",
    "PathDetectionObject": "detection",
    "PathCellObject": "cell",
    "PathTileObject": "tile",
    "TMACoreObject": "tmaCore",
}
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def read(document: Any, path: Path) -> list[Annotation]:
    features = [f for f in _features(document) if _kind(f) != "root"]
    empty = ["feature" for f in features if not f.get("geometry")]
    report_left_out(path, empty, "no geometry")
    return [_annotation(feature) for feature in features if feature.get("geometry")]


def _features(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, list):
        for item in node:
            yield from _features(item)
    elif "features" in node or "root" in node:
        yield from _features(node.get("features", node.get("root")))
    elif node["type"] == "Feature":
        yield node
        children = _properties(node).get("childObjects", [])
        for child in children if _kind(node) != "root" else []:
            child["properties"] = _properties(child) | {"parent": node.get("id")}
        yield from _features(children)
    else:
        yield {"geometry": node}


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
    return Annotation(
        geometry=shapely.force_2d(shape(geometry)),
        label=_label(classification),
        name=str(properties.get("name") or ""),
        id="" if identifier in KINDS_BY_CLASS else identifier,
        kind=_kind(feature),
        color=_color(classification) or _color(properties),
        measurements={k: math.nan if v is None else float(v) for k, v in measurements.items()},
        metadata={k: str(v) for k, v in (properties.get("metadata") or {}).items()},
        locked=bool(properties.get("isLocked")),
        plane=Plane(**geometry.get("plane", {})),
        is_ellipse=bool(geometry.get("isEllipse")),
        nucleus=shape(nucleus) if nucleus else None,
        parent=str(properties.get("parent") or ""),
        own_color=_color(properties) if _color(classification) else None,
    )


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


class Append(Protocol):
    def __call__(self, annotations: Sequence[Annotation], /) -> None: ...


@contextmanager
def writer(path: Path) -> Iterator[Append]:
    """Write a FeatureCollection in batches, so that it never has to fit in memory."""
    with path.open("wb") as file:
        start = file.write(b'{"type":"FeatureCollection","features":[\n')

        def append(annotations: Sequence[Annotation]) -> None:
            if annotations:
                separator = b",\n" if file.tell() > start else b""
                file.write(separator + b",\n".join(_encode(annotations)))

        yield append
        file.write(b"\n]}\n")


def write(path: Path, annotations: Sequence[Annotation]) -> None:
    with writer(path) as append:
        append(annotations)


def _encode(annotations: Sequence[Annotation]) -> Iterable[bytes]:
    geometries = shapely.to_geojson(rounded(as_array(item.geometry for item in annotations)))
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
        yield orjson.dumps(feature, option=orjson.OPT_SERIALIZE_NUMPY)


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
