"""Telling whether an object has changed, to the precision that QuPath and the archive both keep."""

import hashlib
from array import array
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import orjson
import shapely

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.geometry import shapes

SEAL = "qp-tangle"
"""Metadata on the product's detections: the model, and the digest with which they were written."""


def are_upright_rectangles(geometries: np.ndarray) -> np.ndarray:
    result = (shapely.get_num_coordinates(geometries) == 5) & shapes.is_areal(geometries)
    x0, y0, x1, y1 = shapely.bounds(geometries[result]).T
    area = shapely.area(geometries[result])
    result[result] = (area > 0) & np.isclose(area, (x1 - x0) * (y1 - y0), rtol=1e-10)
    return result


def portable(geometries: np.ndarray, are_ellipses: Sequence[bool] = ()) -> np.ndarray:
    """Geometries that come back unchanged from both QuPath's float32 and 0.01 px."""

    def snap(xy: np.ndarray) -> np.ndarray:
        single = xy.round(shapes.DECIMALS).astype(np.float32)
        return single.astype(float).round(shapes.DECIMALS) + 0.0  # without the sign of -0.0

    result = shapely.transform(geometries, snap)
    alone = (shapely.get_type_id(result) > 3) & (shapely.get_num_geometries(result) == 1)
    result[alone] = shapely.get_geometry(result[alone], 0)
    upright = are_upright_rectangles(result)
    result[upright] = shapely.box(*shapely.bounds(result[upright]).T)
    for index in np.flatnonzero(are_ellipses):
        x0, y0, x1, y1 = result[index].bounds
        result[index] = shapes.ellipse((x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0)
    return result


def digests(items: Sequence[Annotation]) -> list[str]:
    """Of all that a person can edit in each object, apart from its place in the hierarchy."""
    outlines = portable(shapes.as_array(i.geometry for i in items), [i.is_ellipse for i in items])
    nuclei = portable(shapes.as_array(item.nucleus for item in items))
    several = shapely.get_type_id(outlines) > 3  # the archive keeps no order among parts
    outlines[several] = shapely.normalize(outlines[several])
    orders: dict[tuple[str, ...], tuple[list[str], bytes]] = {}
    result = []
    for item, outline, nucleus in zip(items, *shapely.to_wkb([outlines, nuclei]), strict=True):
        if (names := tuple(item.measurements)) not in orders:
            orders[names] = sorted(names), hashlib.sha1(orjson.dumps(sorted(names))).digest()
        order, heading = orders[names]
        values = array("f", [item.measurements[name] for name in order]).tobytes()
        metadata = sorted(pair for pair in item.metadata.items() if pair[0] != SEAL)
        facts = item.kind, item.label, item.name, item.own_color, item.locked, *item.plane, metadata
        # Arithmetic gives NaNs of either sign, and text does not keep it.
        values = values.replace(b"\0\0\xc0\xff", b"\0\0\xc0\x7f")
        content = b"".join([orjson.dumps(facts), heading, values, outline, nucleus or b""])
        result.append(hashlib.sha1(content).hexdigest()[:16])
    return result


def sealed(items: Sequence[Annotation], model: str, parents: Sequence[str]) -> list[Annotation]:
    return [
        replace(item, metadata={**item.metadata, SEAL: f"{model} {digest}"}, parent=parent)
        for item, digest, parent in zip(items, digests(items), parents, strict=True)
    ]


def model_of(item: Annotation) -> str:
    """The model that made a sealed object, whether or not it has been edited since."""
    return item.metadata.get(SEAL, "").rpartition(" ")[0]


def unedited_ids(items: Sequence[Annotation]) -> set[str]:
    """The product's own objects that are as it wrote them, and have been given no children."""
    own = [item for item in items if SEAL in item.metadata]
    intact = zip(own, digests(own), strict=True)
    ids = {item.id for item, digest in intact if item.metadata[SEAL].endswith(digest)}
    return ids - {item.parent for item in items}
