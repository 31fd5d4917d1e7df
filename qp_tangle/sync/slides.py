"""Copying to one side the slides that only the other has."""

from pathlib import Path, PurePosixPath

from qp_tangle.annotations.project import Image
from qp_tangle.archive.client import Archive, Record
from qp_tangle.archive.transport import ArchiveError
from qp_tangle.errors import SlideError
from qp_tangle.qupath.writer import Writer

_SEVERAL_FILES = (".mrxs", ".dcm", ".vms", ".vsi")


def size_of(archive: Archive, item: Record) -> tuple[int, int]:
    if not item.get("largeImage"):
        raise SlideError(f"The archive cannot show {item['name']} as a slide yet.")
    tiles = archive.request("GET", f"item/{item['_id']}/tiles")
    return tiles["sizeX"], tiles["sizeY"]


def upload(archive: Archive, folder: Record, image: Image) -> Record:
    file = image.find_file()
    if file.is_dir() or file.suffix.lower() in _SEVERAL_FILES:
        raise SlideError(
            f"{image.name} is several files, which the archive reads only where they lie. "
            "Import them there, and sync again."
        )
    item = archive.ensure_item(folder["_id"], file.name)
    if item["size"] not in (0, file.stat().st_size):
        raise SlideError(f"The folder has another item named {file.name}. Pair it with --mapping.")
    stored = archive.upload(item["_id"], file)
    if not archive.item(item["_id"]).get("largeImage"):
        try:
            archive.request("POST", f"item/{item['_id']}/tiles", fileId=stored["_id"])
        except ArchiveError as error:
            raise SlideError(f"{file.name} was uploaded, and is no slide there. {error}") from None
    return archive.item(item["_id"])


def download(archive: Archive, item: Record, writer: Writer) -> Image:
    """Into a folder of the project, and then into the project itself."""
    size, files = size_of(archive, item), archive.files(item["_id"])
    shown = item["largeImage"].get("originalId") or item["largeImage"]["fileId"]
    file = next(file for file in files if file["_id"] == shown)
    # The name is the server's text, and must not lead out of the folder.
    name = PurePosixPath(file["name"].replace("\\", "/").replace(":", "_")).name.lstrip(".")
    if Path(name).suffix.lower() in _SEVERAL_FILES:
        raise SlideError(f"{item['name']} is several files. Add it in QuPath, and sync again.")
    target = writer.folder / "slides" / item["_id"] / name
    writer.qupath.start()
    if not target.is_file() or target.stat().st_size != file["size"]:
        archive.download(file, target)
    return writer.add_image(target, size)
