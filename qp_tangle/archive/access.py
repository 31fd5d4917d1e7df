"""New annotations that nobody may read who could not read what they are made from.

The server gives each new annotation the readers of its item's folder, and takes no others in the
same request. So a restricted annotation is created empty, and is filled once it is restricted.
"""

import json
import logging
from dataclasses import dataclass

from qp_tangle.archive.client import Archive, Record
from qp_tangle.archive.transport import ArchiveError

logger = logging.getLogger(__name__)

_KINDS = "users", "groups"
_OWNER_LEVEL = 2
_NOT_SHOWN = 400, 401, 403, 404


@dataclass(frozen=True)
class Readers:
    """Who may read an annotation, apart from the archive's administrators."""

    is_public: bool
    levels: dict[tuple[str, str], int]
    """The level of access, by `users` or `groups` and the id."""

    def __and__(self, other: "Readers") -> "Readers":
        if self.is_public or other.is_public:
            return other if self.is_public else self
        shared = self.levels.keys() & other.levels.keys()
        return Readers(False, {key: min(self.levels[key], other.levels[key]) for key in shared})


def readers_of(archive: Archive, annotation_id: str) -> Readers | None:
    """Also of a deleted annotation that the history keeps. None if the archive will not say."""
    try:
        if archive.request("GET", f"annotation/{annotation_id}", limit=1).get("public"):
            return Readers(True, {})
        access = archive.request("GET", f"annotation/{annotation_id}/access")
    except ArchiveError as error:
        if error.status in _NOT_SHOWN:
            return None
        raise
    levels = {(kind, entry["id"]): entry["level"] for kind in _KINDS for entry in access[kind]}
    return Readers(False, levels)


def restrict_like(archive: Archive, record: Record, source_id: str) -> None:
    """Take a new, empty annotation from all who may not read the annotation `source_id`.

    If that id is empty, or its readers cannot be learnt, only the user keeps the new one. If the
    archive refuses, the new one is deleted, and `ArchiveError` is raised.
    """
    wanted = readers_of(archive, source_id) if source_id else None
    if wanted and wanted.is_public:
        return
    name, given = record["annotation"]["name"], readers_of(archive, record["_id"])
    allowed = given & wanted if given and wanted else Readers(False, {})
    if allowed == given:
        return
    levels = allowed.levels | {("users", record["creatorId"]): _OWNER_LEVEL}
    access: dict[str, list[Record]] = {kind: [] for kind in _KINDS}
    for (kind, key), level in levels.items():
        access[kind].append({"id": key, "level": level})
    try:
        path = f"annotation/{record['_id']}/access"
        archive.request("PUT", path, access=json.dumps(access), public="false")
    except ArchiveError as error:
        archive.delete_annotation(record)
        raise ArchiveError(
            f"The annotation {name} must be kept from some who can read the slide. {error} "
            "Use a key with full access."
        ) from None
    if wanted is None:
        logger.warning(
            "Only you may read the annotation %s, since the archive does not say who may read the "
            "one that its shapes come from. To share it, edit its access in HistomicsUI.",
            name,
        )
