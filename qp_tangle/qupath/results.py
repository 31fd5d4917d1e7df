"""A model's result as changes to an image: detections under regions, and the regions' burden."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import shapely

from qp_tangle.analysis.corrections import Corrections
from qp_tangle.analysis.in_project import written_record
from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.identity import model_of, sealed, unedited_ids
from qp_tangle.annotations.qpdata import ImageData
from qp_tangle.burden.measures import class_values
from qp_tangle.burden.summary import Summary
from qp_tangle.detection.regions import WHOLE, is_drawn_area, merged, region_name
from qp_tangle.geometry import shapes
from qp_tangle.qupath.changes import Changes


def result_changes(
    data: ImageData,
    summary: Summary,
    detections: Sequence[Annotation],
    regions: Sequence[Annotation],
    parents: Sequence[Annotation],
    corrections: Corrections,
    partial: bool = False,
) -> Changes:
    """Put `detections` in place of the model's earlier ones, apart from those that were edited.

    Parameters
    ----------
    data
        What the image holds now.
    summary, detections
        The result, and the model's objects that stand, in the image's own pixels.
    regions
        The shapes that were analysed. Each gets the burden that has its name.
    parents
        Each detection goes under the smallest of these that holds it.
    corrections
        As they apply to this result. The image keeps a record of what they removed.
    partial
        Change nothing outside `regions`.
    """
    card = summary.provenance.model
    earlier = [item for item in data.objects if model_of(item) == card.name]
    unedited = unedited_ids(data.objects)
    stale = [item for item in earlier if item.id in unedited]
    if partial:
        stale = list(compress(stale, enclosing_ids(stale, regions)))
    removed = frozenset(item.id for item in stale)
    staying = data.parents.keys() - removed
    new = [item for item in detections if item.id not in staying]
    put = sealed(new, card.name, enclosing_ids(new, parents))

    names = {item.id: region_name(item) for item in regions} | ({} if partial else {"": WHOLE})
    analysed = merged(regions)
    areas = filter(is_drawn_area, data.objects)
    touched = [item for item in areas if not partial or (merged([item]) & analysed).area]
    before = {"": data.measurements} | {item.id: item.measurements for item in touched}
    measurements = {}
    for key, values in before.items():
        others = {k: v for k, v in values.items() if not k.startswith(f"{card.name}: ")}
        if key in names or len(others) < len(values):  # an earlier burden no longer holds
            measurements[key] = others | _burden(summary, names.get(key))
    left = [item for item in earlier if item.id in unedited and item.id in staying]
    found = [*left, *put, *corrections.removed, *corrections.removed_earlier]
    record = written_record(data, card, found, summary.corrections is not None)
    return Changes(put, removed, measurements, record)


def enclosing_ids(items: Sequence[Annotation], areas: Sequence[Annotation]) -> list[str]:
    """For each item, the id of the smallest area that it lies in, or empty text."""
    result = np.full(len(items), "", object)
    if items and areas:
        points = shapely.point_on_surface(shapes.as_array(item.geometry for item in items))
        tree = shapely.STRtree(points)
        for area in sorted(areas, key=lambda item: -item.geometry.area):
            result[tree.query(merged([area]), "intersects")] = area.id
    return result.tolist()


def _burden(summary: Summary, region: str | None) -> dict[str, float]:
    model, values = summary.provenance.model.name, dict[str, float]()
    for row in summary.corrections.model_burden if summary.corrections else ():
        if row.region == region and row.count is not None:
            values |= {f"{model}: Corrected": 1.0, f"{model}: {row.label} model's count": row.count}
    for row in summary.regions:
        if row.region == region:
            values[f"{model}: Tissue area mm^2"] = row.tissue_area_mm2
            for measure, value in class_values(row):
                if not isinstance(value, str):  # QuPath's measurements are numbers
                    values[f"{model}: {row.label} {measure.in_qupath or measure.title}"] = value
    return values
