"""Sheets as brain banks keep them."""

import numpy as np
import pytest

from qp_tangle.cohort.options import Selection
from qp_tangle.cohort.selection import select
from qp_tangle.errors import InputError


@pytest.mark.parametrize("grade", ["ADNC", "CAA", "LATE", "Braak"])
def test_the_scales_of_sea_ad(cohort, data, grade):
    found = cohort("grades", data / "cases/donors.csv", "--measure", "density", "--grade", grade)
    assert found["spearman_rho"] == pytest.approx(0.922, abs=5e-4)


def column(sheet, header, texts):
    rows = " / ".join(f'{number},"{text}"' for number, text in enumerate(texts))
    return sheet("t.csv", f"donor,{header} / {rows}")


@pytest.mark.parametrize(
    ("header", "text"),
    [
        ("LATE", "Unclassifiable"),
        ("LATE", "Staging Precluded by FTLD with TDP43 or ALS/MND"),
        ("ADNC", "Reference"),
        ("Stage", "8 (not assessed)"),
        ("NACCBRAA", "7"),
        ("NPTHAL", "-4"),
        ("Braak stage", "99"),
    ],
)
def test_what_is_no_grade_is_left_out(sheet, header, text):
    cohort = select(column(sheet, header, ["0", text, "3"]), Selection(), [header])
    assert list(cohort.grades(header)) == ["0", "3"]
    assert [(row.reason, row.by_choice) for row in cohort.left_out] == [
        (f"{header} is {text}", False)
    ]


@pytest.mark.parametrize(
    ("header", "texts"),
    [("Thalamus", ["1", "8"]), ("CERAD total", ["9", "45"]), ("Arm", ["Reference", "Treated"])],
)
def test_the_same_texts_stay_in_other_columns(sheet, header, texts):
    assert not select(column(sheet, header, texts), Selection(), [header]).left_out


def test_an_option_orders_other_words(cohort, cli, sheet, tmp_path):
    table = sheet(
        "t.csv",
        "id,x,Lewy / 1,1,Brainstem / 2,2,limbic / 3,3,Limbic / 4,4,Neocortical / "
        "5,9,Unclassifiable",
    )
    options = table, "--measure", "x", "--grade", "Lewy", "--order"
    found = cohort("grades", *options, "lewy=brainstem, Limbic,Neocortical")
    assert (found["spearman_rho"], found["cases"]) == pytest.approx((0.949, 4), abs=1e-3)
    assert "(Lewy is Unclassifiable): 5" in found["warnings"][0]
    code, text = cli("cohort", "grades", *options, "Lewy=Brainstem,Limbic", "--out", tmp_path / "b")
    assert (code, "'Neocortical', which --order does not list" in text) == (2, True)


@pytest.mark.parametrize("text", ["90+", ">89", "> 89", "≥90", ">=90", "90+ years", "90 or older"])
def test_the_oldest_donors_are_90(sheet, text):
    cohort = select(column(sheet, "Age at Death", [text, text, "77"]), Selection(), [])
    assert cohort.is_numeric("age at death")
    assert cohort.numbers("age at death").tolist() == [90, 90, 77]


def test_the_report_names_capped_ages_and_other_columns_refuse_them(cohort, data, sheet):
    found = cohort("grades", data / "cases/donors.csv", "--measure", "age", "--grade", "ADNC")
    assert found["warnings"] == ["age is 90+ for some cases, and was taken as 90."]
    with pytest.raises(InputError, match="not a plain number"):
        select(column(sheet, "Percentage", ["90+"]), Selection(), []).numbers("percentage")


@pytest.mark.parametrize("layout", ["two sheets", "numbered slides", "one sheet"])
def test_slides_of_one_donor_are_one_case_whatever_the_column_is_called(cohort, sheet, layout):
    values = np.random.default_rng(0).normal(np.arange(10).repeat(3), 0.3)
    table = sheet("t.csv", "slide,x" + "".join(f" / s{n},{x}" for n, x in enumerate(values)))

    def run(header):
        extra = {"numbered slides": "ID", "one sheet": "Braak"}.get(layout, "Block")
        rows = [f"s{n},N{n // 3},{n // 15 if extra == 'Braak' else n}" for n in range(30)]
        options = ["--cases", sheet("s.csv", " / ".join([f"slide,{header},{extra}", *rows]))]
        if layout != "one sheet":
            donors = f"{header},Braak" + "".join(f" / N{n},{n // 5}" for n in range(10))
            options += ["--cases", sheet("d.csv", donors), "--on", header]
        return cohort("grades", table, "--measure", "x", "--grade", "Braak", *options)

    found, expected = run("NP #"), run("Donor")
    assert (found["rows"], found["cases"]) == (30, 10)
    assert found["pairwise"] == expected["pairwise"]


def test_slides_of_one_name_in_two_folders_do_not_share_a_row(sheet):
    table = sheet("t.csv", "slide,x / d1/AT8.tif,1 / d2/AT8.tif,2 / d2/4G8.tif,3")
    slides = sheet("s.csv", "slide,donor / AT8,a / d2/AT8,b / 4G8,b")
    cohort = select(table, Selection(cases=[slides]), ["x"])
    assert (cohort.numbers("x").tolist(), cohort.cases().tolist()) == ([2, 3], ["b", "b"])
