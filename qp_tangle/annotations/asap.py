"""ASAP's XML."""

from xml.etree.ElementTree import Element

import shapely
from PIL import ImageColor

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.geometry import shapes


def read(root: Element) -> list[Annotation]:
    colors = {group.get("Name"): group.get("Color") for group in root.iterfind("*/Group")}
    annotations = []
    for element in root.iterfind("Annotations/Annotation"):
        vertices = sorted(element.iter("Coordinate"), key=lambda v: int(v.get("Order", 0)))
        # ASAP writes numbers in the computer's locale.
        xy = [[float(v.attrib[axis].replace(",", ".")) for axis in "XY"] for v in vertices]
        is_points = element.get("Type") == "PointSet"
        group, name = element.get("PartOfGroup", "None"), element.get("Name", "")
        color = colors.get(group) or element.get("Color") or "#000000"
        red, green, blue = ImageColor.getrgb(color)[:3]
        annotations.append(
            Annotation(
                shapely.MultiPoint(xy) if is_points else shapes.polygon(xy),
                label="" if group == "None" else group,
                name="" if name.removeprefix("Annotation ").isdigit() else name,
                color=(red, green, blue),
            )
        )
    return annotations
