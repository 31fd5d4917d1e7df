"""Finding the table in delimited text or in a workbook."""

import csv
import logging
import re
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, islice
from pathlib import Path

from qp_tangle.errors import InputError
from qp_tangle.limits import GIB, SizeLimit
from qp_tangle.tables.table import Row, Table, column_key
from qp_tangle.tables.workbook import WORKBOOKS, read_sheets

logger = logging.getLogger(__name__)

_SIZE_LIMIT = SizeLimit(GIB, "Split it")
MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 10_000_000, 20_000, 100_000_000
_SEPARATORS = "\t;,|"
_MAX_TITLE_ROWS = 20

_IsHeader = Callable[[list[str]], bool]


class HeaderError(InputError):
    """No line near the top of a file is the header that was looked for."""


def read_table(path: Path, is_header: Callable[[set[str]], bool], expected: str) -> Table:
    """Read the rows below the first line whose column keys satisfy `is_header`.

    The file is delimited text, or a workbook, of which the first such visible sheet is read.
    """
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    _SIZE_LIMIT.check_file(path)
    read = _read_workbook if path.suffix.lower() in WORKBOOKS else _read_delimited
    try:
        table = read(path, lambda cells: is_header(set(map(column_key, cells))))
    except csv.Error as error:
        raise InputError(f"{path.name} is not a table ({error}). Check its quotes.") from None
    if table is None:
        raise HeaderError(f"{path.name} has no header with {expected}.")
    return table


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None


def _read_delimited(path: Path, is_header: _IsHeader) -> Table | None:
    text = read_text(path)
    height = text.count("\n")
    _check_size(path, height, 1, max(map(text.count, _SEPARATORS)))
    file = map(re.Match.group, re.finditer(".*\n|.+", text))  # StringIO would copy it fourfold
    top = list(islice(file, _MAX_TITLE_ROWS))
    for skipped, line in enumerate(top):
        _check_size(path, 1, max(map(line.count, _SEPARATORS)))
        for separator in _SEPARATORS:
            split = partial(csv.reader, delimiter=separator, skipinitialspace=True)
            if is_header(next(split(top[skipped:]))):
                reader = split(chain(top[skipped:], file), strict=True)
                headers = next(reader)
                _check_size(path, height, len(headers))
                numbered = ((skipped + reader.line_num, cells) for cells in reader)
                return _table(path, headers, numbered, separator)
    return None


def _check_size(path: Path, rows: int, columns: int, cells: int = 0) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or max(cells, rows * columns) > MAX_CELLS:
        raise InputError(
            f"{path.name} is over the limit of {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns or "
            f"{MAX_CELLS:,} cells. Split it."
        )


def _read_workbook(path: Path, is_header: _IsHeader) -> Table | None:
    table, names = None, []
    for name, rows in read_sheets(path):
        if found := [at for at, cells in enumerate(rows[:_MAX_TITLE_ROWS], 1) if is_header(cells)]:
            names.append(name)
            line = found[0]
            table = table or _table(path, rows[line - 1], enumerate(rows[line:], line + 1), "")
    if names[1:]:
        logger.warning(
            "%s: read the sheet %s, and not %s.", path.name, names[0], ", ".join(names[1:])
        )
    return table


def _table(
    path: Path, headers: list[str], lines: Iterable[tuple[int, list[str]]], separator: str
) -> Table:
    headers = [header.strip() for header in headers]
    table, width = Table(path, headers, separator), len(headers)
    for line, cells in lines:
        row = Row(table, line, values := [*map(str.strip, cells)])
        if len(values) != width:
            if any(values[width:]):
                if separator != "\t":  # one within a value has probably shifted the rest
                    raise row.error("it has more cells than the header")
                logger.warning("%s, line %d: left out cells that have no header.", path.name, line)
            values[:] = values[:width] + [""] * (width - len(values))
        if any(values) and values != headers:
            table.rows.append(row)
    return table
