"""The GeoJSON that the archive exports, in which a feature's properties are its element's."""

from dataclasses import replace
from typing import Any

from shapely.geometry.base import BaseGeometry

from qp_tangle.annotations import archive_json
from qp_tangle.annotations.annotation import Annotation

_ELEMENT_KEYS = {"group", "lineColor", "fillColor", "lineWidth"}
_SIZE_KEYS = {"circle": "radius", "ellipse": "width"}
"""These are exported as the rectangles around them, with their true size among the properties."""


def is_element(properties: dict[str, Any]) -> bool:
    return (
        not _ELEMENT_KEYS.isdisjoint(properties)
        or any(isinstance(properties.get(key), dict) for key in ("label", "user", "annotation"))
        or _is_round(properties)
    )


def document_class(properties: dict[str, Any]) -> str | None:
    """The first feature of each document describes it. None for any other feature."""
    if not isinstance(document := properties.get("annotation"), dict):
        return None
    return archive_json.document_class(document | {"elements": [properties]})


def read_feature(properties: dict[str, Any], geometry: BaseGeometry) -> Annotation:
    element = {key: value for key, value in properties.items() if value is not None}
    if not isinstance(label := element.get("label", {}), dict):
        element["label"] = {"value": str(label)}
    is_round = _is_round(properties)
    element |= {"type": element["type"] if is_round else "point", "center": [0, 0]}
    if is_round:
        element["center"] = geometry.centroid.coords[0]
    item = archive_json.read_element(element, "")
    assert item is not None
    return item if is_round else replace(item, geometry=geometry)


def _is_round(properties: dict[str, Any]) -> bool:
    return _SIZE_KEYS.get(str(properties.get("type"))) in properties
