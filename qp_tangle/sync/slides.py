"""Copying to one side the slides that only the other has."""

import logging
import math

from qp_tangle.annotations.project_image import Image
from qp_tangle.archive.client import Archive, Record
from qp_tangle.archive.slides import MULTI_FILE, ArchiveSlide
from qp_tangle.archive.transport import ArchiveError
from qp_tangle.archive.viewer import PIXEL_SIZE, mpp_of, size_of, stated_mpp
from qp_tangle.errors import SlideError
from qp_tangle.progress import Progress
from qp_tangle.qupath.writer import Writer
from qp_tangle.settings import is_plausible_mpp

logger = logging.getLogger(__name__)

_SQUARE_WITHIN = 0.02


def upload(archive: Archive, folder_id: str, image: Image) -> Record:
    file = image.find_file()
    if file.is_dir() or file.suffix.lower() in (*MULTI_FILE, ".vsi"):
        raise SlideError(
            f"{image.name} is several files, which the archive reads only where they lie. "
            "Import them there, and sync again."
        )
    item = archive.ensure_item(folder_id, file.name)
    if archive.files(item["_id"]):
        raise name_is_taken(image)
    if mpp := _mpp_in_project(image):
        archive.set_metadata(item["_id"], {PIXEL_SIZE: mpp})
    return make_viewable(archive, item, archive.upload(item["_id"], file))


def name_is_taken(image: Image) -> SlideError:
    return SlideError(
        f"{image.name} cannot be uploaded, since the item {image.file_name} is another image's. "
        "Upload it to a subfolder yourself, and sync again."
    )


def make_viewable(archive: Archive, item: Record, file: Record) -> Record:
    """Have the archive show the item's file as a slide. Returns the item as it is then."""
    if not archive.item(item["_id"]).get("largeImage"):
        try:
            archive.request("POST", f"item/{item['_id']}/tiles", fileId=file["_id"])
        except ArchiveError as error:
            raise SlideError(
                f"{file['name']} is uploaded, and is no slide there. {error}"
            ) from None
    return archive.item(item["_id"])


def download(slide: ArchiveSlide, writer: Writer, progress: Progress) -> Image:
    """Into a folder of the project that is named after the item, and then into the project."""
    size = size_of(slide.archive, slide.item)
    writer.qupath.start()
    file = slide.fetch(writer.folder / "slides" / slide.item["_id"], progress)
    return writer.add_image(file, size, stated_mpp(slide.item), slide.name)


def warn_of_other_pixel_size(archive: Archive, item: Record, image: Image) -> None:
    if not (ours := image.pixel_size_um):
        return
    theirs = mpp_of(archive, item) or 0
    if not all(math.isclose(side, theirs, rel_tol=_SQUARE_WITHIN) for side in ours):
        logger.warning(
            "%s has pixels of %g µm in the project, and of %s in the archive. Set the right size "
            "in QuPath, or as %s in the item's metadata.",
            image.name,
            ours[0],
            f"{theirs:g} µm" if theirs else "no known size",
            PIXEL_SIZE,
        )


def _mpp_in_project(image: Image) -> float | None:
    width, height = image.pixel_size_um or (0, 0)
    is_usable = is_plausible_mpp(width) and math.isclose(width, height, rel_tol=_SQUARE_WITHIN)
    return (width + height) / 2 if is_usable else None
