import datetime

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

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
    with pytest.raises(InputError, match="line 4: died is '2020-01-02'"):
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
    with pytest.raises(InputError, match="Save it as CSV"):
        read(book, tmp_path / "a.xlsx")
    (tmp_path / "b.xlsx").write_text("case,age")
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
    cells = [(row.cells["case"], row.number("age")) for row in text.rows]
    book = read(workbook(Sheet=[["case", "age"], *cells]), folder / "a.xlsx")
    assert [row.cells for row in book.rows] == [row.cells for row in text.rows]
