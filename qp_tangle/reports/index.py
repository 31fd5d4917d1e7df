"""The page that lists a folder's slides."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from qp_tangle.burden.quality import LITTLE_TISSUE, QUALITY, flags_in
from qp_tangle.detection.regions import WHOLE
from qp_tangle.reports.page import write_page

_MAX_MORE_COLUMNS = 6


def write_index(
    path: Path,
    title: str,
    slides: Sequence[Any],
    headline: Sequence[str],
    more_columns: Sequence[str],
) -> None:
    """`slides` are the listings of `analysis.table`, and `headline` names the measures to show."""
    analysed = [slide for slide in slides if slide.rows]
    rows = [row for slide in analysed for row in slide.rows]
    uses = Counter(warning for slide in analysed for warning in set(slide.warnings))
    filled = [c for c in more_columns if c != "item_id" and any(s.cells.get(c) for s in slides)]
    more_measures = [
        key
        for key in ("area_percent", "cerad_like_grade")
        if "count" in headline and any(row.get(key) is not None for row in rows)
    ]
    sizeable = [row for row in rows if not _is_crumb(row)]
    write_page(
        path,
        "index.html",
        title=title,
        analysed=analysed,
        failed=[slide for slide in slides if not slide.rows],
        shared_warnings=sorted(text for text, count in uses.items() if count == len(analysed)),
        has_regions=any(row["region"] != WHOLE for row in rows),
        columns=["tissue_area_mm2", *headline, *more_measures],
        ranked=headline[-1],
        highest=max((row.get(headline[-1]) or 0 for row in sizeable or rows), default=0) or 1,
        has_bar=lambda row: not (sizeable and _is_crumb(row)),
        flagged=sum(bool(flags_in(slide.rows[0].get(QUALITY, ""))) for slide in analysed),
        models=sorted({row["model"] for row in rows}),
        more_columns=filled[:_MAX_MORE_COLUMNS],
    )


def _is_crumb(row: Mapping[str, Any]) -> bool:
    """One object on such a slide would outrank every section."""
    return LITTLE_TISSUE in flags_in(row.get(QUALITY, ""))
