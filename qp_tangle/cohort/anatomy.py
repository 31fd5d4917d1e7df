"""The PSP paper's regions under their usual names, and sets of regions."""

from collections.abc import Iterable, Sequence

from qp_tangle.cohort.options import split_pair
from qp_tangle.cohort.rows import listing
from qp_tangle.errors import InputError
from qp_tangle.models.brain_regions import CORTEX, DENTATE, PUTAMEN, STN_GP, region_group
from qp_tangle.tables import column_key

ALL_REGIONS = "All regions"
_SUBCORTICAL = (
    "stn subthalamic",
    "gp globuspallidus pallidum",
    "pu putamen str striatum",
    "dn dentate",
)
_CORTICAL = (
    "pf prefrontal frontal",
    "pm premotor",
    "1m m1 primarymotor motor",
    "1s s1 primarysomatosensory somatosensory",
    "t temporal",
    "p parietal",
    "oc occipital",
    "c cingulate",
)
_PLACES = {
    name + ending: place
    for place, names in enumerate(_SUBCORTICAL + _CORTICAL)
    for name in names.split()
    for ending in ("", "cortex", "lobe", "nucleus")
}


def _place(region: str) -> int | None:
    keys = [column_key(part) for part in region.split(": ")]
    if any(key.startswith("white") or key == "wm" for key in keys):
        return None
    return next((_PLACES[key] for key in reversed(keys) if key in _PLACES), None)


def in_order(regions: Iterable[str]) -> list[str]:
    """The paper's regions in its order, and then any others by name."""
    last = len(_PLACES)
    return sorted({*regions}, key=lambda name: (last if (at := _place(name)) is None else at, name))


def named(name: str, regions: Sequence[str]) -> list[str]:
    """The regions with this name, or else those that are another name for the same place."""
    if same := [region for region in regions if column_key(region) == column_key(name)]:
        return same
    return [region for region in regions if _place(region) == _place(name) is not None]


def region_sets(regions: Iterable[str], chosen: Sequence[str]) -> dict[str, list[str]]:
    """All regions, and each `NAME=A,B` that is chosen. By default, cortical and subcortical."""
    ordered = in_order(regions)
    sets = {ALL_REGIONS: ordered}
    for title, names in map(split_pair, chosen):
        found = {name.strip(): named(name.strip(), ordered) for name in names.split(",")}
        if absent := [name for name, matches in found.items() if not matches]:
            raise InputError(f"No row has the region {absent[0]}. There are: {listing(ordered)}.")
        sets[title] = in_order(region for matches in found.values() for region in matches)
    if not chosen:
        for title in ("Cortical", "Subcortical"):
            members = [region for region in ordered if _usual_set(region) == title]
            if members and members != ordered:
                sets[title] = members
    return sets


def _usual_set(region: str) -> str | None:
    if (place := _place(region)) is not None:
        return "Subcortical" if place < len(_SUBCORTICAL) else "Cortical"
    if region_group(region.rpartition(": ")[2]) in (PUTAMEN, STN_GP, DENTATE):
        return "Subcortical"
    return "Cortical" if region_group(region) == CORTEX else None
