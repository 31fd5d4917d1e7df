"""Changing a project safely: QuPath works on a draft, which is read back and then moved in."""

import copy
import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from qp_tangle.annotations import qpdata
from qp_tangle.annotations.annotation import Color
from qp_tangle.annotations.identity import digests
from qp_tangle.annotations.project import Project, project_file
from qp_tangle.annotations.project_folder import CLASSES, OWN_FOLDER
from qp_tangle.annotations.project_image import Image
from qp_tangle.errors import InputError, SlideError
from qp_tangle.files import sha256, staged, write_json
from qp_tangle.qupath.changes import Changes, Plan
from qp_tangle.qupath.encoding import pack_color
from qp_tangle.qupath.process import QuPath

KEPT_BACKUPS = 10
_COMPARED_OBJECTS = 20_000
"""Beyond this, comparing would take longer than writing."""


def timestamp() -> str:
    """For names of files, which then sort by age."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H-%M-%S.%fZ")


class Writer:
    """Holds a project against other qp-tangle runs. QuPath itself knows no lock."""

    def __init__(self, path: Path) -> None:
        """`path` may name a project that does not exist yet. Its first image creates it."""
        default = path if path.suffix == ".qpproj" else path / "project.qpproj"
        self.file = (project_file(path) or default).resolve()
        self.folder, self.qupath = self.file.parent, QuPath()
        self._own = self.folder / OWN_FOLDER
        self._lock = FileLock(self._own / ".lock")
        self._versions: dict[Path, list[str | None]] = {}
        """The hashes of each data file, before and after each time that this run wrote it."""

    def __enter__(self) -> Self:
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise InputError(f"Another run is writing to {self.folder}. Wait for it.") from None
        shutil.rmtree(self._own / ".draft", ignore_errors=True)  # of a run that was killed
        return self

    def __exit__(self, *exception: object) -> None:
        self.qupath.close()
        self._lock.release()

    def write(self, image: Image, data: qpdata.ImageData, changes: Changes) -> None:
        """Apply changes to `data`, unless the image has been saved since that was read."""
        self._save(image, data, changes)
        versions = self._versions.setdefault(image.data_file, [])
        versions += data.sha256, sha256(image.data_file)

    def _save(self, image: Image, data: qpdata.ImageData, changes: Changes) -> None:
        record, colors = _relinked(image.record, image.find_file()), image.project.class_colors()
        plan, target = Plan(data, changes, colors), image.data_file
        with self._draft() as draft:
            drafted = draft / target.relative_to(self.folder)
            drafted.parent.mkdir(parents=True)
            check_unchanged(image, data.sha256)
            if source := image.saved_file():
                shutil.copy(source, drafted)
            write_json(draft / "project.qpproj", image.project.record | {"images": [record]})
            plan.save(draft)
            self.qupath.run(f"save {image.name}", "change", draft)
            if not _is_as_planned(drafted, plan):
                raise SlideError(
                    f"QuPath did not save {image.name} as asked. The project is as it was."
                )
            if source:
                self._back_up(source)
            self._add_classes({k: v for k, v in plan.class_colors.items() if k not in colors})
            check_unchanged(image, data.sha256)
            target.parent.mkdir(parents=True, exist_ok=True)
            for path in (drafted, drafted.with_name("summary.json")):
                path.replace(target.with_name(path.name))

    def expected_sha256(self, image: Image, read_sha256: str | None) -> str | None:
        """The hash of an image's data file, if only this run has written it since it was read."""
        versions = self._versions.get(image.data_file, [])
        return versions[-1] if read_sha256 in versions else read_sha256

    def add_image(
        self, slide: Path, size_px: tuple[int, int], mpp: float | None = None, name: str = ""
    ) -> Image:
        """Add the image of this size in a slide's file. `mpp` replaces the file's pixel size."""
        with self._draft() as draft:
            self.qupath.run(f"open {slide.name}", "create", draft, slide)
            made = Project(draft / "project.qpproj")
            if not (fitting := [i for i in made.images if i.size_px == size_px]):
                raise SlideError(
                    f"QuPath shows no image of {size_px[0]} by {size_px[1]} px in {slide.name}, as "
                    "when it shows each scene apart. Add the file to the project in QuPath."
                )
            image = fitting[0]
            start = made.record | {"uri": self.file.as_uri(), "lastID": 0, "images": []}
            with self._editing(start) as record:
                number = max([record["lastID"], *(i["entryID"] for i in record["images"])]) + 1
                while (folder := self.folder / "data" / str(number)).exists():
                    number += 1  # QuPath can keep the data of images that were removed
                folder.parent.mkdir(exist_ok=True)
                image.data_file.parent.replace(folder)
                entry: Any = image.record | {"entryID": number, "imageName": name or slide.name}
                if mpp:
                    calibration = entry["serverBuilder"]["metadata"]["pixelCalibration"]
                    size = {"value": mpp, "unit": "µm"}
                    calibration.update(pixelWidth=size, pixelHeight=size)
                record.update(lastID=number, images=[*record["images"], entry])
        return Project(self.file).images[-1]

    def relink(self, files: dict[int, Path]) -> None:
        """Point images, by their numbers, at other files."""
        with self._editing() as record:
            record["images"] = [
                _relinked(entry, files[entry["entryID"]]) if entry["entryID"] in files else entry
                for entry in record["images"]
            ]

    @contextmanager
    def _draft(self) -> Iterator[Path]:
        (drafts := self._own / ".draft").mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=drafts, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    @contextmanager
    def _editing(self, default: Any = None, file: Path | None = None) -> Iterator[Any]:
        """Yield the content of a JSON file, which is the project's own unless named."""
        file = file or self.file
        if file.exists():
            self._back_up(file)
        content = json.loads(file.read_bytes()) if file.exists() else default
        yield content
        write_json(file, content)

    def _add_classes(self, colors: dict[str, Color]) -> None:
        if colors:
            with self._editing({"pathClasses": []}, self.folder / CLASSES) as content:
                added = [{"name": name, "color": pack_color(c)} for name, c in colors.items()]
                content["pathClasses"] += added

    def _back_up(self, file: Path) -> None:
        folder = self._own / "backups" / file.parent.relative_to(self.folder)
        with staged(folder / f"{timestamp()} {file.name}") as draft:
            shutil.copy(file, draft)
        backups = sorted(path for path in folder.iterdir() if path.name.endswith(f"Z {file.name}"))
        for old in backups[:-KEPT_BACKUPS]:
            old.unlink()


def check_unchanged(image: Image, read_sha256: str | None) -> None:
    if (sha256(file) if (file := image.saved_file()) else None) != read_sha256:
        raise SlideError(
            f"{image.name} was saved in QuPath meanwhile, and was left as it is. "
            "Close the project there, and run this again."
        )


def _relinked(entry: dict[str, Any], file: Path) -> dict[str, Any]:
    entry = copy.deepcopy(entry)
    builder = entry["serverBuilder"]
    while "builder" in builder:
        builder = builder["builder"]
    builder["uri"] = file.as_uri()
    return entry


def _is_as_planned(file: Path, plan: Plan) -> bool:
    """QuPath has read the file back, and counted its objects. This compares each of them."""
    if not file.with_name("summary.json").is_file():  # which ends a save
        return False
    if len(plan.parents) > _COMPARED_OBJECTS:
        return True
    saved, measured = qpdata.read(file), plan.changes.measurements
    expected = {
        item.id: replace(item, measurements=measured[item.id]) if item.id in measured else item
        for item in (*plan.data.objects, *plan.put)
    }
    return (
        saved.parents == plan.parents
        and plan.changes.properties.items() <= saved.properties.items()
        and saved.measurements.keys() == measured.get("", plan.data.measurements).keys()
        and digests(saved.objects) == digests([expected[item.id] for item in saved.objects])
    )
