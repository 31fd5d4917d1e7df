"""Objects as the archive's elements and back, with nothing lost on the way.

A shape of several parts is several elements with one `uuid` in their `user` field, which
HistomicsUI keeps through its edits. That field also holds what the archive has no place for.
"""

import math
import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from qp_tangle.annotations.annotation import DEFAULT_PLANE, Annotation, Plane, as_uuid
from qp_tangle.annotations.archive_json import DEFAULT_GROUP, SYNCED, encode_shapes, read_element
from qp_tangle.annotations.identity import are_upright_rectangles
from qp_tangle.geometry import shapes

Element = dict[str, Any]

_STYLE = ("id", "lineWidth", "fillColor", "pattern", "label", "user")
_RESERVED = frozenset(["uuid", "objectType", SYNCED])
_MULTIPART = (shapely.multipoints, shapely.multilinestrings, shapely.multipolygons)


def read_part(element: Element, document_class: str) -> Annotation | None:
    if (item := read_element(element, document_class)) is None:
        return None
    group, text = element.get("group", ""), element.get("label", {}).get("value", "")
    if not isinstance(extra := element.get("user", {}).get(SYNCED), dict):
        item = item if group else replace(item, label=document_class, name=text)
        return replace(item, id=as_uuid(item.id))
    return replace(
        item,
        id=as_uuid(item.id),
        label="" if group == DEFAULT_GROUP and not extra.get("has_class") else group,
        name=text,
        measurements={**item.measurements, **{k: float(v) for k, v in extra.get("numbers", [])}},
        metadata={**item.metadata, **extra.get("texts", {})},
        locked=bool(extra.get("locked")),
        plane=Plane(*extra.get("plane", ())),
        nucleus=shapely.from_wkt(extra["nucleus"]) if "nucleus" in extra else None,
        parent=extra.get("parent", ""),
    )


def object_key(part: Annotation) -> object:
    """Parts are of one object for as long as this is equal. A person can reclass one alone."""
    facts = part.label, part.name, part.color, part.kind, part.plane, part.is_ellipse and id(part)
    return part.id, shapely.get_dimensions(part.geometry), facts


def joined(parts: Sequence[Annotation], key: str) -> Annotation:
    first = parts[0]
    if len(parts) == 1 and key == first.id:
        return first
    whole = _MULTIPART[shapely.get_dimensions(first.geometry)]([part.geometry for part in parts])
    return replace(first, id=key, geometry=whole)


def shapes_of(items: Sequence[Annotation]) -> list[list[Element]]:
    """The shape of each part of each object."""
    geometries = shapes.as_array(item.geometry for item in items)
    are_drawn = np.array([item.kind == "annotation" for item in items], bool)
    are_boxes = are_upright_rectangles(geometries) & are_drawn
    parts, owners = shapely.get_parts(geometries, return_index=True)
    by_bounds = are_boxes | np.array([item.is_ellipse for item in items], bool)
    result: list[list[Element]] = [[] for _ in items]
    for owner, shape in zip(owners, encode_shapes(parts, by_bounds[owners]), strict=True):
        if are_boxes[owner]:
            shape.update(type="rectangle", rotation=0)
        result[owner].append(shape)
    return result


def to_elements(
    item: Annotation, parts: Sequence[Element] | None, old: Sequence[Element] = ()
) -> list[Element]:
    """An object's elements. They keep the ids and style of its `old` ones, and without `parts`
    their shapes too, since QuPath holds a turned rectangle or an arrow only as its outline.
    """
    red, green, blue = item.color or (0, 0, 0)
    user, elements = _user(item), []
    for number in range(len(old if parts is None else parts)):
        before = old[number] if number < len(old) else {}
        style = {key: before[key] for key in _STYLE if key in before}
        element = dict(before) if parts is None else style | parts[number]
        element.setdefault("id", secrets.token_hex(12))
        element.setdefault("fillColor", f"rgba({red},{green},{blue},0)")
        element.setdefault("lineWidth", 2)
        element.update(group=item.label or DEFAULT_GROUP, lineColor=f"rgb({red},{green},{blue})")
        label = element.pop("label", {})
        if item.name:
            element["label"] = label | {"value": item.name}
        # Numbers and text are measurements and metadata. The rest is some other program's.
        others = before.get("user", {}).items()
        element["user"] = {k: v for k, v in others if type(v) not in (int, float, str)} | user
        elements.append(element)
    return elements


def _user(item: Annotation) -> dict[str, Any]:
    """Measurements and metadata are plain keys, for the viewer's plots, where they can be."""
    texts = {k: v for k, v in item.metadata.items() if k not in _RESERVED}
    taken = texts.keys() | _RESERVED
    finite = {k: v for k, v in item.measurements.items() if math.isfinite(v) and k not in taken}
    extra = {
        "numbers": [[k, str(v)] for k, v in item.measurements.items() if k not in finite],
        "texts": {k: v for k, v in item.metadata.items() if k in _RESERVED},
        "has_class": item.label == DEFAULT_GROUP,
        "locked": item.locked,
        "plane": item.plane != DEFAULT_PLANE and list(item.plane),
        "nucleus": item.nucleus and item.nucleus.wkt,
        "parent": item.parent,
    }
    kind = {} if item.kind == "annotation" else {"objectType": item.kind}
    own = {"uuid": item.id, SYNCED: {key: value for key, value in extra.items() if value}}
    return {**finite, **texts, **kind, **own}
