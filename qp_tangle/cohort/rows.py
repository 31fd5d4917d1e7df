"""The rows that a command analyses, and their columns as numbers, grades or text."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from qp_tangle.analysis.recount import check_counted
from qp_tangle.cohort.ages import capped_ages
from qp_tangle.cohort.case_column import find_case_column
from qp_tangle.cohort.ids import ID_KEYS, SLIDE_KEYS, one_spelling
from qp_tangle.cohort.options import Join, split_pair
from qp_tangle.cohort.ordinal import Grade, not_graded, parse_grade
from qp_tangle.cohort.sheets import Column, Sheets
from qp_tangle.errors import InputError
from qp_tangle.names import id_key, listing
from qp_tangle.reports.titles import plain_header
from qp_tangle.tables import column_key, is_summary, parse_number

_MAX_GRADES = 100
_UNMEASURED = ("failed:", "no tissue", "out of focus", "not analysed yet")


@dataclass
class Cohort(Sheets):
    """Every array has a value for each record that is left."""

    case_column: Column | None = None
    warnings: list[str] = field(default_factory=list)
    """Of values that were not read as they stand."""
    _orders: dict[Column, list[str]] = field(default_factory=dict)

    @classmethod
    def open(cls, path: Path, join: Join, names: Collection[str]) -> Self:
        """Read and join, and keep the rows that `join` asks for. `names` are wanted columns."""
        cohort = cls()
        cohort.read(path, names, join.on)
        check_counted(path, [row.text("result") or row.text("slide") for row in cohort.rows()])
        cohort._drop_unmeasured()
        for sheet in join.cases:
            cohort.read(sheet, names, join.on)
        joins = [column_key(sheet["joined_on"]) for sheet in cohort.inputs[1:]]
        if join.on and not any(column_key("".join(split_pair(join.on))) in used for used in joins):
            raise InputError(f"--on {join.on} fits no case sheet. Check the columns' names.")
        if join.case:
            cohort.case_column = cohort.column(join.case)
        else:
            cohort.case_column = find_case_column(cohort, names, len(set(cohort.slides())))
        if cohort.case_column:
            cohort.drop(cohort.cells(cohort.case_column) == "", "no case id")
        for name, words in map(split_pair, join.order):
            separator = ";" if ";" in words else ","
            cohort._orders[cohort.column(name)] = list(map(id_key, words.split(separator)))
        wanted = defaultdict(list)
        for name, value in map(split_pair, join.where):
            wanted[cohort.column(name)].append(value)
        for column, values in wanted.items():
            cohort.choose(column.header, values, cohort.cells(column))
        return cohort

    def _drop_unmeasured(self) -> None:
        statuses = (row.text("status") for row in self.rows())
        self.leave_out([text if text.startswith(_UNMEASURED) else "" for text in statuses])
        for column in self.find(*ID_KEYS):
            names = self.cells(column)
            summaries = set(filter(is_summary, set(names)))
            self.drop((name in summaries for name in names), "a summary of other rows")

    def column(self, name: str) -> Column:
        """The column that a user means. `sheet.age` is the column age of the file sheet."""
        key = column_key(name)
        found = self.find(key) or [
            column
            for source, table in enumerate(self.tables)
            for column in self.find(key.removeprefix(column_key(table.path.stem)))
            if column.source == source
        ]
        if not found:
            headers = (header for table in self.tables for header in table.headers.values())
            files = " or ".join(table.path.name for table in self.tables)
            raise InputError(f"There is no column {name} in {files}, only {listing(headers, 60)}.")
        if found[1:] and len({tuple(map(id_key, self.cells(column))) for column in found}) > 1:
            names = (f"{self.tables[column.source].path.stem}.{name}" for column in found)
            raise InputError(f"Two files differ in their column {name}. Use {' or '.join(names)}.")
        return found[0]

    def title(self, name: str) -> str:
        """A column's header, as words."""
        return plain_header(self.column(name).header)

    def choose(self, what: str, wanted: Sequence[str], *names: Iterable[str]) -> None:
        """Keep the records that have a wanted value in any of `names`."""
        if not wanted:
            return
        ids = np.array([list(map(id_key, texts)) for texts in names], object)
        keep = np.full(len(self), False)
        for value in wanted:
            if not (matches := (ids == id_key(value)).any(axis=0)).any():
                raise InputError(f"No row has the {what} {value}. There are: {listing(names[0])}.")
            keep |= matches
        self.drop(~keep, f"another {what}", by_choice=True)

    def drop_repeats(self, identities: Iterable[tuple[str, ...]]) -> None:
        """Keep at most one record of each identity."""
        kept = self.unique_rows(0, zip(self.places[0].tolist(), identities, strict=True))
        if not kept:
            raise InputError(
                f"In {self.tables[0].path.name}, rows that differ share every id, such as "
                f"{self.left_out[-1].id}. Choose among them with --where COLUMN=VALUE."
            )
        mask = np.isin(self.places[0], list(kept.values()))
        self.places = [places[mask] for places in self.places]

    def require(self, *names: str) -> None:
        """Leave out the records that lack a value, or a grade, in any of these columns."""
        for name in names:
            self.drop(self.texts(name) == "", f"no {self.column(name).header}")
            if self.is_graded(name):
                column = self.column(name)
                for text in sorted(self._not_graded(column)):
                    self.drop(self.cells(column) == text, f"{column.header} is {text}")

    def slide_columns(self) -> list[Column]:
        return [column for column in self.find(*SLIDE_KEYS) if column.source == 0]

    def slides(self) -> np.ndarray:
        """Each record's slide or scan. Without such a column, every distinct row is one."""
        if columns := self.slide_columns():
            named = zip(self.cells(columns[0]), self.rows(), strict=True)
            return one_spelling(name or f"line {row.line}" for name, row in named)
        first: dict[object, int] = {}
        lines = (
            first.setdefault(tuple(row.values), row.line) if self.case_column else row.line
            for row in self.rows()
        )
        return one_spelling(f"line {line}" for line in lines)

    def cases(self) -> np.ndarray:
        if self.case_column is None:
            return self.slides()
        return one_spelling(self.cells(self.case_column))

    def texts(self, name: str) -> np.ndarray:
        return one_spelling(self.cells(self.column(name)))

    def is_numeric(self, name: str) -> bool:
        """Whether most cells look like numbers, so that the others are mistakes."""
        texts = pd.Series(self.texts(name)).value_counts().drop("", errors="ignore")
        texts = texts.drop(list(capped_ages(self.column(name).header, texts.index)))
        return 2 * texts[texts.index.map(parse_number).notna()].sum() > texts.sum()

    def numbers(self, name: str, below_1000: bool = False) -> np.ndarray:
        """NaN where a value is missing. `below_1000` rules out that a mark is for thousands."""
        column = self.column(name)
        table, cells = self.tables[column.source], self.cells(column)
        parse = parse_number if below_1000 else partial(table.to_number, column.key)
        ages = capped_ages(column.header, dict.fromkeys(cells))
        for text, age in ages.items():
            self.warnings.append(
                f"{column.header} is {text} for some cases, and was taken as {age:g}."
            )
        if self.is_graded(name):
            cells = np.where(np.isin(cells, list(self._skip_not_graded(column))), "", cells)
        known = {text: parse(text) for text in set(cells)} | ages
        values = np.array([known[text] for text in cells])
        for place in self.places[column.source][np.isnan(values) & (cells != "")]:
            table.rows[place].number(column.key)  # which says what is wrong with it
        return values

    def is_graded(self, name: str) -> bool:
        """Whether a column is on a known scale, or has been given an order."""
        column = self.column(name)
        if column in self._orders:
            return True
        texts = set(self.cells(column)) - {""}
        return len(texts) <= _MAX_GRADES and all(map(parse_grade, texts - self._not_graded(column)))

    def grades(self, name: str) -> pd.Categorical:
        """Ordered by their place on the scale, and named as first written. NaN where none is."""
        column = self.column(name)
        cells, skipped = self.cells(column).tolist(), self._skip_not_graded(column)
        values = self._grade_values(
            column, [t for t in dict.fromkeys(cells) if t and t not in skipped]
        )
        names: dict[float, str] = {}
        for text, value in values.items():
            names.setdefault(value, text)
        if len(names) > _MAX_GRADES:
            raise InputError(
                f"{column.header} has {len(names):,} different values, and grades are limited to "
                f"{_MAX_GRADES}. Choose another column."
            )
        spelled = {text: names[value] for text, value in values.items()}
        levels = [names[value] for value in sorted(names)]
        return pd.Categorical(list(map(spelled.get, cells)), levels, ordered=True)

    def _not_graded(self, column: Column) -> set[str]:
        texts = not_graded(column.header, set(self.cells(column)))
        return {text for text in texts if id_key(text) not in self._orders.get(column, ())}

    def _skip_not_graded(self, column: Column) -> set[str]:
        if skipped := self._not_graded(column):
            self.warnings.append(f"{column.header}: took {listing(sorted(skipped))} as missing.")
        return skipped

    def _grade_values(self, column: Column, texts: Sequence[str]) -> dict[str, float]:
        order, values, scales = self._orders.get(column), {}, set()
        for text in texts:
            if order is None:
                grade = parse_grade(text)
            else:
                grade = Grade(order.index(id_key(text)), "") if id_key(text) in order else None
            if grade and grade.scale:
                scales.add(grade.scale)
            if grade and len(scales) <= 1:
                values[text] = grade.value
                continue
            if grade:
                cause = (
                    f"mixes {' with '.join(sorted(scales, reverse=True))}, whose scales may differ"
                )
            elif order:
                cause = f"is {text!r}, which --order does not list"
            else:
                cause = f"is {text!r}, and not a grade such as none, mild, frequent, 3 or III"
            row = self.rows(column.source)[self.cells(column).tolist().index(text)]
            raise row.error(
                f"{column.header} {cause}",
                "Correct that line, or list all its grades from the lowest up: "
                f'--order "{column.header}=WORD,WORD"',
            )
        return values

    def per_case(self, name: str, values: Any) -> pd.Series:
        """The one value that each case has in a column."""
        by_case = pd.Series(values).groupby(self.cases())
        if (differing := by_case.nunique() > 1).any():
            raise InputError(
                f"{self.column(name).header} differs between the rows of the case "
                f"{differing.idxmax()}. Correct it, or choose rows with --where COLUMN=VALUE."
            )
        return by_case.first()
