"""Telling the marks on objects from the regions that were searched for them.

People draw both with the same tools, and often leave one or both without a class.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.vocabulary import Meaning, meaning_of_shape
from qp_tangle.detection.regions import is_exclusion
from qp_tangle.detection.shape_roles import SURELY_REGION_UM2
from qp_tangle.errors import InputError
from qp_tangle.geometry.shapes import as_array
from qp_tangle.models.classes import find_class, one_spelling
from qp_tangle.names import class_key
from qp_tangle.slides.slide import MAX_FIELD_MM2

DEFAULT_CLASS = "NFT"
REJECTED = "Rejected"
"""The class of predictions that a reviewer turned down. They are background."""
CANDIDATE = "Candidate"
"""The class of proposed boxes. Those that nobody gave another class are background."""
MAX_CLASSES = 100

_MAYBE_REGION_UM2 = 10_000
_OUTSIZE_FACTOR = 200
"""An area this many times its class's median is not one of that class's objects."""


class Roles:
    """Decided over all slides at once, each given as its µm per pixel and its annotations."""

    def __init__(
        self, slides: Sequence[tuple[float, Sequence[Annotation]]], wanted: Sequence[str] = ()
    ) -> None:
        # Vessels are as large as small regions, and other marks can lie within them.
        self._regions = _find_regions(slides, {class_key(name) for name in (*wanted, "CAA")})
        labels = (item.label for _, items in slides for item in items if self.is_mark(item))
        background = {class_key(REJECTED), class_key(CANDIDATE)}
        marks = [label for label in dict.fromkeys(labels) if class_key(label) not in background]
        named = list(wanted or filter(None, marks))
        check_class_count({class_key(label): label for label in named}.values())
        classes = list(dict.fromkeys(one_spelling(named).values()))
        self.classes = tuple(classes if wanted else sorted(classes) or [DEFAULT_CLASS])
        self._class_by_label: dict[str, str | None] = {
            "": self.classes[0]
            if len(self.classes) == 1
            else find_class(DEFAULT_CLASS, self.classes)
        }
        if marks and not any(map(self.class_of, marks)):
            raise InputError(
                f"The labels have no {' or '.join(self.classes)}. "
                f"Their classes are: {', '.join(name or 'none' for name in marks)}."
            )

    def is_region(self, item: Annotation) -> bool:
        return id(item) in self._regions

    def is_mark(self, item: Annotation) -> bool:
        is_line = shapely.get_dimensions(item.geometry) == 1
        return not (is_line or is_exclusion(item) or is_named_region(item) or self.is_region(item))

    def fully_marked(self, annotations: Sequence[Annotation], mpp: float) -> list[Annotation]:
        """The regions of one slide in which every object is taken to be marked.

        An area of some other class may say where tissue is, and not that anyone has searched it. So
        it counts only if it holds marks, and no region that was drawn for searching. Anatomy must
        also be no larger than a field, on a slide that has no such region.
        """
        regions = list(filter(self.is_region, annotations))
        marks = shapely.STRtree([item.geometry for item in annotations if self.is_mark(item)])
        searched = [item for item in regions if self._is_for_searching(item)]
        centers = shapely.STRtree([item.geometry.centroid for item in searched])

        def is_searched(item: Annotation) -> bool:
            if self._is_for_searching(item):
                return True
            is_large = item.geometry.area * mpp**2 / 1e6 > MAX_FIELD_MM2
            if is_anatomy(item) and (searched or is_large):
                return False
            has_marks = marks.query(item.geometry, "intersects").size > 0
            return has_marks and centers.query(item.geometry, "intersects").size == 0

        return list(filter(is_searched, regions))

    def _is_for_searching(self, region: Annotation) -> bool:
        """Whether its class says so: as `Region`, as the class of the marks, or by having none."""
        if (meaning := meaning_of_shape(region)) is not None:
            return meaning is not Meaning.ANATOMY
        is_negative = class_key(region.label) in ("negative", "background")
        return is_negative or not region.label or self.class_of(region.label) is not None

    def class_of(self, label: str) -> str | None:
        """The one of `classes` that a label means: `Tau: NFT` and `NFTs` are both an NFT."""
        if label not in self._class_by_label:
            self._class_by_label[label] = one_spelling([*self.classes, label])[label]
        name = self._class_by_label[label]
        return name if name in self.classes else None


def check_class_count(classes: Collection[str]) -> None:
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"The labels have {len(classes):,} classes, such as {min(classes)}, and the limit is "
            f"{MAX_CLASSES}. Check that their names are not given as classes."
        )


def single_clicks(annotations: Sequence[Annotation]) -> list[Annotation]:
    """The same annotations, with each point of a set, as QuPath keeps clicks, on its own."""
    result = []
    for item in annotations:
        if isinstance(item.geometry, shapely.MultiPoint):
            result += [replace(item, geometry=point, id="") for point in item.geometry.geoms]
        else:
            result.append(item)
    return result


def is_click_or_box(geometries: Any) -> Any:
    return shapely.area(geometries) >= shapely.area(shapely.envelope(geometries)) * (1 - 1e-9)


def is_rejected(item: Annotation) -> bool:
    return class_key(item.label) == class_key(REJECTED)


def is_named_region(item: Annotation) -> bool:
    return class_key(item.label) in ("region", "roi")


def is_anatomy(item: Annotation) -> bool:
    return meaning_of_shape(item) is Meaning.ANATOMY and item.geometry.area > 0


def _find_regions(
    slides: Sequence[tuple[float, Sequence[Annotation]]], wanted: set[str]
) -> set[int]:
    """The ids of the annotations that are regions."""
    by_class: dict[str, list[tuple[Annotation, float, int]]] = defaultdict(list)
    for mpp, annotations in slides:
        items = [item for item in annotations if not is_exclusion(item)]
        geometries = as_array(item.geometry for item in items)
        hulls, parts = shapely.convex_hull(geometries), shapely.get_parts(geometries)
        sizes = shapely.area(hulls) * (shapely.area(geometries) > 0) * mpp**2
        large = np.flatnonzero(sizes >= _MAYBE_REGION_UM2)
        holder, part = shapely.STRtree(parts).query(hulls[large], "contains")
        is_small = shapely.area(parts[part]) * mpp**2 < sizes[large[holder]] / 20
        counts = np.bincount(large[holder[is_small]], minlength=len(items))
        for item, size, held in zip(items, sizes.tolist(), counts.tolist(), strict=True):
            by_class[class_key(item.label)].append((item, size, held))

    regions = set()
    for key, members in by_class.items():
        typical = np.median([size for _, size, _ in members])
        is_region_class = key not in wanted and (
            typical >= SURELY_REGION_UM2
            or (typical >= _MAYBE_REGION_UM2 and any(n for *_, n in members))
        )
        for item, size, held in members:
            stands_out = size >= _OUTSIZE_FACTOR * typical and (held or size >= SURELY_REGION_UM2)
            is_by_name = is_named_region(item) or (is_anatomy(item) and key not in wanted)
            if size and (is_region_class or is_by_name or stands_out or (not key and held >= 3)):
                regions.add(id(item))
    return regions
