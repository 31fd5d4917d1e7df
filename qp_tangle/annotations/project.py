"""A QuPath project as data: its images, by name."""

from collections import Counter
from functools import cached_property, lru_cache
from pathlib import Path

from qp_tangle.annotations.annotation import MALFORMED, describe_malformed
from qp_tangle.annotations.project_folder import ProjectFolder, uri_path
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
        if len(found := self.find_scenes(name)) > 1:
            raise self._doubt(name, found)
        return found[0] if found else None

    def find_scenes(self, name: str) -> list[Image]:
        """As `find`, but a file of several scenes may have an image for each."""
        found = self._by_name.get(("name", name_key(safe_name(name))), [])
        if not found and "/" in (path := name_key(name).replace("\\", "/")):
            found = [i for i in self.images if f"/{name_key(uri_path(i.uri))}".endswith(f"/{path}")]
        elif not found:
            keys = ("file", name_key(name)), ("bare", name_key(name)), ("bare", bare_name(name))
            found = next((self._by_name[key] for key in keys if key in self._by_name), [])
        if len({i.uri for i in found}) > 1 or len({i.series for i in found}) < len(found):
            raise self._doubt(name, found)
        return found

    def _doubt(self, name: str, found: list[Image]) -> SlideError:
        return SlideError(
            f"{name} is both {found[0].name} and {found[1].name} in {self.file}. "
            "Give the project in place of the slides."
        )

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
