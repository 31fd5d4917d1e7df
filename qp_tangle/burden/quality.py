"""How far a slide's figures can be trusted, as summary.json and burden.csv record it."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from qp_tangle.names import name_key

QUALITY, GOOD = "quality", "ok"
"""A column of burden.csv, and what it holds for a slide without a flag."""
STAINING = ("chromogen", "chromogen_od", "counterstain_od", "background_od")
"""The columns by which a slide's staining is compared with its batch's."""
OUT_OF_FOCUS, LITTLE_TISSUE = "out of focus", "too little tissue"

_MIN_BATCH = 4
_OUTLYING_DEVIATIONS = 3.5
"""Of Iglewicz and Hoaglin, in standard deviations as the median absolute deviation gives them."""
_OUTLYING_RATIO, _OUTLYING_BACKGROUND = 1.5, 0.1


class Quality(BaseModel):
    """The artefacts within the analysed regions, and the reasons to doubt the slide."""

    model_config = ConfigDict(frozen=True)

    blur_mm2: float | None
    """None where the pixels are too coarse to judge the focus."""
    fold_mm2: float
    bubble_mm2: float
    pen_mm2: float
    artefacts_excluded: bool
    flags: list[str]


def quality_cell(flags: list[str]) -> str:
    return "; ".join(flags) or GOOD


def flags_in(cell: str) -> list[str]:
    """The reasons in a cell of the column `quality`."""
    flags = (flag.strip() for flag in cell.split(";"))
    return [flag for flag in flags if flag and name_key(flag) != GOOD]


def staining_outliers(slides: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """For each slide whose staining stands out from the batch's, the flag that says how.

    `slides` gives each one's `STAINING` columns. How much of a slide is stained is its
    pathology, and is not compared.
    """
    reasons: dict[str, list[str]] = {key: [] for key in slides}
    colors = {key: row["chromogen"] for key, row in slides.items() if row.get("chromogen")}
    counts = Counter(colors.values())
    for key, color in colors.items():
        if len(colors) >= _MIN_BATCH and counts[color] <= len(colors) / 4:
            reasons[key].append(f"{color} chromogen")
    for name in ("chromogen", "counterstain", "background"):
        column = f"{name}_od"
        known = {key: row[column] for key, row in slides.items() if row.get(column) is not None}
        if len(known) < _MIN_BATCH:
            continue
        values, least = np.array(list(known.values())), _OUTLYING_BACKGROUND
        if name != "background":
            values, least = np.log(values), np.log(_OUTLYING_RATIO)
        deviations = values - np.median(values)
        limit = max(least, _OUTLYING_DEVIATIONS * 1.4826 * float(np.median(np.abs(deviations))))
        for key, deviation in zip(known, deviations, strict=True):
            if abs(deviation) > limit:
                reasons[key].append(f"{'darker' if deviation > 0 else 'paler'} {name}")
    return {
        key: f"staining unlike the batch ({', '.join(found)})"
        for key, found in reasons.items()
        if found
    }
