"""Which files and folders are slides."""

import contextlib
import hashlib
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from qp_tangle.annotations.project import SUFFIX, image_at, open_project, project_file
from qp_tangle.annotations.project_folder import OWN_FOLDER
from qp_tangle.errors import InputError
from qp_tangle.files import Paths, path_list
from qp_tangle.names import name_key
from qp_tangle.slides.unread import conversion_advice

TIFFS = ".svs", ".tif", ".tiff", ".btf", ".qptiff", ".tf2", ".tf8", ".ptif", ".avs"
PICTURES = ".png", ".jpg", ".jpeg", ".bmp"
_SCANNERS = ".ndpi", ".mrxs", ".czi", ".dcm", ".scn", ".bif", ".vms", ".vmu", ".svslide"
_RESULT_FILE = "objects.parquet"
MAX_DEPTH = 100


def absolute(path: str | Path) -> Path:
    """A path whose last part is its name, even for `.` or `..`. A link keeps its own name."""
    return Path(os.path.normpath(Path(path).absolute()))


def file_of(slide: Path) -> Path:
    """Where a slide's pixels are, which for an image of a QuPath project is elsewhere."""
    return image.find_file() if (image := image_at(slide)) else slide


def is_slide_name(name: str) -> bool:
    """Whether a file of this name is a slide, be its format one that is read or not."""
    return name.lower().endswith(TIFFS + PICTURES + _SCANNERS) or bool(conversion_advice(name))


def vsi_folder_name(name: str) -> str | None:
    """The folder beside a VSI file that holds its pixels. None for any other file."""
    return f"_{name[:-4]}_" if name.lower().endswith(".vsi") else None


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in (".zarray", ".zgroup", "zarr.json"))


def dicom_levels(folder: Path) -> list[Path]:
    """The DICOM files of a folder, largest first. OpenSlide finds a slide's others from any one."""
    files = [path for path in sorted(folder.iterdir()) if _is_dicom(path)]
    return sorted(files, key=lambda path: -path.stat().st_size)


def _is_dicom(path: Path) -> bool:
    """Exports from a PACS have no suffix, or are named by a UID."""
    if path.suffix.lower() == ".dcm":
        return True
    if path.suffix[1:2].isalpha() or path.name == "DICOMDIR" or not path.is_file():
        return False
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"
    return False


def fingerprint(path: Path) -> str:
    """Recognises a slide under any name, from a little of its content."""
    if image := image_at(path):
        whole = fingerprint(image.find_file())
        if image.is_later_scene:
            whole = hashlib.sha1(f"{whole} {image.series}".encode()).hexdigest()[:12]
        crop = f"{whole} {image.corner_px} {image.size_px}".encode()
        return whole if image.size_px == image.file_size_px else hashlib.sha1(crop).hexdigest()[:12]
    files = [path] if path.is_file() else sorted(f for f in path.rglob("*") if f.is_file())
    digest = hashlib.sha1()
    for file in files[:: len(files) // 16 + 1]:
        with file.open("rb") as content:
            size = content.seek(0, os.SEEK_END)
            for offset in (0, size // 2):
                content.seek(offset)
                digest.update(content.read(65_536) + str(size).encode())
    return digest.hexdigest()[:12]


def stamp(path: Path) -> str:
    """Changes when a slide's files are written or replaced, also by older ones.

    For an image of a QuPath project, it also changes with the pixel size that is set there.
    """
    file, image = file_of(path), image_at(path)
    files = [file] if file.is_file() else [part for part in file.rglob("*") if part.is_file()]
    states = sorted((state.st_size, state.st_mtime_ns) for state in map(Path.stat, files))
    return hashlib.sha1(repr((states, image and image.pixel_size_um)).encode()).hexdigest()[:12]


def find_slides(paths: Paths) -> list[Path]:
    """As `list_slides`. Results and labels go by a slide's name, so two of one name are refused."""
    found = list_slides(paths)
    for name, count in Counter(name_key(path.name) for path in found).items():
        if count > 1:
            twins = " and ".join(str(path) for path in found if name_key(path.name) == name)
            raise InputError(f"{twins} have the same name. Rename one, or give each its own --out.")
    return found


def list_slides(paths: Paths) -> list[Path]:
    """The slides named, and those within the QuPath projects and folders named, at any depth."""
    found: dict[Path, None] = {}
    for path in map(absolute, path_list(paths)):
        if image := image_at(path):
            slides = [image.path]
        elif not path.exists():
            raise InputError(f"{path} does not exist.")
        elif project_file(path):
            slides = [image.path for image in open_project(path).images]
        else:
            slides = list(_walk(path)) if path.is_dir() else [path]
        if not slides:
            raise InputError(f"{path} holds no slides.")
        found.update(dict.fromkeys(slides))
    for path in found:
        if (shown := path.name.encode(errors="replace").decode()) != path.name:
            raise InputError(f"{shown} in {path.parent} has a name that is not UTF-8. Rename it.")
    return list(found)


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if (real := folder.resolve()) in above:
        return  # a link back to a folder that is being searched
    if len(above) > MAX_DEPTH:
        raise InputError(f"{above[0]} has folders nested beyond the limit of {MAX_DEPTH}.")
    if is_zarr(folder):
        yield folder
        return
    if above and (folder / _RESULT_FILE).is_file():
        return  # the thumbnail of a result is no slide
    series = _dicom_series(folder)
    yield from [folder] if len(series) == 1 else series
    entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    if any(path.suffix == SUFFIX for path in entries):  # its thumbnails are no slides
        entries = [path for path in entries if path.name not in ("data", OWN_FOLDER)]
    vsi_folders = {vsi_folder_name(path.name) for path in entries}
    for path in entries:
        if path.is_dir():
            if not (path.name in vsi_folders or (path / "Slidedat.ini").exists()):
                yield from _walk(path, (*above, real))
        elif is_slide_name(path.name) and path.suffix.lower() != ".dcm":
            yield path


def _dicom_series(folder: Path) -> list[Path]:
    """One file for each DICOM slide in a folder."""
    if not (files := dicom_levels(folder)):
        return []
    import pydicom

    series: dict[object, Path] = {}
    for path in files:
        try:
            header = pydicom.dcmread(path, stop_before_pixels=True)
        except Exception:  # noqa: BLE001
            series[path] = path  # damaged in one of many ways, and named when it fails to open
        else:
            series.setdefault(header.get("SeriesInstanceUID"), path)
    return sorted(series.values())
