"""Which results' folders a person has corrected, so that their objects can serve as labels."""

from contextlib import suppress
from pathlib import Path

import orjson

from qp_tangle.annotations.annotation import MALFORMED, Annotation
from qp_tangle.annotations.formats import read_annotations
from qp_tangle.files import sha256

GEOJSON, REGIONS, SUMMARY = "objects.geojson", "regions.geojson", "summary.json"
TISSUE_CLASS, TISSUE_NAME = "Tissue", "Analysed tissue"


def is_result(file: Path) -> bool:
    return file.name == GEOJSON and file.with_name(SUMMARY).is_file()


def is_corrected_result(file: Path) -> bool:
    """Whether it is a result's objects.geojson with corrections, be they counted yet or not."""
    if is_result(file):
        with suppress(*MALFORMED):
            summary = orjson.loads(file.with_name(SUMMARY).read_bytes())
            return bool(summary.get("corrections_id")) or sha256(file) != summary["geojson_sha256"]
    return False


def is_tissue_outline(item: Annotation) -> bool:
    """It is only shown. Each run finds the tissue again."""
    return (item.label, item.name) == (TISSUE_CLASS, TISSUE_NAME)


def analysed_tissue(file: Path) -> list[Annotation]:
    """Of the result whose objects are in `file`, as a region in which every object is marked."""
    regions = file.with_name(REGIONS)
    items = read_annotations(regions) if regions.is_file() else []
    return [Annotation(item.geometry, "Region") for item in items if is_tissue_outline(item)]
