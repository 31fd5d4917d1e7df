import re
from importlib.metadata import version

import pandas as pd
import pytest
from scipy import stats

from qp_tangle.cohort.statistics import spearman
from qp_tangle.methods.catalogue import METHODS
from qp_tangle.reports.findings import STARS, stars
from qp_tangle.reports.prose import references_in
from qp_tangle.reports.titles import MeasureTitle


@pytest.mark.parametrize(
    ("facts", "title"),
    [
        (("density_per_mm2", "Tangle", "Motor"), "Tangle density in Motor (per mm²)"),
        (("stained_percent", "DAB", "CA1", "AT8"), "AT8 stained area in CA1 (% of tissue)"),
        (("CNN_cored_count",), "CNN cored plaque count (objects)"),
        (("MFG_AT8_NFT_density_per_mm2",), "MFG AT8 NFT density (per mm²)"),
        (("Hotspot count", "NFT"), "NFT count in the densest 1 mm² (objects)"),
        (("pTau (pg/ml)",), "pTau (pg/ml)"),
    ],
)
def test_a_title_names_the_lesion_the_region_and_the_unit(facts, title):
    assert str(MeasureTitle.of(*facts)) == title


@pytest.mark.parametrize("method", METHODS.values())
def test_every_work_that_a_method_cites_has_a_reference(method):
    cited = re.findall(r", \d{4}", method.procedure)
    assert cited and len(references_in(method.procedure)) == len(cited)


def test_grades_are_ready_for_a_paper(cohort, psp_tables, tmp_path):
    options = "--grade", "Stage", "--class", "Tangle", "--region", "Motor"
    found = cohort("grades", *psp_tables, *options, "--x-title", "Kovacs <stage>")
    paper, page = found["paper"], (tmp_path / "out/report.html").read_text("utf-8")
    assert paper["results"].startswith(
        "Tangle density in Motor rose with Kovacs <stage> "
        f"(Spearman's rho {found['spearman_rho']:.2f}, 95% CI"
    )
    assert f"SciPy {version('scipy')}" in paper["methods"] and "mixed" not in paper["methods"]
    text = (tmp_path / "out/paper.txt").read_text("utf-8")
    assert paper["results"] in text and "Holm S." in text and "Capretto" not in text
    figure = (tmp_path / "out/figures/box_plot.svg").read_text("utf-8")
    assert "Tangle density in Motor (per mm²)" in figure and "Kovacs &lt;stage&gt;" in figure
    assert 'href="figures/box_plot.pdf"' in page and "within 1.5 interquartile" in page
    assert "<stage>" not in page


def test_few_cases_get_an_exact_p():
    assert spearman([1, 2, 3, 4], [0, 1, 2, 3], list("abcd"))["p"] == pytest.approx(2 / 24)
    x, y = [3, 1, 4, 1, 5, 9], [0, 0, 1, 1, 2, 2]
    exact = stats.permutation_test(
        [x],
        lambda a: abs(stats.spearmanr(a, y)[0]),
        permutation_type="pairings",
        alternative="greater",
    )
    assert spearman(x, y, range(6))["p"] == pytest.approx(exact.pvalue)


def test_stars_stand_for_the_corrected_p(cohort, sheet, tmp_path):
    """Alone, the first region's p would earn a star."""
    values = {"North": (1, 3, 2, 4, 6, 5), "South": (3, 1, 6, 2, 5, 4), "West": (0, 1, 0, 1, 0, 1)}
    lines = [f"d{i},{r},{i},{v}" for r, own in values.items() for i, v in enumerate(own)]
    table = sheet("t.csv", " / ".join(["case,region,stage,density_per_mm2", *lines]))
    found = pd.DataFrame(cohort("regions", table, "--stage", "stage")["stage_by_region"]).iloc[0]
    assert found.p < 0.05 < found.p_holm and stars(found.p) == "*"
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert f"{found.rho:.2f} (6)" in page and STARS.split(", after")[0].replace("<", "&lt;") in page
