"""Results on an item: storing one, in place of the earlier one, with its corrections."""

import hashlib
import logging
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, Self

import orjson

from qp_tangle.analysis.result import Result
from qp_tangle.analysis.stored import regions_sha256
from qp_tangle.annotations.annotation import Annotation
from qp_tangle.archive.attachment import attach_report
from qp_tangle.archive.client import Archive, Record, attributes
from qp_tangle.archive.content import region_documents, result_documents
from qp_tangle.archive.document import (
    IN_PLACE,
    MARK,
    PREFIX,
    Document,
    encode,
    is_persons,
    mark,
    runs_of,
)
from qp_tangle.archive.held import RECOUNT, Corrected, HeldResult, recount_record
from qp_tangle.archive.metadata import item_metadata, metadata_key
from qp_tangle.archive.slides import ArchiveSlide
from qp_tangle.archive.styles import offer_styles
from qp_tangle.archive.transport import ArchiveError, DisconnectedError
from qp_tangle.burden.summary import SETTINGS, Setup
from qp_tangle.methods.catalogue import Model
from qp_tangle.progress import Progress, silent, tracked
from qp_tangle.reports.names import report_name
from qp_tangle.settings import Settings

logger = logging.getLogger(__name__)

_ONLY_CORRECTIONS = "Holds only corrections. They are counted with the rest of the result."


@dataclass(frozen=True)
class Slot:
    """A model and a choice of regions. An item keeps one result for each."""

    name: str
    drawn_sha256: str | None = None

    @classmethod
    def of(cls, model: str, annotations: str = "", drawn: Sequence[Annotation] = ()) -> Self:
        """`annotations` names those that hold the regions, and `drawn` came with the request."""
        drawn_sha256 = regions_sha256(drawn)
        places = [annotations.strip(), f"drawn regions #{drawn_sha256[:6]}" if drawn_sha256 else ""]
        where = " and ".join(filter(None, places))
        name = f"{PREFIX}{model} in {where}" if where else PREFIX + model
        return cls(name, drawn_sha256)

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
        """Stored results hold it, so it leaves out the code by which names tell regions apart."""
        drawn = self.drawn_sha256 or ""
        name = self.name.replace(f" #{drawn[:6]}", "") if drawn else self.name
        return f"{name.casefold()} {drawn}".strip()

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
    intact = (run for run in runs_of(ours) if all(a["created"] == a["updated"] for a in run))
    untouched = [mark(a)["part"] for run in intact for a in run]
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
    slide: ArchiveSlide, slot: Slot, result: Result, held: HeldResult, progress: Progress = silent
) -> Record:
    """Store annotations, the report, and then metadata, whose `result` marks the slide as done.

    `held` is what the slot held when the result's corrections were read from it.
    """
    progress("Checking the result", 0)
    summary, archive, item_id = result.summary, slide.archive, slide.item["_id"]
    identity = result_id(slide, summary.provenance.setup)
    documents = result_documents(slot.name, result)
    earlier = archive.item(item_id).get("meta", {})
    about = {"result": identity, "corrections_id": summary.corrections_id}
    changes = item_metadata(slot.name, summary, earlier, report=report_name(summary), **about)
    metadata = changes[slot.metadata_key]
    about[RECOUNT] = recount_record(result, slot.name, slot.drawn_sha256)
    held.check_unchanged(slide)
    _publish_regions(slide, result)
    publish(slide, slot, documents, progress, held.corrected, **about, **metadata["provenance"])
    _publish_extras(slide, result, earlier.get(slot.metadata_key))
    archive.set_metadata(item_id, changes)
    return metadata


def _publish_extras(slide: ArchiveSlide, result: Result, earlier: Any) -> None:
    """The report and the drawing styles are files, for which an archive may have no room."""
    earlier_report = earlier.get("report") if isinstance(earlier, dict) else None
    try:
        attach_report(slide, result.folder / report_name(result.summary), earlier_report)
        offer_styles(slide.archive, slide.item["folderId"], result.summary.method.colors)
    except DisconnectedError:
        raise
    except ArchiveError as error:
        logger.warning("%s may lack its report or its drawing styles. %s", slide.name, error)


def _publish_regions(slide: ArchiveSlide, result: Result) -> None:
    slot = Slot.of_regions(result.summary.provenance.region_model)
    if documents := region_documents(slot.name, result):
        stored = {mark(a).get("digest") for a in slide.archive.annotations(slide.item["_id"])}
        if any(document.digest not in stored for document in documents):
            publish(slide, slot, documents, silent, result="")


def publish(
    slide: ArchiveSlide,
    slot: Slot,
    documents: Sequence[Document],
    progress: Progress,
    corrected: Sequence[Corrected] = (),
    **about: Any,
) -> None:
    """Store documents. Once all have arrived, delete the slot's earlier ones that nobody edited.

    The `corrected` ones take the documents of their names, and so keep their readers and history.
    """
    documents, in_place = _shared_out(documents, corrected)
    archive, item_id = slide.archive, slide.item["_id"]
    about["slot"] = slot.id
    about["object_parts"] = sum(document.role == "objects" for document in documents) + len(
        in_place
    )
    uploads: list[Future[Record]] = []
    # The server finishes an upload that we abandon. On a thread, it outlasts a Ctrl-C or a
    # cancelled job, so that what it stored can be deleted.
    with ThreadPoolExecutor(1) as pool:
        try:
            for document in tracked(documents, len(documents), "Storing the result", progress):
                own = {"part": len(uploads), "digest": document.digest, "role": document.role}
                content = document.content(**about | own)
                if document.role != "objects":
                    content["attributes"][MARK].pop(RECOUNT, None)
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
    for part, (annotation, document) in enumerate(in_place, len(uploads)):
        _update(archive, annotation, document, about | {"part": part, "role": document.role})
    first = uploads[0].result()["_id"] if uploads else None
    updated = {annotation.whole["_id"] for annotation in corrected}
    # Only older ones, or two runs that end together would delete each other's.
    older = takewhile(lambda a: a["_id"] != first, archive.annotations(item_id))
    in_slot = [a for a in older if mark(a).get("slot") == slot.id and a["_id"] not in updated]
    for run in runs_of(in_slot):
        _retire(archive, run, slide.name)


def _shared_out(
    documents: Sequence[Document], corrected: Sequence[Corrected]
) -> tuple[list[Document], list[tuple[Corrected, Document]]]:
    """The documents that are stored anew, and each corrected annotation with the one it takes."""
    left, in_place = {document.name: document for document in documents}, []
    for annotation in reversed(corrected):
        name = annotation.written["name"]
        in_place.append((annotation, left.pop(name, Document(name, _ONLY_CORRECTIONS, []))))
    return list(left.values()), in_place


def _update(archive: Archive, annotation: Corrected, document: Document, about: Record) -> None:
    """The model's objects are replaced. A person's shapes, name and description stay."""
    now, written = annotation.whole["annotation"], annotation.written
    given = {"name": document.name, "description": document.description}
    typed = {key: now.get(key, "") for key in given if now.get(key) != written.get(key)}
    elements = [*document.elements, *map(encode, annotation.own_elements)]
    whole = replace(document, elements=elements, **typed)
    content = whole.content(**about, digest=whole.digest, **{IN_PLACE: given})
    content["attributes"] = attributes(annotation.whole) | content["attributes"]
    content["elements"] = [*map(orjson.Fragment, document.elements), *annotation.own_elements]
    archive.request("PUT", f"annotation/{annotation.whole['_id']}", now | content)


def _retire(archive: Archive, run: Sequence[Record], slide_name: str) -> None:
    """A correction to one class keeps the run's other objects, as it was made beside them."""
    edited = [record for record in run if is_persons(archive.annotation(record["_id"]))]
    is_corrected = any(mark(record).get("role") == "objects" for record in edited)
    for record in run:
        name = record["annotation"]["name"]
        if record in edited:
            logger.warning("%s: the earlier %s has been edited, and is kept.", slide_name, name)
        elif not (is_corrected and mark(record).get("role") == "objects"):
            try:
                archive.delete_annotation(record)
            except ArchiveError as error:
                if error.status != 403:
                    raise
                logger.warning("%s: the earlier %s is not yours to delete.", slide_name, name)
