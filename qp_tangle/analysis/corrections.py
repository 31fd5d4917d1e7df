"""What a person changed in a model's objects, and which objects of a new run that concerns."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import shapely

from qp_tangle.annotations import geojson
from qp_tangle.annotations.annotation import Annotation, shifted
from qp_tangle.annotations.identity import SEAL
from qp_tangle.annotations.vocabulary import Meaning, meaning_of_shape
from qp_tangle.burden.summary import Summary
from qp_tangle.geometry import shapes

CORRECTIONS = "corrections.geojson"
_ROLE, _ROLES = "Correction", ("added", "removed", "removed_earlier", "neighbors")
_ROUNDING_PX = 0.05
"""A viewer that only stores an outline moves it by less."""
_CLICK_REACH_PX = 300
"""No click's mask reaches further."""
_MIN_IOU, _MIN_SHARE_INSIDE = 0.2, 0.5


@dataclass(frozen=True)
class Corrections:
    """An object that was reshaped or given another class is both `removed` and `added`."""

    added: Sequence[Annotation] = ()
    """A person's shapes, as they were drawn."""
    removed: Sequence[Annotation] = ()
    """The model's objects that no longer stand."""
    removed_earlier: Sequence[Annotation] = ()
    """Those of earlier runs, which the last did not find. They stay out if they are found again."""
    neighbors: Sequence[Annotation] = ()
    """The model's objects that touch any of these and were left, so that they are left again."""
    file_sha256: str = ""
    """Of the objects.geojson that they were read from, if they were."""

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.removed_earlier)

    @classmethod
    def between(
        cls,
        found: Sequence[Annotation],
        current: Sequence[Annotation],
        removed_earlier: Sequence[Annotation] = (),
    ) -> Self:
        """From the objects that a model `found`, and all the shapes as a person has left them."""
        pairs = _unchanged(found, current)
        standing = set(pairs.values())
        added = [item for index, item in enumerate(current) if index not in pairs]
        removed = [item for index, item in enumerate(found) if index not in standing]
        return cls(added, removed, removed_earlier).among([found[n] for n in sorted(standing)])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        added, removed, removed_earlier, neighbors = (
            [item for part in parts for item in getattr(part, role)] for role in _ROLES
        )
        return cls(added, removed, removed_earlier, neighbors)

    def shifted(self, x: float, y: float) -> Self:
        moved: dict[str, Any] = {role: shifted(getattr(self, role), x, y) for role in _ROLES}
        return replace(self, **moved)

    def among(self, standing: Sequence[Annotation]) -> Self:
        """With the `neighbors` from the model's objects that are `standing`."""
        return replace(self, neighbors=self.near(standing))

    def near(self, items: Sequence[Annotation]) -> list[Annotation]:
        """Those of the items that a correction may concern."""
        places = _outlines([*self.added, *self.removed, *self.removed_earlier])
        if not (items and len(places)):
            return []
        reach_px = np.where(shapely.area(places) > 0, 0, _CLICK_REACH_PX)
        tree = shapely.STRtree([item.geometry for item in items])
        return [items[index] for index in np.unique(tree.query(places, "dwithin", reach_px)[1])]

    def applied_to(self, found: Sequence[Annotation], drawn: Sequence[Annotation]) -> Self:
        """The same corrections, as they hold for a run's objects.

        Parameters
        ----------
        found
            The run's objects, or at least those that are `near`.
        drawn
            The outlines of the objects among `added`. Where the model now finds one of them too,
            the person's stands.
        """
        earlier = [*self.removed, *self.removed_earlier]
        earlier_ids, left_ids = ({item.id for item in items} for items in (earlier, self.neighbors))
        new = [item for item in found if item.id not in earlier_ids and item.id not in left_ids]
        known = [*earlier, *drawn, *self.neighbors]
        same = {
            new[index].id: known[match].id
            for index, match in same_objects(new, known).items()
            if match < len(earlier) + len(drawn)
        }
        removed = [item for item in found if item.id in earlier_ids or item.id in same]
        found_again = {item.id for item in removed} | set(same.values())
        return replace(
            self,
            removed=removed,
            removed_earlier=[item for item in earlier if item.id not in found_again],
            neighbors=[item for item in found if item.id not in found_again],
        )

    @property
    def areas(self) -> list[Annotation]:
        """The exclusions and anatomical regions that were drawn among the objects."""
        removed = {item.id for item in self.removed}
        return [
            item
            for item in self.added
            if shapes.is_areal(item.geometry)
            and item.kind == "annotation"
            and item.id not in removed
            and meaning_of_shape(item) in (Meaning.EXCLUSION, Meaning.ANATOMY)
        ]

    @property
    def id(self) -> str:
        """The same for the same corrections, wherever they are kept. Empty for none."""
        outlines = shapely.normalize(shapes.rounded(_outlines(self.added)))
        added = zip(self.added, shapely.to_wkt(outlines), strict=True)
        texts = [f"{item.label} {item.name} {outline}" for item, outline in added]
        texts += {item.id for item in (*self.removed, *self.removed_earlier)}
        return hashlib.sha256(repr(sorted(texts)).encode()).hexdigest()[:16] if texts else ""

    def are_counted_in(self, summary: Summary) -> bool:
        is_same_file = self.file_sha256 in ("", summary.geojson_sha256)
        return is_same_file and self.id == summary.corrections_id

    def to_geojson(self) -> bytes:
        items = [
            replace(item, metadata={**item.metadata, _ROLE: role})
            for role in _ROLES
            for item in getattr(self, role)
        ]
        features = bytes(geojson.encode(items)[1:])
        return b'{"type":"FeatureCollection","features":[%b\n]}\n' % features

    @classmethod
    def from_geojson(cls, content: bytes) -> Self:
        by_role: dict[str, list[Annotation]] = {role: [] for role in _ROLES}
        for item in geojson.read(json.loads(content), Path(CORRECTIONS)):
            metadata = dict(item.metadata)
            by_role[metadata.pop(_ROLE)].append(replace(item, metadata=metadata))
        added, removed, removed_earlier, neighbors = by_role.values()
        return cls(added, removed, removed_earlier, neighbors)


NO_CORRECTIONS = Corrections()


def same_objects(items: Sequence[Annotation], known: Sequence[Annotation]) -> dict[int, int]:
    """By index, the `known` object that overlaps each item best, if it is the same or holds it."""
    ours, theirs = _outlines(items), _outlines(known)
    item, other = shapely.STRtree(theirs).query(ours, "intersects")
    shared = shapely.area(shapely.intersection(ours[item], theirs[other]))
    own_area = shapely.area(ours[item])
    iou = shared / np.maximum(own_area + shapely.area(theirs[other]) - shared, 1e-9)
    pairs = list(zip(item.tolist(), other.tolist(), strict=True))
    is_same_class = np.array([items[a].label == known[b].label for a, b in pairs], bool)
    is_piece = is_same_class & (shared >= _MIN_SHARE_INSIDE * own_area)
    best_last = np.lexsort((is_same_class, iou.round(3)))
    return dict(pairs[index] for index in best_last if iou[index] >= _MIN_IOU or is_piece[index])


def _outlines(items: Sequence[Annotation]) -> np.ndarray:
    return shapes.repaired(shapes.as_array(item.geometry for item in items))


def _unchanged(found: Sequence[Annotation], current: Sequence[Annotation]) -> dict[int, int]:
    """By index, the found object that each current one still is. Editors need not keep ids."""
    before, now = (shapes.as_array(item.geometry for item in items) for items in (found, current))
    item, other = shapely.STRtree(before).query(now)
    moved_px = np.abs(shapely.bounds(now[item]) - shapely.bounds(before[other])).max(axis=1)
    item, other = item[moved_px <= _ROUNDING_PX], other[moved_px <= _ROUNDING_PX]
    is_same = shapely.equals_exact(now[item], before[other], _ROUNDING_PX)
    distance_px = shapely.hausdorff_distance(now[item[~is_same]], before[other[~is_same]])
    is_same[~is_same] = distance_px <= _ROUNDING_PX
    pairs, taken = dict[int, int](), set[int]()
    for index, match in zip(item[is_same].tolist(), other[is_same].tolist(), strict=True):
        is_free = index not in pairs and match not in taken
        if is_free and current[index].label == found[match].label and not _has_note(current[index]):
            pairs[index] = match
            taken.add(match)
    return pairs


def _has_note(item: Annotation) -> bool:
    """What a person typed or locked has to outlast a rerun, so the object becomes theirs."""
    return bool(item.name or item.locked or item.metadata.keys() - {"Region", SEAL})
