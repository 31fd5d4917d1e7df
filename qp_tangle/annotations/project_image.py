"""One image of a QuPath project: its file, its frame and its objects."""

import math
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qp_tangle.annotations import qpdata
from qp_tangle.annotations.annotation import Frame
from qp_tangle.annotations.project_folder import ProjectFolder, uri_path
from qp_tangle.errors import SlideError
from qp_tangle.settings import is_plausible_mpp

Box = tuple[int, int, int, int]
"""The x, y, width and height of an area, in full-resolution pixels."""
_CZI_SLACK = 0.05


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
    series: int | None
    """Which of its file's images it is, if Bio-Formats reads it, which shows each scene apart."""
    transformation: str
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

    @property
    def frame(self) -> Frame:
        """Its size and pixel size, as far as the project knows them."""
        mpp = self.pixel_size_um[0] if self.pixel_size_um else 0
        return Frame(self.size_px, mpp if is_plausible_mpp(mpp) else None, self.path)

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

    @property
    def is_later_scene(self) -> bool:
        first = 1 if self.uri.lower().endswith(".scn") else 0  # an SCN starts with its macro image
        return (self.series or 0) > first

    def scene_among(self, scenes: Mapping[int, Box]) -> int | None:
        """Which of its file's scenes it shows, by series. None if it shows them as one canvas."""
        if self.series is None or not scenes or (len(scenes) == 1 and not self.is_later_scene):
            return None
        if self.series not in scenes:
            raise SlideError(
                f"{self.name} is series {self.series} of {self.file_name}, which is no scan of "
                "tissue, but a label, a macro image or a reduced copy. Remove it from the project."
            )
        if self.file_size_px and not self._fits(size_px := scenes[self.series][2:]):
            raise self._other_size(size_px)
        return self.series

    def corner_in(
        self, size_px: tuple[int, int] | None, scenes: Mapping[int, Box] | None = None
    ) -> tuple[int, int]:
        """Where its origin lies in a slide of this size, which has these scenes, by series."""
        if self.transformation:
            raise SlideError(
                f"{self.name} is {self.transformation}. Export it from QuPath as a file."
            )
        if size_px in (None, self.size_px):
            return 0, 0
        x, y = self.corner_px
        if scenes and (series := self.scene_among(scenes)) is not None:
            return x + scenes[series][0], y + scenes[series][1]
        if self.file_size_px is None or self._fits(size_px):
            return x, y
        if (bounds := _bounds(self.find_file(), self.file_size_px)) and bounds[2:] == size_px:
            return x - bounds[0], y - bounds[1]  # QuPath was told not to crop to the scanned part
        raise self._other_size(size_px)

    def _fits(self, size_px: Any) -> bool:
        is_czi = self.series is not None and self.uri.lower().endswith(".czi")
        return is_same_size(size_px, self.file_size_px or size_px, is_czi)

    def _other_size(self, size_px: Any) -> SlideError:
        return SlideError(
            f"{self.name} is {_size(self.file_size_px)} in the project, and the slide is "
            f"{_size(size_px)}. Check that they are the same image."
        )


def is_same_size(ours: tuple[int, int], viewers: tuple[int, int], is_czi_scene: bool) -> bool:
    """Bio-Formats puts a CZI scene's corner where we do, but finds its far edges by whole tiles."""
    slack = _CZI_SLACK if is_czi_scene else 0
    return all(math.isclose(a, b, rel_tol=slack) for a, b in zip(ours, viewers, strict=True))


def read_entry(project: ProjectFolder, record: dict[str, Any], name: str) -> Image:
    """The image that one of the `images` in a project's file describes."""
    builder, x, y, size, transformation = record["serverBuilder"], 0, 0, None, ""
    metadata = builder.get("metadata")
    while "builder" in builder:
        if builder["builderType"] == "cropped":
            region = builder["region"]
            x, y = x + int(region["x"]), y + int(region["y"])
            size = size or _size_of(region)
        elif builder["builderType"] != "pyramidize":
            transformation = f"transformed in the project ({builder['builderType']})"
        builder = builder["builder"]
        metadata = metadata or builder.get("metadata")
    uri, file_size = str(builder.get("uri", "")), _size_of(builder.get("metadata"))
    return Image(
        project,
        record,
        number=int(record["entryID"]),
        name=name,
        uri=uri,
        size_px=size or file_size,
        file_size_px=file_size,
        corner_px=(x, y),
        pixel_size_um=_pixel_size((metadata or {}).get("pixelCalibration", {})),
        series=_series(builder),
        transformation=transformation if uri else "put together from several files",
    )


def _pixel_size(calibration: dict[str, Any]) -> tuple[float, float] | None:
    width, height = calibration.get("pixelWidth", {}), calibration.get("pixelHeight", {})
    if width.get("unit") not in ("µm", "μm"):
        return None
    return float(width["value"]), float(height["value"])


def _series(builder: dict[str, Any]) -> int | None:
    if found := re.search(r"(?:--series|(?<!\S)-s)[ =](\d+)", " ".join(builder.get("args", []))):
        return int(found[1])
    return 0 if "bioformats" in builder.get("providerClassName", "") else None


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
