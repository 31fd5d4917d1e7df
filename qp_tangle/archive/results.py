"""Results on an item: storing one, and replacing an earlier one that nobody has edited."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Self

from qp_tangle.analysis.destination import method
from qp_tangle.analysis.slide import Result, regions_sha256
from qp_tangle.annotations.annotation import Annotation
from qp_tangle.archive.client import Archive, Record
from qp_tangle.archive.content import burden_metadata, metadata_key, result_documents
from qp_tangle.archive.document import PREFIX, Document, is_edited, mark
from qp_tangle.archive.slides import ArchiveSlide
from qp_tangle.archive.transport import ArchiveError
from qp_tangle.progress import Progress, silent, tracked
from qp_tangle.settings import Settings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Slot:
    """A model and a choice of regions. An item keeps one unedited result for each."""

    name: str
    drawn_sha256: str | None = None

    @classmethod
    def of(cls, model: str, annotations: str = "", drawn: Sequence[Annotation] = ()) -> Self:
        """`annotations` names those that hold the regions, and `drawn` came with the request."""
        where = " and ".join(filter(None, [annotations.strip(), "drawn regions" * bool(drawn)]))
        return cls(PREFIX + model + f" in {where}" * bool(where), regions_sha256(drawn))

    @property
    def id(self) -> str:
        return f"{self.name.casefold()} {self.drawn_sha256 or ''}".strip()

    @property
    def metadata_key(self) -> str:
        return metadata_key(self.name)


def result_id(
    slide: ArchiveSlide, model_sha256: str, settings: Settings, drawn: Sequence[Annotation]
) -> str:
    """The same for the same slide, model, settings and regions."""
    made_by = method(model_sha256, settings, regions_sha256(drawn))
    return hashlib.sha256(f"{slide.identity} {made_by}".encode()).hexdigest()


def stored_burden(item: Record, listed: Sequence[Record], slot: Slot, result: str) -> Record | None:
    """That result's metadata, if the item holds all its objects, and holds them once."""
    metadata = item.get("meta", {}).get(slot.metadata_key)
    if not isinstance(metadata, dict) or metadata.get("result") != result:
        return None
    in_slot = [a for a in listed if mark(a).get("slot") == slot.id]
    ours = [a for a in in_slot if mark(a)["result"] == result]
    if not ours or ours[-1] is not in_slot[-1]:  # a later run was stopped halfway
        return None
    objects = {mark(a)["part"] for a in ours if mark(a)["role"] == "objects"}
    untouched = [mark(a)["part"] for a in ours if a["created"] == a["updated"]]
    is_whole = len(objects) == mark(ours[-1])["object_parts"]
    return metadata if is_whole and len(set(untouched)) == len(untouched) else None


def publish_result(
    slide: ArchiveSlide, slot: Slot, result: Result, identity: str, progress: Progress = silent
) -> Record:
    """Store annotations, and then metadata, whose `result` marks the slide as done."""
    progress("Checking the result", 0)
    metadata: Record = burden_metadata(result.summary) | {"result": identity}
    documents = result_documents(slot.name, result)
    publish(slide, slot, documents, progress, result=identity, **metadata["provenance"])
    slide.archive.set_metadata(slide.item["_id"], {slot.metadata_key: metadata})
    return metadata


def publish(
    slide: ArchiveSlide, slot: Slot, documents: Sequence[Document], progress: Progress, **about: Any
) -> None:
    """Store documents. Once all have arrived, delete the slot's earlier ones that nobody edited."""
    archive, item_id = slide.archive, slide.item["_id"]
    about["slot"] = slot.id
    about["object_parts"] = sum(document.role == "objects" for document in documents)
    stored: list[Record] = []
    try:
        for document in tracked(documents, len(documents), "Storing the result", progress):
            ours = about | {"part": len(stored), "digest": document.digest, "role": document.role}
            stored.append(archive.create_annotation(item_id, document.content(**ours)))
            if (count := stored[-1].get("_elementCount", 0)) != len(document.elements):
                raise ArchiveError(
                    f"The archive kept {count} of the {len(document.elements)} shapes of "
                    f"{slide.name}. Run this again."
                )
    except (ArchiveError, KeyboardInterrupt):
        for record in stored:
            archive.delete_annotation(record)
        raise
    # Only older ones, or two runs that end together would delete each other's.
    for record in takewhile(lambda a: a["_id"] != stored[0]["_id"], archive.annotations(item_id)):
        if mark(record).get("slot") == slot.id:
            _retire(archive, record, slide.name)


def _retire(archive: Archive, record: Record, slide_name: str) -> None:
    name = record["annotation"]["name"]
    try:
        if is_edited(archive.annotation(record["_id"])):
            logger.warning("%s: the earlier %s has been edited, and is kept.", slide_name, name)
        else:
            archive.delete_annotation(record)
    except ArchiveError as error:
        if error.status != 403:
            raise
        logger.warning("%s: the earlier %s is not yours to delete.", slide_name, name)
