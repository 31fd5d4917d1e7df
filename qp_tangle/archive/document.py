"""The product's annotation documents: their form, and how to tell that one has been edited."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import orjson

from qp_tangle.annotations.archive_json import WITH_ARRAYS
from qp_tangle.archive.client import Record, attributes
from qp_tangle.archive.schema import check_element
from qp_tangle.files import write_bytes

Role = Literal["objects", "map", "hotspot", "regions"]

PREFIX = "qp-tangle "
MARK = "qp_tangle"
"""The attribute that sets results apart from people's annotations, and says what they are."""
IN_PLACE = "in_place"
"""In the mark of one that a person has worked in: the name and description that it was given."""
HOTSPOT = "Densest 1 mm²"
"""The group of the frames that mark hotspots."""
FORMAT_VERSION = 1
_VERTICES = re.compile(rb'"(?:points|holes)":\[[^"]*')
_MAX_BYTES = 64_000_000
"""A server holds many times a document's size in memory, and may refuse one of over 100 MB."""


@dataclass(frozen=True)
class Document:
    name: str
    description: str
    elements: Sequence[bytes]
    """Each one as JSON."""
    role: Role = "objects"

    def content(self, **about: Any) -> dict[str, Any]:
        return {
            "name": self.name,
            "description": self.description,
            "attributes": {MARK: {"format_version": FORMAT_VERSION, **about}},
            "elements": orjson.Fragment(b"[%b]" % b",".join(self.elements)),
            # Unless it is told, HistomicsUI hides all after a reload. A map would hide outlines.
            "display": {"visible": self.role != "map"},
        }

    @property
    def digest(self) -> str:
        """The same for a document as the server returns it, until a person changes something."""
        whole = hashlib.sha256(orjson.dumps([self.name, self.description]))
        for element in sorted(_VERTICES.sub(_as_returned, text) for text in self.elements):
            whole.update(element)
        return whole.hexdigest()


def encode(element: Mapping[str, Any]) -> bytes:
    """Without the id that the server adds.

    Vertices stay floats: the server validates an element in full, which takes far longer,
    when it has an integer where the last one had none.
    """
    plain = dict(element)
    plain.pop("id", None)
    text = orjson.dumps(plain, option=orjson.OPT_SORT_KEYS | WITH_ARRAYS)
    return bytes(memoryview(text))  # a copy, without the room that orjson leaves to spare


def _as_returned(vertices: re.Match[bytes]) -> bytes:
    """The server turns 1.0 into 1 in a shape's points."""
    return vertices[0].replace(b".0,", b",").replace(b".0]", b"]")


def checked(
    name: str, description: str, shapes: Iterable[Mapping[str, Any]], role: Role = "objects"
) -> list[Document]:
    """Valid documents of these elements: one, unless that would be too large."""
    parts: list[list[bytes]] = [[]]
    size = 0
    for element in map(encode, shapes):
        check_element(element)
        if (size := size + len(element)) > _MAX_BYTES and parts[-1]:
            parts.append([])
            size = len(element)
        parts[-1].append(element)
    if len(parts) == 1:
        return [Document(name, description, parts[0], role)]
    # A run can be killed between two parts, so only the last one states the result.
    unfinished = f"Incomplete unless part {len(parts)} is here too, which gives the figures."
    texts = [unfinished] * (len(parts) - 1) + [description]
    return [
        Document(f"{name} ({number} of {len(parts)})", text, part, role)
        for number, (text, part) in enumerate(zip(texts, parts, strict=True), 1)
    ]


def write_documents(path: Path, name: str, about: str, documents: Sequence[Document]) -> None:
    """Join them into one JSON object, since HistomicsUI drops a list of them without a word."""
    joined = [element for part in documents if part.role != "map" for element in part.elements]
    write_bytes(path, orjson.dumps(Document(name, about, joined).content()))


def mark(record: Record) -> Record:
    """Empty for people's own annotations."""
    found = attributes(record).get(MARK)
    return found if isinstance(found, dict) else {}


def runs_of(records: Iterable[Record]) -> list[list[Record]]:
    """Results' annotations, which come oldest first, grouped by the run that stored them."""
    runs: list[list[Record]] = []
    latest: dict[str, list[Record]] = {}
    for record in records:
        own = mark(record)
        key = repr([own.get(name) for name in ("slot", "result", "finished")])
        if key not in latest or own.get("part") in [mark(a).get("part") for a in latest[key]]:
            latest[key] = []
            runs.append(latest[key])
        latest[key].append(record)
    return runs


def is_persons(whole: Record) -> bool:
    """Whether a person has worked in it, be that before or since it was last counted."""
    return IN_PLACE in mark(whole) or is_edited(whole)


def is_edited(whole: Record) -> bool:
    """By content, since a corrected result that is uploaded again has the dates of a new one."""
    stored = whole["annotation"]
    encoded = list(map(encode, stored.get("elements", [])))
    now = Document(stored["name"], stored.get("description", ""), encoded)
    return now.digest != mark(whole).get("digest")
