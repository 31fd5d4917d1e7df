"""Tables of points and boxes: plain CSV, and QuPath's point and measurement tables."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np
import shapely

from qp_tangle.annotations.annotation import (
    DEFAULT_PLANE,
    Annotation,
    Color,
    Frame,
    Plane,
    unpack_color,
)
from qp_tangle.errors import AnnotationError
from qp_tangle.geometry import shapes
from qp_tangle.tables import (
    CLASS_KEYS,
    IMAGE_KEYS,
    Row,
    Table,
    column_key,
    is_summary,
    read_table,
    write_rows,
)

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
_RESERVED = {"class", "name", "image", "color"}.union(Plane._fields, *_CORNERS, *_CORNER_AND_SIZE)


def read(path: Path, frame: Frame) -> list[Annotation]:
    table = read_table(
        path,
        lambda keys: any(keys.issuperset(layout) for layout in _LAYOUTS),
        "the columns x and y (points), or x0, y0, x1 and y1 (boxes)",
    )
    layout = next(layout for layout in _LAYOUTS if set(layout) <= set(table.headers))
    if layout in _MICRONS and frame.mpp is None:
        raise AnnotationError(f"{path.name} gives positions in µm. Pass the pixel size with --mpp.")
    if table.rows and is_summary(next(filter(None, table.rows[-1].values))):
        raise table.rows[-1].error("it sums up the others, and is no shape", "Delete it")
    geometries = _geometries(table, layout, frame.mpp if layout in _MICRONS and frame.mpp else 1)
    label = table.first_key(key for key in CLASS_KEYS if any(table.texts(key)))
    image = table.first_key(IMAGE_KEYS)
    known = {label, image, "class", "name", "objectid", "color", *layout, *Plane._fields}
    others = [key for key in table.headers if key not in known]
    has_planes = bool(table.first_key(Plane._fields))
    return [
        Annotation(
            geometry,
            row.text(label),
            row.text("name"),
            row.text("objectid"),
            color=_color(row.text("color")),
            measurements=measurements,
            metadata=metadata,
            plane=_plane(row) if has_planes else DEFAULT_PLANE,
            image=row.text(image),
        )
        for row, geometry, (measurements, metadata) in zip(
            table.rows, geometries, _properties(table, others), strict=True
        )
    ]


def _geometries(table: Table, layout: tuple[str, ...], scale: float) -> np.ndarray:
    values = np.array([[row.number(key) for row in table.rows] for key in layout]) / scale
    if len(layout) == 2:
        return shapely.points(*values)
    start, end = values[:2], values[2:] if layout in _CORNERS else values[:2] + values[2:]
    return shapely.box(*np.minimum(start, end), *np.maximum(start, end))


def _properties(table: Table, keys: list[str]) -> list[tuple[dict[str, float], dict[str, str]]]:
    """Each row's numbers in these columns, and its texts."""
    rows: list[tuple[dict[str, float], dict[str, str]]] = [({}, {}) for _ in table.rows]
    for key in keys:
        header = table.headers[key]
        for (measurements, metadata), text in zip(rows, table.texts(key), strict=True):
            if not math.isnan(number := table.to_number(key, text)):
                measurements[header] = number
            elif text:
                metadata[header] = text
    return rows


def _color(text: str) -> Color | None:
    return unpack_color(int(text)) if text.removeprefix("-").isdecimal() else None


def _plane(row: Row) -> Plane:
    return Plane(**{axis: int(row.number(axis)) for axis in Plane._fields if row.text(axis)})


def write(path: Path, annotations: Sequence[Annotation]) -> None:
    """Write all points, or all upright boxes. A table cannot hold anything else."""
    geometries = shapes.as_array(item.geometry for item in annotations)
    parts, owners = shapely.get_parts(geometries, return_index=True)
    if (shapely.get_type_id(parts) == shapely.GeometryType.POINT).all():
        layout: tuple[str, ...] = _POINTS[0]
    elif _are_boxes(parts):
        layout = _CORNERS[0]
    else:
        raise AnnotationError(
            f"{path.name} can hold only points or only upright boxes, and there are other shapes. "
            "Write a .geojson file."
        )
    cells = [_cells(item) for item in annotations]
    columns = list(dict.fromkeys(chain.from_iterable(cells)))
    positions = shapely.bounds(parts)[:, : len(layout)]
    rows = (
        [*position.tolist(), *map(cells[owner].get, columns)]
        for position, owner in zip(positions, owners, strict=True)
    )
    write_rows(path, [*layout, *columns], rows)


def _are_boxes(parts: np.ndarray) -> bool:
    left, top, right, bottom = shapely.bounds(parts).T
    areas = shapely.area(parts)
    return bool(((areas > 0) & np.isclose(areas, (right - left) * (bottom - top), 1e-9, 0)).all())


def _cells(item: Annotation) -> dict[str, object]:
    cells: dict[str, object] = {"class": item.label}
    if item.name:
        cells["name"] = item.name
    if item.image:
        cells["image"] = item.image
    if item.plane != DEFAULT_PLANE:
        cells |= item.plane._asdict()
    for header, value in (*item.measurements.items(), *item.metadata.items()):
        cells[f"{header} (property)" if _is_reserved(header) else header] = value
    return cells


@cache
def _is_reserved(header: str) -> bool:
    """Whether a measurement of this name would be read back as a position, a plane or a class."""
    return column_key(header) in _RESERVED
