"""What people have drawn on an item, found by the names of its annotations."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from qp_tangle.annotations import archive_json
from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.identity import unedited_ids
from qp_tangle.archive.client import Record
from qp_tangle.archive.document import mark
from qp_tangle.archive.slides import ArchiveSlide
from qp_tangle.files import safe_name
from qp_tangle.names import name_key


def named(listed: Sequence[Record], names: str) -> list[Record]:
    """`names` are set apart by commas, may hold a `*`, and match in any letter case."""
    patterns = [name_key(text).replace("[", "[[]") for text in split_names(listed, names) or ["*"]]
    return [a for a in listed if any(fnmatchcase(name_key(name_of(a)), text) for text in patterns)]


def drawn_by_people(slide: ArchiveSlide, records: Sequence[Record]) -> list[Annotation]:
    """The shapes of those annotations that are not results."""
    items = [
        item
        for record in records
        if not mark(record)
        for item in read_shapes(slide, slide.archive.annotation(record["_id"]))
    ]
    synced_results = unedited_ids(items)
    return [item for item in items if item.id not in synced_results]


def read_shapes(slide: ArchiveSlide, whole: Record) -> list[Annotation]:
    return archive_json.read(whole, Path(safe_name(f"{slide.item['name']}, {name_of(whole)}")))


def name_of(record: Record) -> str:
    return record["annotation"].get("name", "")


def split_names(listed: Sequence[Record], names: str) -> list[str]:
    has_commas_itself = any(name_key(name_of(record)) == name_key(names) for record in listed)
    return [
        name.strip()
        for name in ([names] if has_commas_itself else names.split(","))
        if name.strip()
    ]
