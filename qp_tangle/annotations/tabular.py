"""Tables of points and boxes: plain CSV, and QuPath's point and measurement tables."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.annotations.annotation import DEFAULT_PLANE, Annotation, Frame, Plane, unpack_color
from qp_tangle.errors import AnnotationError, InputError
from qp_tangle.tables import IMAGE_KEYS, Row, read_table, write_table

# The first layout whose columns are all present is the table's.
_CORNERS = [
    ("x0", "y0", "x1", "y1"),
    ("x1", "y1", "x2", "y2"),
    ("xmin", "ymin", "xmax", "ymax"),
    ("left", "top", "right", "bottom"),
]
_CORNER_AND_SIZE = [
    ("x", "y", "width", "height"),
    ("x", "y", "w", "h"),
    ("left", "top", "width", "height"),
]
_POINTS = [("x", "y"), ("xpx", "ypx"), ("centroidxpx", "centroidypx"), ("centroidx", "centroidy")]
_MICRONS = [("centroidxum", "centroidyum"), ("xum", "yum")]
_LAYOUTS: list[tuple[str, ...]] = [*_CORNERS, *_CORNER_AND_SIZE, *_POINTS, *_MICRONS]
_FIELDS = {
    "label": ("class", "classification", "label", "classname", "category"),
    "name": ("name",),
    "id": ("objectid",),
    "image": IMAGE_KEYS,
}


def read(path: Path, frame: Frame) -> list[Annotation]:
    table = read_table(
        path,
        lambda keys: any(keys.issuperset(layout) for layout in _LAYOUTS),
        "the columns x and y (points), or x0, y0, x1 and y1 (boxes)",
    )
    layout = next(layout for layout in _LAYOUTS if set(layout) <= set(table.headers))
    if layout in _MICRONS and frame.mpp is None:
        raise AnnotationError(f"{path.name} gives positions in µm. Pass the pixel size with --mpp.")
    scale = frame.mpp if layout in _MICRONS and frame.mpp else 1.0
    fields = {
        field: next((key for key in keys if key in table.headers), "")
        for field, keys in _FIELDS.items()
    }
    used = {*layout, *fields.values(), "c", "z", "t", "color"}
    others = {key: header for key, header in table.headers.items() if key not in used}
    return [_annotation(row, _geometry(row, layout, scale), fields, others) for row in table.rows]


def _geometry(row: Row, layout: tuple[str, ...], scale: float) -> BaseGeometry:
    x, y, *rest = (row.number(key) / scale for key in layout)
    if not rest:
        return shapely.Point(x, y)
    right, bottom = rest if layout in _CORNERS else (x + rest[0], y + rest[1])
    return shapely.box(min(x, right), min(y, bottom), max(x, right), max(y, bottom))


def _annotation(
    row: Row, geometry: BaseGeometry, fields: dict[str, str], others: dict[str, str]
) -> Annotation:
    measurements, metadata = {}, {}
    for key, header in others.items():
        with contextlib.suppress(InputError):
            measurements[header] = row.number(key)
        if header not in measurements and row.text(key):
            metadata[header] = row.text(key)
    text = {field: row.text(key) if key else "" for field, key in fields.items()}
    color = row.text("color")
    return Annotation(
        geometry,
        text["label"],
        text["name"],
        text["id"],
        color=unpack_color(int(color)) if color.removeprefix("-").isdigit() else None,
        measurements=measurements,
        metadata=metadata,
        plane=Plane(**{axis: int(row.number(axis)) for axis in "czt" if row.text(axis)}),
        image=text["image"],
    )


def write(path: Path, annotations: Sequence[Annotation]) -> None:
    """Write all points, or all upright boxes. A table cannot hold anything else."""
    parts = [(item, part) for item in annotations for part in shapely.get_parts(item.geometry)]
    if all(isinstance(part, shapely.Point) for _, part in parts):
        layout: tuple[str, ...] = _POINTS[0]
    elif all(part.area and part.equals(part.envelope) for _, part in parts):
        layout = _CORNERS[0]
    else:
        raise AnnotationError(
            f"{path.name} can hold only points or only upright boxes, and there are other shapes. "
            "Write a .geojson file."
        )
    rows = [
        {
            **dict(zip(layout, part.bounds, strict=False)),
            "class": item.label,
            **{key: value for key in ("name", "image") if (value := getattr(item, key))},
            **(item.plane._asdict() if item.plane != DEFAULT_PLANE else {}),
            **item.measurements,
            **item.metadata,
        }
        for item, part in parts
    ]
    write_table(path, list(dict.fromkeys([*layout, *(key for row in rows for key in row)])), rows)
