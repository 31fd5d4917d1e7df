"""Tables, read as people save them and written so that spreadsheets show text as text."""

import csv
import io
import logging
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from qp_tangle.errors import InputError
from qp_tangle.files import write_bytes

logger = logging.getLogger(__name__)

IMAGE_KEYS = ("image", "imagename", "filename", "file", "slide")
"""The keys of a column that names each row's image, in order of preference."""
CASE_KEYS = tuple(
    word + ending
    for word in ("case", "donor", "participant", "patient", "subject", "brain")
    for ending in ("", "id", "no", "number")
)
"""The keys of a column that names each row's person, in order of preference."""
WORKBOOKS = (".xlsx", ".xlsm", ".xls")
_MAX_SHEET_CELLS = 20_000_000
_SEPARATORS = "\t;,|"
_MAX_TITLE_ROWS = 20
_FORMULA = r"'*[=+\-@\t\r]"

_Lines = list[tuple[int, list[str]]]
"""Each line's number and cells."""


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
    """Read the rows below the first line whose column keys satisfy `is_header`.

    The file is delimited text, or a workbook, of which the first such visible sheet is read.
    """
    read = _read_workbook if path.suffix.lower() in WORKBOOKS else _read_text
    try:
        table = read(path, lambda cells: is_header(set(map(column_key, cells))))
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except csv.Error as error:
        raise InputError(f"{path.name} is not a table ({error}).") from None
    except CalamineError as error:
        raise InputError(f"{path.name} cannot be read ({error}). Save it as CSV.") from None
    if table is None:
        raise InputError(f"{path.name} has no header with {expected}.")
    return table


def _read_text(path: Path, is_header: Callable[[list[str]], bool]) -> Table | None:
    lines = io.StringIO(path.read_text("utf-8-sig")).readlines()
    for skipped, line in enumerate(lines[:_MAX_TITLE_ROWS]):
        for separator in _SEPARATORS:
            if is_header(next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])):
                reader = csv.reader(
                    lines[skipped:], delimiter=separator, skipinitialspace=True, strict=True
                )
                numbered = [(skipped + reader.line_num, cells) for cells in reader]
                return _table(path, numbered, cells_may_shift=separator != "\t")
    return None


def _read_workbook(path: Path, is_header: Callable[[list[str]], bool]) -> Table | None:
    found: dict[str, _Lines] = {}
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        for sheet in book.sheets_metadata:
            if sheet.visible == SheetVisibleEnum.Visible:
                lines = _sheet_lines(
                    path, book.get_sheet_by_name(sheet.name, load_merged_cells=True)
                )
                for skipped, (_, cells) in enumerate(lines[:_MAX_TITLE_ROWS]):
                    if is_header(cells):
                        found.setdefault(sheet.name, lines[skipped:])
    if not found:
        return None
    first, *others = found
    if others:
        logger.warning("%s: read the sheet %s, and not %s.", path.name, first, ", ".join(others))
    return _table(path, found[first], cells_may_shift=False)


def _sheet_lines(path: Path, sheet: CalamineSheet) -> _Lines:
    if sheet.total_height * sheet.total_width > _MAX_SHEET_CELLS:
        raise InputError(
            f"{path.name}: the sheet {sheet.name} spans over {_MAX_SHEET_CELLS:,} cells. "
            "Save its table as CSV."
        )
    grid = [
        [f"{cell:.15g}" if isinstance(cell, float) else str(cell) for cell in cells]
        for cells in sheet.to_python(skip_empty_area=False)
    ]
    # A cell that is merged down several rows, as a case is over its slides, belongs to each.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        for cells in grid[top + 1 : bottom + 1]:
            cells[left : left + 1] = grid[top][left : left + 1]
    return list(enumerate(grid, 1))


def _table(path: Path, lines: _Lines, cells_may_shift: bool) -> Table:
    (_, headers), *body = [(line, [cell.strip() for cell in cells]) for line, cells in lines]
    keys = [column_key(header) for header in headers]
    if repeated := [header for header in headers if header and keys.count(column_key(header)) > 1]:
        raise InputError(f"{path.name} has more than one column named {repeated[0]}. Rename one.")
    decimal = re.compile(r"-?(\d+,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+)").fullmatch
    decimal_commas = any(decimal(cell) for _, cells in body for cell in cells)
    rows = []
    for line, cells in body:
        row = Row(path, line, dict(zip(keys, cells, strict=False)), decimal_commas)
        if any(cells[len(keys) :]):
            if cells_may_shift:  # a separator within a value has probably shifted the rest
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
