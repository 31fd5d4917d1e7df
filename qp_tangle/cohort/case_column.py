"""Which column says that several rows are of one person, and so count as one case."""

import re
from collections.abc import Collection

import pandas as pd

from qp_tangle.cohort.ids import PERSON_KEYS, SLIDE_KEYS, one_spelling
from qp_tangle.cohort.sheets import Column, Sheets
from qp_tangle.tables import column_key

_ID_HEADER = re.compile(r"(#|ID|(?i:(?<![a-z])(id|no|nr|num|number|code)))\.?$")


def find_case_column(sheets: Sheets, names: Collection[str], slide_count: int) -> Column | None:
    """A column with a usual name, such as `donor`, unless another joins more rows into a case.

    Parameters
    ----------
    sheets
        The table, joined with its case sheets.
    names
        The columns to analyse. Slides that share an id and, by it, a grade are not independent.
    slide_count
        How many cases there are if no column names them.
    """
    usual = next(iter(sheets.find(*PERSON_KEYS)), None)
    is_vague = usual is None or usual.key == "id"  # which may well number the slides
    wanted = sheets.find(*map(column_key, names))
    count = _distinct(sheets, usual) if usual else slide_count
    for column in sheets.join_columns:
        gives_values = any(other.source == column.source for other in wanted)
        is_coarser = column.key not in SLIDE_KEYS and _distinct(sheets, column) < count
        if is_coarser and (is_vague or gives_values):
            return column
    keys = [key for table in sheets.tables for key in table.headers if key not in SLIDE_KEYS]
    for column in sheets.find(*keys) if is_vague else ():
        if (
            _ID_HEADER.search(column.header)
            and column not in wanted
            and all(sheets.cells(column))
            and _distinct(sheets, column) < count
            and any(_decides(sheets, column, other) for other in wanted)
        ):
            return column
    return usual


def _distinct(sheets: Sheets, column: Column) -> int:
    return len(set(one_spelling(sheets.cells(column))))


def _decides(sheets: Sheets, ids: Column, values: Column) -> bool:
    """Whether the values vary, but never between rows of one id."""
    cells = pd.Series(sheets.cells(values)).replace("", None)
    by_id = cells.groupby(one_spelling(sheets.cells(ids)))
    return bool(cells.nunique() > 1 and by_id.nunique().max() == 1)
