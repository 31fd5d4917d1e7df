import pandas as pd
import pytest
from scipy import stats

from qp_tangle.cohort import anatomy
from qp_tangle.cohort.densities import across_regions
from qp_tangle.errors import InputError


def test_the_three_tables_and_the_cohort(cohort, psp_tables, psp_joined, tmp_path):
    options = ["--rating", "GP", "--rating", "PF=Prefrontal", "--class", "Tangle"]
    found = cohort("regions", *psp_tables, "--stage", "Stage", *options, "--class", "All tau")
    tangles = psp_joined[psp_joined["class"] == "Tangle"]
    deep = ["STN", "GP", "Putamen", "Dentate nucleus"]
    assert found["region_sets"]["Subcortical"] == deep
    for table, title, regions, column in [
        ("stage_by_set", "Subcortical", deep, "Stage"),
        ("stage_by_region", "Occipital", ["Occipital"], "Stage"),
        ("rating_by_region", "GP", ["GP"], "GP"),
        ("rating_by_region", "Prefrontal", ["Prefrontal"], "Prefrontal"),
    ]:
        rows = tangles[tangles.region.isin(regions)]
        (row,) = (r for r in found[table] if (r["lesion"], r["region"]) == ("Tangle", title))
        assert row["rho"] == pytest.approx(stats.spearmanr(rows.density_per_mm2, rows[column])[0])
        assert row["cases"] == rows.Donor.nunique()

    means = pd.read_csv(tmp_path / "out/densities.csv", index_col=[0, 1, 2])["mean"]["Tangle"]
    expected = tangles.groupby(["region", "Stage"]).density_per_mm2.mean()
    assert means.to_dict() == pytest.approx(expected.to_dict())
    assert "Dentate" in (tmp_path / "out/figures/polar_by_stage.svg").read_text("utf-8")

    donors = psp_joined.drop_duplicates("Donor")
    described = pd.read_csv(tmp_path / "out/cohort.csv", index_col="variable")
    assert described.loc["Cases", "Stage 2"] == str(sum(donors.Stage == 2))
    assert described.loc["Age", "all"] == f"{donors.Age.mean():.1f} ({donors.Age.std():.2f})"
    ages = (ages for _, ages in donors.groupby("Stage").Age)
    assert described.p["Age"] == pytest.approx(stats.f_oneway(*ages).pvalue)


def test_one_small_table_without_classes(cohort, sheet, tmp_path):
    rows = " / ".join(f"{n},{n % 3},{n},{'FM'[n % 2]},,note {n},1" for n in range(14))
    table = sheet("t.csv", f"case,stage,tau,sex,empty,notes,same / {rows}")
    found = cohort("regions", table, "--stage", "stage", "--measure", "tau", "--group", "sex")
    assert [row["cases"] for row in found["stage_by_region"]] == [14]
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "Polar plots need 3" in page
    assert "not shown: notes" in page


def test_sets_of_regions():
    regions = ["Pons", "Frontal: White matter", "Frontal: Grey matter", "Globus pallidus", "OC"]
    assert anatomy.region_sets(regions, []) == {
        "All regions": [regions[i] for i in (3, 2, 4, 1, 0)],
        "Cortical": ["Frontal: Grey matter", "OC"],
        "Subcortical": ["Globus pallidus"],
    }
    others = anatomy.region_sets(["Middle frontal gyrus", "Cerebellum: Grey matter", "BG: GPi"], [])
    assert (others["Cortical"], others["Subcortical"]) == (["Middle frontal gyrus"], ["BG: GPi"])
    assert anatomy.region_sets(regions, ["Deep=pons, GP"])["Deep"] == ["Globus pallidus", "Pons"]
    with pytest.raises(InputError, match="No row has the region Thalamus"):
        anatomy.region_sets(regions, ["Deep=Thalamus"])


def test_a_missing_region_does_not_make_a_case_mild():
    rows = [("a", "GP", 100), ("a", "OC", 2), ("b", "GP", 300), ("b", "OC", 6), ("c", "OC", 4)]
    means = across_regions(pd.DataFrame(rows, columns=["case", "region", "value"]))
    assert means.to_dict() == pytest.approx({"a": 51, "b": 153, "c": 102})
