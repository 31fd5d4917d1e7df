"""Finding each slide's annotations: in one file, in one table of many images, or in a folder."""

from collections import defaultdict
from pathlib import Path

from qp_tangle.annotations.annotation import Annotation, Frame
from qp_tangle.annotations.formats import SUFFIXES, read_annotations
from qp_tangle.errors import AnnotationError
from qp_tangle.files import bare_name


class AnnotationSource:
    """A file or folder of annotations, looked up by slide.

    In a folder, `case1.svs` pairs with `case1.geojson`, `case1.svs.geojson` and so on, in any
    letter case, and with `case1.svs/objects.geojson`, as an analysis writes it.
    """

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise AnnotationError(f"{path} does not exist.")
        self.path = path
        self._files: dict[str, list[Path]] = defaultdict(list)
        self._by_image: dict[float | None, dict[str, list[Annotation]]] = {}
        for file in sorted(path.iterdir()) if path.is_dir() else []:
            if (file / "objects.geojson").is_file():
                self._files[file.name.casefold()].append(file / "objects.geojson")
            elif file.suffix.lower() in SUFFIXES and not file.name.startswith("."):
                self._files[bare_name(file.name).removesuffix("___objects")].append(file)

    @property
    def names_images(self) -> bool:
        """Whether the source, once read, turned out to be a table of several images."""
        return bool(self._by_image)

    @property
    def files(self) -> list[Path]:
        return [file for files in self._files.values() for file in files]

    def files_for(self, slide_name: str) -> list[Path]:
        if not self.path.is_dir():
            return [self.path]
        return self._files.get(slide_name.casefold()) or self._files.get(bare_name(slide_name), [])

    def read(self, slide_name: str, frame: Frame) -> list[Annotation] | None:
        """The slide's annotations, or None if the source does not mention that slide."""
        if self.path.is_dir():
            files = self.files_for(slide_name)
            found = [item for file in files for item in read_annotations(file, frame)]
            return found if files else None
        if (groups := self._by_image.get(frame.mpp)) is None:
            groups = defaultdict(list)
            for item in read_annotations(self.path, frame):
                groups[item.image.replace("\\", "/").rpartition("/")[2].casefold()].append(item)
            if not any(groups):  # the file names no image
                return groups[""]
            self._by_image[frame.mpp] = groups
        return groups.get(slide_name.casefold()) or groups.get(bare_name(slide_name))
