"""The close of every report: what was read, and what was left out."""

import numpy as np
import pandas as pd

from qp_tangle.cohort.rows import Cohort, listing
from qp_tangle.cohort.selection import KINDS, kind
from qp_tangle.cohort.sheets import LeftOut
from qp_tangle.files import sha256
from qp_tangle.reports.findings import Findings


def add_audit(findings: Findings, cohort: Cohort) -> None:
    cases = cohort.cases()
    used = {key: sorted(set(kind(cohort, key)) - {""}) for key in KINDS}
    findings.section(
        "The rows",
        f"{len(cases):,} rows of {len(set(cases)):,} cases were used, from "
        f"{' joined with '.join(path.name for path, _ in cohort.sources)}.",
        f"The column {cohort.case_column.header} names the case."
        if cohort.case_column
        else "No column names the case, so each slide counts as one. Name it with --case.",
        *(f"{key.capitalize()}: {listing(values, 40)}." for key, values in used.items() if values),
        "left_out.csv has every other row." if cohort.left_out else "None was left out.",
    )
    rows = pd.DataFrame(cohort.left_out, columns=LeftOut._fields)
    summary = rows.groupby(["by_choice", "file", "reason"], as_index=False).agg(
        rows=("id", "size"), ids=("id", lambda ids: listing(ids, 30))
    )
    findings.table("left_out", rows, summary.drop(columns="by_choice"))
    for (file, reason), ids in rows.id[~rows.by_choice.astype(bool)].groupby(
        [rows.file, rows.reason]
    ):
        findings.warn(f"{file}: left out {_rows(len(ids))} ({reason}): {listing(ids, 6)}.")
    names, counts = np.unique(cases, return_counts=True)
    if cohort.case_column and cohort.slides()[0].startswith("line ") and counts.max() > 1:
        findings.note(f"Repeated ids, each taken as one case: {listing(names[counts > 1], 30)}.")
    findings.statistics |= {
        "rows": len(cases),
        "cases": len(names),
        "rows_left_out": len(rows),
        "used": used,
        "inputs": [{"file": path.name, "sha256": sha256(path)} for path, _ in cohort.sources],
    }


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"
