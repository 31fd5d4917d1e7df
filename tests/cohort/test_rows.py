import pytest
from hypothesis import given
from hypothesis import strategies as st

from qp_tangle.cohort.options import Selection
from qp_tangle.cohort.ordinal import parse_grade
from qp_tangle.cohort.selection import facet, select
from qp_tangle.errors import InputError

BURDEN = (
    "slide,region,class,model,density,status / "
    "a.svs,All,NFT,m,1,measured / a.svs,Grey,NFT,m,2,measured / a.svs,All,CAA,m,3,measured / "
    "b.svs,All,NFT,m,4,measured / c.svs,,,,,failed: no pixel size / d.svs,All,NFT,m,,no tissue / "
    "e.svs,GP,NFT,m,,not sought in this region"
)


def left_out(cohort):
    return {(item.file, item.line): item.reason for item in cohort.left_out}


@pytest.mark.parametrize(
    "texts",
    [
        ["None", "sparse", "Moderate", "FREQUENT"],
        ["absent", "mild", "moderate", "severe"],
        ["0", "0.5", "2.0", "10"],
        ["0", "I-II", "iii/iv", "V", "Braak stage VI"],
        ["B0", "B1", "B3"],
        ["Not AD", "Low", "Intermediate", "High"],
        ["0 = Not AD", "1 = Low ADNC", "Intermediate AD neuropathologic change", "3 High ADNC"],
        ["Thal 0", "Phase 1 (A1)", "Thal phase 3", "Thal5"],
        [
            "Stage 0: AD-type neurofibrillary degeneration not present",
            "2 Stage II (B1)",
            "Braak: V",
        ],
        ["No neuritic plaques (C0)", "Sparse neuritic plaques (C1)", "3 Frequent diffuse plaques"],
        ["Not identified", "Mild", "mild to moderate", "Severe CAA"],
        ["Not Identified", "LATE Stage 1", "LATE-NC stage 2", "LATE Stage 3"],
        ["No AD", "Possible AD", "Probable", "Definite AD"],
        ["0", "A", "B", "C"],
    ],
)
def test_grades_are_ordered_by_meaning(sheet, texts):
    path = sheet("t.csv", "id,grade / " + " / ".join(f"{i},{t}" for i, t in enumerate(texts[::-1])))
    assert list(select(path, Selection(), ["grade"]).grades("grade").categories) == texts


@given(st.text("IVXivx0123456789 -/.,abc", max_size=8))
def test_any_text_is_a_grade_or_is_not(text):
    value = parse_grade(text)
    assert value is None or 0 <= value.value < 100
    assert parse_grade(text.swapcase()) == value


@pytest.mark.parametrize(
    ("grades", "cause"),
    [
        ("sparse / 2,lots", "line 3: grade is 'lots'.*--order"),
        ("sparse / 2,3", "mixes words with numbers"),
        ("IV / 2,B2", "mixes numbers with B scores"),
    ],
)
def test_unclear_grades(sheet, grades, cause):
    with pytest.raises(InputError, match=cause):
        select(sheet("t.csv", f"id,grade / 1,{grades}"), Selection(), []).grades("grade")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "differ in class: NFT, CAA. Choose one with --class"),
        ({"classes": ["nft"]}, "differ in region: All, Grey. Choose one with --region"),
        ({"classes": ["Tangle"]}, "No row has the class Tangle. There are: NFT, CAA"),
        ({"where": ["site=x"]}, "no column site in burden.csv, only slide, region"),
    ],
)
def test_unlike_rows_are_not_pooled(sheet, options, cause):
    with pytest.raises(InputError, match=cause):
        select(sheet("burden.csv", BURDEN), Selection(**options), ["density"])


def test_every_row_is_used_or_listed(sheet):
    cohort = select(
        sheet("b.csv", BURDEN), Selection(classes=["NFT"], pool=["region"]), ["density"]
    )
    assert cohort.numbers("density").tolist() == [2, 4]
    assert left_out(cohort) == {
        ("b.csv", 2): "a whole slide that also has regions",
        ("b.csv", 4): "another class",
        ("b.csv", 6): "failed: no pixel size",
        ("b.csv", 7): "no tissue",
        ("b.csv", 8): "not sought in this region",
    }


def test_a_sheet_s_regions_and_antibodies_are_kept_apart_too(sheet):
    burden = sheet("burden.csv", BURDEN)
    slides = [
        sheet(
            "slides.csv",
            "Slide;Region;Antibody / A;Frontal;AT8 / A;Frontal;AT8 / b.SVS;Temporal;PHF1",
        )
    ]
    with pytest.raises(InputError, match="differ in region: Frontal, Temporal"):
        select(burden, Selection(cases=slides, classes=["NFT"], region=["All"]), [])
    with pytest.raises(InputError, match="differ in antibody: AT8, PHF1"):
        select(burden, Selection(cases=slides), [], ["class", "region"])
    cohort = select(burden, Selection(cases=slides, pool=["antibody"]), [], ["class", "region"])
    assert facet(cohort, "region").tolist() == ["Frontal: Grey", "Temporal"]
    with pytest.raises(InputError, match=r"Use burden\.region or slides\.region"):
        cohort.texts("region")
    assert cohort.texts("slides.region").tolist() == ["Frontal", "Temporal"]


def test_an_archive_s_table_names_cases_and_regions(sheet):
    table = sheet("b.csv", "slide,region,item_id,case,item_region / a,All,1,X,PF / b,All,2,x,OC")
    cohort = select(table, Selection(), [], ["region"])
    assert (list(cohort.cases()), list(facet(cohort, "region"))) == (["X", "X"], ["PF", "OC"])


def test_unmatched_and_repeated_ids(sheet):
    table = sheet("t.csv", "case,x / 007,1 / b,2 / c,3 / 2019/7,4 / e,5 / e,5 / f,N/A / Mean,3")
    donors = sheet(
        "d.csv", "Donors of 2020 / Subject,age / 7,70 / B,71 / B,71 / c,1 / c,2 / e,9 / f,3 / z,4"
    )
    cohort = select(table, Selection(cases=[donors]), ["x"])
    assert cohort.numbers("age").tolist() == [70, 71, 9]
    assert left_out(cohort) == {
        ("d.csv", 5): "repeated id, in a copy of an earlier row",
        ("d.csv", 6): "repeated id, in rows that differ",
        ("d.csv", 7): "repeated id, in rows that differ",
        ("d.csv", 10): "unmatched id, not in t.csv",
        ("t.csv", 4): "its id is repeated in d.csv",
        ("t.csv", 5): "unmatched id, not under Subject in d.csv",
        ("t.csv", 7): "repeated id, in a copy of an earlier row",
        ("t.csv", 8): "no x",
        ("t.csv", 9): "a summary of other rows",
    }


def test_joining_by_other_columns_and_by_region(sheet):
    table = sheet("t.csv", "Block,region,x / a,GP,1 / a,STN,2")
    ratings = [sheet("r.csv", "Code,Region,rating / a,stn,3 / a,gp,1")]
    with pytest.raises(InputError, match="--on TABLE_COLUMN=SHEET_COLUMN"):
        select(table, Selection(cases=ratings), ["x", "rating"], ["region"])
    cohort = select(table, Selection(cases=ratings, on="block=code"), ["x"], ["region"])
    assert cohort.numbers("rating").tolist() == [1, 3]


def test_on_may_be_for_any_of_several_sheets(sheet):
    table = sheet("t.csv", "slide,x / a,1")
    sheets = [sheet("s.csv", "slide,bank / a,7"), sheet("d.csv", "code,age / 7,70")]
    assert select(table, Selection(cases=sheets, on="bank=code"), []).numbers("age") == [70]
    with pytest.raises(InputError, match="--on typo fits no case sheet"):
        select(table, Selection(cases=sheets[:1], on="typo"), [])


def test_a_visit_s_row_goes_to_that_visit_alone(sheet):
    table = sheet("t.csv", "RID,VISCODE,x / 1,bl,1 / 1,m12,2 / 2,bl,3 / 2,m12,4")
    visits = sheet("v.csv", "RID,VISCODE,MMSE / 1,m12,25 / 1,BL,29 / 2,bl,30")
    assert select(table, Selection(cases=[visits]), []).numbers("mmse").tolist() == [29, 25, 30]


def test_a_case_has_one_stage(sheet):
    cohort = select(sheet("t.csv", "case,stage / a,II / a,2 / b,3 / b,4"), Selection(), ["stage"])
    with pytest.raises(InputError, match="stage differs between the rows of the case b"):
        cohort.per_case("stage", cohort.grades("stage"))


def test_rows_with_other_settings_are_never_pooled(sheet):
    table = sheet(
        "b.csv",
        "slide,model,x,status,settings / a,stain,1,measured,threshold=0.3 / "
        "b,stain,3,measured with other settings,threshold=0.1 / c,,,not analysed yet,",
    )
    with pytest.raises(InputError, match=r"settings of stain: threshold=0\.3, threshold=0\.1"):
        select(table, Selection(pool=["settings", "model"]), ["x"])
    cohort = select(table, Selection(where=["settings=threshold=0.3"]), ["x"])
    assert (cohort.numbers("x").tolist(), left_out(cohort)["b.csv", 4]) == ([1], "not analysed yet")
