"""A folder's burden as one table, beside each item's own metadata."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import orjson

from qp_tangle.analysis.overview import COLUMNS, LINKS, write_overview
from qp_tangle.archive.document import PREFIX
from qp_tangle.archive.slides import ArchiveSlide
from qp_tangle.tables import column_key

_OWN = ("folder", "item_id")
_FIRST = ("case", "itemregion", "antibody")


def write_folder_table(
    out: Path, title: str, slides: Sequence[tuple[ArchiveSlide, Sequence[Mapping[str, Any]]]]
) -> None:
    """Each slide comes with its rows. Keys that differ only in case or spacing share a column."""
    headers: dict[str, str] = {}
    taken, table = {column_key(name) for name in (*COLUMNS, *_OWN, LINKS)}, []
    for slide, rows in slides:
        cells = {"slide": slide.item["name"], "folder": "/".join(slide.subfolders)}
        cells["item_id"] = slide.item["_id"]
        for key, value in _flattened(slide.item.get("meta", {})):
            name = f"item_{key}" if column_key(key) in taken else key
            header = headers.setdefault(column_key(name), name)
            is_second = cells.get(header, value) != value
            cells[header] = f"{cells[header]}; {value}" if is_second else value
        table += [{**row, **cells} for row in rows]
    order = sorted(headers, key=lambda key: ([*_FIRST, key].index(key), key))
    write_overview(out, title, table, [*_OWN, *map(headers.__getitem__, order)])


def _flattened(metadata: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in metadata.items():
        if key.startswith(PREFIX) or value is None:
            continue
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:  # as text, so that a long case number keeps its digits
            yield prefix + key, value if isinstance(value, str) else orjson.dumps(value).decode()
