"""The close of every report: what was read, and what was left out."""

import pandas as pd

from qp_tangle.cohort.rows import Cohort
from qp_tangle.cohort.selection import FACETS, facet
from qp_tangle.cohort.sheets import LeftOut
from qp_tangle.names import listing
from qp_tangle.reports.findings import Findings


def add_audit(findings: Findings, cohort: Cohort) -> None:
    facets = pd.DataFrame({key: facet(cohort, key) for key in FACETS}).assign(case=cohort.cases())
    used = {key: sorted({*facets[key].unique()} - {""}) for key in FACETS}
    cases = facets.case.nunique()
    table, *sheets = cohort.inputs
    findings.section(
        "The rows",
        f"Used {_rows(len(cohort))} of {table['file']}.",
        *(f"{sheet['file']} was joined on {sheet['joined_on']}." for sheet in sheets),
        f"The column {cohort.case_column.header} gives {cases:,} cases."
        if cohort.case_column
        else "No column names the case, so each slide or scan counts as one. Name it with --case.",
        *(f"{key.capitalize()}: {listing(values, 40)}." for key, values in used.items() if values),
        "left_out.csv has every other row." if cohort.left_out else "None was left out.",
    )
    rows = pd.DataFrame(cohort.left_out, columns=LeftOut._fields)
    summary = rows.groupby(["by_choice", "file", "reason"], as_index=False).agg(
        rows=("id", "size"), ids=("id", listing)
    )
    findings.table("left_out", rows, summary.drop(columns="by_choice"))
    for item in summary.itertuples():
        if not item.by_choice:
            findings.warn(f"{item.file}: left out {_rows(item.rows)} ({item.reason}): {item.ids}.")
    for warning in dict.fromkeys(cohort.warnings):
        findings.warn(warning)
    repeated = sorted(set(facets.case[facets.duplicated()]))
    if repeated and not cohort.slide_columns():  # which would explain them
        findings.warn(
            f"Repeated ids, each taken as one case with several rows: {listing(repeated)}."
        )
    findings.inputs = [table.path for table in cohort.tables]
    findings.statistics |= {
        "rows": len(cohort),
        "cases": cases,
        "repeated_cases": repeated,
        "rows_left_out": len(rows),
        "used": used,
        "inputs": cohort.inputs,
    }


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"
