import contextlib
import datetime
import math
import zipfile

import openpyxl
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.formats import read_annotations, write_annotations
from qp_tangle.errors import InputError
from qp_tangle.labels.cases import read_cases
from qp_tangle.tables import read_table, write_table


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def read(book, path):
    book.save(path)
    return read_table(path, {"case", "age"}.issubset, "case and age")


def first_number(tmp_path, text):
    (tmp_path / "t.csv").write_text(text.replace(" / ", "\n"), "utf-8")
    return read_table(tmp_path / "t.csv", {"n", "m"}.issubset, "n and m").rows[0].number("n")


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("n;m / 19.000;12,5", 19000),
        ("n\tm / 1.234\t3,4", 1.234),
        ('n,m / "19,000",2.5', 19000),
        ("n;m / 19.000;2.5", 19),
        ("n;m / 19,000;2,5", 19),
        ("n;m / 1.234;2,5 / 0.987;3", 1.234),
        ("n,m / 19.000,2", 19),
        ("n\tm / 1.234\t2", 1.234),
        ("n;m / 1.234.567;2", 1234567),
        ("n;m / \u22121\u2019234.5;2", -1234.5),
        ("n;m / 1,5E-03;2", 0.0015),
        ('"Counts / of 2020";; / n;"Age / (years)";m / 7;1;2', 7),
    ],
)
def test_numbers_follow_the_rest_of_their_table(tmp_path, text, number):
    assert first_number(tmp_path, text) == number


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("n;m / 19.000;2", "line 2: n is 19.000, .* Write 19000 or 19.0000"),
        ('n,m / 19.000,"12,5"', "thousands or decimals"),
        ("n;m / 1.234;3,4", "thousands or decimals"),
        ("n\tm / 1.234\t10,12", "thousands or decimals"),
        ("n;m / 1,234;2 / 1,5;2 / 1.5;2", "thousands or decimals"),
        ("n,m / 2019_7,2", "not a plain number"),
        ("n;m / 1.23.4;2", "not a plain number"),
        ("n,m / 12%,2", "not a plain number"),
    ],
)
def test_unclear_numbers(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        first_number(tmp_path, text)


@given(
    st.decimals(-(10**7), 10**7, places=3),
    st.integers(0, 4),
    st.sampled_from([",.", ".,", "\u202f,", "'."]),
)
def test_a_number_is_the_same_in_every_locale(tmp_path_factory, number, places, marks):
    row = f"{number:,.{places}f};0.5".translate(str.maketrans(",.", marks))
    found = first_number(tmp_path_factory.mktemp("numbers"), f"n;m / {row}")
    assert found == float(round(number, places))


@given(st.text("0123456789.,-+e '_\u2212", min_size=1, max_size=7))
def test_any_text_is_a_number_or_is_refused(tmp_path_factory, text):
    with contextlib.suppress(InputError):
        assert math.isfinite(first_number(tmp_path_factory.mktemp("numbers"), f"n;m / {text};1"))


def test_a_workbook_s_numbers_are_never_in_doubt_but_its_text_is(tmp_path):
    rows = [["case", "age"], ["a", 1.234], ["b", "80,5"], ["c", "19.000"]]
    first, _, last = read(workbook(Sheet=rows), tmp_path / "a.xlsx").rows
    assert first.number("age") == 1.234
    with pytest.raises(InputError, match="thousands or decimals"):
        last.number("age")


def test_a_row_of_totals_is_not_a_point(tmp_path):
    (tmp_path / "a.csv").write_text("class,x,y\nNFT,1,2\nNFT,3,4\nTotal,4,6\n")
    with pytest.raises(InputError, match="line 4: it sums up"):
        read_annotations(tmp_path / "a.csv")


def test_a_measurement_does_not_take_the_place_of_a_position(tmp_path):
    point = Annotation(shapely.Point(1, 2), "=A", measurements={"x": 9, "Width": 3, "Height": 4})
    write_annotations(tmp_path / "a.csv", [point])
    (found,) = read_annotations(tmp_path / "a.csv")
    assert (found.geometry, found.label) == (point.geometry, "=A")
    assert list(found.measurements.values()) == [9, 3, 4]


def test_tables_beyond_the_limits_are_refused_in_little_memory(tmp_path, assert_refused):
    (tmp_path / "rows.csv").write_text("case,age" + "\n1" * 10_000_001)
    (tmp_path / "columns.csv").write_text("case,age" + "," * 5_000_000)
    (tmp_path / "cells.csv").write_text("case,age" + "," * 19_000 + "\n1" * 100_000)
    with (tmp_path / "bytes.csv").open("wb") as file:
        file.truncate(2**30 + 1)
    book = workbook(Sheet=[["case", "age"]])
    book.save(tmp_path / "packed.xlsx")
    with (
        zipfile.ZipFile(tmp_path / "packed.xlsx", "a", zipfile.ZIP_DEFLATED, True, 1) as archive,
        archive.open("xl/worksheets/sheet2.xml", "w") as part,
    ):
        part.writelines([b" " * 2**20] * 1025)
    book.active["CV1000000"] = 1
    book.save(tmp_path / "stray.xlsx")
    causes = dict.fromkeys(["rows.csv", "columns.csv", "cells.csv"], "over the limit")
    causes |= {"bytes.csv": "1 GiB", "packed.xlsx": "unpacked, is over", "stray.xlsx": "CV1000000"}
    assert_refused(
        "from qp_tangle.tables import read_table",
        {f"read_table(Path({n!r}), {{'age'}}.issubset, 'age')": c for n, c in causes.items()},
    )


def test_a_workbook_as_people_keep_it(tmp_path):
    book = workbook(
        Notes=[["Collected in 2020"]],
        Empty=[],
        Old=[["case", "age"], ["stale", 1]],
        Donors=[
            ["Our donors"],
            [],
            [None, "Case", "Age", "Died"],
            [None, 17, 71.5, datetime.date(2020, 1, 2)],
            [None, None, 0.1 + 0.2],
            [],
            [None, " B ", "80,5"],
        ],
    )
    book["Old"].sheet_state = "hidden"
    book["Donors"].merge_cells("A1:D1")
    book["Donors"].merge_cells("B4:B5")
    table = read(book, tmp_path / "donors.XLSX")
    assert table.headers == {"case": "Case", "age": "Age", "died": "Died"}
    assert [(row.line, row.text("case"), row.number("age")) for row in table.rows] == [
        (4, "17", 71.5),
        (5, "17", 0.3),
        (7, "B", 80.5),
    ]
    with pytest.raises(InputError, match="line 4: Died is '2020-01-02'"):
        table.rows[0].number("died")


def test_other_sheets_with_the_same_header_are_named(tmp_path, caplog):
    book = workbook(First=[["case", "age"], ["a", 1]], Second=[["case", "age"], ["b", 2]])
    assert [row.text("case") for row in read(book, tmp_path / "a.xlsx").rows] == ["a"]
    assert "read the sheet First, and not Second" in caplog.text


def test_unusable_workbooks(tmp_path):
    with pytest.raises(InputError, match="no header with case and age"):
        read(workbook(Sheet=[["slide", "age"]]), tmp_path / "a.xlsx")
    book = workbook(Sheet=[["case", "age"]])
    book.active["XFD1048576"] = 1
    with pytest.raises(InputError, match="reaches XFD1048576"):
        read(book, tmp_path / "a.xlsx")
    workbook(Sheet=[["case", "age"]]).save(tmp_path / "b.xlsx")
    whole = (tmp_path / "b.xlsx").read_bytes()
    for content in (b"", b"case,age", whole[:2000], whole[:2000] + bytes(900) + whole[2900:]):
        (tmp_path / "b.xlsx").write_bytes(content)
        with pytest.raises(InputError, match=r"b\.xlsx cannot be read"):
            read_table(tmp_path / "b.xlsx", bool, "anything")


def test_the_case_sheet_for_training_may_be_a_workbook(tmp_path):
    workbook(Sheet=[["Slide", "Donor"], ["a.svs", 7]]).save(tmp_path / "cases.xlsx")
    assert read_cases(tmp_path / "cases.xlsx", ["a.svs"])["a.svs"].name == "7"


@given(
    st.lists(
        st.tuples(
            st.text("ab-+'\",; é1", min_size=1).map(str.strip).filter(bool),
            st.decimals(-1000, 1000, places=4).map(float),
        ),
        max_size=4,
    )
)
def test_a_workbook_reads_as_its_csv_does(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("tables")
    write_table(folder / "a.csv", ["case", "age"], [{"case": a, "age": b} for a, b in rows])
    text = read_table(folder / "a.csv", {"case", "age"}.issubset, "case and age")
    assert [(row.text("case"), row.number("age")) for row in text.rows] == rows
    cells = [(row.values[0], row.number("age")) for row in text.rows]
    book = read(workbook(Sheet=[["case", "age"], *cells]), folder / "a.xlsx")
    assert [row.values for row in book.rows] == [row.values for row in text.rows]
