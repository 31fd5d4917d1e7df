"""Reading any annotation file, and writing the format that a path's suffix names."""

import gzip
import json
import zlib
from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np
import shapely
from defusedxml import ElementTree

from qp_tangle.annotations import (
    aperio,
    archive_json,
    asap,
    geojson,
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
from qp_tangle.errors import AnnotationError
from qp_tangle.files import staged
from qp_tangle.geometry.shapes import as_array
from qp_tangle.limits import GIB, SizeLimit
from qp_tangle.tables import WORKBOOKS

_SIZE_LIMIT = SizeLimit(GIB, "Split it", AnnotationError)
_JSON_LIMIT = SizeLimit(4 * GIB, "Split it", AnnotationError)
UNPACKED_LIMIT = SizeLimit(GIB, "Unpack it", AnnotationError)
MAX_COORDINATE_PX = 1e12
_JSON = (".geojson", ".json", ".anot", ".gz")
_XML = (".xml", ".cz")
SUFFIXES = (*_JSON, *_XML, ".csv", ".tsv", ".txt", ".qpdata", *WORKBOOKS)
_WRITERS = {
    ".geojson": geojson.write,
    ".json": archive_json.write,
    ".anot": archive_json.write,
    ".csv": tabular.write,
    ".tsv": tabular.write,
}
_UNPARSED = (SyntaxError, EOFError, gzip.BadGzipFile, zlib.error)


def read_annotations(path: str | Path, frame: Frame | None = None) -> list[Annotation]:
    """Every shape in a file. Anything that is left out is logged as a warning."""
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
    is_empty = shapely.is_empty(geometries)
    report_left_out(path, ["shape"] * np.count_nonzero(is_empty), "empty")
    return list(compress(annotations, ~is_empty))


def _parse(path: Path, frame: Frame) -> list[Annotation]:
    suffix = path.suffix.lower()
    if suffix == ".qpdata":
        return qpdata.read(path).objects
    data = _read_bytes(path)
    if not data or data.isspace():
        return []
    if suffix in _JSON:
        return _parse_json(data, path)
    if suffix in _XML:
        return _parse_xml(data, path)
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


def _parse_xml(data: bytes, path: Path) -> list[Annotation]:
    root = ElementTree.fromstring(data)
    match root.tag:
        case "GraphicsDocument":
            return zen.read(root, path)
        case "Annotations":
            return aperio.read(root)
        case "ASAP_Annotations":
            return asap.read(root)
    raise AnnotationError(f"{path.name} is XML, but not from ZEN, Aperio or ASAP.")


def write_annotations(path: str | Path, annotations: Sequence[Annotation]) -> None:
    """Write QuPath's GeoJSON (.geojson), archive JSON (.json, .anot) or a table (.csv, .tsv)."""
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
