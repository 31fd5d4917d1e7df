"""A table in memory, whose cells are found by column key and read as text or as numbers."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from qp_tangle.errors import InputError
from qp_tangle.names import name_key
from qp_tangle.tables.numbers import is_doubtful, parse_number, proves_decimal
from qp_tangle.tables.writing import unescaped

IMAGE_KEYS = ("image", "imagename", "filename", "file", "slide")
"""The keys of a column that names each row's image, in order of preference."""
CASE_KEYS = tuple(
    word + ending
    for word in ("case", "donor", "participant", "patient", "subject", "brain")
    for ending in ("", "id", "no", "number")
)
"""The keys of a column that names each row's person, in order of preference."""
CLASS_KEYS = (
    "class",
    "classification",
    "label",
    "classname",
    "classlabel",
    "category",
    "pathclass",
)
"""The keys of a column or property that gives each shape's class, in order of preference."""
_is_pair = re.compile("[1-9],[1-9]").fullmatch


def column_key(header: str) -> str:
    """A header without letter case, spaces or punctuation: `Centroid X µm` is `centroidxum`."""
    return re.sub(r"[\W_]", "", name_key(header).replace("μ", "u"))


def is_summary(name: str) -> bool:
    """Whether a row of this name sums up the others."""
    return column_key(name) in ("total", "grandtotal", "sum", "mean", "average", "median")


class Table:
    """A column that the table lacks reads as empty. `separator` is empty for a workbook."""

    def __init__(self, path: Path, headers: Sequence[str], separator: str) -> None:
        keys = list(map(column_key, headers))
        counts = Counter(keys)
        self.path, self.separator = path, separator
        self.places = {key: place for place, key in enumerate(keys) if key}
        self.headers = {key: headers[place] for key, place in self.places.items()}
        """Each column's header as written, by its key."""
        self.rows: list[Row] = []
        self._marks: dict[str | None, set[str]] = {}
        if twice := [header for key, header in self.headers.items() if counts[key] > 1]:
            raise InputError(f"{path.name} has more than one column named {twice[0]}. Rename one.")

    def first_key(self, keys: Iterable[str]) -> str:
        """The first of `keys` that is a column's, or else an empty text."""
        return next((key for key in keys if key in self.headers), "")

    def texts(self, key: str) -> list[str]:
        if (place := self.places.get(key)) is None:
            return [""] * len(self.rows)
        return [unescaped(row.values[place]) for row in self.rows]

    def to_number(self, key: str, text: str) -> float:
        """The value of a text in this column, or NaN where `Row.number` would refuse it."""
        if is_doubtful(text) and (decimal := self._decimal_mark(key, text)) != text[-4]:
            return parse_number(text.replace(text[-4], "")) if decimal else math.nan
        return parse_number(text)

    def _decimal_mark(self, key: str, text: str) -> str | None:
        """As the column's other numbers show it, or else the table's, or else the separator."""
        doubted = text[-4]
        if not self.separator:  # a workbook's own numbers have a point and never end in zero
            commas = "," in self._proven(None)
            is_decimal = commas if doubted == "," else not (commas and text.endswith("0"))
            return doubted if is_decimal else None
        own, anywhere = self._proven(key), self._proven(None)
        if len(own) == 1 or doubted == ",":
            proven = own or anywhere - {self.separator}
            return next(iter(proven)) if len(proven) == 1 else None
        if self.separator != ";":
            return "." if "." in anywhere or not self._has_decimal_commas else None
        # Spreadsheets turn to semicolons where the comma is decimal.
        if anywhere == {","} and self._has_decimal_commas:
            return ","
        return "." if anywhere == {"."} else None

    @cached_property
    def _has_decimal_commas(self) -> bool:
        """Beyond cells such as an APOE genotype's `3,4`, which may be a list."""
        texts = (text for key in self.headers for text in self.texts(key))
        return proves_decimal(",", (text for text in texts if not _is_pair(text)))

    def _proven(self, key: str | None) -> set[str]:
        """The marks that are decimal beyond doubt somewhere in a column, or for None in any."""
        if key not in self._marks:
            self._marks[key] = (
                {mark for mark in ".," if proves_decimal(mark, self.texts(key))}
                if key
                else {mark for column in self.headers for mark in self._proven(column)}
            )
        return self._marks[key]


@dataclass(slots=True, eq=False)
class Row:
    """Its errors name the file, the line and the value."""

    table: Table
    line: int
    values: list[str]

    def text(self, key: str) -> str:
        place = self.table.places.get(key)
        return "" if place is None else unescaped(self.values[place])

    def number(self, key: str) -> float:
        if not math.isnan(number := self.table.to_number(key, text := self.text(key))):
            return number
        header = self.table.headers.get(key, key)
        if is_doubtful(text):
            raise self.error(
                f"{header} is {text}, where the {text[-4]!r} may mark thousands or decimals",
                f"Write {text.replace(text[-4], '')} or {text}0, whichever is meant",
            )
        raise self.error(f"{header} is {text!r}, which is not a plain number")

    def error(self, cause: str, remedy: str = "Correct that line") -> InputError:
        return InputError(f"{self.table.path.name}, line {self.line}: {cause}. {remedy}.")
