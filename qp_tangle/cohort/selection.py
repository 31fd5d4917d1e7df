"""Choosing rows by class and region, so that unlike rows are never pooled unasked."""

from collections.abc import Collection
from functools import cache
from pathlib import Path

import numpy as np

from qp_tangle.cohort.names import one_spelling
from qp_tangle.cohort.options import Selection
from qp_tangle.cohort.rows import Cohort
from qp_tangle.errors import InputError
from qp_tangle.names import id_key, listing
from qp_tangle.tables import column_key

WHOLE_SLIDE = "All"
KINDS = ("class", "region", "model", "antibody", "stain")
"""Rows that differ in one of these measure different things."""
_NOT_LESIONS = ("Ambiguous", "Non-tau")
_UNSOUGHT = "not sought in this region"
_REGION_KEYS = ("brainregion", "itemregion", "region")


def select(
    path: Path, selection: Selection, names: Collection[str], apart: Collection[str] = ()
) -> Cohort:
    """The chosen rows that have all of `names`. The caller keeps the kinds in `apart` apart."""
    cohort = Cohort.open(path, selection, names)
    cohort.choose("class", selection.classes, kind(cohort, "class"))
    cohort.choose("region", selection.region, kind(cohort, "region"), _region_parts(cohort)[-1])
    allowed = {*apart, *map(column_key, [*selection.pool, *names])}
    if "region" in allowed:
        _drop_whole_slides(cohort)
    if "class" in apart and not selection.classes:
        cohort.drop(np.isin(kind(cohort, "class"), _NOT_LESIONS), "not a lesion type", True)
    unsought = (row.text("status") == _UNSOUGHT for row in cohort.rows())
    cohort.drop(unsought, _UNSOUGHT, by_choice=True)
    kinds = (kind(cohort, key) for key in KINDS)
    cohort.drop_repeats(zip(cohort.cases(), cohort.slides(), *kinds, strict=True))
    cohort.require(*names)
    for key in KINDS:
        if key not in allowed and len(set(values := kind(cohort, key))) > 1:
            option = f"--{key} NAME" if key in KINDS[:2] else f"--where {key}=NAME"
            raise InputError(
                f"The rows of {path.name} differ in {key}: {listing(values)}. "
                f"Choose one with {option}, or pass --pool {key}."
            )
    return cohort


def kind(cohort: Cohort, key: str) -> np.ndarray:
    """Each record's class, region or the like, which is empty where no file has that column.

    A slide's brain region and a region drawn on it give a name such as `Frontal: Grey matter`.
    """
    if key == "region":
        return one_spelling(map(cache(_region_name), zip(*_region_parts(cohort), strict=True)))
    columns = cohort.find(key)
    return one_spelling(cohort.cells(columns[0])) if columns else np.full(len(cohort), "", object)


def _region_parts(cohort: Cohort) -> list[np.ndarray]:
    """The columns that name a region, ending with the table's own."""
    columns = sorted(cohort.find(*_REGION_KEYS), key=lambda column: column[:2] == (0, "region"))
    return list(map(cohort.cells, columns)) or [np.full(len(cohort), "", object)]


def _is_whole(region: str) -> bool:
    return id_key(region) == id_key(WHOLE_SLIDE)


def _region_name(parts: tuple[str, ...]) -> str:
    named = {id_key(part): part for part in parts if part and not _is_whole(part)}
    return ": ".join(named.values()) or parts[-1]


def _drop_whole_slides(cohort: Cohort) -> None:
    """Beside a slide's drawn regions, its row for all of them would count the tissue twice."""
    whole = np.array([*map(_is_whole, _region_parts(cohort)[-1])])
    slides = list(zip(cohort.cases(), cohort.slides(), strict=True))
    divided = {slide for slide, is_whole in zip(slides, whole, strict=True) if not is_whole}
    twice = whole & [slide in divided for slide in slides]
    cohort.drop(twice, "a whole slide that also has regions", by_choice=True)
