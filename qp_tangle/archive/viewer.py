"""An item's slide as the archive shows it."""

from typing import TypeVar

from qp_tangle.annotations.project_image import is_same_size
from qp_tangle.archive.client import Archive, Record
from qp_tangle.errors import SlideError
from qp_tangle.settings import PixelSettings, is_plausible_mpp
from qp_tangle.slides.slide import Slide

S = TypeVar("S", bound=PixelSettings)

PIXEL_SIZE = "pixel_size_um"
"""The key of an item's metadata that replaces the pixel size in its file."""


def size_of(archive: Archive, item: Record) -> tuple[int, int]:
    if not (tiles := _tiles_of(archive, item)):
        raise SlideError(f"The archive cannot show {item['name']} as a slide yet.")
    return tiles["sizeX"], tiles["sizeY"]


def check_frame(archive: Archive, item: Record, slide: Slide) -> None:
    """Raise `SlideError` unless coordinates on `slide` are those of the item in the viewer."""
    if not (tiles := _tiles_of(archive, item)):
        return  # nobody can draw on it, or see a shape in the wrong place
    ours, is_one_scene = (slide.width, slide.height), len(slide.scenes) == 1
    # The viewer's size takes in every frame, of which one can be the macro image.
    frames = [tiles, *tiles.get("SizesXY", [])] if is_one_scene else [tiles]
    is_czi = is_one_scene and slide.format == "CZI"
    if any(is_same_size(ours, (frame["sizeX"], frame["sizeY"]), is_czi) for frame in frames):
        return
    if is_one_scene:
        cause = "Convert it to a tiled TIFF, and upload that."
    else:
        cause = (
            f"It has {len(slide.scenes)} scenes, which the archive shows one at a time. Upload "
            "each as a file of its own, or use `qp-tangle analyze` or a QuPath project."
        )
    raise SlideError(
        f"{item['name']} is {ours[0]} by {ours[1]} px, and the archive shows {tiles['sizeX']} by "
        f"{tiles['sizeY']}, so shapes would lie in the wrong place. {cause}"
    )


def mpp_of(archive: Archive, item: Record) -> float | None:
    """The item's pixel size in µm: from its metadata, or else as the archive reads its file."""
    return stated_mpp(item) or 1000 * (_tiles_of(archive, item).get("mm_x") or 0) or None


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


def with_stated_mpp(settings: S, item: Record) -> S:
    """The settings, with the pixel size of the item's metadata unless another is forced."""
    if settings.force_mpp or not (mpp := stated_mpp(item)):
        return settings
    return settings.model_copy(update={"mpp": None, "force_mpp": mpp})


def _tiles_of(archive: Archive, item: Record) -> Record:
    """large_image's description of the slide. Empty if it has none, or is still converting it."""
    if not item.get("largeImage") or item["largeImage"].get("expected"):
        return {}
    return archive.request("GET", f"item/{item['_id']}/tiles")
