"""The files that all images of a QuPath project share."""

import json
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from qp_tangle.annotations.annotation import MALFORMED, Color, unpack_color
from qp_tangle.errors import InputError
from qp_tangle.limits import MIB, SizeLimit

CLASSES = "classifiers/classes.json"
OWN_FOLDER = "qp-tangle"
"""Within a project: results, backups and the state of syncs."""
_SIZE_LIMIT = SizeLimit(256 * MIB, "Split the project")


class ProjectFolder:
    def __init__(self, file: Path) -> None:
        self.file, self.folder = file, file.parent
        self.record = _read_json(file)
        self.previous_path = uri_path(self.record.get("uri") or file.as_uri())
        """Where the project's file was when QuPath last saved it."""

    def data_folder(self, entry_number: int) -> Path:
        return self.folder / "data" / str(entry_number)

    def class_colors(self) -> dict[str, Color]:
        if not (path := self.folder / CLASSES).is_file():
            return {}
        try:
            listed = [item for item in _read_json(path)["pathClasses"] if "color" in item]
            return {item["name"]: unpack_color(item["color"]) for item in listed}
        except MALFORMED as error:
            raise InputError(f"{path} is damaged ({error}). Restore or delete it.") from error

    def files_under(self, folder: Path) -> dict[str, list[Path]]:
        """Files and folders at any depth, by name, without those that the project fills itself."""
        own = {self.data_folder(entry["entryID"]) for entry in self.record["images"]}
        own.add(self.folder / OWN_FOLDER)
        found: dict[str, list[Path]] = {}
        for parent, folders, files in os.walk(folder):
            folders[:] = sorted(name for name in folders if Path(parent, name) not in own)
            for name in folders + files:
                found.setdefault(name, []).append(Path(parent, name))
        return found


def uri_path(uri: str) -> str:
    """The path in a URI, with forward slashes, whichever system wrote it."""
    parts = urlsplit(uri)
    path = unquote(f"//{parts.netloc}{parts.path}" if parts.netloc else parts.path)
    return re.sub(r"^/(?=[A-Za-z]:)", "", path).rstrip("/")


def _read_json(path: Path) -> Any:
    try:
        return json.loads(_SIZE_LIMIT.read_bytes(path))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
