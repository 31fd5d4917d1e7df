"""From a row for each slide, region and class to a row for each donor."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from qp_tangle.burden.grades import cerad_like_grade
from qp_tangle.burden.quality import QUALITY, flags_in, quality_cell
from qp_tangle.burden.summary import IS_CORRECTED
from qp_tangle.detection.regions import WHOLE
from qp_tangle.methods.base import Method
from qp_tangle.models.classes import class_key
from qp_tangle.names import first_spellings, natural_key
from qp_tangle.reports.titles import MeasureTitle
from qp_tangle.tables import column_key, read_table

AREA, GRADE = "tissue_area_mm2", "cerad_like_grade"
_BY_AREA = "The mean of the donor's slides, weighted by their tissue area."
POOLING = {
    "count": "The sum over the donor's slides.",
    "density_per_mm2": _BY_AREA,
    "area_percent": _BY_AREA,
    "stained_percent": _BY_AREA,
    "hotspot_count": "The most on any of the donor's slides.",
    GRADE: "That of the densest 1 mm² on any of the donor's slides.",
    AREA: "The sum over the donor's slides.",
    "slides": "How many slides were measured.",
    QUALITY: "The quality flags of those slides, or ok.",
    IS_CORRECTED: "Whether a person corrected the result of any of them.",
}
"""The measures of a donor, and how each comes from several slides of one kind."""
_NUMBERS = ("count", "density_per_mm2", "area_percent", "stained_percent", "hotspot_count", AREA)
_ONE_SHAPE = re.compile(r" #\d+$")
"""Ends the name of one of several shapes that are also measured together."""


@dataclass(frozen=True)
class Column:
    """What one column of donors.csv holds. Those about the slides have no class or model."""

    brain_region: str
    part: str
    """A region within the slides, such as grey matter. Empty for all their tissue."""
    stain: str
    measure: str
    label: str = ""
    model: str = ""

    @property
    def place(self) -> str:
        return f"{self.brain_region}: {self.part}" if self.part else self.brain_region

    def title(self, place: str | None = None) -> MeasureTitle:
        place = self.place if place is None else place
        return MeasureTitle.of(self.measure, self.label, place, self.stain)


@dataclass(frozen=True)
class DonorTable:
    values: pd.DataFrame
    """By donor. What was not measured is NaN or None."""
    columns: dict[str, Column]


def read_measured(path: Path, failed: Collection[str]) -> pd.DataFrame:
    """The rows of a study's burden.csv that have figures, less those of the `failed` results."""
    table = read_table(path, {"slide", "status"}.issubset, "a status")
    rows = pd.DataFrame({header: table.texts(key) for key, header in table.headers.items()})
    rows = rows[(rows["count"] != "") & ~rows.result.isin(failed)].copy()
    rows[list(_NUMBERS)] = rows[list(_NUMBERS)].apply(pd.to_numeric)
    return rows


def pool(rows: pd.DataFrame, donors: Sequence[str], methods: Mapping[str, Method]) -> DonorTable:
    """One row for each of `donors`, from `read_measured`. `methods` are by the model's name."""
    rows = rows[~rows.region.str.contains(_ONE_SHAPE)]
    parts = first_spellings(rows.region, class_key)
    rows = rows.assign(part=["" if name == WHOLE else name for name in parts])
    cells: dict[Column, dict[str, Any]] = {}
    kinds = dict(iter(rows.groupby(["brain_region", "part", "stain"])))
    for kind in sorted(kinds, key=lambda names: list(map(natural_key, names))):
        for (model, label), of_class in kinds[kind].groupby(["model", "class"], sort=False):
            if label in methods[model].side_classes:
                continue
            for donor, slides in of_class.groupby("donor"):
                for measure, value in _of_lesion(slides, methods[model]).items():
                    cells.setdefault(Column(*kind, measure, label, model), {})[donor] = value
        for donor, slides in kinds[kind].groupby("donor"):
            for measure, value in _of_tissue(slides, is_whole=not kind[1]).items():
                cells.setdefault(Column(*kind, measure), {})[donor] = value
    cells = {column: own for column, own in cells.items() if pd.Series(own).notna().any()}
    columns = dict(zip(_headers(list(cells)), cells, strict=True))
    values = {header: cells[column] for header, column in columns.items()}
    return DonorTable(pd.DataFrame(values, index=pd.Index(donors, name="donor")), columns)


def _of_lesion(slides: pd.DataFrame, method: Method) -> dict[str, Any]:
    """Stained objects fuse where there is much stain, so their counts are no main measure."""

    def by_area(measure: str) -> float:
        return float(np.average(slides[measure], weights=slides[AREA]))

    if "count" not in method.headline:
        return {measure: by_area(measure) for measure in method.headline}
    hotspot = slides.hotspot_count.max()
    is_graded = (slides[GRADE] != "").any()
    return {
        "count": slides["count"].sum(),
        "density_per_mm2": by_area("density_per_mm2"),
        "area_percent": by_area("area_percent"),
        "hotspot_count": hotspot,
        GRADE: cerad_like_grade(hotspot, slides[AREA].max()) if is_graded else None,
    }


def _of_tissue(rows: pd.DataFrame, is_whole: bool) -> dict[str, Any]:
    areas = rows.groupby("slide")[AREA].max()
    if not is_whole:
        return {AREA: areas.sum()}
    flags = dict.fromkeys(flag for cell in rows[QUALITY] for flag in flags_in(cell))
    return {
        AREA: areas.sum(),
        "slides": len(areas),
        QUALITY: quality_cell(list(flags)),
        IS_CORRECTED: "yes" if (rows[IS_CORRECTED] == "yes").any() else "no",
    }


def _headers(columns: Sequence[Column]) -> list[str]:
    """`Frontal_AT8_Tangle_density_per_mm2`. The model is added where two find the same class."""

    def header(column: Column, model: str = "") -> str:
        words = column.brain_region, column.part, column.stain, model, column.label, column.measure
        return re.sub(r"[\W_]+", "_", " ".join(words)).strip("_")

    uses = Counter(column_key(header(column)) for column in columns)
    headers, seen = [], Counter[str]()
    for column in columns:
        text = header(column, column.model if uses[column_key(header(column))] > 1 else "")
        seen[key := column_key(text)] += 1
        headers.append(text if seen[key] == 1 else f"{text}_{seen[key]}")
    return headers
