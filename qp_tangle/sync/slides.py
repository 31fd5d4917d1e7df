"""Copying to one side the slides that only the other has."""

from qp_tangle.annotations.project_image import Image
from qp_tangle.archive.client import Archive, Record
from qp_tangle.archive.slides import MULTI_FILE, ArchiveSlide
from qp_tangle.archive.transport import ArchiveError
from qp_tangle.errors import SlideError
from qp_tangle.progress import Progress
from qp_tangle.qupath.writer import Writer


def size_of(archive: Archive, item: Record) -> tuple[int, int]:
    if not item.get("largeImage"):
        raise SlideError(f"The archive cannot show {item['name']} as a slide yet.")
    tiles = archive.request("GET", f"item/{item['_id']}/tiles")
    return tiles["sizeX"], tiles["sizeY"]


def upload(archive: Archive, folder_id: str, image: Image) -> Record:
    file = image.find_file()
    if file.is_dir() or file.suffix.lower() in (*MULTI_FILE, ".vsi"):
        raise SlideError(
            f"{image.name} is several files, which the archive reads only where they lie. "
            "Import them there, and sync again."
        )
    item = archive.ensure_item(folder_id, file.name)
    if item["size"] not in (0, file.stat().st_size):
        raise SlideError(f"The folder has another item named {file.name}. Pair it with --mapping.")
    stored = archive.upload(item["_id"], file)
    if not archive.item(item["_id"]).get("largeImage"):
        try:
            archive.request("POST", f"item/{item['_id']}/tiles", fileId=stored["_id"])
        except ArchiveError as error:
            raise SlideError(f"{file.name} was uploaded, and is no slide there. {error}") from None
    return archive.item(item["_id"])


def download(slide: ArchiveSlide, writer: Writer, progress: Progress) -> Image:
    """Into a folder of the project that is named after the item, and then into the project."""
    size = size_of(slide.archive, slide.item)
    writer.qupath.start()
    file = slide.fetch(writer.folder / "slides" / slide.item["_id"], progress)
    return writer.add_image(file, size, name=slide.name)
