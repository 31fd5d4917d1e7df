"""What one image and its item last had in common, kept so that a run may stop at any moment."""

import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, ValidationError

from qp_tangle.annotations.project_image import Image
from qp_tangle.errors import InputError
from qp_tangle.files import write_bytes
from qp_tangle.limits import GIB, SizeLimit
from qp_tangle.sync.merge import Objects, digest_of

FORMAT_VERSION = 2
_REMEDY = "Delete it: the next sync then keeps all that either side has"
_SIZE_LIMIT = SizeLimit(GIB, _REMEDY)
_REMEMBERED_PULLS = 20

Digests = dict[str, str | None]


class Pull(BaseModel):
    """One write to the project, and what undoes its effect on the base."""

    stamp_before: str
    base_before: Digests


class Entry(BaseModel):
    """What tells an image from a later one that QuPath has given the same number."""

    project_created: int
    uri: str
    corner_px: tuple[int, int]
    size_px: tuple[int, int] | None

    @classmethod
    def of(cls, image: Image) -> Self:
        return cls(
            project_created=image.project.record.get("createTimestamp", 0),
            uri=image.uri,
            corner_px=image.corner_px,
            size_px=image.size_px,
        )


class State(BaseModel):
    """Its file is named after the number of the image's entry."""

    format_version: int = Field(FORMAT_VERSION, le=FORMAT_VERSION)
    entry: Entry | None = None
    """Format 1 has none."""
    item: str
    base: dict[str, str] = {}
    """Each object's digest."""
    documents: dict[str, list[str]] = {}
    """The objects of each of the item's annotation documents."""
    stamp: str = ""
    """Stored in the image's data file too, by the last pull."""
    pulls: list[Pull] = []
    sending: Digests = {}
    """A push that has begun, and is not known to have ended."""
    at_rest: str = ""
    """The signature of both sides when they were last found equal."""

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(_SIZE_LIMIT.read_bytes(path))
        except ValidationError as error:
            if any(fault["type"] == "less_than_equal" for fault in error.errors()):
                raise InputError(f"{path} is from a later qp-tangle. Upgrade this one.") from None
        raise InputError(f"{path} is damaged. {_REMEDY}.")

    def is_of(self, image: Image) -> bool:
        """Whether this is the image's past: by its entry, or else by what its data file holds."""
        if self.entry == Entry.of(image):
            return True
        if not image.saved_file():
            return bool(self.base) and self.entry is None  # which is then reported as missing
        data = image.read()
        has_stamp = bool(self.stamp) and self.stamp in data.properties.values()
        return has_stamp or not self.base.keys().isdisjoint(data.parents)

    def save(self, path: Path) -> None:
        self.format_version = FORMAT_VERSION
        write_bytes(path, self.model_dump_json().encode())

    def catch_up(self, stamp: str, archive: Objects) -> None:
        """Take account of what an earlier run did and did not get to write.

        A data file without the last stamp never got that pull, or QuPath had the image open and has
        saved over it since. Either way, what it lacks was not deleted by anyone.
        """
        self.agree({k: sent for k, sent in self.sending.items() if digest_of(archive, k) == sent})
        self.sending = {}
        while stamp != self.stamp and self.pulls:
            pull = self.pulls.pop()
            self.agree(pull.base_before)
            self.stamp = pull.stamp_before
        if stamp != self.stamp:
            self.base, self.stamp = {}, stamp

    def begin_pull(self, digests: Digests) -> None:
        undo = Pull(stamp_before=self.stamp, base_before={k: self.base.get(k) for k in digests})
        self.pulls = [*self.pulls, undo][-_REMEMBERED_PULLS:]
        self.stamp = uuid.uuid4().hex
        self.agree(digests)

    def agree(self, digests: Mapping[str, str | None]) -> None:
        for key, digest in digests.items():
            if digest:
                self.base[key] = digest
            else:
                self.base.pop(key, None)
