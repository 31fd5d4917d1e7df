"""Which of a slide's drawn shapes bound an analysis, and saying so."""

import logging
import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from qp_tangle.annotations.annotation import Annotation, Frame
from qp_tangle.annotations.vocabulary import Meaning, meaning_of_shape
from qp_tangle.detection.regions import is_drawn_area, is_exclusion, region_name
from qp_tangle.models.classes import find_class
from qp_tangle.names import listing

logger = logging.getLogger(__name__)

REMEDY = "The outline of a lesion is no region, unless its class is Region."
SURELY_REGION_UM2 = 50_000
_LESION_UM2, _LESION_SHARE = 5000, 0.001
"""An area below both this size and this share of its image outlines an object."""


def is_plane_area(item: Annotation) -> bool:
    """A drawn area on the first focal plane and time point, which are the ones analysed."""
    return is_drawn_area(item) and item.plane.z == item.plane.t == 0


def is_lesion_class(item: Annotation, lesions: Sequence[str] = ()) -> bool:
    """By a word such as tangle or plaque, or as one of a model's classes."""
    meaning = meaning_of_shape(item)
    return meaning is Meaning.LESION or (not meaning and bool(find_class(item.label, lesions)))


def project_areas(
    items: Sequence[Annotation], lesions: Sequence[str], frame: Frame
) -> list[Annotation]:
    """The regions and exclusions among all that was drawn on an image.

    Parameters
    ----------
    items
        The objects of an image of a QuPath project.
    lesions
        The classes that the model finds.
    frame
        The image's size and pixel size, by which an outline without a known class is told.
    """
    smallest_px2 = 0.0
    if frame.mpp and frame.size_px:
        smallest_px2 = min(_LESION_UM2 / frame.mpp**2, _LESION_SHARE * math.prod(frame.size_px))
    return [
        item
        for item in items
        if is_plane_area(item)
        and not is_lesion_class(item, lesions)
        and (meaning_of_shape(item) or item.geometry.envelope.area >= smallest_px2)
    ]


def given_areas(
    items: Sequence[Annotation], lesions: Sequence[str], mpp: float | None
) -> list[Annotation]:
    """The regions and exclusions among shapes that were given as regions: no single lesion."""
    largest_px2 = SURELY_REGION_UM2 / mpp**2 if mpp else math.inf
    return [
        item
        for item in filter(is_drawn_area, items)
        if not (is_lesion_class(item, lesions) and item.geometry.area < largest_px2)
    ]


def report_areas(
    slide_name: str, areas: Sequence[Annotation], considered: Sequence[Annotation]
) -> None:
    """Say which of the `considered` shapes an analysis took as `areas`, and which it did not."""
    taken = {id(item) for item in areas}
    others = [i for i in considered if id(i) not in taken and i.kind == "annotation"]
    roles = {
        "regions": [replace(i, label=region_name(i)) for i in areas if not is_exclusion(i)],
        "exclusions": [item for item in areas if is_exclusion(item)],
        "labels and other shapes, not used": others,
    }
    report_roles(slide_name, roles)


def report_roles(subject: str, shapes_by_role: Mapping[str, Collection[Annotation]]) -> None:
    """Log a line such as `case1.svs: regions: 2 Cortex; exclusions: 1 Fold.`"""
    parts = []
    for role, items in shapes_by_role.items():
        if counts := Counter(item.label or item.name or "without a class" for item in items):
            parts.append(f"{role}: {listing(f'{n} × {name}' for name, n in counts.items())}")
    if parts:
        logger.info("%s: %s.", subject, "; ".join(parts))
