"""Writing a workbook in which no text runs as a formula."""

import io
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.styles import Alignment, Font
from openpyxl.utils import get_column_letter

_WIDTH, _HEADER_HEIGHT = 18, 62


def workbook_bytes(sheets: Mapping[str, tuple[Sequence[str], Iterable[Iterable[object]]]]) -> bytes:
    """An .xlsx file of these sheets, each a header and its rows. None and NaN are empty cells."""
    book = Workbook(write_only=True)
    for name, (header, rows) in sheets.items():
        sheet = book.create_sheet(name)
        sheet.freeze_panes = "B2"
        sheet.row_dimensions[1].height = _HEADER_HEIGHT
        titles = [_cell(sheet, title) for title in header]
        for number, cell in enumerate(titles, 1):
            cell.font, cell.alignment = Font(bold=True), Alignment(wrap_text=True)
            sheet.column_dimensions[get_column_letter(number)].width = _WIDTH
        sheet.append(titles)
        for row in rows:
            sheet.append([_cell(sheet, value) for value in row])
    book.save(file := io.BytesIO())
    return file.getvalue()


def _cell(sheet: Any, value: Any) -> Any:
    if isinstance(value, str):
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", value))
        cell.data_type = "s"  # or a text that starts with = would be a formula
        return cell
    return None if isinstance(value, float) and not math.isfinite(value) else value
