import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from qp_tangle.cohort.bayes import Regression
from qp_tangle.simulation.donors import POINTS_PER_TENFOLD


def assert_ridge(table, rows):
    """With sigma fixed at its estimate, the posterior's centre is a ridge regression's."""
    duration, scores, interval, stage = (values for _, values in table.items())
    design = np.column_stack([pd.get_dummies(stage).iloc[:, 1:], duration, interval]).astype(float)
    design -= design.mean(axis=0)
    variance = np.linalg.lstsq(design, scores - scores.mean())[1] / (len(scores) - 9)
    for row in rows:
        penalty = np.diag(variance / np.array([*[row["prior_sd"]] * 4, 100, 100]) ** 2)
        ridge = np.linalg.solve(design.T @ design + penalty, design.T @ scores)
        assert row["median"] == pytest.approx(ridge[3], abs=0.5)
    assert [row["prior_sd"] for row in rows] == [100, 50, 150]


def test_the_psp_paper_s_regression_on_stage(cohort, data):
    path = data / "tables/psp-donors.csv"
    found = cohort(
        *("clinical", path, "--score", "Last PSPRS Total"),
        *("--stage", "Pathological stage", "--covariate", "Disease duration (years)"),
        *("--covariate", "PSPRS to death (years)"),
    )
    (model,) = found["models"]
    assert (model["cases"], found["rows_left_out"], found["prior_sd"]) == (28, 4, 100)
    assert model["rope"] == pytest.approx([-1.24, 1.24], abs=0.005)
    assert model["converged"]
    stages = model["coefficients"][:4]
    assert [row["verdict"] for row in stages] == [*["undecided"] * 3, "higher"]
    interval = [stages[3][key] for key in ("median", "low", "high")]
    assert interval == pytest.approx([28.44, 6.71, 48.57], abs=3.5)
    assert_ridge(pd.read_csv(path).iloc[:, 4:8].dropna(), model["sensitivity"][-3:])
    assert 0.3 < model["predictive_checks"][0]["share_above"] < 0.7
    assert found["paper"]["results"].startswith(
        f"Last PSPRS Total was an estimated {interval[0]:.1f} higher at Pathological stage 6 than"
    )


def test_the_lesion_type_that_drives_the_score_is_found(cohort, psp_tables):
    regions = ["--region", "STN", "--region", "GP", "--region", "Putamen"]
    found = cohort("clinical", *psp_tables, "--score", "PSPRS", *regions)
    factors = {row["lesion"]: row["bayes_factor"] for row in found["bayes_factors"]}
    assert factors["Tangle"] > 100 > 3 > factors["Coiled body"]
    (model,) = found["models"]
    (effect,) = model["coefficients"]
    assert (model["lesion"], model["converged"]) == ("Tangle", True)
    assert 10 < effect["low"] < POINTS_PER_TENFOLD < effect["high"] < 40
    assert "higher for each tenfold rise of Tangle density" in found["paper"]["results"]
    assert "Bayes factor" in found["paper"]["methods"]


def test_the_evidence_is_the_likelihood_s_mean_over_the_prior():
    rng, draws = np.random.default_rng(0), 400_000
    design = rng.normal(5, 1, (6, 2))
    regression = Regression(design[:, 0] + rng.normal(size=6), pd.DataFrame(design))
    intercept, sigma = regression.scale * rng.standard_t(3, (2, draws, 1))
    means = rng.normal(0, 2, (draws, 2)) @ (design - design.mean(axis=0)).T
    logs = stats.norm.logpdf(regression.scores, regression.location + intercept + means, abs(sigma))
    expected = special.logsumexp(logs.sum(axis=1)) - np.log(draws)
    assert regression.log_evidence(2) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--stage", "stage", "--measure", "count"], "not both"),
        (["--stage", "stage", "--covariate", "stage"], "cannot separate the effects of Stage"),
        (["--covariate", "psprs"], "cannot separate"),
        (["--class", "Tangle", "--class", "Fragment"], "Name one with --baseline"),
        (["--covariate", "count"], "count differs between the rows of the case D01"),
        (["--prior-sd", "0"], "above 0"),
    ],
)
def test_bad_models(cli, psp_tables, tmp_path, options, cause):
    code, text = cli(
        "cohort", "clinical", *psp_tables, "--score", "psprs", *options, "--out", tmp_path
    )
    assert (code, cause in text) == (2, True), text
    assert not list(tmp_path.iterdir())
