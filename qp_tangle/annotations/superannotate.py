"""SuperAnnotate's vector JSON, in which the tangle paper's expert added missed tangles."""

from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.annotations.annotation import Annotation, report_left_out
from qp_tangle.geometry import shapes


def read(document: dict[str, Any], path: Path) -> list[Annotation]:
    annotations = []
    skipped = ["comment"] * len(document.get("comments", []))
    skipped += ["tag"] * len(document.get("tags", []))
    for instance in document["instances"]:
        if (geometry := _geometry(instance)) is None:
            skipped.append(instance["type"])
            continue
        metadata: dict[str, str] = {}
        for attribute in instance.get("attributes", []):
            group = str(attribute.get("groupName", attribute.get("groupId")))
            value = str(attribute.get("name", attribute.get("id")))
            metadata[group] = f"{metadata[group]}, {value}" if group in metadata else value
        label = str(instance.get("className") or instance.get("classId") or "")
        locked = bool(instance.get("locked"))
        annotations.append(Annotation(geometry, label, metadata=metadata, locked=locked))
    report_left_out(path, skipped, "not a point, line or area")
    return annotations


def _geometry(instance: dict[str, Any]) -> BaseGeometry | None:
    points: Any = instance.get("points")
    match instance["type"]:
        case "point":
            return shapely.Point(instance["x"], instance["y"])
        case "bbox":
            return shapely.box(points["x1"], points["y1"], points["x2"], points["y2"])
        case "rbbox":
            return shapes.polygon([(points[f"x{i}"], points[f"y{i}"]) for i in "1234"])
        case "polygon":
            holes = [np.reshape(hole, (-1, 2)) for hole in instance.get("exclude", [])]
            return shapes.polygon(np.reshape(points, (-1, 2)), holes)
        case "polyline":
            return shapes.line(np.reshape(points, (-1, 2)))
        case "ellipse":
            size = 2 * instance["rx"], 2 * instance["ry"]
            return shapes.ellipse(instance["cx"], instance["cy"], *size, instance.get("angle", 0))
        case "template":
            return shapely.MultiPoint([(point["x"], point["y"]) for point in points])
        case "cuboid":  # its outline, from two opposite corners of the front and rear faces
            xy = {corner: (point["x"], point["y"]) for corner, point in points.items()}
            faces = [shapely.box(*xy[f"{face}1"], *xy[f"{face}2"]) for face in "fr"]
            return shapely.GeometryCollection(faces).convex_hull
    return None
