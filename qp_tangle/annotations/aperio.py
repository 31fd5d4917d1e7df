"""Aperio ImageScope's XML."""

from xml.etree.ElementTree import Element

import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.annotations.annotation import EXCLUDE, Annotation, unpack_color
from qp_tangle.geometry import shapes


def read(root: Element) -> list[Annotation]:
    annotations = []
    for layer in root.iterfind("Annotation"):
        blue, green, red = unpack_color(int(layer.get("LineColor") or 0))
        for region in layer.iterfind("Regions/Region"):
            label, name = layer.get("Name", ""), region.get("Text", "")
            if region.get("NegativeROA") == "1":
                label, name = EXCLUDE, name or label
            elif not label:
                label, name = name, ""
            annotations.append(Annotation(_geometry(region), label, name, color=(red, green, blue)))
    return annotations


def _geometry(region: Element) -> BaseGeometry:
    """Other programs misuse `Type`, so it only decides between shapes given by two vertices."""
    xy = [(float(v.attrib["X"]), float(v.attrib["Y"])) for v in region.iterfind("Vertices/Vertex")]
    if region.get("GeoShape") == "Points":
        return shapely.MultiPoint(xy)
    if len(xy) == 2 and region.get("Type") in ("1", "2"):
        (x0, y0), (x1, y1) = xy
        shape = shapes.rectangle if region.get("Type") == "1" else shapes.ellipse
        return shape((x0 + x1) / 2, (y0 + y1) / 2, abs(x1 - x0), abs(y1 - y0))
    return shapes.polygon(xy)
