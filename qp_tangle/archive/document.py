"""A result as the archive takes it: one annotation document, and metadata for the item."""

import re
from itertools import chain
from pathlib import Path
from typing import Any

import orjson

from qp_tangle.analysis.object_store import read_objects
from qp_tangle.analysis.slide import Result
from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.archive_json import elements
from qp_tangle.burden.hotspot import hotspot_field
from qp_tangle.burden.summary import Summary
from qp_tangle.detection.regions import WHOLE
from qp_tangle.files import staged

HOTSPOT = "Densest 1 mm²"
_HOTSPOT_COLOR = (255, 64, 64)


def write_annotation(path: Path, result: Result) -> None:
    """Write a single JSON object, since HistomicsUI drops a list of them without a word."""
    summary = result.summary
    found = ", ".join(f"{count} {label}" for label, count in summary.counts.items())
    header = {
        "name": f"qp-tangle {summary.provenance.model.name}",
        "description": " ".join(
            [f"{found} in {summary.tissue_area_mm2:.3g} mm².", *summary.warnings]
        ),
        "attributes": {"qp_tangle": _provenance(summary)},
    }
    with staged(path) as draft, draft.open("wb") as file:
        start = file.write(orjson.dumps(header)[:-1] + b',"elements":[')
        for batch in chain(read_objects(result.folder), [_hotspots(summary)]):
            if batch:
                separator = b"," if file.tell() > start else b""
                file.write(separator + orjson.dumps(list(elements(batch)))[1:-1])
        file.write(b"]}")


def item_metadata(summary: Summary) -> dict[str, Any]:
    """Under one key per model, so that one model's run leaves the others' alone."""
    name = re.sub(r"[.$]", "_", summary.provenance.model.name)  # Girder refuses these in keys
    return {
        f"qp-tangle {name}": {
            "tissue_area_mm2": summary.tissue_area_mm2,
            "burden": [
                {
                    key: value
                    for key, value in row.items()
                    if value is not None and key not in ("slide", "model")
                }
                for row in summary.rows()
            ],
            "warnings": summary.warnings,
            "provenance": _provenance(summary),
        }
    }


def _provenance(summary: Summary) -> dict[str, Any]:
    run = summary.provenance
    return run.model_dump(mode="json") | {"model": run.model.name, "mpp": summary.slide.mpp}


def _hotspots(summary: Summary) -> list[Annotation]:
    """None for a small area, where the field would only frame everything."""
    return [
        Annotation(
            hotspot_field(row.hotspot_x, row.hotspot_y, summary.slide.mpp),
            HOTSPOT,
            name=f"{HOTSPOT}: {row.hotspot_count} {row.label}",
            color=_HOTSPOT_COLOR,
        )
        for row in summary.regions
        if row.region == WHOLE and row.hotspot_count and row.tissue_area_mm2 > 1
    ]
