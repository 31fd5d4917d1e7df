"""Which of an image's annotations are regions, and the name under which each is measured."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import shapely

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.detection.regions import WHOLE, is_exclusion, merged, region_name
from qp_tangle.geometry import shapes
from qp_tangle.names import name_key


def chosen_regions(areas: Sequence[Annotation], wanted: Collection[str] = ()) -> list[Annotation]:
    """Those with a `wanted` class, name or id; or else all."""
    keys = {_key(text) for text in wanted}
    return [
        item
        for item in areas
        if not is_exclusion(item)
        and (not keys or keys & {_key(item.label), _key(item.name), item.id})
    ]


def with_unique_names(regions: Sequence[Annotation]) -> list[Annotation]:
    """Shapes of one name are measured as one region, so each also needs a name of its own."""
    counts, seen = Counter(_key(region_name(item)) for item in regions), Counter[str]()
    result = []
    for item in regions:
        seen[key := _key(name := region_name(item))] += 1
        is_shared = counts[key] > 1 or key == _key(WHOLE)
        result.append(replace(item, name=f"{name} #{seen[key]}") if is_shared else item)
    return result


def touching_same_name(regions: Sequence[Annotation]) -> set[str]:
    """The ids of the shapes that touch another of their name."""
    areas = shapes.as_array(merged([item]) for item in regions)
    names = [_key(region_name(item)) for item in regions]
    pairs = shapely.STRtree(areas).query(areas, "intersects").T
    return {regions[a].id for a, b in pairs if a != b and names[a] == names[b]}


def _key(text: str) -> str:
    return name_key(text.rstrip("*"))
