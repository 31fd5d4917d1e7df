"""Writing tables in which no text runs as a formula."""

import csv
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from qp_tangle.files import staged

_is_formula = re.compile(r"'*[=+\-@\t\r]").match


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write each row's values under `columns`. One that it lacks becomes an empty cell."""
    write_rows(path, columns, (map(row.get, columns) for row in rows))


def write_rows(path: Path, columns: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write CSV, or tab-separated text to a `.tsv` path. None and NaN become empty cells."""
    with staged(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
        writer.writerow(map(_cell, columns))
        writer.writerows(map(_cell, row) for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.10g}" if math.isfinite(value) else ""
    return "'" + value if isinstance(value, str) and _is_formula(value) else value


def unescaped(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _is_formula(cell) else cell
