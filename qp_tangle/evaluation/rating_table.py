"""Reading a table of several raters' ratings on the same items."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from qp_tangle.errors import InputError
from qp_tangle.names import class_key, id_key, name_key
from qp_tangle.tables import IMAGE_KEYS, Row, Table, read_table

MAX_RATERS, _MAX_CLASSES = 200, 50
_RATER_KEYS = ("rater", "raters", "annotator", "annotators", "groups")
_RATING_KEYS = ("class", "label", "labels", "rating", "ratings", "call", "calls")
_ID_KEYS = {"item", "id", "object", "objectid", "candidate", "case", "region", *IMAGE_KEYS}
_POINT_KEYS = {"x", "y", "ptx", "pty"}
_CORNER_KEYS = {"x0", "y0", "x1", "y1", "x2", "y2", "xmin", "ymin", "xmax", "ymax"}
_ITEM_KEYS = _ID_KEYS | _POINT_KEYS | _CORNER_KEYS | {"boxcoords", "width", "height"}
_NOTE_KEYS = {"note", "notes", "comment", "comments", "remark", "remarks"}
_NOT_RATED = ("", "na", "n/a", "nan")


@dataclass
class Item:
    identity: dict[str, str]
    """The cells that say which item it is, by header."""
    ratings: dict[str, str] = field(default_factory=dict)


def read_ratings(path: Path) -> list[Item]:
    """A column per rater, a row per rating, or a row per item with lists of both."""
    if not path.is_file():
        raise InputError(f"{path} is not a table of ratings. For boxes, give --labels.")
    table = read_table(
        path,
        lambda keys: len(keys - {""}) > 2 and bool(keys & _ITEM_KEYS),
        "the column item, and either rater and class or a column per rater",
    )
    item_headers = {key: header for key, header in table.headers.items() if key in _ITEM_KEYS}
    items: dict[tuple[str, ...], Item] = {}
    rater_names: dict[str, str] = {}
    class_names: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for row in table.rows:
        identity = {header: row.text(key) for key, header in item_headers.items()}
        item = items.setdefault(tuple(map(_key, identity.values())), Item(identity))
        for rater, rating in _ratings_in(row, table):
            if name_key(rating) in _NOT_RATED:
                continue
            rater = rater_names.setdefault(_key(rater), rater)
            if rater in item.ratings:
                raise row.error(f"{rater} has rated this item before")
            if rating not in spellings:
                spellings[rating] = class_names.setdefault(class_key(rating), rating)
            item.ratings[rater] = spellings[rating]
    if not 2 <= len(rater_names) <= MAX_RATERS:
        raise InputError(f"{path.name} has {len(rater_names)} raters. Give 2 to {MAX_RATERS}.")
    _check_columns_are_raters(path, list(items.values()), list(rater_names.values()))
    return [item for item in items.values() if item.ratings]


def _key(text: str) -> str:
    return id_key(text.rstrip("."))


def _ratings_in(row: Row, table: Table) -> Iterator[tuple[str, str]]:
    rater_key, rating_key = table.first_key(_RATER_KEYS), table.first_key(_RATING_KEYS)
    if not (rater_key and rating_key):
        for key, header in table.headers.items():
            if key not in _ITEM_KEYS and key not in _NOTE_KEYS:
                yield header, row.text(key)
        return
    raters, ratings = (re.split(r"\s*;\s*", row.text(key)) for key in (rater_key, rating_key))
    if not all(raters):
        raise row.error("a rater has no name")
    if len(raters) != len(ratings):
        raise row.error(f"it lists {len(raters)} raters and {len(ratings)} ratings")
    yield from zip(raters, ratings, strict=True)


def _check_columns_are_raters(path: Path, items: list[Item], raters: list[str]) -> None:
    """A column of sizes or dates would otherwise count as a rater who never agrees."""
    words = {rater: {item.ratings.get(rater) for item in items} - {None} for rater in raters}
    for rater, own in words.items():
        shares = [not own.isdisjoint(others) for name, others in words.items() if name != rater]
        if sum(shares) < len(shares) / 2 or len(own) > _MAX_CLASSES:
            raise InputError(
                f"In {path.name}, {rater} does not use the other raters' classes. "
                "If it is not a rater, remove it."
            )
