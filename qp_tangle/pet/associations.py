"""THETA beside the meta-ROIs: by visual read, by group, and against cognition and Braak stage."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from qp_tangle.cohort import statistics
from qp_tangle.cohort.describe import categories
from qp_tangle.pet.agreement import TITLES, add_agreement, positivity
from qp_tangle.pet.regions import META_ROIS
from qp_tangle.pet.scans import Scans
from qp_tangle.reports import pet_figures
from qp_tangle.reports.figures import BOXES
from qp_tangle.reports.findings import Findings

RESAMPLES = 1000
_MIN_TO_RESAMPLE = 10
_CUT_POINTS = {roi.title: roi.cut_point for roi in META_ROIS.values()}
_READS = ("negative", "positive")
_AGREEMENT = ("concordant", "discordant")


def add_associations(
    findings: Findings,
    scans: Scans,
    scores: pd.DataFrame,
    group: str | None,
    cognition: Sequence[str],
    braak: str | None,
) -> None:
    """Add each section for which the columns are there. Rows that lack a value skip only that."""
    people, reads = scans.cases(), scores.read.to_numpy()
    measures = scores[[key for key in ("theta", *META_ROIS) if key in scores]].rename(
        columns=TITLES
    )
    read = pd.Series(pd.Categorical.from_codes(np.nan_to_num(reads, nan=-1).astype(int), _READS))
    new = (
        read.notna().to_numpy()
        & ~pd.Series(people).isin(people[scores.in_training == 1]).to_numpy()
    )
    if len(set(reads[new])) == 2:
        findings.section(
            "Against the visual reads",
            f"On the {new.sum():,} read scans.",
            "Participants with a scan here that trained the model are not counted.",
        )
        add_agreement(findings, scores[new], reads[new], people[new])
    subsets = {"all": np.full(len(scores), True)} | _add_concordance(findings, scores, read)
    groups = pd.Series(categories(scans, group)) if group else None
    if groups is not None:
        rising = scores.theta.groupby(groups, observed=True).median().sort_values(kind="stable")
        groups = groups.cat.reorder_categories(list(rising.index))
    _add_effects(findings, measures, read, groups, people)
    outcomes = {scans.column(name).header: scans.numbers(name) for name in cognition}
    ticks = {}
    if braak:
        stages, header = scans.grades(braak), scans.column(braak).header
        outcomes[header] = np.where(stages.codes < 0, np.nan, stages.codes)
        ticks[header] = list(stages.categories)
    for number, (name, values) in enumerate(outcomes.items(), 1):
        findings.section(f"Correlation with {name}")
        _add_correlations(findings, f"correlation{number}", name, values, measures, subsets, people)
        findings.figure(
            f"correlation{number}",
            pet_figures.against_outcome(measures, values, read, name, ticks.get(name), _CUT_POINTS),
            "Each point is a scan, coloured by its visual read. Dotted lines are cut points.",
        )


def _add_concordance(
    findings: Findings, scores: pd.DataFrame, read: pd.Series
) -> dict[str, np.ndarray]:
    positive = positivity(scores).drop(columns="probability")
    known = (read.notna() & positive.notna().all(axis=1)).to_numpy()
    if positive.empty or not known.any():
        return {}
    differs = positive.ne(scores.read, axis=0).any(axis=1).to_numpy()
    subsets = dict(zip(_AGREEMENT, (known & ~differs, known & differs), strict=True))
    findings.tables["scores"]["concordance"] = np.select(list(subsets.values()), _AGREEMENT, "")
    members = {
        (name, side): scores.index[rows & (read == side)]
        for name, rows in subsets.items()
        for side in reversed(_READS)
    }
    table = pd.DataFrame(
        {
            "group": name,
            "read": side,
            "scans": len(rows),
            "median_theta": scores.theta[rows].median(),
        }
        | {"positive_by_model": int(scores.positive[rows].sum())}
        | {
            f"positive_by_{key.removeprefix('meta_')}": int(positive[key][rows].sum())
            for key in positive
        }
        for (name, side), rows in members.items()
    )
    findings.section(
        "Where visual reads and meta-ROIs agree",
        "A scan is discordant if its read differs from the verdict of any meta-ROI in this table.",
    )
    findings.table("concordance", table)
    findings.statistics["concordance"] = table.to_dict("records")
    regional = findings.tables["contributions"].select_dtypes(float)
    means = {
        f"{name.capitalize()} {side} ({len(rows)})": regional.loc[rows].mean()
        for (name, side), rows in members.items()
        if len(rows)
    }
    findings.figure(
        "concordance",
        pet_figures.regional_means(pd.DataFrame(means)),
        "Each region's mean contribution to THETA in each group, with its number of scans.",
    )
    return subsets


def _add_effects(
    findings: Findings,
    measures: pd.DataFrame,
    read: pd.Series,
    groups: pd.Series | None,
    people: np.ndarray,
) -> None:
    everyone = pd.Series(True, read.index)
    comparisons = [("all", everyone, read)]
    if groups is not None:
        comparisons += [(name, groups == name, read) for name in groups.cat.categories]
        comparisons.append(("all", everyone, groups))
    tables = []
    for within, rows, between in comparisons:
        for title, values in measures.items():
            known = rows & values.notna()
            samples = statistics.case_means(values[known], between[known], people[known])
            if len(samples) > 1:
                tables.append(
                    statistics.compare_pairs(samples).assign(within=within, measure=title)
                )
    if not tables:
        return
    keys = ["within", "first", "second"]
    table = pd.concat(tables, ignore_index=True)
    table = table[[*keys, "measure", "n_first", "n_second", "cohens_d", "student_t", "student_p"]]
    statistics.add_holm(table, "student_p")
    shown = table.pivot_table("cohens_d", keys, "measure", sort=False).reset_index()
    findings.section(
        "Cohen's d between groups",
        "The second group against the first. A participant's scans in one group are averaged. "
        "effects.csv adds the counts and Student's tests.",
    )
    findings.table("effects", table, shown)
    findings.statistics["effects"] = table.to_dict("records")
    findings.figure(
        "effects",
        pet_figures.by_group(measures, read, groups, _CUT_POINTS),
        f"Each point is a scan, coloured by its visual read. {BOXES} Dotted lines are cut points.",
    )


def _add_correlations(
    findings: Findings,
    name: str,
    outcome: str,
    values: np.ndarray,
    measures: pd.DataFrame,
    subsets: dict[str, np.ndarray],
    people: np.ndarray,
) -> None:
    columns, rows = np.column_stack([values, measures]), []
    for subset, chosen in subsets.items():
        known = chosen & np.isfinite(columns).all(axis=1)
        part, cases = columns[known], people[known]
        found = [statistics.spearman(x, part[:, 0], cases) for x in part.T[1:]]
        rho = np.array([item["rho"] for item in found])
        low, high, p = np.full((3, len(rho)), np.nan)
        if len(set(cases)) >= _MIN_TO_RESAMPLE:
            drawn = statistics.bootstrap_rho(part, cases, RESAMPLES)
            low, high = np.where(np.isnan(rho), np.nan, drawn.confidence_interval)
            errors = (drawn.bootstrap_distribution - drawn.bootstrap_distribution[0]).std(axis=1)
            p = 2 * stats.norm.sf(abs(rho - rho[0]) / np.where(errors > 0, errors, np.nan))
        rows += [
            {"outcome": outcome, "group": subset, "measure": title, "scans": len(part)}
            | {"rho": rho[i], "low": low[i], "high": high[i], "p": found[i]["p"]}
            | {"p_against_theta": p[i]}
            for i, title in enumerate(measures)
        ]
    table = pd.DataFrame(rows)
    statistics.add_holm(table, "p_against_theta")
    findings.note(
        f"Spearman's rho with a 95% interval, from {RESAMPLES:,} resamples of participants. They "
        "also test each meta-ROI's rho against THETA's. Scans that lack a value are not counted."
    )
    findings.table(name, table, table.drop(columns="outcome"))
    findings.statistics.setdefault("correlations", []).extend(table.to_dict("records"))
