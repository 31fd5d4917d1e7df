"""A model's regions as ordinary annotations, which are a person's once one of them is changed."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from qp_tangle.analysis.corrections import Corrections
from qp_tangle.annotations.annotation import Annotation, stable_id
from qp_tangle.annotations.identity import digests
from qp_tangle.annotations.qpdata import ImageData
from qp_tangle.burden.summary import Summary
from qp_tangle.detection.shape_roles import is_plane_area
from qp_tangle.names import class_key
from qp_tangle.qupath.changes import Changes
from qp_tangle.qupath.results import result_changes


def areas_of_classes(data: ImageData, classes: Collection[str]) -> list[Annotation]:
    keys = set(map(class_key, classes))
    return [item for item in data.objects if is_plane_area(item) and class_key(item.label) in keys]


def are_corrected(areas: Sequence[Annotation]) -> bool:
    """Whether these are not exactly the shapes that a model outlined together."""
    return [item.id for item in areas] != [item.id for item in _with_ids(areas)]


def outlined_changes(
    data: ImageData,
    summary: Summary,
    detections: Sequence[Annotation],
    outlined: Sequence[Annotation],
    parents: Sequence[Annotation],
    corrections: Corrections,
) -> Changes:
    """As `result_changes`, and with the `outlined` regions in place of a model's earlier ones."""
    earlier = areas_of_classes(data, summary.provenance.outlined_classes)
    if are_corrected(earlier):
        return result_changes(data, summary, detections, [], parents, corrections)
    regions = _with_ids(outlined)
    # Equal ones stay, with the detections and measurements of other models.
    new = [item for item in regions if item.id not in data.parents]
    outdated = {item.id for item in earlier} - {item.id for item in regions}
    objects = [item for item in data.objects if item.id not in outdated] + new
    parents = [item for item in parents if item.id not in outdated] + regions
    data = replace(data, objects=objects)
    changes = result_changes(data, summary, detections, regions, parents, corrections)
    measurements = dict(changes.measurements)
    measured = [replace(item, measurements=measurements.pop(item.id)) for item in new]
    put, removed = [*measured, *changes.put], changes.remove | outdated
    return Changes(put, removed, measurements, changes.properties)


def _with_ids(areas: Sequence[Annotation]) -> list[Annotation]:
    """Each id follows from all the outlines, so that a change or deletion of any shows in it."""
    bare = [Annotation(item.geometry, item.label, item.name) for item in areas]
    together = " ".join(sorted(digests(bare)))
    return [replace(item, id=stable_id(f"{item.label} {together}".encode())) for item in bare]
