"""A result as the archive takes it: annotation documents, and metadata for the item."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow.parquet as pq

from qp_tangle.analysis.object_store import PARQUET, read_objects
from qp_tangle.analysis.slide import Result
from qp_tangle.annotations.archive_json import elements
from qp_tangle.archive.heatmap import density_elements
from qp_tangle.archive.schema import check_element
from qp_tangle.burden.summary import Summary
from qp_tangle.detection.regions import WHOLE
from qp_tangle.files import write_bytes

PREFIX = "qp-tangle "
_MAX_BYTES = 64_000_000
"""A server holds many times a document's size in memory, and may refuse one of over 100 MB."""
_PLOTTED = {
    "count": "count",
    "density_per_mm2": "per mm²",
    "area_percent": "% area",
    "stained_percent": "% stained",
    "hotspot_count": "in the hotspot",
    "cerad_like_grade": "CERAD-like grade",
}


@dataclass(frozen=True)
class Document:
    name: str
    description: str
    elements: Sequence[bytes]
    """Each one as JSON."""
    is_map: bool = False

    def content(self, **attributes: Any) -> dict[str, Any]:
        return {
            "name": self.name,
            "description": self.description,
            "attributes": attributes,
            # A map would hide the outlines.
            **({"display": {"visible": False}} if self.is_map else {}),
            "elements": orjson.Fragment(b"[%b]" % b",".join(self.elements)),
        }

    @property
    def digest(self) -> str:
        """The same for a document as the server returns it, until a person changes something."""
        whole = hashlib.sha256(orjson.dumps([self.name, self.description]))
        for element in sorted(self.elements):
            whole.update(element)
        return whole.hexdigest()


def encode(element: Mapping[str, Any]) -> bytes:
    """Without the id that the server adds. It also turns 1.0 into 1 in a shape's points."""
    plain = {key: value for key, value in element.items() if key != "id"}
    for key in plain.keys() & {"points", "holes"}:
        text = orjson.dumps(plain[key]).replace(b".0,", b",").replace(b".0]", b"]")
        plain[key] = orjson.Fragment(text)
    return orjson.dumps(plain, option=orjson.OPT_SORT_KEYS)


def checked(
    name: str, description: str, shapes: Iterable[Mapping[str, Any]], is_map: bool = False
) -> list[Document]:
    """Valid documents of these elements: one, unless that would be too large."""
    parts: list[list[bytes]] = [[]]
    size = 0
    for element in map(encode, shapes):
        check_element(element)
        if (size := size + len(element)) > _MAX_BYTES and parts[-1]:
            parts.append([])
            size = len(element)
        parts[-1].append(element)
    names = [f"{name} ({number} of {len(parts)})" for number in range(1, len(parts) + 1)]
    return [
        Document(title if parts[1:] else name, description, part, is_map)
        for title, part in zip(names, parts, strict=True)
    ]


def result_documents(name: str, result: Result) -> list[Document]:
    """A map for each class that was found, and then the objects."""
    summary = result.summary
    found = ", ".join(f"{count:,} {label}" for label, count in summary.counts.items())
    description = " ".join([f"{found} in {summary.tissue_area_mm2:.3g} mm².", *summary.warnings])
    shapes = (element for batch in read_objects(result.folder) for element in elements(batch))
    return [*_maps(name, result), *checked(name, description, shapes)]


def _maps(name: str, result: Result) -> Iterator[Document]:
    with pq.ParquetFile(result.folder / PARQUET) as file:
        table = file.read(["class", "x", "y"]).to_pydict()
    labels, centers = np.array(table["class"], object), np.column_stack([table["x"], table["y"]])
    for row in result.summary.regions:
        if row.region == WHOLE and row.count:
            shapes = density_elements(centers[labels == row.label], row, result.summary.slide.mpp)
            about = ". ".join(shape["label"]["value"] for shape in shapes) + "."
            yield from checked(f"{name}: {row.label} density", about, shapes, is_map=True)


def write_documents(path: Path, documents: Sequence[Document]) -> None:
    """Join them into one JSON object, since HistomicsUI drops a list of them without a word."""
    joined = [element for document in documents for element in document.elements]
    last = documents[-1]
    name = re.sub(r" \(\d+ of \d+\)$", "", last.name)
    write_bytes(path, orjson.dumps(Document(name, last.description, joined).content()))


def burden_metadata(summary: Summary) -> dict[str, Any]:
    """The Metadata Plot panel reads only plain values, so the rows are also given as those."""
    rows = [
        {k: v for k, v in row.items() if v is not None and k not in ("slide", "model")}
        for row in summary.rows()
    ]
    plotted = {
        metadata_key(
            f"{row['region']}: " * (row["region"] != WHOLE) + f"{row['class']} {title}"
        ): row[key]
        for row in rows
        for key, title in _PLOTTED.items()
        if key in row
    }
    run = summary.provenance
    return plotted | {
        "tissue_area_mm2": summary.tissue_area_mm2,
        "burden": rows,
        "warnings": summary.warnings,
        "provenance": run.model_dump(mode="json")
        | {"model": run.model.name, "mpp": summary.slide.mpp},
    }


def metadata_key(text: str) -> str:
    return re.sub(r"[.$]", "_", text)  # Girder refuses these in keys
