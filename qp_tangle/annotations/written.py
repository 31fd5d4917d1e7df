"""What a model's runs have put on a QuPath image, kept in it so that deletions can be told."""

import base64
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import orjson
import shapely

from qp_tangle.annotations.annotation import MALFORMED, Annotation
from qp_tangle.annotations.identity import model_of, unedited_ids
from qp_tangle.annotations.qpdata import ImageData
from qp_tangle.errors import AnnotationError
from qp_tangle.geometry import shapes

_PROPERTY = "qp-tangle objects of "


@dataclass(frozen=True)
class Written:
    """One model's record in an image."""

    rows: Sequence[Sequence]
    """The id, class and bounds of each object that it found, also of those that are deleted."""
    earlier_labels: Collection[str]
    """Stand for the lesions that people had marked before its first run, which correct nothing."""
    is_corrected: bool

    @classmethod
    def of(
        cls, objects: Sequence[Annotation], earlier_labels: Collection[str], is_corrected: bool
    ) -> Self:
        bounds = shapely.bounds(shapes.as_array(item.geometry for item in objects))
        boxes = np.hstack([np.floor(bounds[:, :2]), np.ceil(bounds[:, 2:])]).astype(int).tolist()
        rows = [[item.id, item.label, *box] for item, box in zip(objects, boxes, strict=True)]
        return cls(rows, sorted(earlier_labels), is_corrected)

    @classmethod
    def read(cls, data: ImageData, model: str) -> Self | None:
        """None if the model has not run on the image, or only as part of 0.3.0."""
        if (text := data.properties.get(_PROPERTY + model)) is None:
            return None
        try:
            return cls(**unpacked(text))
        except (*MALFORMED, zlib.error):
            raise AnnotationError(f"The image's record of {model}'s objects is damaged.") from None

    def as_property(self, model: str) -> dict[str, str]:
        return {_PROPERTY + model: packed(vars(self))}

    def without(self, ids: Collection[str]) -> list[Annotation]:
        """The objects that have none of these ids, each with its box as its outline."""
        return [
            Annotation(shapely.box(*box), label, id=key, kind="detection")
            for key, label, *box in self.rows
            if key not in ids
        ]


def unchecked_ids(data: ImageData) -> set[str]:
    """The unedited objects of the models whose results nobody has corrected on this image."""
    unedited, corrected = unedited_ids(data.objects), set()
    for model in {model_of(item) for item in data.objects}:
        written = Written.read(data, model)
        if written and (written.is_corrected or written.without(unedited)):
            corrected.add(model)
    return {i.id for i in data.objects if i.id in unedited and model_of(i) not in corrected}


def packed(record: Mapping[str, object]) -> str:
    """As short text, for a place in a viewer's data that people do not read."""
    return base64.b64encode(zlib.compress(orjson.dumps(record), 1)).decode()


def unpacked(text: str) -> dict:
    return orjson.loads(zlib.decompress(base64.b64decode(text)))
