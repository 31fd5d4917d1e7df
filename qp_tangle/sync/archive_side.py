"""An item's annotation documents, as one set of objects."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from qp_tangle.annotations.annotation import MALFORMED, Annotation, shifted, stable_id
from qp_tangle.annotations.archive_json import SYNCED, document_class
from qp_tangle.annotations.identity import sealed
from qp_tangle.archive.access import readers_of, restrict_like
from qp_tangle.archive.client import Archive, Record, attributes
from qp_tangle.archive.document import HOTSPOT, is_persons, mark
from qp_tangle.archive.transport import ArchiveError
from qp_tangle.sync.elements import Element, joined, object_key, read_part, shapes_of, to_elements
from qp_tangle.sync.merge import Edits, versions
from qp_tangle.sync.origins import Origins

logger = logging.getLogger(__name__)

OBJECTS_PER_DOCUMENT = 10_000
"""The server stores a whole document again at each edit, and may refuse one of over 100 MB."""
_RESTORED = "restored"
"""The kind of document that takes objects whose own has gone. New objects never join them."""

_Patches = dict[str, list[Record]]


@dataclass(frozen=True)
class _Place:
    document: str
    elements: list[Element]
    stored_id: str
    """The id in its elements. It is another object's if they were copied or split from that."""


class ItemAnnotations:
    """The archive's side of a sync.

    Parameters
    ----------
    archive, item
        Whose annotations these are.
    listed
        The item's annotations, without their elements.
    known
        The objects of each annotation at the last sync.
    origins
        Where objects have been. It is brought up to date.
    corner
        Where the project's origin lies on the item's slide.
    """

    def __init__(
        self,
        archive: Archive,
        item: Record,
        listed: list[Record],
        known: Mapping[str, list[str]],
        origins: Origins,
        corner: tuple[int, int],
    ) -> None:
        self._origins = origins
        self._archive, self._item, self._corner = archive, item, corner
        self._listed = {record["_id"]: record for record in listed}
        self.documents = {
            key: ids for key, ids in known.items() if key not in self._listed and self._exists(key)
        }
        self.hidden = frozenset(key for ids in self.documents.values() for key in ids)
        if self.hidden:
            logger.warning(
                "%s: you may no longer read the annotations of %d objects, which stay as they are.",
                item["name"],
                len(self.hidden),
            )
        self._places: dict[str, _Place] = {}
        self.objects = versions([item for key in self._listed for item in self._read(key)])
        origins.record(self.documents)

    def apply(self, edits: Edits) -> None:
        """Only the elements that change are sent, so that work on the others is safe."""
        # Elements that have the id of an object that changes get their own.
        copies = [key for key, place in self._places.items() if place.stored_id in edits]
        edits = {key: self.objects[key] for key in copies} | edits
        kept = shifted([version.item for version in edits.values() if version], *self._corner)
        patches: _Patches = defaultdict(list)
        for place in (self._places[key] for key, version in edits.items() if version is None):
            patches[place.document] += _patch(place.elements, [])
        changed = [item for item in kept if item.id in self._places]
        for item, parts in zip(changed, shapes_of(changed), strict=True):
            place, version = self._places[item.id], edits[item.id]
            is_same = version and version.item.geometry == self.objects[item.id].item.geometry
            new = to_elements(item, None if is_same else parts, place.elements)
            patches[place.document] += _patch(place.elements, new)
        added = defaultdict(list)
        for item in (item for item in kept if item.id not in self._places):
            kind = "annotations" if item.kind == "annotation" else "detections"
            added[kind, self._origins.get(item.id)].append(item)
        for (kind, origin), items in added.items():
            items.sort(key=lambda item: item.label)  # which the server ingests far faster
            for start in range(0, len(items), OBJECTS_PER_DOCUMENT):
                batch = items[start : start + OBJECTS_PER_DOCUMENT]
                self._add(kind, origin, batch, patches)
        failures = []
        for document, patch in patches.items():
            try:
                self._change(document, patch)
            except ArchiveError as error:
                failures.append(error)
        if failures:
            raise failures[0]

    def _add(
        self, kind: str, origin: str | None, items: list[Annotation], patches: _Patches
    ) -> None:
        """An object that has been in the archive goes back to where it was, or to its readers."""
        shaped = zip(items, shapes_of(items), strict=True)
        elements = [element for item, parts in shaped for element in to_elements(item, parts)]
        own = [key for key, r in self._listed.items() if attributes(r).get(SYNCED) == kind]
        roomy = [k for k in own if len(self.documents[k]) + len(items) <= OBJECTS_PER_DOCUMENT]
        name = f"QuPath {kind} {len(own) + 1}" if own else f"QuPath {kind}"
        if origin is not None and origin not in self._listed:
            document = self._create(f"QuPath {kind}, restored", _RESTORED, [], like=origin)
        elif origin or roomy:
            document = origin or roomy[0]
        elif own and (readers := readers_of(self._archive, own[-1])) and not readers.is_public:
            document = self._create(name, kind, [], like=own[-1])
        else:
            document, elements = self._create(name, kind, elements), []
        if elements:
            patches[document] += _patch([], elements)
        self.documents[document] += [item.id for item in items]
        self._origins.record({document: [item.id for item in items]})

    def _create(
        self, name: str, kind: str, elements: list[Element], like: str | None = None
    ) -> str:
        content = {"name": name, "attributes": {SYNCED: kind}, "elements": elements}
        record = self._archive.create_annotation(self._item["_id"], content)
        if like is not None:
            restrict_like(self._archive, record, like)
        self._listed[record["_id"]], self.documents[record["_id"]] = record, []
        return record["_id"]

    def _change(self, document: str, patch: list[Record]) -> None:
        now = {r["_id"]: r["_version"] for r in self._archive.annotations(self._item["_id"])}
        if now.get(document) != self._listed[document]["_version"]:
            name = self._listed[document]["annotation"]["name"]
            raise ArchiveError(f"Someone has just edited the annotation {name}. Sync again.")
        self._archive.request("PATCH", f"annotation/{document}", patch)

    def _exists(self, document: str) -> bool:
        """A listing leaves out both what was deleted and what the user may not read."""
        try:
            record = self._archive.request("GET", f"annotation/{document}", limit=1)
        except ArchiveError as error:
            if error.status in (401, 403):
                return True
            if error.status == 400 and "invalid annotation id" in str(error).casefold():
                return False
            raise
        return record.get("_active", True) and record["itemId"] == self._item["_id"]

    def _read(self, document: str) -> list[Annotation]:
        record = self._listed[document] = self._archive.annotation(document)
        content, items = record["annotation"], []
        label, groups = document_class(content), defaultdict(list)
        try:
            for element in content["elements"]:
                is_frame = element.get("group") == HOTSPOT and SYNCED not in element.get("user", {})
                if not is_frame and (part := read_part(element, label)):
                    groups[object_key(part)].append((part, element))
        except MALFORMED as error:
            raise ArchiveError(
                f"The annotation {content['name']} has an element that cannot be read ({error})."
            ) from error
        # Of the parts that have one id, the most keep it. The archive's order is not steady.
        for group in sorted(groups.values(), key=lambda group: (-len(group), _first_id(group))):
            parts, elements = zip(*group, strict=True)
            key = parts[0].id
            is_taken = key in self._places or key in self.hidden
            if is_taken or self._origins.get(key, document) != document:
                # A copy stays its own object once the original has gone, for its readers differ.
                copy_key = stable_id(f"{document} {_first_id(group)}".encode())
                key = copy_key if is_taken or copy_key in self._origins else key
            self._places[key] = _Place(document, list(elements), parts[0].id)
            items.append(joined(parts, key))
        self.documents[document] = [item.id for item in items]
        items = shifted(items, -self._corner[0], -self._corner[1])
        if "model" in mark(record) and not is_persons(record):  # so that it is taken for no label
            return sealed(items, mark(record)["model"], [""] * len(items))
        return items


def _first_id(group: list[tuple[Annotation, Element]]) -> str:
    return min(element["id"] for _, element in group)


def _patch(old: list[Element], new: list[Element]) -> list[Record]:
    """Replacing also adds, and unlike adding it is safe to repeat."""
    puts = [{"op": "replace", "path": f"elements/id:{e['id']}", "value": e} for e in new]
    return puts + [{"op": "remove", "path": f"elements/id:{e['id']}"} for e in old[len(new) :]]
