"""The table that describes a cohort by group: a paper's Table 1."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from qp_tangle.cohort.ids import ID_KEYS
from qp_tangle.cohort.rows import Cohort
from qp_tangle.cohort.selection import FACETS
from qp_tangle.cohort.statistics import ALPHA
from qp_tangle.errors import InputError
from qp_tangle.names import listing
from qp_tangle.reports.findings import Findings
from qp_tangle.reports.page import format_number
from qp_tangle.reports.prose import in_words

MAX_LEVELS = 12
_NOT_TRAITS = {*ID_KEYS, *FACETS, "status", "settings"}


def categories(cohort: Cohort, name: str) -> pd.Categorical:
    """A column's values as groups: in their order if they are grades, and else by name."""
    texts = cohort.texts(name)
    levels = sorted(set(texts) - {""})
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"{cohort.column(name).header} has {len(levels)} different values, and groups are "
            f"limited to {MAX_LEVELS}. Choose another column."
        )
    if cohort.is_graded(name):
        return cohort.grades(name)
    return pd.Categorical([text or None for text in texts], levels)


def values_of(cohort: Cohort, name: str) -> pd.Series:
    """Each case's number or category."""
    read = cohort.numbers(name) if cohort.is_numeric(name) else categories(cohort, name)
    return cohort.per_case(name, read)


def add_description(findings: Findings, cohort: Cohort, group: str, names: Sequence[str]) -> None:
    """Without `names`, describe the case sheets' columns that have one value per case."""
    groups = cohort.per_case(group, categories(cohort, group))
    members = {"all": groups.index} | {
        f"{cohort.title(group)} {level}": groups.index[groups == level]
        for level in groups.cat.categories
    }
    rows: list[dict[str, object]] = [
        {"variable": "Cases"} | {key: str(len(cases)) for key, cases in members.items()}
    ]
    skipped = []
    for name in names or _traits(cohort, group):
        try:
            values = values_of(cohort, name)
        except InputError:
            if names:
                raise
            skipped.append(name)
            continue
        header, known = cohort.column(name).header, values.dropna()
        parts = {key: known[known.index.intersection(cases)] for key, cases in members.items()}
        lines = pd.DataFrame({key: _summarise(part) for key, part in parts.items()}, dtype=object)
        if len(known) < len(values):
            lines.loc["missing"] = [str(len(members[key]) - len(parts[key])) for key in parts]
        first = {"variable": header} | _test(known, groups[known.index])
        for index, (label, cells) in enumerate(lines.iterrows()):
            rows.append({"summary": label, **cells, **(first if index == 0 else {})})
    table = pd.DataFrame(rows, columns=["variable", "summary", *members, "test", "p"])
    texts = ["variable", "summary", "test"]
    table[texts] = table[texts].astype(object).fillna("")
    findings.section(
        f"The cohort by {cohort.title(group)}",
        "Numbers are compared by ANOVA, or by Kruskal-Wallis where Shapiro-Wilk rejects normal "
        "residuals. Categories take chi-squared, with a Monte Carlo p if counts are low.",
    )
    if tests := table.test[table.test != ""].tolist():
        findings.methods.append(
            f"The cohort's traits were compared by {cohort.title(group)} with {in_words(tests)} "
            "tests, without correction."
        )
    if skipped:
        findings.note(f"Not one number or category per case, so not shown: {listing(skipped)}.")
    findings.table("cohort", table)


def _traits(cohort: Cohort, group: str) -> list[str]:
    sheets = cohort.tables[1:] or cohort.tables
    headers = {key: header for table in sheets for key, header in table.headers.items()}
    others = {*_NOT_TRAITS, cohort.column(group).key, cohort.case_column and cohort.case_column.key}
    return [header for key, header in headers.items() if key not in others]


def _summarise(values: pd.Series) -> dict[str, str]:
    if isinstance(values.dtype, pd.CategoricalDtype):
        counts = values.value_counts(sort=False).items()
        return {level: f"{n} ({n / len(values):.0%})" if n else "0" for level, n in counts}
    mean, sd, q1, median, q3 = map(
        format_number, [values.mean(), values.std(), *values.quantile([0.25, 0.5, 0.75])]
    )
    return {"mean (SD)": f"{mean} ({sd})", "median (IQR)": f"{median} ({q1}–{q3})"}


def _test(values: pd.Series, groups: pd.Series) -> dict[str, object]:
    samples = [part for _, part in values.groupby(groups, observed=True)]
    if len(samples) < 2 or values[groups.notna()].nunique() < 2:
        return {}
    if isinstance(values.dtype, pd.CategoricalDtype):
        counts = pd.crosstab(values, groups).to_numpy()
        low = stats.contingency.expected_freq(counts).min() < 5
        method = stats.MonteCarloMethod(rng=np.random.default_rng(0)) if low else None
        p = stats.chi2_contingency(counts, correction=False, method=method).pvalue
        return {"test": "chi-squared", "p": p}
    residuals = np.concatenate([part - part.mean() for part in samples])
    if len(residuals) > 2 and np.ptp(residuals) and stats.shapiro(residuals[:5000]).pvalue > ALPHA:
        return {"test": "ANOVA", "p": stats.f_oneway(*samples).pvalue}
    return {"test": "Kruskal-Wallis", "p": stats.kruskal(*samples).pvalue}
