"""Finding each slide's annotations: in one file, a table of many images, a folder or a project."""

import logging
from collections import defaultdict
from pathlib import Path

from qp_tangle.annotations.annotation import Annotation, Frame, report_left_out, shifted
from qp_tangle.annotations.formats import SUFFIXES, read_annotations
from qp_tangle.annotations.identity import unedited_ids
from qp_tangle.annotations.project import Project, open_project, project_file
from qp_tangle.errors import AnnotationError
from qp_tangle.names import bare_name, name_key

logger = logging.getLogger(__name__)


class AnnotationSource:
    """A file or folder of annotations, or a QuPath project, looked up by slide.

    In a folder, `case1.svs` pairs with `case1.geojson`, `case1.svs.geojson` and so on, in any
    letter case, and with `case1.svs/objects.geojson`, as an analysis writes it.
    """

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise AnnotationError(f"{path} does not exist.")
        self._project = open_project(path) if project_file(path) else None
        self.path = self._project.folder if self._project else path
        self._files: dict[str, list[Path]] = defaultdict(list)
        self._by_image: dict[float | None, dict[str, list[Annotation]]] = {}
        for file in sorted(path.iterdir()) if path.is_dir() and not self._project else []:
            if (file / "objects.geojson").is_file():
                self._files[name_key(file.name)].append(file / "objects.geojson")
            elif file.suffix.lower() in SUFFIXES and not file.name.startswith("."):
                self._files[bare_name(file.name).removesuffix("___objects")].append(file)

    @property
    def names_images(self) -> bool:
        """Whether the source, once read, turned out to be a table of several images."""
        return bool(self._by_image)

    @property
    def table_rows(self) -> int:
        """How many shapes that table holds."""
        return sum(map(len, next(iter(self._by_image.values()), {}).values()))

    @property
    def files(self) -> list[Path]:
        return [file for files in self._files.values() for file in files]

    def files_for(self, slide_name: str) -> list[Path]:
        if self._project:
            image = self._project.find(slide_name)
            return [file] if image and (file := image.saved_file()) else []
        if not self.path.is_dir():
            return [self.path]
        return self._files.get(name_key(slide_name)) or self._files.get(bare_name(slide_name), [])

    def read(self, slide_name: str, frame: Frame) -> list[Annotation] | None:
        """The slide's annotations, or None if the source does not mention that slide."""
        if self._project:
            return _read_project(self._project, slide_name, frame)
        read = self._read_folder if self.path.is_dir() else self._read_file
        return read(slide_name, frame)

    def _read_file(self, slide_name: str, frame: Frame) -> list[Annotation] | None:
        if (groups := self._by_image.get(frame.mpp)) is None:
            groups = _by_image(read_annotations(self.path, frame))
            if any(groups):
                self._by_image[frame.mpp] = groups
        return _pick(groups, slide_name)

    def _read_folder(self, slide_name: str, frame: Frame) -> list[Annotation] | None:
        if not (files := self.files_for(slide_name)):
            return None
        found: dict[object, Annotation] = {}
        for file in files:
            items = read_annotations(file, frame)
            groups = _by_image(items)
            if len(groups) > 1:  # with one image, the file's name is what counts
                own = _pick(groups, slide_name) or []
                report_left_out(file, ["row"] * (len(items) - len(own)), "of another image")
                items = own
            # The same shapes in two formats, as `convert` leaves them, count once.
            keys = _identities(items) if len(files) > 1 else range(len(items))
            found = dict(zip(keys, items, strict=True)) | found
        if len(files) > 1:
            logger.warning("%s: joined %s.", slide_name, " and ".join(file.name for file in files))
        return list(found.values())


def _read_project(project: Project, slide_name: str, frame: Frame) -> list[Annotation] | None:
    """What a model found is no label until a person has edited it."""
    if (image := project.find(slide_name)) is None:
        return None
    objects = image.read().objects
    unedited = unedited_ids(objects)
    items = [item for item in objects if item.id not in unedited]
    return shifted(items, *image.corner_in(frame.size_px)) if items else None


def _by_image(items: list[Annotation]) -> dict[str, list[Annotation]]:
    groups = defaultdict(list)
    for item in items:
        groups[name_key(item.image.replace("\\", "/").rpartition("/")[2])].append(item)
    return dict(groups)


def _pick(groups: dict[str, list[Annotation]], slide_name: str) -> list[Annotation] | None:
    if not any(groups):  # the file names no image
        return groups.get("", [])
    return groups.get(name_key(slide_name)) or groups.get(bare_name(slide_name))


def _identities(items: list[Annotation]) -> list[object]:
    return [
        (item.label.casefold(), *(round(value) for value in item.geometry.bounds)) for item in items
    ]
