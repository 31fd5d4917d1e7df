"""Reading a table of several raters' calls on the same items."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from qp_tangle.errors import InputError
from qp_tangle.models.classes import class_key
from qp_tangle.tables import IMAGE_KEYS, Row, Table, read_table

MAX_RATERS, _MAX_CLASSES = 200, 50
_RATER_KEYS = ("rater", "raters", "annotator", "annotators", "groups")
_CALL_KEYS = ("class", "label", "labels", "call", "calls")
_PLACE_KEYS = (
    *("item", "id", "object", "objectid", "candidate", *IMAGE_KEYS, "case", "region"),
    *("ptx", "pty", "boxcoords", "width", "height"),
    *(axis + end for axis in "xy" for end in ("", *"012", "min", "max")),
)
_UNSEEN = ("", "na", "n/a", "nan")


@dataclass
class Item:
    place: dict[str, str]
    """The cells that say which item it is, by header."""
    calls: dict[str, str] = field(default_factory=dict)


def read_calls(path: Path) -> list[Item]:
    """A column per rater, a row per call, or a row per item with lists of raters and of calls."""
    if not path.is_file():
        raise InputError(f"{path} is not a table of calls. For boxes, give --labels.")
    table = read_table(
        path,
        lambda keys: len(keys - {""}) > 2 and bool(keys & {*_PLACE_KEYS}),
        "the column item, and either rater and class or a column per rater",
    )
    places = {key: header for key, header in table.headers.items() if key in _PLACE_KEYS}
    items: dict[tuple[str, ...], Item] = {}
    rater_names: dict[str, str] = {}
    class_names: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for row in table.rows:
        place = {header: row.text(key) for key, header in places.items()}
        item = items.setdefault(tuple(map(_key, place.values())), Item(place))
        for rater, call in _calls_of(row, table):
            if call.casefold() in _UNSEEN:
                continue
            rater = rater_names.setdefault(_key(rater), rater)
            if rater in item.calls:
                raise row.error(f"{rater} has called this item before")
            if call not in spellings:
                spellings[call] = class_names.setdefault(class_key(call) or call, call)
            item.calls[rater] = spellings[call]
    if not 2 <= len(rater_names) <= MAX_RATERS:
        raise InputError(f"{path.name} has {len(rater_names)} raters. Give 2 to {MAX_RATERS}.")
    _refuse_strangers(path, list(items.values()), list(rater_names.values()))
    return [item for item in items.values() if item.calls]


@lru_cache(MAX_RATERS * 10)
def _key(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")


def _calls_of(row: Row, table: Table) -> Iterator[tuple[str, str]]:
    rater_key, call_key = (
        next((key for key in keys if key in table.headers), "")
        for keys in (_RATER_KEYS, _CALL_KEYS)
    )
    if not (rater_key and call_key):
        yield from ((h, row.text(k)) for k, h in table.headers.items() if k not in _PLACE_KEYS)
        return
    raters, calls = (re.split(r"\s*;\s*", row.text(key)) for key in (rater_key, call_key))
    if not all(raters):
        raise row.error("a rater has no name")
    if len(raters) != len(calls):
        raise row.error(f"it lists {len(raters)} raters and {len(calls)} calls")
    yield from zip(raters, calls, strict=True)


def _refuse_strangers(path: Path, items: list[Item], raters: list[str]) -> None:
    """A column of notes or sizes would otherwise count as a rater who never agrees."""
    words = {rater: {item.calls.get(rater) for item in items} - {None} for rater in raters}
    for rater, own in words.items():
        shares = [not own.isdisjoint(others) for name, others in words.items() if name != rater]
        if sum(shares) < len(shares) / 2 or len(own) > _MAX_CLASSES:
            raise InputError(
                f"In {path.name}, {rater} does not use the other raters' classes. "
                "If it is not a rater, remove it."
            )
