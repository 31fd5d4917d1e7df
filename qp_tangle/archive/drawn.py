"""What people have drawn on an item, found by the names of its annotations."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from qp_tangle.annotations import archive_json
from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.identity import unedited_ids
from qp_tangle.annotations.vocabulary import Meaning, meaning_of
from qp_tangle.archive.client import Record, attributes
from qp_tangle.archive.document import mark
from qp_tangle.archive.slides import ArchiveSlide
from qp_tangle.detection.regions import is_drawn_area, is_exclusion
from qp_tangle.files import safe_name
from qp_tangle.names import name_key

_MAX_SEARCHED_ELEMENTS = 20_000


def named(listed: Sequence[Record], names: str) -> list[Record]:
    """`names` are set apart by commas, may hold a `*`, and match in any letter case."""
    patterns = [name_key(text).replace("[", "[[]") for text in split_names(listed, names) or ["*"]]
    return [
        record
        for record in listed
        if any(fnmatchcase(name, text) for name in _names_of(record) for text in patterns)
    ]


def _names_of(record: Record) -> set[str]:
    """A result's name stands for the annotations of all its classes."""
    name = name_key(name_of(record))
    return {name, name.rpartition(": ")[0] or name} if mark(record) else {name}


def drawn_by_people(slide: ArchiveSlide, records: Sequence[Record]) -> list[Annotation]:
    """The shapes of those annotations that are not results."""
    return [item for record in records for item in drawn_in(slide, record)]


def drawn_in(slide: ArchiveSlide, record: Record) -> list[Annotation]:
    """The shapes of one annotation, without results, which a sync can put among people's shapes."""
    if mark(record):
        return []
    items = read_shapes(slide, slide.archive.annotation(record["_id"]))
    results = unedited_ids(items)
    return [item for item in items if item.id not in results]


def exclusions_beside(
    slide: ArchiveSlide, listed: Sequence[Record], chosen: Sequence[Record]
) -> list[Annotation]:
    """The areas to leave out in the annotations that were not `chosen`, for those apply too."""
    others = [record for record in listed if record not in chosen and _may_exclude(record)]
    return [i for i in drawn_by_people(slide, others) if is_drawn_area(i) and is_exclusion(i)]


def _may_exclude(record: Record) -> bool:
    """A listing shows no labels of shapes. Only a program's output is too large to search."""
    names = filter(None, [name_of(record), *record.get("groups", [])])
    is_small = record.get("_elementCount", 0) <= _MAX_SEARCHED_ELEMENTS
    is_drawn = is_small and attributes(record).get(archive_json.SYNCED) != "detections"
    return is_drawn or Meaning.EXCLUSION in map(meaning_of, names)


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
