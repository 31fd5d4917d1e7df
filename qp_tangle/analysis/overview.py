"""What a run over many slides leaves beside their results: burden.csv, and a page of it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from qp_tangle.burden.measures import MEASURES
from qp_tangle.detection.regions import WHOLE
from qp_tangle.reports.page import write_page
from qp_tangle.tables import write_table

BURDEN, INDEX = "burden.csv", "index.html"
COLUMNS = ("slide", "region", "class", *MEASURES, "model", "status")
LINKS = "links"
"""In a row, the addresses that the page offers for its slide, by their text."""
_SHOWN_COLUMNS = 6


def write_overview(
    out: Path, title: str, rows: Sequence[Mapping[str, Any]], more_columns: Sequence[str] = ()
) -> None:
    write_table(out / BURDEN, [*COLUMNS, *more_columns], rows)
    if (out / INDEX).exists() and b"<footer>qp-tangle" not in (out / INDEX).read_bytes():
        return  # someone's own page
    slides = {(row["slide"], row.get("item_id")): row for row in rows}.values()
    failed = [row for row in slides if "region" not in row]
    shown = [c for c in more_columns if c != "item_id" and any(row.get(c) for row in rows)]
    write_page(
        out / INDEX,
        "index.html",
        title=title,
        analysed=len(slides) - len(failed),
        failed=failed,
        rows=[row for row in rows if "region" in row],
        has_regions=any(row.get("region", WHOLE) != WHOLE for row in rows),
        has_grades=any(row.get("cerad_like_grade") for row in rows),
        densest=max((row.get("density_per_mm2") or 0 for row in rows), default=0) or 1,
        models=sorted({row["model"] for row in rows if "model" in row}),
        more_columns=shown[:_SHOWN_COLUMNS],
    )
