"""Delimited tables, read as people save them and written so that spreadsheets show text as text."""

import csv
import io
import logging
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from qp_tangle.errors import InputError
from qp_tangle.files import write_bytes

logger = logging.getLogger(__name__)

IMAGE_KEYS = ("image", "imagename", "filename", "file", "slide")
"""The keys of a column that names each row's image, in order of preference."""
_SEPARATORS = "\t;,|"
_MAX_TITLE_ROWS = 20
_FORMULA = r"'*[=+\-@\t\r]"


@dataclass(frozen=True)
class Row:
    """A row's cells by column key. Its errors name the file, the line and the value."""

    path: Path
    line: int
    cells: Mapping[str, str]
    decimal_commas: bool
    """Whether some cell of the table proves that its commas are decimal."""

    def text(self, key: str) -> str:
        return re.sub(f"^'(?={_FORMULA})", "", self.cells.get(key, ""))

    def number(self, key: str) -> float:
        value = self.cells.get(key, "")
        if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", value) and not self.decimal_commas:
            raise self.error(f"{key} is {value}, where the comma may mark thousands or decimals")
        # With a decimal mark after them, or as spaces, thousands marks are beyond doubt.
        grouped = re.fullmatch(r"-?\d{1,3}([.,])\d{3}(\1\d{3})*(?!\1)[.,]\d+", value)
        plain = re.sub(
            r"(?<=\d)\s(?=\d{3})", "", value.replace(grouped[1], "") if grouped else value
        )
        try:
            number = float(plain.replace(",", "."))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise self.error(f"{key} is {value!r}, which is not a plain number")
        return number

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path.name}, line {self.line}: {cause}. Correct that line.")


@dataclass(frozen=True)
class Table:
    headers: dict[str, str]
    """Each column's header as written, by its key."""
    rows: list[Row]


def column_key(header: str) -> str:
    """A header without letter case, spaces or punctuation: `Centroid X µm` is `centroidxum`."""
    return re.sub(r"[\W_]", "", header.casefold().replace("μ", "u"))


def read_table(path: Path, is_header: Callable[[set[str]], bool], expected: str) -> Table:
    """Read the rows below the first line whose column keys satisfy `is_header`."""
    try:
        lines = io.StringIO(path.read_text("utf-8-sig")).readlines()
        for skipped, line in enumerate(lines[:_MAX_TITLE_ROWS]):
            for separator in _SEPARATORS:
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                if is_header(set(map(column_key, cells))):
                    return _read_rows(path, lines, skipped, separator)
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except csv.Error as error:
        raise InputError(f"{path.name} is not a table ({error}).") from None
    raise InputError(f"{path.name} has no header with {expected}.")


def _read_rows(path: Path, lines: list[str], skipped: int, separator: str) -> Table:
    reader = csv.reader(lines[skipped:], delimiter=separator, skipinitialspace=True, strict=True)
    headers = [cell.strip() for cell in next(reader)]
    keys = [column_key(header) for header in headers]
    if repeated := [header for header in headers if header and keys.count(column_key(header)) > 1]:
        raise InputError(f"{path.name} has more than one column named {repeated[0]}. Rename one.")
    body = [(skipped + reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    decimal = re.compile(r"-?(\d+,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+)").fullmatch
    decimal_commas = any(decimal(cell) for _, cells in body for cell in cells)
    rows = []
    for line, cells in body:
        row = Row(path, line, dict(zip(keys, cells, strict=False)), decimal_commas)
        if any(cells[len(keys) :]):
            if separator != "\t":  # a separator within a value has probably shifted the rest
                raise row.error("it has more cells than the header")
            logger.warning("%s, line %d: left out cells that have no header.", path.name, line)
        if any(cells) and cells != headers:
            rows.append(row)
    return Table({key: header for key, header in zip(keys, headers, strict=True) if key}, rows)


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write CSV, or tab-separated text to a `.tsv` path. None and NaN become empty cells."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    write_bytes(path, text.getvalue().encode())


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.10g}" if math.isfinite(value) else ""
    if isinstance(value, str) and re.match(_FORMULA, value):
        return "'" + value  # a spreadsheet would run it
    return value
