"""Zeiss ZEN graphics (.cz), in which the tangle paper's clicks and regions were drawn."""

from pathlib import Path
from xml.etree.ElementTree import Element

import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.annotations.annotation import Annotation, report_left_out
from qp_tangle.geometry import shapes


def read(root: Element, path: Path) -> list[Annotation]:
    annotations, skipped = [], []
    for element in root.iterfind("Elements/*"):
        if (geometry := _geometry(element)) is None:
            skipped.append(element.tag)
            continue
        name = element.findtext("Attributes/Name") or element.findtext("TextElements/*/Text") or ""
        identifier = element.findtext("Attributes/UniqueName") or ""
        annotations.append(Annotation(geometry, name=name.strip(), id=identifier))
    report_left_out(path, skipped, "a kind of graphic that is not read")
    return annotations


def _geometry(element: Element) -> BaseGeometry | None:
    def numbers(*names: str) -> list[float]:
        return [float(element.findtext(f"Geometry/{name}", f"no {name}")) for name in names]

    degrees = float(element.findtext("Attributes/Rotation") or 0)
    match element.tag:
        case "Marker":
            return shapely.Point(numbers("X", "Y"))
        case "Rectangle":
            left, top, width, height = numbers("Left", "Top", "Width", "Height")
            return shapes.rectangle(left + width / 2, top + height / 2, width, height, degrees)
        case "Circle":
            x, y, radius = numbers("CenterX", "CenterY", "Radius")
            return shapes.ellipse(x, y, 2 * radius, 2 * radius)
        case "Ellipse":
            x, y, across, down = numbers("CenterX", "CenterY", "RadiusX", "RadiusY")
            return shapes.ellipse(x, y, 2 * across, 2 * down, degrees)
        case "Polygon" if not degrees:
            pairs = element.findtext("Geometry/Points", "").split()
            return shapes.polygon([pair.split(",") for pair in pairs])
    return None
