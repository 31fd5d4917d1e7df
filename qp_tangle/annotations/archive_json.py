"""The Digital Slide Archive's annotation documents, as HistomicsUI draws and downloads them."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import shapely
from PIL import ImageColor
from shapely.geometry.base import BaseGeometry

from qp_tangle.annotations.annotation import Annotation, Color, report_left_out
from qp_tangle.annotations.palette import class_color
from qp_tangle.annotations.vocabulary import Meaning, is_color_name, meaning_of
from qp_tangle.geometry import shapes

DEFAULT_GROUP = "default"
SYNCED = "qupath"
"""The attribute of the documents that sync creates, and the key of what it adds to elements."""
WITH_ARRAYS = orjson.OPT_SERIALIZE_NUMPY
_BATCH = 10_000


def read(content: Any, path: Path) -> list[Annotation]:
    annotations, skipped = [], []
    for record in content if isinstance(content, list) else [content]:
        document = record.get("annotation", record)
        label = document_class(document)
        for element in document.get("elements", []):
            if (item := read_element(element, label)) is None:
                skipped.append(element["type"])
            else:
                annotations.append(item)
    report_left_out(path, skipped, "not a point, line or area")
    return annotations


def document_class(document: dict[str, Any]) -> str:
    """People class shapes by a style's group, or else by keeping each class in its own document."""
    name = document.get("name", "")
    # What the product wrote has every class in a group, whatever the document is called.
    is_ours = SYNCED in (document.get("attributes") or {}) or any(
        "objectType" in element.get("user", {}) for element in document.get("elements", [])
    )
    # HistomicsUI names a new document after the time.
    return "" if is_ours or re.match(r"Annotation( ?\d{4}-|$)", name) else name


@lru_cache(1024)
def _outweighs(document_name: str, group: str) -> bool:
    """Shapes get the group of whichever style is selected, which is often just a colour."""
    meaning = meaning_of(document_name)
    if meaning is Meaning.EXCLUSION:
        return meaning_of(group) is not meaning
    return bool(meaning) and is_color_name(group)


def _geometry(element: dict[str, Any]) -> BaseGeometry | None:
    degrees = math.degrees(element.get("rotation", 0))
    x, y, *_ = element.get("center", (0, 0))
    match element["type"]:
        case "point":
            return shapely.Point(x, y)
        case "rectangle" | "rectanglegrid":
            return shapes.rectangle(x, y, element["width"], element["height"], degrees)
        case "ellipse":
            return shapes.ellipse(x, y, element["width"], element["height"], degrees)
        case "circle":
            return shapes.ellipse(x, y, 2 * element["radius"], 2 * element["radius"])
        case "polyline" if element.get("closed"):
            return shapes.polygon(element["points"], element.get("holes", ()))
        case "polyline" | "arrow":
            return shapes.line(element["points"])
    return None


def read_element(element: dict[str, Any], default_label: str) -> Annotation | None:
    """None for what is not a point, line or area."""
    if (geometry := _geometry(element)) is None:
        return None
    group = element.get("group", DEFAULT_GROUP)
    text = element.get("label", {}).get("value", "")
    label = group if group != DEFAULT_GROUP else "" if "group" in element else text
    if label and _outweighs(default_label, label):
        label = default_label
    user = element.get("user", {})
    is_upright = abs(math.sin(2 * element.get("rotation", 0))) < 1e-6
    return Annotation(
        geometry,
        label=label or default_label,
        name="" if text == label else text,
        id=user.get("uuid") or element.get("id", ""),
        kind=user.get("objectType", "annotation"),
        color=_color(element.get("lineColor", "")),
        measurements={k: float(v) for k, v in user.items() if type(v) in (int, float)},
        metadata={
            k: v for k, v in user.items() if isinstance(v, str) and k not in ("uuid", "objectType")
        },
        is_ellipse=element["type"] in ("circle", "ellipse") and is_upright,
    )


@lru_cache(1024)
def _color(text: str) -> Color | None:
    if not text:
        return None
    # Pillow does not take CSS's fractional alpha.
    red, green, blue = ImageColor.getrgb(re.sub(r"rgba(.*),[^,]*", r"rgb\1)", text))[:3]
    return red, green, blue


def write(path: Path, annotations: Sequence[Annotation]) -> None:
    with path.open("wb") as file:
        file.write(b'{"name":%b,"elements":[' % orjson.dumps(path.stem))
        for number, element in enumerate(elements(annotations)):
            if number > 0:
                file.write(b",")
            file.write(orjson.dumps(element, option=WITH_ARRAYS))
        file.write(b"]}")


def elements(annotations: Sequence[Annotation]) -> Iterator[dict[str, Any]]:
    """One element per part of each shape, sorted by class, which the server ingests far faster."""
    ordered = sorted(annotations, key=lambda item: item.label)
    for start in range(0, len(ordered), _BATCH):
        batch = ordered[start : start + _BATCH]
        geometries = shapes.rounded(shapes.as_array(item.geometry for item in batch))
        parts, owners = shapely.get_parts(geometries, return_index=True)
        items = [batch[index] for index in owners.tolist()]
        encoded = encode_shapes(parts, [item.is_ellipse for item in items])
        for item, shape in zip(items, encoded, strict=True):
            user: dict[str, Any] = {
                k: float(v) for k, v in item.measurements.items() if math.isfinite(v)
            }
            user.update(item.metadata, objectType=item.kind)
            if item.id:
                user["uuid"] = item.id
            shape.update(style(item.label, item.color), user=user)
            yield shape | {"label": {"value": item.name or item.label}}


@lru_cache(1024)
def style(label: str, color: Color | None) -> dict[str, Any]:
    red, green, blue = color or class_color(label)
    return {
        "group": label or DEFAULT_GROUP,
        "lineColor": f"rgb({red},{green},{blue})",
        "fillColor": f"rgba({red},{green},{blue},0)",
        "lineWidth": 2,
    }


def encode_shapes(parts: np.ndarray, are_ellipses: Iterable[bool]) -> Iterator[dict[str, Any]]:
    """Of single points, lines and polygons. Vertices stay arrays, so dump them `WITH_ARRAYS`."""
    xy = shapely.get_coordinates(parts)
    xyz, stop = np.column_stack([xy, np.zeros(len(xy))]), 0
    facts = shapely.get_dimensions, shapely.get_num_coordinates, shapely.get_num_interior_rings
    rows = np.column_stack([fact(parts) for fact in facts]).tolist()
    for part, is_ellipse, (dimensions, count, holes) in zip(parts, are_ellipses, rows, strict=True):
        points, stop = xyz[stop : stop + count], stop + count
        if dimensions == 0:
            yield {"type": "point", "center": [*points[0, :2].tolist(), 0]}
        elif dimensions == 1:
            yield {"type": "polyline", "closed": False, "points": points}
        elif is_ellipse:
            x0, y0, x1, y1 = part.bounds
            center = [(x0 + x1) / 2, (y0 + y1) / 2, 0]
            yield {"type": "ellipse", "center": center, "width": x1 - x0, "height": y1 - y0}
        elif holes:
            ends = shapely.get_num_coordinates(shapely.get_rings(part)).cumsum()
            shell, *others = map(_open, np.split(points, ends[:-1]))
            yield {"type": "polyline", "closed": True, "points": shell, "holes": others}
        else:
            yield {"type": "polyline", "closed": True, "points": _open(points)}


def _open(ring: np.ndarray) -> np.ndarray:
    return ring if ring[-2].tolist() == ring[0].tolist() else ring[:-1]
