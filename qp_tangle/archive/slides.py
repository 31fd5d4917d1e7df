"""Which items are slides, and which files each one needs."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from cachetools import cached

from qp_tangle.archive import viewer
from qp_tangle.archive.client import Archive, Record
from qp_tangle.archive.transport import DisconnectedError
from qp_tangle.errors import SlideError
from qp_tangle.files import safe_name
from qp_tangle.parallel import ordered_map
from qp_tangle.progress import Progress, silent, tracked
from qp_tangle.reports.names import is_report_name
from qp_tangle.slides.discovery import is_slide_name, vsi_folder_name
from qp_tangle.slides.slide import Slide
from qp_tangle.slides.unread import unread_cause
from qp_tangle.tables import column_key

MULTI_FILE = (".mrxs", ".dcm", ".vms", ".vmu", ".vsi")
PARALLEL_REQUESTS = 4
_DICOM_HEADER_BYTES = 65_536
_USUAL_SLIDE_BYTES = 10**9
_SUBFOLDERS = "qp_tangle_subfolders"
"""Where a part of a VSI lies in its folder, as noted in the part's record."""
_SERIES_UID = 0x0020000E


@dataclass(frozen=True)
class ArchiveSlide:
    archive: Archive
    item: Record
    file: Record
    """The one to open: the one that the viewer shows."""
    companions: Sequence[Record] = ()
    subfolders: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return "/".join((*self.subfolders, self.item["name"]))

    @property
    def size_bytes(self) -> int:
        """A guess, where a store such as DICOMweb does not know the size of its files."""
        sizes = [file.get("size") for file in (self.file, *self.companions)]
        known = sum(size for size in sizes if size)
        return max(known, _USUAL_SLIDE_BYTES) if None in sizes else known

    @property
    def identity(self) -> list[tuple[Any, ...]]:
        """Changes when a file is added, or its contents are replaced."""
        keys = ("_id", "size", "created")
        return sorted(tuple(map(file.get, keys)) for file in (self.file, *self.companions))

    def metadata(self, key: str) -> str:
        """A value of the item's own, by its key in any letter case."""
        values = {column_key(name): value for name, value in self.item.get("meta", {}).items()}
        return str(values.get(key, "")).strip()

    def check_writable(self) -> None:
        """Before the analysis, which may take an hour."""
        if not self.archive.may_write(self.item["folderId"]):
            raise SlideError(f"You, or your key, may not write to {self.name}. Ask for access.")

    def check_frame(self, slide: Slide) -> None:
        """Before shapes are read or written: `slide` must have the viewer's coordinates."""
        viewer.check_frame(self.archive, self.item, slide)

    def fetch(self, folder: Path, progress: Progress = silent, stem: str = "") -> Path:
        """Download into `folder`, laid out as the slide's reader expects."""
        if cause := unread_cause(self.file["name"]):
            raise SlideError(f"{self.name} {cause}")
        path = folder / safe_name(stem + _suffix(self.file) if stem else self.file["name"])
        beside = path.with_suffix("") if _suffix(self.file) == ".mrxs" else folder
        beside /= vsi_folder_name(path.name) or ""
        self.archive.download(self.file, path, progress)
        for file in self.companions:
            names = *file.get(_SUBFOLDERS, ()), file["name"]
            self.archive.download(file, beside.joinpath(*map(safe_name, names)), progress)
        return path


def find_slides(
    archive: Archive, folder: Record, progress: Progress = silent
) -> list[ArchiveSlide]:
    """The slides at any depth. The items of one DICOM series are one slide."""
    finder, found = _Finder(archive), archive.walk(folder)
    listed = ordered_map(lambda pair: finder.files(pair[1]["_id"]), found, PARALLEL_REQUESTS)
    slides: dict[frozenset[str], ArchiveSlide] = {}
    for (subfolders, item), files in zip(
        found, tracked(listed, len(found), "Listing slides", progress), strict=True
    ):
        shown = [f for f in files if f["_id"] == item.get("largeImage", {}).get("fileId")]
        readable = shown or [file for file in files if is_slide_name(file["name"])]
        if readable:
            # An MRXS file is smaller than its parts, and a VMS file than its JPEGs.
            file = max(readable, key=lambda file: (_suffix(file) in MULTI_FILE, _size(file)))
            slide = ArchiveSlide(archive, item, file, finder.companions(item, file), subfolders)
            key = frozenset(part["_id"] for part in (file, *slide.companions))
            if key not in slides or _size(file) > _size(slides[key].file):
                slides[key] = slide
    parts = {part["_id"] for slide in slides.values() for part in slide.companions}
    return [slide for slide in slides.values() if slide.file["_id"] not in parts]


def slide_of_file(archive: Archive, file_id: str) -> ArchiveSlide:
    file = archive.request("GET", f"file/{file_id}")
    item = archive.item(file["itemId"])
    return ArchiveSlide(archive, item, file, _Finder(archive).companions(item, file))


class _Finder:
    """A slide's other files are in its item, or else lie around it as they did on disk."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self.files = cached({})(archive.files)
        self._files_in = cached({})(self._list_folder)
        self._series = cached({}, key=lambda file: file["_id"])(self._read_series)

    def companions(self, item: Record, file: Record) -> list[Record]:
        if (suffix := _suffix(file)) not in MULTI_FILE:
            return []
        others = [
            other
            for other in self.files(item["_id"])
            if other["_id"] != file["_id"] and not is_report_name(other["name"])
        ]
        if suffix == ".dcm":
            in_item = any(_suffix(other) == ".dcm" for other in others)
            return [
                other
                for other in (others if in_item else self._files_in(item["folderId"]))
                if _suffix(other) == ".dcm"
                and other["_id"] != file["_id"]
                and self._series(other) == self._series(file)
            ]
        if suffix == ".vsi":
            return self._vsi_parts(item, file) or [
                # In one item, they all have the same name.
                other | {_SUBFOLDERS: (f"stack{number}",)}
                for number, other in enumerate(others, 1)
                if _suffix(other) == ".ets"
            ]
        if suffix == ".mrxs" and not any(other["name"] == "Slidedat.ini" for other in others):
            for folder in self._archive.subfolders(self._archive.folder(item["folderId"])):
                if folder["name"] == PurePosixPath(file["name"]).stem:
                    return self._files_in(folder["_id"])
        return others

    def _vsi_parts(self, item: Record, file: Record) -> list[Record]:
        return [
            part | {_SUBFOLDERS: names}
            for folder in self._archive.subfolders(self._archive.folder(item["folderId"]))
            if folder["name"] == vsi_folder_name(file["name"])
            for names, inner in self._archive.walk(folder)
            for part in self.files(inner["_id"])
        ]

    def _list_folder(self, folder_id: str) -> list[Record]:
        items = self._archive.items(self._archive.folder(folder_id))
        return [file for item in items for file in self.files(item["_id"])]

    def _read_series(self, file: Record) -> str:
        from pydicom.filereader import read_partial

        try:
            start = io.BytesIO(self._archive.read_range(file, 0, _DICOM_HEADER_BYTES))
            return read_partial(start, lambda tag, *_: tag > _SERIES_UID).SeriesInstanceUID
        except DisconnectedError:
            raise
        except Exception:  # noqa: BLE001
            return file["_id"]  # damaged in one of many ways, and named when it fails to open


def _size(file: Record) -> int:
    return file.get("size") or 0


def _suffix(file: Record) -> str:
    return PurePosixPath(file["name"]).suffix.lower()
