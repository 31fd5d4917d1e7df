"""GeoJSON. Reads that of QuPath 0.2 to 0.6 and of others, and writes what QuPath 0.4 on imports."""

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

from qp_tangle.annotations import archive_geojson
from qp_tangle.annotations.annotation import (
    DEFAULT_PLANE,
    Annotation,
    Color,
    Plane,
    as_uuid,
    report_left_out,
    unpack_color,
)
from qp_tangle.annotations.palette import class_color
from qp_tangle.geometry import shapes
from qp_tangle.parallel import ordered_map
from qp_tangle.tables import CLASS_KEYS, column_key

KINDS_BY_CLASS = {  # QuPath 0.2 put these where later versions put the id
    "PathAnnotationObject": "annotation",
    "PathDetectionObject": "detection",
    "PathCellObject": "cell",
    "PathTileObject": "tile",
    "TMACoreObject": "tmaCore",
}
_QUPATH_KEYS = {
    "objectType",
    "object_type",
    "classification",
    "name",
    "color",
    "colorRGB",
    "isLocked",
    "isMissing",
    "measurements",
    "metadata",
    "parent",
    "childObjects",
}
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_BATCH = 10_000


def convert_early(node: dict[str, Any]) -> Any:
    """As json's `object_hook`, this frees each feature's lists of vertices while the rest parse."""
    if node.get("type") != "Feature" or not node.get("geometry") or _kind(node) == "root":
        return node
    is_leaf = _properties(node).keys().isdisjoint(("childObjects", "annotation"))
    return _annotation(node) if is_leaf else node


def read(document: Any, path: Path) -> list[Annotation]:
    annotations, skipped, document_class = [], [], ""
    for node, parent in _features(document):
        if isinstance(node, Annotation):
            item = node
        elif node.get("geometry"):
            item = _annotation(node)
            if (name := archive_geojson.document_class(_properties(node))) is not None:
                document_class = name
        else:
            skipped.append("feature")
            continue
        if parent or document_class:
            item = replace(item, parent=parent or item.parent, label=item.label or document_class)
        annotations.append(item)
    report_left_out(path, skipped, "no geometry")
    return annotations


def _features(node: Any, parent: str = "") -> Iterator[tuple[Any, str]]:
    """Each feature, which `convert_early` may have converted, with the id of its parent."""
    if isinstance(node, Annotation):
        yield node, parent
    elif isinstance(node, list):
        for item in node:
            yield from _features(item, parent)
    elif "features" in node or "root" in node:
        yield from _features(node.get("features", node.get("root")))
    elif node["type"].lower() != "feature":
        yield {"geometry": node, "properties": node.get("properties")}, parent
    elif _kind(node) == "root":
        yield from _features(_properties(node).get("childObjects", []))
    else:
        yield node, parent
        yield from _features(_properties(node).get("childObjects", []), str(node.get("id") or ""))


def _properties(feature: dict[str, Any]) -> dict[str, Any]:
    return feature.get("properties") or {}


def _kind(feature: dict[str, Any]) -> str:
    properties = _properties(feature)
    kind = properties.get("objectType") or properties.get("object_type")
    return kind or KINDS_BY_CLASS.get(feature.get("id", ""), "annotation")


def _annotation(feature: dict[str, Any]) -> Annotation:
    properties, geometry = _properties(feature), feature["geometry"]
    class_key = _class_key(properties)
    if class_key.lower() in ("", "label") and archive_geojson.is_element(properties):
        return archive_geojson.read_feature(properties, _shape(geometry))
    measurements = properties.get("measurements") or {}
    if isinstance(measurements, list):
        measurements = {item["name"]: item["value"] for item in measurements}
    classification = properties.get(class_key, "")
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
        metadata=_metadata(properties, class_key),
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
        case {"type": "Polygon", "coordinates": rings}:
            return _polygon(rings)
        case {"type": "MultiPolygon", "coordinates": parts}:
            return shapely.MultiPolygon([_polygon(rings) for rings in parts])
        case {"type": "LineString", "coordinates": vertices}:
            return shapes.line(vertices)
    return shapely.force_2d(shape(geometry))


def _polygon(rings: list[Any]) -> shapely.Polygon:
    """Also of rings with too few vertices, which `without_degenerate` then leaves out."""
    if not (rings and rings[0]):
        return shapely.Polygon()
    shell, *holes = (shapes.ring_vertices(ring) for ring in rings if ring)
    return shapely.Polygon(shell, holes)


def _class_key(properties: dict[str, Any]) -> str:
    """The property that holds the class. Programs other than QuPath have their own names for it."""
    if properties.get("classification"):
        return "classification"
    others = (name for name in properties if name not in _QUPATH_KEYS)
    given = {column_key(name): name for name in others if properties[name] not in (None, "")}
    return next((given[key] for key in CLASS_KEYS if key in given), "")


def _metadata(properties: dict[str, Any], class_key: str) -> dict[str, str]:
    """QuPath's metadata, and the plain values of any properties that QuPath does not know."""
    metadata = {key: str(value) for key, value in (properties.get("metadata") or {}).items()}
    for key, value in properties.items():
        if key not in _QUPATH_KEYS and key != class_key and isinstance(value, str | int | float):
            metadata.setdefault(key, str(value))
    return metadata


def _label(classification: Any) -> str:
    if isinstance(classification, list):
        return ": ".join(map(_label, classification))
    if not isinstance(classification, dict):
        return str(classification)
    if "parentClass" in classification:
        return f"{_label(classification['parentClass'])}: {classification['name']}"
    return ": ".join(classification.get("names") or [classification.get("name") or ""])


def _color(holder: Any) -> Color | None:
    value = holder.get("color", holder.get("colorRGB")) if isinstance(holder, dict) else None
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
    geometries = shapely.to_geojson(
        shapes.rounded(shapes.as_array(item.geometry for item in annotations))
    )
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
