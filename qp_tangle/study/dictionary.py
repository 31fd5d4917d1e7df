"""The meaning of each column of a study's two tables."""

from collections.abc import Iterator, Sequence

import pandas as pd

from qp_tangle.burden.measures import MEASURES
from qp_tangle.burden.summary import IS_CORRECTED
from qp_tangle.study.backend import MORE_COLUMNS
from qp_tangle.study.donors import POOLING, DonorTable

_LONG = MORE_COLUMNS | {
    "slide": "The slide, by its path among the study's slides.",
    "region": "All, or a region within the slide.",
    "class": "The type of lesion. For the model stain, the chromogen.",
    "model": "The model that made the row.",
    "status": "measured, or why the row has no figures.",
    "settings": "The model's hash, the method's revision and any settings that were given.",
    "quality": "The slide's quality flags, or ok.",
    IS_CORRECTED: "Whether a person corrected the result. The figures then include that.",
    "chromogen": "The colour of the chromogen.",
    "chromogen_od": "The optical density of the chromogen's darker pixels.",
    "counterstain_od": "The optical density of the counterstain's darker pixels.",
    "background_od": "The chromogen's optical density in the tissue's even ground.",
}
_COLUMNS = ("table", "column", "brain_region", "part", "stain", "class", "model", "measure")


def column_dictionary(donors: DonorTable, long_columns: Sequence[str]) -> pd.DataFrame:
    rows = [*_of_donors(donors), *(_of_long_table(name) for name in long_columns)]
    return pd.DataFrame(rows, columns=[*_COLUMNS, "unit", "meaning"], dtype=object).fillna("")


def _of_donors(donors: DonorTable) -> Iterator[dict[str, str]]:
    yield {"table": "donors.csv", "column": "donor", "meaning": "The person whom the row is of."}
    for header, column in donors.columns.items():
        measure = MEASURES.get(column.measure)
        meaning = POOLING[column.measure]
        parts = column.brain_region, column.part, column.stain, column.label, column.model
        yield dict(zip(_COLUMNS, ("donors.csv", header, *parts, column.measure), strict=True)) | {
            "unit": measure.unit if measure else "",
            "meaning": f"{measure.explanation} {meaning}" if measure else meaning,
        }


def _of_long_table(name: str) -> dict[str, str]:
    row = {"table": "burden.csv", "column": name}
    if measure := MEASURES.get(name):
        return row | {"measure": name, "unit": measure.unit, "meaning": measure.explanation}
    if measure := MEASURES.get(key := name.removeprefix("model_")):
        return row | {"unit": measure.unit, "meaning": f"The model's own {key}, uncorrected."}
    return row | {"meaning": _LONG.get(name, "")}
