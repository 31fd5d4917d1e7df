"""What people have changed in a model's objects on an image of a QuPath project."""

from collections.abc import Sequence
from dataclasses import replace

from qp_tangle.analysis.corrections import Corrections
from qp_tangle.analysis.result import Result
from qp_tangle.annotations.annotation import Annotation, stable_id
from qp_tangle.annotations.identity import model_of, unedited_ids
from qp_tangle.annotations.qpdata import ImageData
from qp_tangle.annotations.written import Written
from qp_tangle.labels.roles import single_clicks
from qp_tangle.models.card import Card
from qp_tangle.models.classes import find_class


def image_corrections(data: ImageData, card: Card, restore: bool = False) -> Corrections:
    """The detections that were deleted or edited, and the lesions marked since the first run.

    With `restore`, deletions are forgotten.
    """
    unedited = unedited_ids(data.objects)
    own = [item for item in data.objects if model_of(item) == card.name]
    edited = [item for item in own if item.id not in unedited]
    removed, added = {item.id: item for item in edited}, list(edited)
    if written := Written.read(data, card.name):
        missing = written.without(unedited)
        removed |= {item.id: item for item in missing if item.id in removed or not restore}
        known = set(written.earlier_labels)
        added += [item for item in _marked(data, card) if _label_id(item) not in known]
    standing = [item for item in own if item.id in unedited]
    return Corrections(added, list(removed.values())).among(standing)


def with_record_of(data: ImageData, result: Result) -> ImageData:
    """0.3.0 kept no record in an image. Its result gives one, if the detections are from that."""
    card = result.summary.provenance.model
    own = {item.id for item in data.objects if model_of(item) == card.name}
    if not own or result.summary.searched or Written.read(data, card.name):
        return data
    found = [item for batch in result.standing_objects() for item in batch]
    if not unedited_ids(data.objects) & own <= {item.id for item in found}:
        return data
    return replace(data, properties={**data.properties, **written_record(data, card, found, False)})


def written_record(
    data: ImageData, card: Card, objects: Sequence[Annotation], is_corrected: bool
) -> dict[str, str]:
    """The image's property that says that the model has found `objects`."""
    earlier = Written.read(data, card.name)
    labels = earlier.earlier_labels if earlier else set(map(_label_id, _marked(data, card)))
    return Written.of(objects, labels, is_corrected).as_property(card.name)


def _marked(data: ImageData, card: Card) -> list[Annotation]:
    """People's shapes of the model's classes, on the plane that is analysed."""
    drawn = [i for i in data.objects if not model_of(i) and i.plane.z == i.plane.t == 0]
    labels = {label for label in {i.label for i in drawn} if find_class(label, card.classes)}
    return single_clicks([item for item in drawn if item.label in labels])


def _label_id(item: Annotation) -> str:
    """By place, since the clicks of one set share an id."""
    return stable_id(repr([round(value) for value in item.geometry.bounds]).encode())[:13]
