"""What a report says of one regression: coefficients, other priors, checks and convergence."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from qp_tangle.cohort.bayes import CHAINS, DRAWS, Posterior, Regression
from qp_tangle.reports import figures
from qp_tangle.reports.findings import Findings

PRIOR_FACTORS = (1, 0.5, 1.5)
_MAX_RHAT, _MIN_ESS = 1.01, 400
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
    posterior = regression.sample(prior_sd)
    rope = 0.1 * float(regression.scores.std(ddof=1))
    tables = [
        _coefficients(regression, posterior, effects, prior_sd, prior_sd * factor, rope)
        for factor in PRIOR_FACTORS
    ]
    coefficients = tables[0].drop(columns=["prior_sd", "effective_draws"])
    sensitivity = pd.concat([table[:effects] for table in tables]).sort_index(kind="stable")
    findings.note(
        f"{len(regression.scores)} cases. The region of practical equivalence (ROPE), within which "
        f"an effect counts as none, is ±{rope:.3g}: a tenth of the score's SD. "
        f"Priors: Normal(0, {prior_sd:g}) on each coefficient, Student's t(3, "
        f"{regression.location:.3g}, {regression.scale:.3g}) on the centred intercept, and half "
        f"t(3, 0, {regression.scale:.3g}) on sigma. Intervals are 95% and equal-tailed."
    )
    findings.table(f"{name}_coefficients", coefficients)
    findings.figure(
        f"{name}_posterior",
        figures.forest_plot(
            pd.concat([tables[0], *(table[:effects] for table in tables[1:])]),
            rope,
            f"Change in {score}",
        ),
        "Dots are posterior medians, and lines are 95% credible intervals. The thin lines are "
        "under a narrower and a wider prior. The band is the region of practical equivalence.",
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
    findings.figure(
        f"{name}_checks",
        figures.predictive_checks(regression.scores, posterior.replicates, score),
        "Predictive checks: the scores in black, and cohorts drawn from the model in blue.",
    )
    checks = _predictive_checks(regression.scores, posterior.replicates["Posterior"])
    findings.table(f"{name}_checks", checks)
    findings.table(f"{name}_convergence", posterior.convergence, pd.DataFrame())
    rhat = posterior.convergence.rhat.max()
    ess = min(
        posterior.convergence[["ess_bulk", "ess_tail"]].min(axis=None),
        sensitivity.effective_draws.min(),
    )
    converged = bool(rhat <= _MAX_RHAT and ess >= _MIN_ESS and not posterior.divergences)
    state = (
        f"R-hat is at most {rhat:.3f} and the effective sample size at least {ess:,.0f}, with "
        f"{posterior.divergences} divergences in {CHAINS} chains of {DRAWS:,} draws."
    )
    findings.note(state)
    if not converged:
        findings.warn(f"Do not rely on the model {name}, which has not converged. {state}")
    return {
        "cases": len(regression.scores),
        "rope": [-rope, rope],
        "coefficients": coefficients.to_dict("records"),
        "sensitivity": sensitivity.to_dict("records"),
        "predictive_checks": checks.to_dict("records"),
        "convergence": {"rhat": rhat, "ess": ess, "divergences": posterior.divergences},
        "converged": converged,
    }


def _coefficients(
    regression: Regression,
    posterior: Posterior,
    effects: int,
    sampled_sd: float,
    prior_sd: float,
    rope: float,
) -> pd.DataFrame:
    """Under another prior on the effects, the draws are reweighted and not sampled again."""
    draws = posterior.coefficients
    wanted, sampled = (
        stats.norm.logpdf(draws[:, :effects], 0, sd) for sd in (prior_sd, sampled_sd)
    )
    weights = special.softmax((wanted - sampled).sum(axis=1))
    low, median, high = np.quantile(
        draws, [0.025, 0.5, 0.975], axis=0, weights=weights, method="inverted_cdf"
    )
    credible = (low <= draws) & (draws <= high)
    verdicts = {
        "higher": low > rope,
        "lower": high < -rope,
        "practically none": (-rope <= low) & (high <= rope),
    }
    return pd.DataFrame(
        {
            "term": list(regression.design),
            "prior_sd": prior_sd,
            "median": median,
            "low": low,
            "high": high,
            "percent_in_rope": 100
            * (weights @ (credible & (abs(draws) <= rope)))
            / (weights @ credible),
            "probability_positive": weights @ (draws > 0),
            "verdict": np.select(list(verdicts.values()), list(verdicts), "undecided"),
            "effective_draws": 1 / (weights**2).sum(),
        }
    )


def _predictive_checks(scores: np.ndarray, replicates: np.ndarray) -> pd.DataFrame:
    rows = []
    for name, statistic in _CHECKS.items():
        seen, drawn = statistic(scores), statistic(replicates, axis=1)
        rows.append((name, seen, *np.quantile(drawn, [0.025, 0.975]), (drawn >= seen).mean()))
    columns = ["statistic", "observed", "predicted_low", "predicted_high", "share_above"]
    return pd.DataFrame(rows, columns=columns)
