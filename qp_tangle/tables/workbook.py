"""The sheets of an Excel workbook, as rows of text."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from qp_tangle.errors import InputError
from qp_tangle.limits import GIB, SizeLimit

WORKBOOKS = (".xlsx", ".xlsm", ".xls")
_SIZE_LIMIT = SizeLimit(GIB, "Save its table as CSV")
MAX_SHEET_CELLS = 20_000_000
_FILLED_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>/]*>')


def read_sheets(path: Path) -> Iterator[tuple[str, list[list[str]]]]:
    """The name and the rows of each visible sheet."""
    try:
        if zipfile.is_zipfile(path):
            _check_size(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            for sheet in book.sheets_metadata:
                if sheet.visible == SheetVisibleEnum.Visible:
                    yield sheet.name, _rows(book, sheet.name)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path.name} cannot be read ({error}). Save it as CSV.") from None


def _check_size(path: Path) -> None:
    """Beforehand, as calamine sets memory aside for every cell up to a sheet's last one."""
    with zipfile.ZipFile(path) as archive:
        _SIZE_LIMIT.check_zip(path, archive)
        for name in archive.namelist():
            last_rows = {cell[1]: cell[2] for cell in _FILLED_CELL.finditer(archive.read(name))}
            column = max(last_rows, key=lambda letters: (len(letters), letters), default=b"")
            width = sum((letter - 64) * 26**place for place, letter in enumerate(column[::-1]))
            if width * (height := max(map(int, last_rows.values()), default=0)) > MAX_SHEET_CELLS:
                raise InputError(
                    f"{path.name} has a sheet that reaches {column.decode()}{height}, which is "
                    f"over {MAX_SHEET_CELLS:,} cells. Delete stray cells, or save it as CSV."
                )


def _rows(book: CalamineWorkbook, name: str) -> list[list[str]]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    rows = [
        [f"{cell:.15g}" if isinstance(cell, float) else str(cell) for cell in cells]
        for cells in sheet.to_python(skip_empty_area=False)
    ]
    # A cell that is merged down several rows, as a case is over its slides, belongs to each.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        for cells in rows[top + 1 : bottom + 1]:
            cells[left : left + 1] = rows[top][left : left + 1]
    return rows
