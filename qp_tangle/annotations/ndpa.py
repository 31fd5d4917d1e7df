"""Hamamatsu NDP.view's annotations (.ndpa), in nanometres from the centre of the glass."""

from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from PIL import ImageColor
from shapely.geometry.base import BaseGeometry

from qp_tangle.annotations.annotation import Annotation, Frame, report_left_out
from qp_tangle.errors import AnnotationError
from qp_tangle.geometry import shapes

_CENTER_TAGS = (65422, 65423)
"""The x and y of the scan's centre, in nanometres from that of the glass."""
_NM_PER_CM = 1e7


def read(root: Element, path: Path, frame: Frame) -> list[Annotation]:
    """A shape's class is its title or its details, or else its colour if there are several."""
    px_per_nm, origin_px = _placement(path, frame)
    drawn, skipped = [], []
    for state in root.iterfind("ndpviewstate"):
        if (unit := state.findtext("coordformat", "nanometers").strip()) != "nanometers":
            raise AnnotationError(f"{path.name} is in {unit}. Save it again from NDP.view.")
        if (element := state.find("annotation")) is None:
            skipped.append("saved view")
        elif (geometry := _geometry(element)) is None:
            skipped.append(element.get("type", "graphic"))
        else:
            texts = [state.findtext(tag, "").strip() for tag in ("title", "details")]
            drawn.append((geometry, *texts, element.get("color", "#000000").lower()))
    report_left_out(path, skipped, "not a point, line or area")
    untitled_colors = {color for _, title, details, color in drawn if not (title or details)}
    annotations = []
    for geometry, title, details, color in drawn:
        red, green, blue = ImageColor.getrgb(color)[:3]
        annotations.append(
            Annotation(
                shapes.scaled(geometry, px_per_nm, origin_px),
                label=title or details or (color if len(untitled_colors) > 1 else ""),
                color=(red, green, blue),
                metadata={"Details": details} if title and details else {},
            )
        )
    return annotations


def _geometry(element: Element) -> BaseGeometry | None:
    def numbers(holder: Element, *tags: str) -> list[float]:
        return [float(holder.findtext(tag, f"no {tag}")) for tag in tags]

    match element.get("type", "").lower():
        case "pin":
            return shapely.Point(numbers(element, "x", "y"))
        case "circle":
            x, y, radius = numbers(element, "x", "y", "radius")
            return shapes.ellipse(x, y, 2 * radius, 2 * radius)
        case "linearmeasure" | "pointer":
            return shapes.line([numbers(element, "x1", "y1"), numbers(element, "x2", "y2")])
        case "freehand":  # rectangles too
            xy = [numbers(point, "x", "y") for point in element.iterfind("pointlist/point")]
            is_open = element.findtext("closed", "1").strip() == "0"
            return shapes.line(xy) if is_open else shapes.polygon(xy)
    return None


def _placement(path: Path, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
    """The pixels per nanometre in x and y, and the pixel at the centre of the glass."""
    import tifffile

    candidates = [frame.path, path.with_suffix(""), path.with_suffix(".ndpi")]
    scans = [scan for scan in candidates if scan and scan.suffix.lower() == ".ndpi"]
    if (scan := next(filter(Path.is_file, scans), None)) is None:
        raise AnnotationError(
            f"{path.name} gives positions on the glass, which only its NDPI file can turn into "
            "pixels. Put that file beside it, or name it with --slide."
        )
    with tifffile.TiffFile(scan) as tiff:
        page = tiff.pages.first
        size_px, px_per_cm = (page.imagewidth, page.imagelength), page.resolution
        center_nm = [page.tags.valueof(tag) for tag in _CENTER_TAGS]
    if None in center_nm:
        raise AnnotationError(f"{scan.name} gives no position on the glass, for {path.name}.")
    if frame.size_px not in (None, size_px):
        raise AnnotationError(f"{path.name} is for {scan.name}, and this slide has another size.")
    px_per_nm = np.divide(px_per_cm, _NM_PER_CM)
    return px_per_nm, np.divide(size_px, 2) - px_per_nm * center_nm
