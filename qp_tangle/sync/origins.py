"""Which annotation of the archive each object was last in, and so who may read it.

This is kept apart from the state of a sync, and for good: an object that comes back after a
deletion, a lost state or a new pairing must not reach more people than it did.
"""

from collections import defaultdict
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, ValidationError

from qp_tangle.errors import InputError
from qp_tangle.files import write_bytes
from qp_tangle.limits import GIB, SizeLimit

FORMAT_VERSION = 1
UNKNOWN = ""
"""In place of an annotation's id, for an object that was in the archive, nobody knows where."""
_REMEDY = "Restore it from a backup: it records who may read each object"
_SIZE_LIMIT = SizeLimit(GIB, _REMEDY)


class _Stored(BaseModel):
    format_version: int = Field(FORMAT_VERSION, le=FORMAT_VERSION)
    documents: dict[str, list[str]]


class Origins(dict[str, str]):
    """The annotation's id, by the object's."""

    @classmethod
    def load(cls, path: Path) -> Self:
        origins = cls()
        try:
            origins.record(_Stored.model_validate_json(_SIZE_LIMIT.read_bytes(path)).documents)
        except ValidationError:
            raise InputError(f"{path} is damaged, or from a later qp-tangle. {_REMEDY}.") from None
        return origins

    def record(self, documents: dict[str, list[str]]) -> None:
        """Take in the ids of the objects that each annotation holds."""
        for document, keys in documents.items():
            self.update(dict.fromkeys(keys, document))

    def save(self, path: Path) -> None:
        documents = defaultdict(list)
        for key, document in self.items():
            documents[document].append(key)
        stored = _Stored(format_version=FORMAT_VERSION, documents=documents)
        write_bytes(path, stored.model_dump_json().encode())
