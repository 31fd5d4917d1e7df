"""The archive's folders, items, files and annotations, through girder-client.

Listings are complete or else an error, and a write that is retried leaves one copy.
"""

import itertools
import os
import re
import uuid
from collections.abc import Callable, Mapping
from datetime import datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, TypeVar

import orjson
import requests
from girder_client import GirderClient

from qp_tangle.archive import transport
from qp_tangle.archive.transport import ArchiveError, DisconnectedError
from qp_tangle.errors import InputError
from qp_tangle.files import staged
from qp_tangle.progress import Progress, silent

T = TypeVar("T")
Record = dict[str, Any]
"""A folder, item, file or annotation, as the server describes it."""

UPLOAD_ID = "qp_tangle_upload"
"""The attribute by which an annotation is recognised when the answer to its upload is lost."""
_CHUNK_BYTES = 1 << 20
_WRITE_SCOPES = ("core.user_auth", "core.data.write")


def connect(url: str | None = None) -> "Archive":
    """Log in with the key in GIRDER_API_KEY, at `url` or else at GIRDER_API_URL."""
    if not (url := url or os.environ.get("GIRDER_API_URL")):
        raise InputError("Give the archive's address, with --url or in GIRDER_API_URL.")
    if not (key := os.environ.get("GIRDER_API_KEY", "").strip()):
        raise InputError("Set GIRDER_API_KEY. Keys are made in the archive, under My account.")
    root = re.sub(r"(/api/v1|/histomics)?/*([#?].*)?$", "", url.strip(), count=1)
    archive = Archive(f"{root if '://' in root else 'https://' + root}/api/v1")
    try:
        # In the body, since servers log addresses. A first failure is mostly a wrong address.
        answer = transport.retried(
            lambda: archive.girder.post("api_key/token", data={"key": key}), root, "log in", ()
        )
        archive.girder.setToken(answer["authToken"]["token"])
    except (ArchiveError, ValueError, LookupError) as error:
        if isinstance(error, ArchiveError) and error.status == 400:
            raise DisconnectedError(f"{error} Check GIRDER_API_KEY.") from None
        raise DisconnectedError(f"{root} is not an archive. Check the address.") from None
    return archive


class Archive:
    """Raises `ArchiveError` for one refused request, and `DisconnectedError` when all would be."""

    def __init__(self, api_url: str, token: str = "") -> None:
        self.url, self.girder = api_url, GirderClient(apiUrl=api_url)
        self.girder.setToken(token)
        self._in_session = self.girder.session(transport.Session())
        self._in_session.__enter__()

    def __reduce__(self) -> tuple[Any, ...]:
        return Archive, (self.url, self.girder.token)

    def request(self, method: str, path: str, body: Any = None, /, **parameters: Any) -> Any:
        """Any request that is safe to repeat, with JSON as its body and its answer."""
        data = None if body is None else orjson.dumps(body)
        return self._retried(lambda: self._send(method, path, data, parameters), f"{method} {path}")

    def check_login(self, patiently: bool = True) -> Record:
        """To a token that has expired, Girder shows what is public, and reports no error."""
        response = transport.retried(
            lambda: self.girder.get("token/current", jsonResp=False),
            *(self.url, "confirm the login", transport.WAITS_S if patiently else ()),
        )
        token, now = response.json(), parsedate_to_datetime(response.headers["Date"])
        if not token or datetime.fromisoformat(token["expires"]).timestamp() < now.timestamp() + 1:
            raise DisconnectedError("The login has expired, or was revoked. Run this again.")
        return token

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

    def walk(self, folder: Record) -> list[tuple[tuple[str, ...], Record]]:
        """The items at any depth, each after the names of the subfolders that lead to it."""
        return [((), item) for item in self.items(folder)] + [
            ((child["name"], *names), item)
            for child in self.subfolders(folder)
            for names, item in self.walk(child)
        ]

    def item(self, item_id: str) -> Record:
        return self.request("GET", f"item/{item_id}")

    def set_metadata(self, item_id: str, metadata: Mapping[str, Any]) -> None:
        """Merge keys into an item's metadata. None deletes a key."""
        self.request("PUT", f"item/{item_id}/metadata", metadata)

    def files(self, item_id: str) -> list[Record]:
        return self._list(f"item/{item_id}/files")

    def download(self, file: Record, target: Path, progress: Progress = silent) -> None:
        """Write a file whole or not at all. After a break, go on from where it stopped."""
        with staged(target) as draft, draft.open("wb") as content:

            def attempt() -> None:
                with self.girder.sendRestRequest(
                    *("GET", f"file/{file['_id']}/download", {"offset": content.tell()}),
                    jsonResp=False,
                    stream=True,
                ) as response:
                    for chunk in response.iter_content(_CHUNK_BYTES):
                        content.write(chunk)
                        progress("Downloading", content.tell() / max(file["size"], 1))

            self._retried(attempt, f"send {file['name']}")
            if content.tell() != file["size"]:
                raise ArchiveError(
                    f"The archive sent {content.tell()} bytes of {file['name']}, and lists "
                    f"{file['size']}. Upload or import it again."
                )

    def beginning(self, file: Record, size_bytes: int) -> bytes:
        path, span = f"file/{file['_id']}/download", {"endByte": min(size_bytes, file["size"])}
        return self._retried(
            lambda: self.girder.get(path, span, jsonResp=False).content, f"send {file['name']}"
        )

    def ensure_item(self, folder_id: str, name: str) -> Record:
        """The folder's item of that name, which is created if there is none."""
        return self.request("POST", "item", folderId=folder_id, name=name, reuseExisting=True)

    def upload(self, item_id: str, path: Path) -> Record:
        """Add a file to an item, unless that has one of the same name and size."""
        size = path.stat().st_size

        def attempt() -> Record:
            for file in self.files(item_id):
                if (file["name"], file["size"]) == (path.name, size):
                    return file
            with path.open("rb") as content:
                return self.girder.uploadFile(item_id, content, path.name, size)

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
        data = orjson.dumps({**document, "attributes": {**document.get("attributes", {}), **mark}})

        def copies() -> list[Record]:
            listed = self.annotations(item_id)
            return [a for a in listed if mark.items() <= attributes(a).items()]

        def attempt() -> list[Record]:
            # This route, unlike `POST annotation`, parses quickly and does not echo the document.
            if not (next(attempts) and copies()):
                self._send("POST", f"annotation/item/{item_id}", data, {})
            return copies()

        stored, *late = self._retried(attempt, f"store the annotation {document['name']}")
        for record in late:
            self.delete_annotation(record)
        return stored

    def update_annotation(self, annotation_id: str, document: Mapping[str, Any]) -> Record:
        """Replace a document. Girder cannot make that depend on the version last read."""
        return self.request("PUT", f"annotation/{annotation_id}", document)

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

    def _send(self, method: str, path: str, data: bytes | None, parameters: Record) -> Any:
        headers = {"Content-Type": "application/json"} if data else {}
        response = self.girder.sendRestRequest(
            method, path, parameters, data, headers=headers, jsonResp=False
        )
        try:
            return orjson.loads(response.content or b"null")
        except orjson.JSONDecodeError:  # a streamed answer broke off
            raise requests.ConnectionError from None

    def _retried(self, attempt: Callable[[], T], what: str) -> T:
        try:
            return transport.retried(attempt, self.url, what, transport.WAITS_S)
        except ArchiveError:
            self.check_login()
            raise
        except DisconnectedError:
            self.check_login(patiently=False)  # one broken file must not pass for a server down
            raise ArchiveError(f"The archive answers, but failed each time to {what}.") from None


def attributes(annotation: Record) -> Record:
    return annotation["annotation"].get("attributes") or {}
