"""A QuPath project as data: its images, by name."""

from collections import Counter
from functools import cached_property, lru_cache
from pathlib import Path

from qp_tangle.annotations.annotation import MALFORMED, describe_malformed
from qp_tangle.annotations.project_folder import ProjectFolder
from qp_tangle.annotations.project_image import Image, read_entry
from qp_tangle.errors import InputError, SlideError
from qp_tangle.files import safe_name
from qp_tangle.names import bare_name, name_key

SUFFIX = ".qpproj"


class Project(ProjectFolder):
    def __init__(self, file: Path) -> None:
        try:
            super().__init__(file)
            records = self.record["images"]
            names = [safe_name(record["imageName"]) for record in records]
            counts = Counter(name_key(name) for name in names)
            self.images = [
                read_entry(
                    self, r, name if counts[name_key(name)] == 1 else f"{r['entryID']} {name}"
                )
                for r, name in zip(records, names, strict=True)
            ]
        except MALFORMED as error:
            cause = describe_malformed(error)
            raise InputError(f"{file} is not a QuPath project, or is damaged ({cause}).") from error

    def find(self, name: str) -> Image | None:
        """The image of this name, or else the only one whose name or file matches it loosely."""
        keys = [(kind, name_key(name)) for kind in ("file", "bare")]
        for key in [("name", name_key(safe_name(name))), *keys, ("bare", bare_name(name))]:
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
            name, file = name_key(image.name), name_key(image.file_name)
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
