"""regions.geojson: a result's tissue, regions and exclusions, which a person may correct."""

from collections.abc import Collection
from pathlib import Path

from qp_tangle.annotations.annotation import EXCLUDE, Annotation
from qp_tangle.annotations.checked import REGIONS, TISSUE_CLASS, TISSUE_NAME, is_tissue_outline
from qp_tangle.annotations.formats import read_annotations, write_annotations
from qp_tangle.detection.regions import Regions


def write_regions(folder: Path, regions: Regions) -> None:
    """One shape for the tissue that was analysed, one for each region, and one for exclusions."""
    items = [
        Annotation(regions.analysed, TISSUE_CLASS, TISSUE_NAME, locked=True),
        *(Annotation(area, name) for name, area in regions.drawn.items()),
        Annotation(regions.excluded, EXCLUDE),
    ]
    write_annotations(folder / REGIONS, [item for item in items if item.geometry.area])


def read_regions(folder: Path, names: Collection[str]) -> list[Annotation]:
    """The regions of those names."""
    items = read_annotations(folder / REGIONS)
    return [item for item in items if item.label in names and not is_tissue_outline(item)]
