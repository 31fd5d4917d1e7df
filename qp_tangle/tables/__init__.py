"""Tables, read as people save them and written so that spreadsheets show text as text."""

from qp_tangle.tables.numbers import parse_number
from qp_tangle.tables.reading import HeaderError, read_table, read_text
from qp_tangle.tables.table import (
    CASE_KEYS,
    CLASS_KEYS,
    IMAGE_KEYS,
    Row,
    Table,
    column_key,
    is_summary,
)
from qp_tangle.tables.workbook import WORKBOOKS
from qp_tangle.tables.writing import write_rows, write_table

__all__ = [
    "CASE_KEYS",
    "CLASS_KEYS",
    "IMAGE_KEYS",
    "WORKBOOKS",
    "HeaderError",
    "Row",
    "Table",
    "column_key",
    "is_summary",
    "parse_number",
    "read_table",
    "read_text",
    "write_rows",
    "write_table",
]
