"""The XML of Aperio ImageScope and of HALO: layers of positive and negative shapes."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.annotations.annotation import EXCLUDE, Annotation, report_left_out, unpack_color
from qp_tangle.geometry import shapes

# ImageScope numbers its types, and HALO names them.
_FROM_TWO_CORNERS = {
    "1": shapes.rectangle,
    "Rectangle": shapes.rectangle,
    "2": shapes.ellipse,
    "Ellipse": shapes.ellipse,
}
_DESCRIPTION = "Description"
"""The attribute that ImageScope gives to every new layer."""


def read(root: Element, path: Path) -> list[Annotation]:
    layers = root.findall("Annotation")
    names = [_layer_name(layer) for layer in layers]
    annotations = []
    for number, (layer, name) in enumerate(zip(layers, names, strict=True), 1):
        fallback = f"Layer {layer.get('Id', number)}" if len(layers) > 1 else ""
        if fallback and fallback in names:
            fallback += " (unnamed)"
        positive, negative = [], []
        for item, is_negative in _shapes(layer, name, fallback):
            if is_negative:
                negative.append(item)
            else:
                positive.append(item)
        annotations += _with_holes(positive, negative, path) if negative else positive
    return annotations


def _layer_name(layer: Element) -> str:
    """ImageScope's users often leave the name empty, and fill in or rename an attribute."""
    names = [layer.get("Name", "")]
    for attribute in layer.iterfind("Attributes/Attribute"):
        key = attribute.get("Name", "")
        names.append(attribute.get("Value", "") or ("" if key == _DESCRIPTION else key))
    return next((name.strip() for name in names if name.strip()), "")


def _shapes(layer: Element, layer_name: str, fallback: str) -> Iterator[tuple[Annotation, bool]]:
    """Each shape, and whether it was drawn with the negative pen."""
    blue, green, red = unpack_color(int(layer.get("LineColor") or 0))
    for region in layer.iterfind("Regions/Region"):
        texts = [region.get("Text", "")]
        texts += [item.get("Value", "") for item in region.iterfind("Attributes/Attribute")]
        text = next((text.strip() for text in texts if text.strip()), "")
        comments = [item.get("Body", "") for item in region.iterfind("Comments/Comment")]
        item = Annotation(
            _geometry(region),
            label=layer_name or text or fallback,
            name=text if layer_name else "",
            color=(red, green, blue),
            metadata={"Comments": "; ".join(comments)} if comments else {},
        )
        yield item, region.get("NegativeROA", "").lower() in ("1", "true")


def _geometry(region: Element) -> BaseGeometry:
    """Other programs misuse `Type`, so it only decides between shapes given by two vertices."""
    xy = [
        [float(vertex.attrib[axis].replace(",", ".")) for axis in "XY"]
        for vertex in region.iterfind("Vertices/*")
    ]
    if region.get("GeoShape") == "Points":
        return shapely.MultiPoint(xy)
    if len(xy) == 2 and (shape := _FROM_TWO_CORNERS.get(region.get("Type", ""))):
        (x0, y0), (x1, y1) = xy
        return shape((x0 + x1) / 2, (y0 + y1) / 2, abs(x1 - x0), abs(y1 - y0))
    return shapes.polygon(xy)


def _with_holes(
    positive: list[Annotation], negative: list[Annotation], path: Path
) -> list[Annotation]:
    """Cut a layer's negative shapes out of its own areas. Without any, they are exclusions."""
    areas = shapes.repaired(shapes.as_array(item.geometry for item in positive))
    areas[shapely.area(areas) == 0] = None
    if not len(tree := shapely.STRtree(areas)):
        return positive + [replace(i, label=EXCLUDE, name=i.name or i.label) for i in negative]
    holes: dict[int, list[BaseGeometry]] = {}
    unused = []
    for hole in shapes.repaired(shapes.as_array(item.geometry for item in negative)):
        touched = tree.query(hole, "intersects") if hole.area else np.empty(0, int)
        is_within = shapely.covers(hole, areas[touched])
        if not is_within.all():  # an area that is drawn within a hole is an island
            touched = touched[~is_within]
        for index in touched.tolist():
            holes.setdefault(index, []).append(hole)
        if not len(touched):
            unused.append("negative shape")
    report_left_out(path, unused, "outside every area of its layer")
    return [
        replace(item, geometry=areas[index] - shapely.union_all(holes[index]))
        if index in holes
        else item
        for index, item in enumerate(positive)
    ]
