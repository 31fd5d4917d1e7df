import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from qp_tangle.cohort.statistics import bootstrap_rho, compare_pairs, spearman

SMALL = "id,x,g / 1,0,none / 2,0,none / 3,5,mild / 4,9,severe / 5,7,severe"


def test_cored_plaques_against_cerad(cohort, data, tmp_path):
    path = data / "tables/amyloid-counts-and-grades.csv"
    found = cohort("grades", path, "--measure", "cnn cored count", "--grade", "CERAD")
    assert found["spearman_rho"] == pytest.approx(0.584, abs=5e-4)
    assert found["spearman_interval"] == pytest.approx([0.39, 0.73], abs=0.02)
    assert "mixed_model" not in found
    counts = dict(iter(pd.read_csv(path).groupby("CERAD").CNN_cored_count))
    pairs = pd.read_csv(tmp_path / "out/pairwise.csv", keep_default_na=False)
    assert list(pairs["second"][:3]) == ["sparse", "moderate", "frequent"]
    for row in pairs.itertuples():
        samples = counts[row.second], counts[row.first]
        assert row.student_p == pytest.approx(stats.ttest_ind(*samples).pvalue)
        assert row.welch_p == pytest.approx(stats.ttest_ind(*samples, equal_var=False).pvalue)
    assert pairs.welch_p_holm.min() == pytest.approx(6 * pairs.welch_p.min())


def test_power_is_that_of_the_textbooks():
    sample = stats.zscore(np.arange(64.0), ddof=1)
    row = compare_pairs({"a": sample, "b": sample + 0.5}).iloc[0]
    assert (row.cohens_d, row.power) == pytest.approx((0.5, 0.8), abs=0.002)
    assert compare_pairs({"a": sample, "b": sample + 500}).power[0] == 1


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
def test_several_slides_of_a_case_take_a_mixed_model(cohort, psp_tables, psp_joined):
    rows = ["--class", "tangle", "--region", "Motor", "--region", "Parietal", "--pool", "region"]
    found = cohort("grades", *psp_tables, "--measure", "density_per_mm2", "--grade", "stage", *rows)
    used = psp_joined.query("`class` == 'Tangle' and region in ('Motor', 'Parietal')")
    assert (found["rows"], found["cases"]) == (len(used), used.Donor.nunique())
    assert found["pairwise"][0]["n_first"] == used.query("Stage == 2").Donor.nunique()
    reference = smf.mixedlm("np.log(density_per_mm2) ~ C(Stage)", used, groups="Donor")
    with np.errstate(all="ignore"):
        ratios = np.exp(reference.fit(method="nm").fe_params.iloc[1:])
    assert [row["ratio"] for row in found["mixed_model"]["pairwise"][:4]] == pytest.approx(
        list(ratios), rel=0.01
    )


def test_copies_of_a_case_s_slide_add_no_evidence():
    x, y = np.random.default_rng(1).normal(size=(2, 20))
    once = spearman(x, x + 2 * y, range(20))
    often = spearman(x.repeat(9), (x + 2 * y).repeat(9), np.arange(20).repeat(9))
    assert often["rho"] == pytest.approx(once["rho"])
    assert 0.3 < often["p"] / once["p"] < 3


def test_the_bootstrap_is_that_of_ranking_each_resample():
    rng = np.random.default_rng(3)
    cases, columns = np.r_[0:12, rng.integers(12, size=18)], rng.normal(size=(30, 3)).round(1)

    def rho(drawn):
        rows = np.concatenate([columns[cases == case] for case in drawn])
        return stats.spearmanr(rows).statistic[0, 1:]

    expected = stats.bootstrap([range(12)], rho, n_resamples=50, method="percentile", rng=0)
    found = bootstrap_rho(columns, cases, 50)
    assert found.bootstrap_distribution == pytest.approx(expected.bootstrap_distribution)


def test_a_rerun_replaces_only_its_own_files(cohort, cli, sheet, tmp_path):
    out, hostile = tmp_path / "out", "=<b>$x^$"
    table = sheet("t.csv", SMALL.replace(",x,", f",{hostile},") + " / 5,8,severe / 6,,mild")
    found = cohort("grades", table, "--measure", hostile, "--grade", "g")
    assert found["repeated_cases"] == ["5"]
    assert "left out 1 row (no =<b>$x^$): 6" in " ".join(found["warnings"])
    assert "=<b>" not in (out / "report.html").read_text("utf-8")
    assert "=&lt;b&gt;$x^$" in (out / "figures/box_plot.svg").read_text("utf-8")
    assert (out / "mixed_model.csv").exists()

    (out / "mine.csv").write_text("mine")
    options = [sheet("t.csv", SMALL), "--measure", "x", "--grade", "g"]
    found = cohort("grades", *options)
    files = {path.relative_to(out).as_posix() for path in out.rglob("[!.]*.*")}
    assert files == {*found["files"], "mine.csv"} - {"mixed_model.csv"}

    (tmp_path / "grades.csv").write_text("mine")
    code, text = cli("cohort", "grades", *options, "--out", tmp_path)
    assert (code, "grades.csv is in the way" in text) == (2, True)
    assert (tmp_path / "grades.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SMALL.replace("9", "<5"), "line 5: x is '<5'"),
        ("id,x,g / 1,1,I / 2,2,I / 3,3,I / 4,4,I", "4 cases, 4 values and 1 grades"),
        ("id,x,g / 1,,I", "No row of t.csv is left to analyse. Line 2: no x"),
        ("id,x,g", "has no rows"),
        pytest.param(
            "id,x,g" + "".join(f" / {n},1,{n / 10}" for n in range(101)),
            "grades are limited to 100",
            id="a measure as the grade",
        ),
    ],
)
def test_bad_tables(cli, sheet, tmp_path, text, cause):
    options = ["--measure", "x", "--grade", "g", "--out", tmp_path / "out"]
    code, said = cli("cohort", "grades", sheet("t.csv", text), *options)
    assert (code, cause in said) == (2, True), said
    assert not (tmp_path / "out").exists()
