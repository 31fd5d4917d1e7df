"""The order of a cohort's regions, and sets of them."""

from collections.abc import Iterable, Sequence

from qp_tangle.cohort.options import split_pair
from qp_tangle.cohort.selection import WHOLE_SLIDE
from qp_tangle.errors import InputError
from qp_tangle.models.brain_regions import CORTEX, PLACES, region_group, region_place
from qp_tangle.names import listing
from qp_tangle.reports import prose
from qp_tangle.tables import column_key

ALL_REGIONS = "All regions"
_MAX_NAMED = 3


def in_order(regions: Iterable[str]) -> list[str]:
    """The paper's regions in its order, and then any others by name."""
    places = {name: region_place(name) for name in set(regions)}
    others = sorted(name for name, place in places.items() if place is None)
    return sorted(places.keys() - others, key=lambda name: (places[name], name)) + others


def named(name: str, regions: Sequence[str]) -> list[str]:
    """The regions with this name, or else those that are another name for the same place."""
    if same := [region for region in regions if column_key(region) == column_key(name)]:
        return same
    place = region_place(name)
    return [] if place is None else [region for region in regions if region_place(region) == place]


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


def in_words(title: str, members: Sequence[str]) -> str:
    """A set of regions within a sentence. Empty for undivided slides of no known region."""
    if len(members) <= _MAX_NAMED:
        return prose.in_words(name for name in members if name != WHOLE_SLIDE)
    if title == ALL_REGIONS:
        return f"all {len(members)} regions"
    return f"{title.lower()} regions" if title in ("Cortical", "Subcortical") else title


def _usual_set(region: str) -> str | None:
    if (place := region_place(region)) is not None:
        return "Cortical" if PLACES[place][0] == CORTEX else "Subcortical"
    if region_group(region.rpartition(": ")[2]) in dict(PLACES).keys() - {CORTEX}:
        return "Subcortical"
    return "Cortical" if region_group(region) == CORTEX else None
