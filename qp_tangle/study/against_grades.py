"""Each main measure against each of the donors' grades."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from qp_tangle.cohort import statistics
from qp_tangle.reports import figures, study_figures
from qp_tangle.reports.findings import STARS, Findings, stars
from qp_tangle.reports.prose import in_words, software
from qp_tangle.reports.titles import plain_header
from qp_tangle.study.donors import DonorTable


def add_grades(
    findings: Findings, donors: DonorTable, series: Mapping[str, list[str]], grades: pd.DataFrame
) -> None:
    """`series` has, by the name of its figures, the headers of one measure in every region."""
    records = []
    for grade in grades:
        for header in (header for headers in series.values() for header in headers):
            both = pd.DataFrame({"value": donors.values[header], "grade": grades[grade]}).dropna()
            found = statistics.spearman(both.value, both.grade.cat.codes, both.index)
            records.append({"grade": grade, "column": header} | found)
    table = pd.DataFrame(records)
    p_methods = statistics.p_methods(table)
    del table["rows"]
    statistics.add_holm(table, "p")
    tests = table.set_index(["grade", "column"])

    for number, grade in enumerate(grades, 1):
        known = grades[grade].dropna().cat.remove_unused_categories()
        if known.empty:
            continue
        findings.section(f"Against {plain_header(grade)}")
        levels = list(known.cat.categories)
        for name, headers in series.items():
            samples = {}
            for header in headers:
                values = donors.values[header]
                title = f"{donors.columns[header].place}\n{_in_brief(tests.loc[grade, header])}"
                samples[title] = [
                    values[known.index[known == level]].dropna().to_numpy(float) for level in levels
                ]
            measure = str(donors.columns[headers[0]].title(""))
            findings.figure(
                f"{name}_by_grade{number}",
                study_figures.grade_panels(samples, levels, plain_header(grade), measure),
                f"{measure} against {plain_header(grade)}. Each point is a donor. {figures.BOXES} "
                f"Spearman's rho: {STARS}",
            )

    subjects = [donors.columns[header].title().subject for header in table.column]
    findings.section("All correlations", "Holm's correction is over this whole table.")
    shown = table.assign(column=subjects).rename(columns={"column": "measure", "cases": "donors"})
    findings.table("correlations", table, shown)
    findings.statistics["correlations"] = table.to_dict("records")
    grade_names = list(map(plain_header, table.grade))
    findings.results.append(statistics.strongest_correlation(table, subjects, grade_names))
    findings.methods.append(
        f"Each measure in each region was correlated with {in_words(grade_names)} by Spearman's "
        "rho on one value per donor, with Holm's correction over all correlations (Holm, 1979), "
        f"using {software('SciPy', 'statsmodels')}."
    )
    findings.methods += p_methods


def _in_brief(test: pd.Series) -> str:
    if np.isnan(test.rho):
        return f"n = {test.cases:.0f}"
    return f"rho = {test.rho:.2f}{stars(test.p_holm)}, n = {test.cases:.0f}"
