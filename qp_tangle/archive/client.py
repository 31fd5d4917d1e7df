"""The archive's folders, items, files and annotations, through girder-client.

Listings are complete or else an error, and a write that is retried leaves one copy.
"""

import itertools
import mimetypes
import os
import re
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from qp_tangle.archive.transport import ArchiveError, Connection, Record, dumps
from qp_tangle.errors import InputError
from qp_tangle.files import staged
from qp_tangle.progress import Progress, silent

UPLOAD_ID = "qp_tangle_upload"
"""The attribute by which an annotation is recognised when the answer to its upload is lost."""
MAX_FOLDER_DEPTH = 50
_FILE_CHUNK_BYTES = 2**20
_WRITE_SCOPES = ("core.user_auth", "core.data.write")


def connect(url: str | None = None) -> "Archive":
    """Log in with the key in GIRDER_API_KEY, at `url` or else at GIRDER_API_URL."""
    if not (url := url or os.environ.get("GIRDER_API_URL")):
        raise InputError("Give the archive's address, with --url or in GIRDER_API_URL.")
    if not (key := os.environ.get("GIRDER_API_KEY", "").strip()):
        raise InputError("Set GIRDER_API_KEY. Keys are made in the archive, under My account.")
    root = re.sub(r"(/api/v1|/histomics)?/*([#?].*)?$", "", url.strip(), count=1)
    archive = Archive(f"{root if '://' in root else 'https://' + root}/api/v1")
    archive.log_in(key)
    return archive


class Archive(Connection):
    def folder(self, where: str) -> Record:
        """A folder by id, by its address in a browser, or by a path such as `Brains/Tau`."""
        try:
            if found := re.fullmatch(r"(?:https?://.*folder[/=])?([0-9a-f]{24})", where.strip()):
                return self.request("GET", f"folder/{found[1]}")
            path = where.strip("/")
            prefix = "/" if re.match("(collection|user)/", path) else "/collection/"
            record = self.request("GET", "resource/lookup", path=prefix + path)
        except ArchiveError:
            raise InputError(
                f"The archive has no folder {where} that you may read. Give its id, or a path "
                "such as COLLECTION/FOLDER or user/NAME/FOLDER."
            ) from None
        if record["_modelType"] not in ("folder", "collection"):
            raise InputError(f"{where} is not a folder. Give the folder that holds it.")
        return record

    def may_write(self, folder_id: str) -> bool:
        """Both the user and the key must be allowed to."""
        level = self.request("GET", f"folder/{folder_id}")["_accessLevel"]
        return level >= 1 and not {*self.check_login()["scope"]}.isdisjoint(_WRITE_SCOPES)

    def subfolders(self, folder: Record) -> list[Record]:
        return self._list("folder", parentType=folder["_modelType"], parentId=folder["_id"])

    def items(self, folder: Record) -> list[Record]:
        """Those directly in a folder. A collection has none."""
        return self._list("item", folderId=folder["_id"]) if "parentId" in folder else []

    def walk(self, folder: Record, *names: str) -> list[tuple[tuple[str, ...], Record]]:
        """The items at any depth, each after the names of the subfolders that lead to it."""
        if len(names) > MAX_FOLDER_DEPTH:
            raise InputError(f"{names[0]} has folders over {MAX_FOLDER_DEPTH} deep. Flatten it.")
        return [(names, item) for item in self.items(folder)] + [
            found
            for child in self.subfolders(folder)
            for found in self.walk(child, *names, child["name"])
        ]

    def item(self, item_id: str) -> Record:
        return self.request("GET", f"item/{item_id}")

    def set_metadata(self, item_id: str, metadata: Mapping[str, Any]) -> None:
        """Merge keys into an item's metadata. None deletes a key."""
        self.request("PUT", f"item/{item_id}/metadata", metadata)

    def files(self, item_id: str) -> list[Record]:
        return self.request("GET", f"item/{item_id}/files", limit=0)  # all of them, or an error

    def download(self, file: Record, target: Path, progress: Progress = silent) -> None:
        """Write a file whole or not at all. After a break, go on from where it stopped."""
        size = file.get("size")
        with staged(target) as draft, draft.open("wb") as content:

            def attempt() -> None:
                for chunk in self._file_chunks(file, content.tell()):
                    content.write(chunk)
                    progress("Downloading", content.tell() / size if size else 0)

            self._retried(attempt, f"send {file['name']}")
            if size is not None and content.tell() != size:
                raise ArchiveError(
                    f"The archive sent {content.tell()} bytes of {file['name']}, and lists "
                    f"{size}. Upload or import it again."
                )

    def read_range(self, file: Record, start: int, size_bytes: int) -> bytes:
        """Part of a file, which is shorter than `size_bytes` only where the file ends."""
        return self._retried(
            lambda: b"".join(self._file_chunks(file, start, start + size_bytes)),
            f"send {file['name']}",
        )

    def _file_chunks(self, file: Record, start: int, end: int | None = None) -> Iterator[bytes]:
        """A file's bytes from `start` to `end`, even from a store that can only send them all.

        The range goes in a header, as Girder's redirect to S3 or to a link drops its own `offset`.
        """
        size, headers = file.get("size"), {"Accept-Encoding": "identity"}
        # To serve a range of a DICOMweb file of unknown size, Girder would first fetch all of it.
        if size is not None and (start or end is not None):
            if start >= size:
                return
            headers["Range"] = f"bytes={start}-{min(end or size, size) - 1}"
        with self.girder.sendRestRequest(
            "GET", f"file/{file['_id']}/download", headers=headers, jsonResp=False, stream=True
        ) as response:
            sent = re.match(r"bytes (\d+)-", response.headers.get("Content-Range", ""))
            position = int(sent[1]) if sent else 0
            if position > start:
                raise ArchiveError(f"The archive sent the wrong part of {file['name']}.")
            for chunk in response.iter_content(_FILE_CHUNK_BYTES):
                wanted = slice(max(0, start - position), None if end is None else end - position)
                if part := chunk[wanted]:
                    yield part
                position += len(chunk)
                if end is not None and position >= end:
                    return

    def content(self, path: str, **parameters: Any) -> bytes:
        """An answer that is not JSON, such as a picture."""
        return self._retried(lambda: b"".join(self._chunks("GET", path, parameters)), f"GET {path}")

    def ensure_item(self, folder_id: str, name: str) -> Record:
        """The folder's item of that name, which is created if there is none."""
        return self.request("POST", "item", folderId=folder_id, name=name, reuseExisting=True)

    def upload(self, item_id: str, path: Path) -> Record:
        """Add a file to an item, unless that has one of the same name and size."""
        size = path.stat().st_size
        kind = mimetypes.guess_type(path.name)[0]  # without it, a browser shows no page

        def attempt() -> Record:
            for file in self.files(item_id):
                if (file["name"], file["size"]) == (path.name, size):
                    return file
            with path.open("rb") as content:
                return self.girder.uploadFile(item_id, content, path.name, size, mimeType=kind)

        return self._retried(attempt, f"store {path.name}")

    def annotations(self, item_id: str) -> list[Record]:
        """An item's annotations without their elements, oldest first."""
        return self._list("annotation", itemId=item_id, sort="created")

    def annotation(self, annotation_id: str) -> Record:
        """With all its elements, under `annotation`. `_version` changes with each save."""
        return self.request("GET", f"annotation/{annotation_id}")

    def create_annotation(self, item_id: str, document: Mapping[str, Any]) -> Record:
        """Store a document, and return it as listed. Its elements may be an `orjson.Fragment`."""
        mark, attempts = {UPLOAD_ID: uuid.uuid4().hex}, itertools.count()
        data = dumps({**document, "attributes": {**document.get("attributes", {}), **mark}})

        def copies() -> list[Record]:
            listed = self.annotations(item_id)
            return [a for a in listed if mark.items() <= attributes(a).items()]

        def attempt() -> list[Record]:
            # This route, unlike `POST annotation`, parses quickly and does not echo the document.
            if not (next(attempts) and copies()):
                self._send("POST", f"annotation/item/{item_id}", {}, data)
            return copies()

        stored, *late = self._retried(attempt, f"store the annotation {document['name']}")
        for record in late:
            self.delete_annotation(record)
        return stored

    def delete_annotation(self, record: Record) -> None:
        try:
            self.request("DELETE", f"annotation/{record['_id']}")
        except ArchiveError:
            if any(a["_id"] == record["_id"] for a in self.annotations(record["itemId"])):
                raise

    def _list(self, path: str, **parameters: Any) -> list[Record]:
        # In one piece: pages by offset skip records when the folder changes between them.
        records = self.request("GET", path, limit=0, **parameters)
        self.check_login()
        return records


def attributes(annotation: Record) -> Record:
    return annotation["annotation"].get("attributes") or {}
