"""Finding each slide's annotations: in one file, a table of many images, a folder or a project."""

import logging
import re
from collections import defaultdict
from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from qp_tangle.annotations.annotation import Annotation, Frame, report_left_out, shifted
from qp_tangle.annotations.checked import GEOJSON, is_corrected_result
from qp_tangle.annotations.formats import is_annotation_file, read_annotations
from qp_tangle.annotations.image_groups import ImageGroups
from qp_tangle.annotations.project import Project, image_at, open_project, project_file
from qp_tangle.annotations.written import unchecked_ids
from qp_tangle.errors import AnnotationError, SlideError
from qp_tangle.names import bare_name, name_key

logger = logging.getLogger(__name__)

_ENDING = re.compile(r"(\.ome|___objects|[-_. ]roiset)?(\.(geo)?json(?=\.(gz|zip)$))?\.\w+$", re.I)
"""SuperAnnotate adds `___objects` to the image's name, and ImageJ proposes `RoiSet`."""


class AnnotationSource:
    """A file or folder of annotations, or a QuPath project, looked up by slide.

    In a folder, `case1.svs` pairs with `case1.geojson`, `case1.svs.geojson` and so on, in any
    letter case, and with `case1.svs/objects.geojson`, as an analysis writes it.

    Parameters
    ----------
    path
        The file, folder or project.
    slide_names
        All the slides that will be looked up, so that `case1.geojson` never serves both
        `case1.tif` and `case1.tiff`.
    """

    def __init__(self, path: Path, slide_names: Iterable[str] = ()) -> None:
        if not path.exists():
            raise AnnotationError(f"{path} does not exist.")
        self._project = open_project(path) if project_file(path) else None
        self.path = self._project.folder if self._project else path
        self._files: dict[str, list[Path]] = defaultdict(list)
        self._tables: dict[float | None, ImageGroups] = {}
        self._slides_by_key: dict[str, list[str]] = defaultdict(list)
        for name in slide_names:
            for key in {name_key(name), bare_name(name)}:
                self._slides_by_key[key].append(name)
        for file in sorted(path.iterdir()) if path.is_dir() and not self._project else []:
            if (file / GEOJSON).is_file():
                self._files[name_key(file.name)].append(file / GEOJSON)
            elif of_models := list(filter(is_corrected_result, sorted(file.glob(f"*/{GEOJSON}")))):
                self._files[name_key(file.name)] += of_models  # as a study keeps them
            elif is_annotation_file(file):
                self._files[name_key(image_name(file))].append(file)

    @property
    def names_images(self) -> bool:
        """Whether the source, once read, turned out to be a table of several images."""
        return bool(self._tables)

    @property
    def table_rows(self) -> int:
        """How many shapes that table holds."""
        return next((table.shape_count for table in self._tables.values()), 0)

    @property
    def files(self) -> list[Path]:
        return [file for files in self._files.values() for file in files]

    def files_for(self, slide_name: str) -> list[Path]:
        if self._project:
            images = self._project.find_scenes(slide_name)
            return [file for image in images if (file := image.saved_file())]
        if not self.path.is_dir():
            return [self.path]
        key = self._key_for(slide_name, self._files)
        return self._files[key] if key else []

    def read(self, slide_name: str, frame: Frame) -> list[Annotation] | None:
        """The slide's annotations, or None if the source does not mention that slide."""
        if self._project:
            self._check_own_image(self._project, slide_name)
            return _read_project(self._project, slide_name, frame)
        if frame.path and (image := image_at(frame.path)):
            with suppress(SlideError):  # most formats need no more than the image's size
                frame = replace(frame, path=image.find_file())
        read = self._read_folder if self.path.is_dir() else self._read_file
        return read(slide_name, frame)

    def _key_for(self, slide_name: str, keys: Container[str]) -> str | None:
        """The slide's whole name among `keys`, or else its name without the format."""
        whole, bare = name_key(slide_name), bare_name(slide_name)
        if whole in keys:
            return whole
        if bare not in keys:
            return None
        for other in self._slides_by_key.get(bare, ()):
            if name_key(other) != whole and (
                name_key(other) == bare or name_key(other) not in keys
            ):
                raise AnnotationError(
                    f"In {self.path.name}, the name {bare} fits both {slide_name} and {other}. "
                    f"Use each slide's whole name, as in {slide_name}.geojson."
                )
        return bare

    def _check_own_image(self, project: Project, slide_name: str) -> None:
        image = next(iter(project.find_scenes(slide_name)), None)
        if image is None or name_key(slide_name) in map(name_key, (image.name, image.file_name)):
            return
        for other in self._slides_by_key.get(bare_name(slide_name), ()):
            if other != slide_name and image in project.find_scenes(other):
                raise AnnotationError(
                    f"{image.name} in {project.file} fits both {slide_name} and {other}. "
                    f"Add {slide_name} to the project."
                )

    def _read_file(self, slide_name: str, frame: Frame) -> list[Annotation] | None:
        if (table := self._tables.get(frame.mpp)) is None:
            items = read_annotations(self.path, frame)
            if not any(item.image for item in items):
                return items
            table = self._tables[frame.mpp] = ImageGroups(items)
        return self._pick(table, slide_name, frame)

    def _read_folder(self, slide_name: str, frame: Frame) -> list[Annotation] | None:
        if not (files := self.files_for(slide_name)):
            return None
        found: dict[object, Annotation] = {}
        for file in files:
            items = read_annotations(file, frame)
            if (table := ImageGroups(items)).image_count > 1:  # else the file's name is what counts
                own = self._pick(table, slide_name, frame) or []
                report_left_out(file, ["row"] * (len(items) - len(own)), "of another image")
                items = own
            # The same shapes in two formats, as `convert` leaves them, count once.
            keys = _identities(items) if len(files) > 1 else range(len(items))
            found = dict(zip(keys, items, strict=True)) | found
        if len(files) > 1:
            logger.warning("%s: joined %s.", slide_name, " and ".join(file.name for file in files))
        return list(found.values())

    def _pick(self, table: ImageGroups, slide_name: str, frame: Frame) -> list[Annotation] | None:
        key = self._key_for(slide_name, table.by_name)
        return table.pick(key, frame.path) if key else None


def image_name(file: Path) -> str:
    """The name of the image that an annotation file is named after, with or without its format."""
    return _ENDING.sub("", file.name)


def _read_project(project: Project, slide_name: str, frame: Frame) -> list[Annotation] | None:
    """A model's prediction is no label until a person has edited it, or corrected its result."""
    found = []
    for image in project.find_scenes(slide_name):
        data = image.read()
        unchecked = unchecked_ids(data)
        if items := [item for item in data.objects if item.id not in unchecked]:
            is_the_slide = frame.path == image.path
            corner = image.corner_in(None if is_the_slide else frame.size_px, frame.scenes)
            found += shifted(items, *corner)
    return found or None


def _identities(items: list[Annotation]) -> list[object]:
    return [
        (name_key(item.label), *(round(value) for value in item.geometry.bounds)) for item in items
    ]
