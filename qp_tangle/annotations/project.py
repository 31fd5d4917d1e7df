"""A QuPath project as data: its images, where they are now, and their objects."""

import glob
import json
import posixpath
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from qp_tangle.annotations import qpdata
from qp_tangle.annotations.annotation import MALFORMED, Color, describe_malformed, unpack_color
from qp_tangle.errors import InputError, SlideError
from qp_tangle.files import bare_name

SUFFIX, CLASSES = ".qpproj", "classifiers/classes.json"
OWN_FOLDER = "qp-tangle"
"""Within a project: results, backups and the state of syncs."""
MAX_BYTES = 2**28


@dataclass(frozen=True, eq=False)
class Image:
    """One entry of a project. Its objects are in its own pixels, which may be a crop of a file."""

    project: "Project"
    record: dict[str, Any]
    number: int
    name: str
    """Unique in the project, and fit to name a file."""
    uri: str
    size_px: tuple[int, int] | None
    file_size_px: tuple[int, int] | None
    corner_px: tuple[int, int]
    pixel_size_um: tuple[float, float] | None
    obstacle: str
    """Why its pixels are not simply those of the file, if they are not."""

    @property
    def path(self) -> Path:
        """What names it as a slide."""
        return self.project.file / self.name

    @property
    def file_name(self) -> str:
        return posixpath.basename(_uri_path(self.uri))

    @property
    def data_file(self) -> Path:
        return self.project.folder / "data" / str(self.number) / "data.qpdata"

    @property
    def has_moved(self) -> bool:
        return not Path(_uri_path(self.uri)).exists()

    def saved_file(self) -> Path | None:
        """QuPath too falls back on the copy that an interrupted save leaves."""
        files = self.data_file, self.data_file.with_suffix(".qpdata.bkp")
        return next((file for file in files if file.is_file()), None)

    def read(self) -> qpdata.ImageData:
        file = self.saved_file()
        return qpdata.read(file, self.project.class_colors()) if file else qpdata.ImageData()

    def find_file(self, elsewhere: Path | None = None) -> Path:
        """Its file: where it was, where it moved with the project, or under `elsewhere`."""
        stored, folder = _uri_path(self.uri), self.project.folder
        moved = posixpath.relpath(f"/{stored}", f"/{posixpath.dirname(self.project.previous_path)}")
        for path in (Path(stored), folder / moved):
            if self.uri.startswith("file:") and path.exists():
                return path.parent.resolve() / path.name
        found = sorted((elsewhere or folder).rglob(glob.escape(self.file_name) or "."))
        if len(found) == 1:
            return found[0].absolute()
        cause = f"could be {found[0]} or {found[1]}" if found else f"is no longer at {stored}"
        raise SlideError(f"{self.name} {cause}. Give its folder to `qp-tangle qupath relink`.")

    def corner_in(self, size_px: tuple[int, int] | None) -> tuple[int, int]:
        """Where its origin lies in a slide of this size, as the product and the archive show it."""
        if self.obstacle:
            raise SlideError(f"{self.name} is {self.obstacle}. Export it from QuPath as a file.")
        if size_px in (None, self.size_px):
            return 0, 0
        x, y = self.corner_px
        if self.file_size_px in (None, size_px):
            return x, y
        if (bounds := _bounds(self.find_file(), self.file_size_px)) and bounds[2:] == size_px:
            return x - bounds[0], y - bounds[1]  # QuPath was told not to crop to the scanned part
        raise SlideError(
            f"{self.name} is {_size(self.file_size_px)} in the project, and the slide is "
            f"{_size(size_px)}. Check that they are the same image."
        )


class Project:
    def __init__(self, file: Path) -> None:
        self.file, self.folder = file, file.parent
        try:
            self.record = _read_json(file)
            self.previous_path = _uri_path(self.record.get("uri") or file.as_uri())
            records = self.record.get("images", [])
            names = [re.sub(r'[\0-\37<>:"/\\|?*]|^\.|^$', "_", r["imageName"]) for r in records]
            counts = Counter(name.casefold() for name in names)
            self.images = [
                _image(self, r, name if counts[name.casefold()] == 1 else f"{r['entryID']} {name}")
                for r, name in zip(records, names, strict=True)
            ]
        except MALFORMED as error:
            cause = describe_malformed(error)
            raise InputError(f"{file} is not a QuPath project, or is damaged ({cause}).") from error

    def class_colors(self) -> dict[str, Color]:
        if not (path := self.folder / CLASSES).is_file():
            return {}
        try:
            listed = [item for item in _read_json(path)["pathClasses"] if "color" in item]
            return {item["name"]: unpack_color(item["color"]) for item in listed}
        except MALFORMED as error:
            raise InputError(f"{path} is damaged ({error}). Restore or delete it.") from error

    def find(self, name: str) -> Image | None:
        """The image of this name, or else the only one whose name or file matches it loosely."""
        keys = [(kind, name.casefold()) for kind in ("name", "file", "bare")]
        for key in [*keys, ("bare", bare_name(name))]:
            if len(found := self._by_name.get(key, [])) > 1:
                raise SlideError(
                    f"{name} is both {found[0].name} and {found[1].name} in {self.file}. "
                    "Give the project in place of the slides."
                )
            if found:
                return found[0]
        return None

    def named(self, name: str) -> Image:
        if (image := self.find(name)) is None:
            raise InputError(f"{self.file} has no image named {name}.")
        return image

    @cached_property
    def _by_name(self) -> dict[tuple[str, str], list[Image]]:
        index: dict[tuple[str, str], list[Image]] = {}
        for image in self.images:
            name, file = image.name.casefold(), image.file_name.casefold()
            for key in ("name", name), ("file", file), ("bare", bare_name(file)):
                index.setdefault(key, []).append(image)
        return index


def project_file(path: Path) -> Path | None:
    """The project that a file or folder is, if it is one."""
    if not path.is_dir():
        return path if path.suffix.lower() == SUFFIX and path.is_file() else None
    files = sorted(file for file in path.glob(f"[!.]*{SUFFIX}") if file.is_file())
    if len(files) > 1:
        raise InputError(f"{path} holds both {files[0].name} and {files[1].name}. Name one.")
    return files[0] if files else None


def open_project(path: str | Path) -> Project:
    if (file := project_file(Path(path))) is None:
        raise InputError(f"{path} is not a QuPath project. Give its folder or its {SUFFIX} file.")
    status = file.stat()
    return _cached(file.resolve(), status.st_ino, status.st_mtime_ns, status.st_size)


@lru_cache(4)
def _cached(file: Path, *version: int) -> Project:
    return Project(file)


def image_at(path: Path) -> Image | None:
    """The image that a path such as `project.qpproj/case1.svs` names."""
    is_within = path.parent.is_file() and project_file(path.parent)
    return open_project(path.parent).named(path.name) if is_within else None


def _image(project: Project, record: dict[str, Any], name: str) -> Image:
    builder, x, y, size, obstacle = record["serverBuilder"], 0, 0, None, ""
    metadata = builder.get("metadata")
    while "builder" in builder:
        if builder["builderType"] == "cropped":
            region = builder["region"]
            x, y = x + int(region["x"]), y + int(region["y"])
            size = size or _size_of(region)
        elif builder["builderType"] != "pyramidize":
            obstacle = f"transformed in the project ({builder['builderType']})"
        builder = builder["builder"]
        metadata = metadata or builder.get("metadata")
    uri, arguments = str(builder.get("uri", "")), " ".join(builder.get("args", []))
    file_size = _size_of(builder.get("metadata"))
    if not uri:
        obstacle = "put together from several files"
    elif re.search(r"--series[ =]0*[1-9]", arguments) and not uri.lower().endswith(".scn"):
        obstacle = "not the first image in its file"  # an SCN's first is its overview
    calibration = (metadata or {}).get("pixelCalibration", {})
    width, height = calibration.get("pixelWidth", {}), calibration.get("pixelHeight", {})
    is_known = width.get("unit") in ("µm", "μm")
    pixel = (float(width["value"]), float(height["value"])) if is_known else None
    number, size = int(record["entryID"]), size or file_size
    return Image(project, record, number, name, uri, size, file_size, (x, y), pixel, obstacle)


def _read_json(path: Path) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError("it is over the limit of 256 MiB")
    try:
        return json.loads(path.read_bytes())
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _uri_path(uri: str) -> str:
    """With forward slashes, whichever system wrote it."""
    parts = urlsplit(uri)
    path = unquote(f"//{parts.netloc}{parts.path}" if parts.netloc else parts.path)
    return re.sub(r"^/(?=[A-Za-z]:)", "", path).rstrip("/")


def _bounds(file: Path, whole_px: tuple[int, int] | None) -> tuple[int, ...] | None:
    """The x, y, width and height of the scanned part, if the whole slide has this size."""
    import openslide

    if not openslide.OpenSlide.detect_format(file):
        return None
    with openslide.OpenSlide(file) as slide:
        keys = [f"openslide.bounds-{key}" for key in ("x", "y", "width", "height")]
        values = tuple(int(slide.properties.get(key, 0)) for key in keys)
        return values if slide.dimensions == whole_px else None


def _size_of(holder: dict[str, Any] | None) -> tuple[int, int] | None:
    return (int(holder["width"]), int(holder["height"])) if holder else None


def _size(size_px: Any) -> str:
    return f"{size_px[0]} by {size_px[1]} px"
