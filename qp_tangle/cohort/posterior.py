"""What a report says of one regression: coefficients, other priors, and checks."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from qp_tangle.cohort.bayes import DRAWS, Regression
from qp_tangle.reports import figures
from qp_tangle.reports.findings import Findings

PRIOR_FACTORS = (1, 0.5, 1.5)
_CHECKS: dict[str, Callable[..., Any]] = {
    "Mean": np.mean,
    "SD": np.std,
    "Least": np.min,
    "Most": np.max,
}


def add_posterior(
    findings: Findings,
    name: str,
    regression: Regression,
    effects: int,
    prior_sd: float,
    score: str,
) -> dict[str, object]:
    """Sample and report. The first `effects` terms are of interest, and the rest are covariates."""
    rope = 0.1 * float(regression.scores.std(ddof=1))
    is_effect = np.arange(regression.design.shape[1]) < effects
    tables = [
        _coefficients(regression, np.where(is_effect, factor * prior_sd, prior_sd), rope)
        for factor in PRIOR_FACTORS
    ]
    coefficients = tables[0].drop(columns="prior_sd")
    sensitivity = pd.concat([table[:effects] for table in tables]).sort_index(kind="stable")
    findings.note(
        f"{len(regression.scores)} cases. The ROPE is ±{rope:.3g}, a tenth of the score's SD. "
        f"Priors: Normal(0, {prior_sd:g}) on each coefficient, Student's t(3, "
        f"{regression.location:.3g}, {regression.scale:.3g}) on the centred intercept, and half "
        f"t(3, 0, {regression.scale:.3g}) on sigma. Intervals are 95% and equal-tailed, from "
        f"{DRAWS:,} independent draws. There is no Markov chain that could fail to converge."
    )
    findings.table(f"{name}_coefficients", coefficients)
    findings.figure(
        f"{name}_posterior",
        figures.forest_plot(
            pd.concat([tables[0], *(table[:effects] for table in tables[1:])]),
            rope,
            f"Change in {score}",
        ),
        "Medians and credible intervals. The thin lines are under a narrower and a wider prior.",
    )
    findings.table(f"{name}_sensitivity", sensitivity, pd.DataFrame())
    changed = sensitivity.term[
        sensitivity.groupby("term").verdict.transform("nunique") > 1
    ].unique()
    findings.note(
        f"The verdict depends on the prior for {', '.join(changed)}."
        if len(changed)
        else "No verdict depends on the prior."
    )
    replicates = regression.replicates(prior_sd)
    findings.figure(
        f"{name}_checks",
        figures.predictive_checks(regression.scores, replicates, score),
        "Predictive checks: the scores in black, and cohorts drawn from the model in blue.",
    )
    checks = _predictive_checks(regression.scores, replicates["Posterior"])
    findings.table(f"{name}_checks", checks)
    return {
        "cases": len(regression.scores),
        "rope": [-rope, rope],
        "coefficients": coefficients.to_dict("records"),
        "sensitivity": sensitivity.to_dict("records"),
        "predictive_checks": checks.to_dict("records"),
        "converged": True,  # independent draws always are
    }


def _coefficients(regression: Regression, prior_sds: np.ndarray, rope: float) -> pd.DataFrame:
    draws = regression.sample(prior_sds)
    low, median, high = np.quantile(draws, [0.025, 0.5, 0.975], axis=0)
    credible = (low <= draws) & (draws <= high)
    verdicts = {
        "higher": low > rope,
        "lower": high < -rope,
        "practically none": (-rope <= low) & (high <= rope),
    }
    return pd.DataFrame(
        {
            "term": list(regression.design),
            "prior_sd": prior_sds,
            "median": median,
            "low": low,
            "high": high,
            "percent_in_rope": 100 * (abs(draws) <= rope).mean(axis=0, where=credible),
            "probability_positive": (draws > 0).mean(axis=0),
            "verdict": np.select(list(verdicts.values()), list(verdicts), "undecided"),
        }
    )


def _predictive_checks(scores: np.ndarray, replicates: np.ndarray) -> pd.DataFrame:
    rows = []
    for name, statistic in _CHECKS.items():
        seen, drawn = statistic(scores), statistic(replicates, axis=1)
        rows.append((name, seen, *np.quantile(drawn, [0.025, 0.975]), (drawn >= seen).mean()))
    columns = ["statistic", "observed", "predicted_low", "predicted_high", "share_above"]
    return pd.DataFrame(rows, columns=columns)
