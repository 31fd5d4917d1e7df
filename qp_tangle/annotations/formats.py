"""Reading any annotation file, and writing the format that a path's suffix names."""

import gzip
import json
import logging
import struct
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from defusedxml import ElementTree

from qp_tangle.annotations import (
    archive_json,
    asap,
    geojson,
    imagej,
    layer_xml,
    ndpa,
    qpdata,
    superannotate,
    tabular,
    yolo,
    zen,
)
from qp_tangle.annotations.annotation import (
    DEFAULT_PLANE,
    MALFORMED,
    Annotation,
    Frame,
    describe_malformed,
    report_left_out,
)
from qp_tangle.annotations.degenerate import without_degenerate
from qp_tangle.errors import AnnotationError
from qp_tangle.files import staged
from qp_tangle.geometry.shapes import as_array
from qp_tangle.limits import GIB, SizeLimit
from qp_tangle.names import listing
from qp_tangle.tables import WORKBOOKS, column_key

logger = logging.getLogger(__name__)

_SIZE_LIMIT = SizeLimit(GIB, "Split it", AnnotationError)
_JSON_LIMIT = SizeLimit(4 * GIB, "Split it", AnnotationError)
UNPACKED_LIMIT = SizeLimit(GIB, "Unpack it", AnnotationError)
MAX_COORDINATE_PX = 1e12
_MAX_SUGGESTED_CLASSES = 20
_JSON = (".geojson", ".json", ".anot", ".gz")
_XML = (".xml", ".cz", ".annotations", ".ndpa")
_ZIPPED = (".roi", ".geojson", ".json")
SUFFIXES = (*_JSON, *_XML, ".csv", ".tsv", ".txt", ".qpdata", ".roi", ".zip", *WORKBOOKS)
_WRITERS = {
    ".geojson": geojson.write,
    ".json": archive_json.write,
    ".anot": archive_json.write,
    ".csv": tabular.write,
    ".tsv": tabular.write,
}
_UNPARSED = (SyntaxError, EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, struct.error)
_KNOWN_TEXTS = {
    "id",
    "objecttype",
    "parent",
    "roi",
    "region",
    "mask",
    "comments",
    "annotationdescription",
}
"""Properties that QuPath, HALO and this product write, and that are no classes."""


def read_annotations(path: str | Path, frame: Frame | None = None) -> list[Annotation]:
    """Every shape in a file. Anything that is left out is logged as a warning.

    Parameters
    ----------
    path
        A file in any of the formats that are read. Its suffix and content tell which.
    frame
        The annotated image, for formats whose positions are not in pixels: `slide.frame`.
    """
    path = Path(path)
    if not path.is_file():
        raise AnnotationError(f"{path} is not a file.")
    if path.suffix.lower() not in SUFFIXES:
        raise AnnotationError(f"{path.name} is not an annotation file: {', '.join(SUFFIXES)}.")
    try:
        with np.errstate(invalid="ignore"):
            annotations = _parse(path, frame or Frame())
    except RecursionError:
        raise AnnotationError(f"{path.name} is nested too deeply to be annotations.") from None
    except UnicodeDecodeError:
        raise AnnotationError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from None
    except (*MALFORMED, *_UNPARSED) as error:
        cause = describe_malformed(error)
        raise AnnotationError(f"{path.name} is malformed ({cause}). Export it again.") from error
    geometries = as_array(item.geometry for item in annotations)
    if not (np.abs(shapely.get_coordinates(geometries)) <= MAX_COORDINATE_PX).all():
        raise AnnotationError(f"{path.name} has coordinates that are not numbers, or are huge.")
    _warn_of_unread_classes(annotations, path)
    return without_degenerate(annotations, path)


def is_annotation_file(path: Path) -> bool:
    """By its suffix. A zip file is told by what it holds, since slides are zipped too."""
    if path.name.startswith(".") or path.suffix.lower() not in SUFFIXES or not path.is_file():
        return False
    if path.suffix.lower() != ".zip":
        return True
    try:
        with zipfile.ZipFile(path) as archive:
            return any(name.lower().endswith(_ZIPPED) for name in _zipped_files(archive))
    except zipfile.BadZipFile:
        return True  # so that reading it names the damage


def _warn_of_unread_classes(annotations: list[Annotation], path: Path) -> None:
    """Where no shape has a class or a name, a property with a few values may be meant as one."""
    if any(item.label or item.name for item in annotations):
        return
    values: dict[str, set[str]] = {}
    for item in annotations:
        for key, value in item.metadata.items():
            values.setdefault(key, set()).add(value)
    for key, texts in values.items():
        if column_key(key) not in _KNOWN_TEXTS and len(texts) <= _MAX_SUGGESTED_CLASSES:
            logger.warning(
                "%s: no shape has a class. If %s (%s) holds them, rename it to class.",
                path.name,
                key,
                listing(sorted(texts), 4),
            )


def _parse(path: Path, frame: Frame) -> list[Annotation]:
    suffix = path.suffix.lower()
    if suffix == ".qpdata":
        return qpdata.read(path).objects
    if suffix == ".zip":
        return _parse_zip(path)
    data = _read_bytes(path)
    if not data or data.isspace():
        if suffix in (*_JSON, *_XML, ".roi"):  # an empty table or YOLO file is usual
            logger.warning("%s is empty, as a failed export leaves a file.", path.name)
        return []
    if suffix in _JSON:
        return _parse_json(data, path)
    if suffix in _XML:
        return _parse_xml(data, path, frame)
    if suffix == ".roi":
        return imagej.read({"": data}, path)
    if suffix == ".txt" and yolo.is_yolo(text := data.decode("utf-8-sig")):
        return yolo.read(text, path, frame)
    return tabular.read(path, frame)


def _read_bytes(path: Path) -> bytes:
    limit = _JSON_LIMIT if path.suffix.lower() in _JSON else _SIZE_LIMIT
    data = limit.read_bytes(path)
    if path.suffix.lower() != ".gz":
        return data
    UNPACKED_LIMIT.check_gzip(path)
    return gzip.decompress(data)


def _zipped_files(archive: zipfile.ZipFile) -> list[str]:
    """Without folders, and the hidden files that macOS adds."""
    names = (name for name in archive.namelist() if not name.endswith("/"))
    return [name for name in names if not Path(name).name.startswith(".")]


def _parse_zip(path: Path) -> list[Annotation]:
    """ImageJ's set of ROIs, or QuPath's GeoJSON. Of several JSON files, each is of one image."""
    with zipfile.ZipFile(path) as archive:
        UNPACKED_LIMIT.check_zip(path, archive)
        names = _zipped_files(archive)
        try:
            files = {name: archive.read(name) for name in names if name.lower().endswith(_ZIPPED)}
        except RuntimeError as error:  # a password, or a compression that Python lacks
            raise AnnotationError(f"{path.name} cannot be unpacked ({error}). Unpack it.") from None
    if not files:
        raise AnnotationError(f"{path.name} holds no ImageJ ROIs and no GeoJSON. Unpack it.")
    report_left_out(path, ["file"] * (len(names) - len(files)), "not an ImageJ ROI or GeoJSON")
    rois = {name[:-4]: files.pop(name) for name in names if name.lower().endswith(".roi")}
    annotations = imagej.read(rois, path)
    for name, data in files.items():
        items = _parse_json(data, path)
        image = name.rpartition(".")[0]
        annotations += [replace(item, image=image) for item in items] if len(files) > 1 else items
    return annotations


def _parse_json(data: bytes, path: Path) -> list[Annotation]:
    # Unlike orjson, this takes the bare NaN of QuPath before 0.5.
    content = json.loads(data, object_hook=geojson.convert_early)
    if content == []:
        return []
    first = content[0] if isinstance(content, list) else content
    if isinstance(first, Annotation):
        return geojson.read(content, path)
    if "instances" in first:
        return superannotate.read(content, path)
    if "elements" in first or "annotation" in first:
        return archive_json.read(content, path)
    if "type" in first or "root" in first:
        return geojson.read(content, path)
    raise AnnotationError(
        f"{path.name} holds no shapes: it is not GeoJSON, archive JSON or a SuperAnnotate export."
    )


def _parse_xml(data: bytes, path: Path, frame: Frame) -> list[Annotation]:
    root = ElementTree.fromstring(data)
    match root.tag:
        case "GraphicsDocument":
            return zen.read(root, path)
        case "Annotations":
            return layer_xml.read(root, path)
        case "annotations":
            return ndpa.read(root, path, frame)
        case "ASAP_Annotations":
            return asap.read(root)
    raise AnnotationError(f"{path.name} is XML, but not from ZEN, Aperio, HALO, NDP.view or ASAP.")


def write_annotations(path: str | Path, annotations: Sequence[Annotation]) -> None:
    """Write QuPath's GeoJSON (.geojson), archive JSON (.json, .anot) or a table (.csv, .tsv).

    Parameters
    ----------
    path
        Its suffix names the format. A file that is there is replaced, once the new one is whole.
    annotations
        In full-resolution pixels. Only a table can hold those of several images.
    """
    path = Path(path)
    if (write := _WRITERS.get(path.suffix.lower())) is None:
        raise AnnotationError(f"{path.name} must end in one of {', '.join(_WRITERS)}.")
    if write is not tabular.write and len({item.image for item in annotations}) > 1:
        raise AnnotationError(
            f"{path.name} can hold the shapes of one image, and there are several. "
            "Choose one with --slide."
        )
    if write is not geojson.write:
        lost = ["nucleus outline" for item in annotations if item.nucleus is not None]
        if write is archive_json.write:
            lost += ["plane number" for item in annotations if item.plane != DEFAULT_PLANE]
        report_left_out(path, lost, "only GeoJSON holds that")
    with staged(path) as draft:
        write(draft, annotations)
