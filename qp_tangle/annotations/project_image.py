"""One image of a QuPath project: its file, its frame and its objects."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qp_tangle.annotations import qpdata
from qp_tangle.annotations.project_folder import ProjectFolder, uri_path
from qp_tangle.errors import SlideError


@dataclass(frozen=True, eq=False)
class Image:
    """One entry of a project. Its objects are in its own pixels, which may be a crop of a file."""

    project: ProjectFolder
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
        return posixpath.basename(uri_path(self.uri))

    @property
    def data_file(self) -> Path:
        return self.project.data_folder(self.number) / "data.qpdata"

    @property
    def has_moved(self) -> bool:
        return not Path(uri_path(self.uri)).exists()

    def saved_file(self) -> Path | None:
        """QuPath too falls back on the copy that an interrupted save leaves."""
        files = self.data_file, self.data_file.with_suffix(".qpdata.bkp")
        return next((file for file in files if file.is_file()), None)

    def read(self) -> qpdata.ImageData:
        file = self.saved_file()
        return qpdata.read(file, self.project.class_colors()) if file else qpdata.ImageData()

    def find_file(self, among: Mapping[str, list[Path]] | None = None) -> Path:
        """Its file: where it was, where it moved with the project, or `among` files by name."""
        stored, folder = uri_path(self.uri), self.project.folder
        moved = posixpath.relpath(f"/{stored}", f"/{posixpath.dirname(self.project.previous_path)}")
        for path in (Path(stored), folder / moved):
            if self.uri.startswith("file:") and path.exists():
                return path.parent.resolve() / path.name
        among = self.project.files_under(folder) if among is None else among
        if len(found := among.get(self.file_name, [])) == 1:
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


def read_entry(project: ProjectFolder, record: dict[str, Any], name: str) -> Image:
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
