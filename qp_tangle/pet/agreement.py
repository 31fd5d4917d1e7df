"""How the model and the meta-ROIs agree with visual reads."""

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import metrics

from qp_tangle.cohort.statistics import add_holm
from qp_tangle.pet.regions import META_ROIS
from qp_tangle.reports import pet_figures
from qp_tangle.reports.findings import Findings

TITLES = {"probability": "Model", "theta": "THETA"} | {k: roi.title for k, roi in META_ROIS.items()}
CUT_POINTS = {"probability": 0.5} | {key: roi.cut_point for key, roi in META_ROIS.items()}


def positivity(scores: pd.DataFrame) -> pd.DataFrame:
    """1 where a score reaches its cut point, 0 where it does not, and NaN where there is none."""
    keys = [key for key in CUT_POINTS if key in scores]
    values = scores[keys].round(9)  # a mean of SUVRs at the cut point must not fall short of it
    return values.ge([CUT_POINTS[key] for key in keys]).astype(float).where(values.notna())


def delong_p(reads: np.ndarray, first: np.ndarray, second: np.ndarray, people: np.ndarray) -> float:
    """DeLong's paired test of two AUCs. A person's scans count as one cluster."""
    influence, difference = np.zeros(len(reads)), 0.0
    for own, sign in ((reads == 0, -1), (reads == 1, 1)):
        # A scan's placement is the share of the other class that lies below it.
        a, b = (stats.rankdata(x)[own] - stats.rankdata(x[own]) for x in (first, second))
        placements = sign * (a - b) / (~own).sum()
        difference, count = placements.mean(), len(set(people[own]))
        if count < 2:
            return np.nan
        influence[own] = (placements - difference) / own.sum() * np.sqrt(count / (count - 1))
    error = np.linalg.norm(pd.Series(influence).groupby(people).sum())
    if not error:
        return np.nan if difference else 1.0
    return 2 * stats.norm.sf(abs(difference) / error)


def add_agreement(
    findings: Findings, scores: pd.DataFrame, reads: np.ndarray, people: np.ndarray
) -> pd.DataFrame:
    """Score each method on scans of both reads. Returns the table, with the model first."""
    rows: list[dict[str, object]] = []
    curves = {}
    for key, positive in positivity(scores).items():
        known = positive.notna().to_numpy()
        truth, values, predicted = reads[known], scores[key].to_numpy()[known], positive[known]
        if len(set(truth)) < 2:
            continue
        auc = metrics.roc_auc_score(truth, values)
        curves[f"{TITLES[key]}, AUC {auc:.3f}"] = metrics.roc_curve(truth, values)[:2]
        model = scores.probability.to_numpy()[known]
        rows.append(
            {
                "method": TITLES[key],
                "cut_point": CUT_POINTS[key],
                "scans": len(truth),
                "balanced_accuracy": metrics.balanced_accuracy_score(truth, predicted),
                "mcc": metrics.matthews_corrcoef(truth, predicted),
                "f1": metrics.f1_score(truth, predicted),
                "precision": metrics.precision_score(truth, predicted, zero_division=np.nan),
                "sensitivity": metrics.recall_score(truth, predicted),
                "specificity": metrics.recall_score(truth, predicted, pos_label=0),
                "auc": auc,
                "delong_p": delong_p(truth, model, values, people[known]) if rows else np.nan,
            }
        )
    table = pd.DataFrame(rows)
    add_holm(table, "delong_p")
    findings.table("agreement", table)
    findings.figure(
        "roc",
        pet_figures.roc_curves(curves),
        "Against the visual reads. DeLong's test compares each meta-ROI's AUC with the model's.",
    )
    findings.statistics["agreement"] = table.to_dict("records")
    return table
