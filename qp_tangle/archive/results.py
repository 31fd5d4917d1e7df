"""Results on an item: storing one, and replacing an earlier one that nobody has edited."""

import hashlib
import logging
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, Self

from qp_tangle.analysis.slide import Result, regions_sha256
from qp_tangle.annotations.annotation import Annotation
from qp_tangle.archive.client import Archive, Record
from qp_tangle.archive.content import (
    burden_metadata,
    metadata_key,
    region_documents,
    result_documents,
)
from qp_tangle.archive.document import PREFIX, Document, is_edited, mark
from qp_tangle.archive.slides import ArchiveSlide
from qp_tangle.archive.transport import ArchiveError
from qp_tangle.burden.summary import SETTINGS, Setup
from qp_tangle.methods.catalogue import Model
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
        places = [annotations.strip(), "drawn regions" if drawn else ""]
        where = " and ".join(filter(None, places))
        name = f"{PREFIX}{model} in {where}" if where else PREFIX + model
        return cls(name, regions_sha256(drawn))

    @classmethod
    def of_regions(cls, region_model: str) -> Self:
        """For the outlines of a model of regions, which the results of all other models share."""
        return cls(f"{PREFIX}{region_model} regions")

    def for_model(self, model: Model, item: Record) -> Self:
        """This slot, or one beside it if it holds the result of another model of this name."""
        beside = replace(self, name=f"{self.name} [{model.sha256[:8]}]")
        metadata = item.get("meta", {})
        if beside.metadata_key in metadata:
            return beside
        match metadata.get(self.metadata_key):
            case {"provenance": dict(run)}:
                is_same = model.succeeds(run["model_sha256"], run.get("model_is_bundled"))
                return self if is_same else beside
        return self

    @property
    def id(self) -> str:
        return f"{self.name.casefold()} {self.drawn_sha256 or ''}".strip()

    @property
    def metadata_key(self) -> str:
        return metadata_key(self.name)


def result_id(slide: ArchiveSlide, setup: Setup) -> str:
    """The same for the same slide, model, method, settings and regions."""
    return hashlib.sha256(f"{slide.identity} {setup.id}".encode()).hexdigest()


def is_stored(item: Record, listed: Sequence[Record], slot: Slot, result: str) -> bool:
    """Whether the item holds that result's metadata and all its objects, and holds them once."""
    metadata = item.get("meta", {}).get(slot.metadata_key)
    if not isinstance(metadata, dict) or metadata.get("result") != result:
        return False
    in_slot = [a for a in listed if mark(a).get("slot") == slot.id]
    ours = [a for a in in_slot if mark(a)["result"] == result]
    if not ours or ours[-1] is not in_slot[-1]:  # a later run was stopped halfway
        return False
    objects = {mark(a)["part"] for a in ours if mark(a)["role"] == "objects"}
    untouched = [mark(a)["part"] for a in ours if a["created"] == a["updated"]]
    is_whole = len(objects) == mark(ours[-1])["object_parts"]
    return is_whole and len(set(untouched)) == len(untouched)


def stored_rows(metadata: Record) -> list[Record]:
    """The rows of burden.csv that a result's metadata holds, without the slide's name."""
    run = metadata["provenance"]
    shared = {"model": run["model"]}
    if not run.get("settings_label"):  # as 0.3.0 stored it
        shared[SETTINGS] = Setup(run["model_sha256"], 1, Settings(**run["settings"])).label
    return [row | shared for row in metadata["burden"]]


def publish_result(
    slide: ArchiveSlide, slot: Slot, result: Result, progress: Progress = silent
) -> Record:
    """Store annotations, and then metadata, whose `result` marks the slide as done."""
    progress("Checking the result", 0)
    identity = result_id(slide, result.summary.provenance.setup)
    metadata: Record = burden_metadata(result.summary) | {"result": identity}
    documents = result_documents(slot.name, result)
    _publish_regions(slide, result)
    publish(slide, slot, documents, progress, result=identity, **metadata["provenance"])
    slide.archive.set_metadata(slide.item["_id"], {slot.metadata_key: metadata})
    return metadata


def _publish_regions(slide: ArchiveSlide, result: Result) -> None:
    slot = Slot.of_regions(result.summary.provenance.region_model)
    if documents := region_documents(slot.name, result):
        stored = {mark(a).get("digest") for a in slide.archive.annotations(slide.item["_id"])}
        if any(document.digest not in stored for document in documents):
            publish(slide, slot, documents, silent, result="")


def publish(
    slide: ArchiveSlide, slot: Slot, documents: Sequence[Document], progress: Progress, **about: Any
) -> None:
    """Store documents. Once all have arrived, delete the slot's earlier ones that nobody edited."""
    archive, item_id = slide.archive, slide.item["_id"]
    about["slot"] = slot.id
    about["object_parts"] = sum(document.role == "objects" for document in documents)
    uploads: list[Future[Record]] = []
    # The server finishes an upload that we abandon. On a thread, it outlasts a Ctrl-C or a
    # cancelled job, so that what it stored can be deleted.
    with ThreadPoolExecutor(1) as pool:
        try:
            for document in tracked(documents, len(documents), "Storing the result", progress):
                own = {"part": len(uploads), "digest": document.digest, "role": document.role}
                content = document.content(**about | own)
                uploads.append(pool.submit(archive.create_annotation, item_id, content))
                count = uploads[-1].result().get("_elementCount", 0)
                if count != len(document.elements):
                    raise ArchiveError(
                        f"The archive kept {count} of the {len(document.elements)} shapes of "
                        f"{slide.name}. Run this again."
                    )
        except (ArchiveError, KeyboardInterrupt):
            for upload in uploads:
                if not upload.exception():
                    archive.delete_annotation(upload.result())
            raise
    first = uploads[0].result()["_id"]
    # Only older ones, or two runs that end together would delete each other's.
    for record in takewhile(lambda a: a["_id"] != first, archive.annotations(item_id)):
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
