"""An item's slide as the archive shows it."""

from qp_tangle.archive.client import Archive, Record
from qp_tangle.errors import SlideError
from qp_tangle.settings import is_plausible_mpp

PIXEL_SIZE = "pixel_size_um"
"""The key of an item's metadata that replaces the pixel size in its file."""


def tiles_of(archive: Archive, item: Record) -> Record:
    """large_image's description of the slide."""
    if not item.get("largeImage"):
        raise SlideError(f"The archive cannot show {item['name']} as a slide yet.")
    return archive.request("GET", f"item/{item['_id']}/tiles")


def size_of(archive: Archive, item: Record) -> tuple[int, int]:
    tiles = tiles_of(archive, item)
    return tiles["sizeX"], tiles["sizeY"]


def stated_mpp(item: Record) -> float | None:
    """The pixel size in the item's metadata, which a sync stores there from QuPath."""
    if (value := item.get("meta", {}).get(PIXEL_SIZE)) is None:
        return None
    try:
        if is_plausible_mpp(mpp := float(value)):
            return mpp
    except (TypeError, ValueError):
        pass
    raise SlideError(
        f"{item['name']} has {value!r} as {PIXEL_SIZE} in its metadata. Give a number such as 0.25."
    )
