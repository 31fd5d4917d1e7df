"""Items' own metadata, as further columns of burden.csv."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import orjson

from qp_tangle.analysis.table import COLUMNS
from qp_tangle.archive.document import PREFIX
from qp_tangle.archive.metadata import short_keys
from qp_tangle.archive.slides import ArchiveSlide
from qp_tangle.tables import column_key

_OWN = ("folder", "item_id")
_FIRST = ("case", "itemregion", "antibody")


def item_cells(slides: Sequence[ArchiveSlide]) -> tuple[list[str], list[dict[str, Any]]]:
    """The further columns, and each slide's cells. Keys that differ only in case share a column."""
    headers: dict[str, str] = {}
    taken, table = {column_key(name) for name in (*COLUMNS, *_OWN)}, []
    for slide in slides:
        cells = {"slide": slide.item["name"], "folder": "/".join(slide.subfolders)}
        cells["item_id"] = slide.item["_id"]
        for key, value in _flattened(slide.item.get("meta", {})):
            name = f"item_{key}" if column_key(key) in taken else key
            header = headers.setdefault(column_key(name), name)
            is_second = cells.get(header, value) != value
            cells[header] = f"{cells[header]}; {value}" if is_second else value
        table.append(cells)
    first = [key for key in _FIRST if key in headers]
    order = [*first, *sorted(headers.keys() - {*first})]
    return [*_OWN, *(headers[key] for key in order)], table


def _flattened(metadata: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    repeated = short_keys(metadata)
    for key, value in metadata.items():
        if key.startswith(PREFIX) or key in repeated or value is None:
            continue
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:  # as text, so that a long case number keeps its digits
            yield prefix + key, value if isinstance(value, str) else orjson.dumps(value).decode()
