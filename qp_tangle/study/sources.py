"""Where a study's slides are: in folders, in a QuPath project or in a folder of the archive."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from qp_tangle.analysis.backend import Backend
from qp_tangle.analysis.disk import DiskBackend
from qp_tangle.analysis.drawn import DrawnRegions
from qp_tangle.analysis.job import Analysis, Job
from qp_tangle.annotations.project import image_at, open_project, project_file
from qp_tangle.annotations.project_folder import uri_path
from qp_tangle.archive.client import connect
from qp_tangle.archive.folder import ArchiveBackend, folders, job_names
from qp_tangle.archive.slides import find_slides as find_items
from qp_tangle.archive.viewer import mpp_of, size_of
from qp_tangle.detection.shape_roles import project_areas
from qp_tangle.errors import InputError
from qp_tangle.files import Paths, path_list, safe_name
from qp_tangle.methods.catalogue import Model
from qp_tangle.names import name_key
from qp_tangle.progress import Progress
from qp_tangle.qupath.analysis import QuPathBackend
from qp_tangle.qupath.outlined import areas_of_classes
from qp_tangle.qupath.regions import chosen_regions
from qp_tangle.qupath.writer import Writer
from qp_tangle.settings import Settings
from qp_tangle.slides.discovery import absolute, find_slides, list_slides
from qp_tangle.slides.given_mpp import open_with

_ADDRESS = re.compile(r"https?://|[0-9a-f]{24}$")


@dataclass(frozen=True)
class Entry:
    """One slide, as its source lists it."""

    name: str
    """No other slide of the source has it."""
    path: tuple[str, ...]
    """Its folders and its own name, for a pattern or a sheet to match."""
    folder: Path
    """For its results, relative to those of the other slides."""
    metadata: Mapping[str, object] = field(default_factory=dict)


class Source(ABC):
    """Lists the slides, and gives the back end that analyses some of them with one model."""

    kind: str
    """A study's folder serves only one."""
    title: str
    entries: list[Entry]
    holds_regions = True
    """Whether people correct a slide's regions there, and not in each result's folder."""

    @abstractmethod
    def area_mm2(self, entry: Entry, settings: Settings) -> float:
        """Of the whole image, read without its pixels."""

    @abstractmethod
    def take_on(
        self, analysis: Analysis, regions: str, out: Path, result_folders: Mapping[str, Path]
    ) -> tuple[Backend, list[Job]]:
        """A back end, and a job for each of the slides that `result_folders` names.

        `regions` is the text of `--regions`, or else the name of the analysis's model of regions.
        """

    def has_drawn_regions(self, entry: Entry, region_model: Model) -> bool:
        """Whether a person's regions would be passed over if that model ran."""
        return False

    def writing(self) -> AbstractContextManager[object]:
        """To be held while the back ends run."""
        return nullcontext()


def open_source(slides: Paths, url: str | None, progress: Progress) -> Source:
    """A name that is not on this disk is looked up in the archive, if there is one."""
    if isinstance(slides, str | Path):
        slides = [slides]
    first, *others = list(slides) or [""]
    if not first:
        raise InputError("Give a folder of slides, a QuPath project or a folder of the archive.")
    path = Path(first)
    is_local = path.exists() or path.is_absolute() or str(first).startswith(".") or image_at(path)
    may_be_archive = _ADDRESS.match(str(first)) or os.environ.get("GIRDER_API_URL")
    if not others and (url or (may_be_archive and not is_local)):
        return ArchiveSource(str(first), url, progress)
    if not others and project_file(path):
        return ProjectSource(path)
    return DiskSource(path_list([first, *others]))


class DiskSource(Source):
    kind, holds_regions = "slides on disk", False

    def __init__(self, given: list[Path]) -> None:
        self._given, paths = given, list_slides(given)
        tops = [path.parent if path in paths else path for path in map(absolute, given)]
        root = Path(os.path.commonpath(tops))
        self.title, self._paths = root.name, {p.relative_to(root).as_posix(): p for p in paths}
        self.entries = [
            Entry(name, path.parts, Path(*map(safe_name, name.split("/"))))
            for name, path in self._paths.items()
        ]
        by_folder: dict[str, str] = {}
        for entry in self.entries:
            if (
                twin := by_folder.setdefault(name_key(str(entry.folder)), entry.name)
            ) != entry.name:
                raise InputError(f"{twin} and {entry.name} have the same name. Rename one.")

    def area_mm2(self, entry: Entry, settings: Settings) -> float:
        with open_with(self._paths[entry.name], settings) as slide:
            return slide.width * slide.height * slide.mpp**2 / 1e6

    def take_on(
        self, analysis: Analysis, regions: str, out: Path, result_folders: Mapping[str, Path]
    ) -> tuple[Backend, list[Job]]:
        backend = self._backend(analysis, "" if analysis.region_model else regions, out)
        return backend, [
            backend.add(self._paths[name], name, folder) for name, folder in result_folders.items()
        ]

    def _backend(self, analysis: Analysis, drawn: str, out: Path) -> DiskBackend:
        if not drawn:
            return DiskBackend(analysis, out, [])
        names = [path.name for path in find_slides(self._given)]  # annotations go by these
        regions = DrawnRegions(Path(drawn), names, analysis.model.card.classes)
        return DiskBackend(analysis, out, [], regions)


class ProjectSource(DiskSource):
    kind, holds_regions = "a QuPath project", True

    def __init__(self, path: Path) -> None:
        self._project = open_project(path)
        self.title = self._project.folder.name
        self._images = {image.name: image for image in self._project.images}
        self._paths = {name: image.path for name, image in self._images.items()}
        self._writer = Writer(self._project.file)
        self.entries = [
            Entry(
                name,
                (*PurePosixPath(uri_path(image.uri)).parent.parts, image.record["imageName"]),
                Path(name),
                image.record.get("metadata") or {},
            )
            for name, image in self._images.items()
        ]

    def has_drawn_regions(self, entry: Entry, region_model: Model) -> bool:
        image = self._images[entry.name]
        data = image.read()
        outlined = {item.id for item in areas_of_classes(data, region_model.method.classes)}
        drawn = chosen_regions(project_areas(data.objects, (), image.frame))
        return any(item.id not in outlined for item in drawn)

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._writer:
            self._writer.qupath.start()
            yield

    def _backend(self, analysis: Analysis, drawn: str, out: Path) -> DiskBackend:
        wanted = [name.strip() for name in drawn.split(",") if name.strip()]
        return QuPathBackend(analysis, out, list(self._images.values()), wanted, self._writer)


class ArchiveSource(Source):
    def __init__(self, where: str, url: str | None, progress: Progress) -> None:
        self._archive = connect(url)
        self._root = self._archive.folder(where)
        self.kind, self.title = f"the archive's folder {self._root['_id']}", self._root["name"]
        slides = find_items(self._archive, self._root, progress)
        self._slides = dict(zip(job_names(slides), slides, strict=True))
        self.entries = [
            Entry(
                name,
                (self.title, *slide.subfolders, slide.item["name"]),
                folder,
                slide.item.get("meta", {}),
            )
            for (name, slide), folder in zip(
                self._slides.items(), folders(slides, Path()), strict=True
            )
        ]

    def area_mm2(self, entry: Entry, settings: Settings) -> float:
        item = self._slides[entry.name].item
        width, height = size_of(self._archive, item)
        mpp = settings.force_mpp or mpp_of(self._archive, item) or settings.mpp or 0
        return width * height * mpp**2 / 1e6

    def take_on(
        self, analysis: Analysis, regions: str, out: Path, result_folders: Mapping[str, Path]
    ) -> tuple[Backend, list[Job]]:
        where = Path(regions).name if analysis.region_model else regions
        backend = ArchiveBackend(analysis, out, self._archive, self._root, where)
        return backend, [
            backend.add(self._slides[name], name, folder, {})
            for name, folder in result_folders.items()
        ]
