"""The rows that a command analyses, and their columns as numbers, grades or text."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from qp_tangle.cohort.options import Join, split_pair
from qp_tangle.cohort.ordinal import is_word, parse_grade
from qp_tangle.cohort.sheets import PERSON_KEYS, SLIDE_KEYS, Column, Record, Sheets, same_id
from qp_tangle.errors import InputError
from qp_tangle.tables import column_key

_ID_KEYS = {*SLIDE_KEYS, *PERSON_KEYS}
_SUMMARIES = ("total", "grandtotal", "sum", "mean", "average", "median")
_TITLES = {
    "densitypermm2": "Density per mm²",
    "areapercent": "Area %",
    "stainedpercent": "Stained %",
}


def one_spelling(texts: Iterable[str]) -> np.ndarray:
    """The texts, with ids that are the same all spelled as the first is."""
    first: dict[str, str] = {}
    return np.array([first.setdefault(same_id(text), text) for text in texts], object)


def listing(values: Iterable[object], most: int = 12) -> str:
    names = [str(value) or "(empty)" for value in dict.fromkeys(values)]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


@dataclass
class Cohort(Sheets):
    """Every array has a value for each record that is left."""

    case_column: Column | None = None

    @classmethod
    def open(cls, path: Path, join: Join, names: Collection[str]) -> Self:
        """Read and join, and keep the rows that `join` asks for. `names` are wanted columns."""
        cohort = cls()
        cohort.read(path, names, join.on)
        cohort.leave_out(_unmeasured)
        for sheet in join.cases:
            cohort.read(sheet, names, join.on)
        joins = [column_key(sheet["joined_on"]) for sheet in cohort.inputs[1:]]
        if join.on and not any(column_key("".join(split_pair(join.on))) in used for used in joins):
            raise InputError(f"--on {join.on} fits no case sheet. Check the columns' names.")
        people = [cohort.column(join.case)] if join.case else cohort.find(*PERSON_KEYS)
        if people:
            cohort.case_column = people[0]
            cohort.leave_out(lambda record: None if people[0].text(record) else "no case id")
        wanted = defaultdict(list)
        for name, value in map(split_pair, join.where):
            wanted[cohort.column(name)].append(value)
        for column, values in wanted.items():
            cohort.choose(column.header, values, [column.text(item) for item in cohort.records])
        return cohort

    def column(self, name: str) -> Column:
        """The column that a user means. `sheet.age` is the column age of the file sheet."""
        key = column_key(name)
        found = self.find(key) or [
            column
            for source, (path, _) in enumerate(self.sources)
            for column in self.find(key.removeprefix(column_key(path.stem)))
            if column.source == source
        ]
        if not found:
            headers = (header for _, table in self.sources for header in table.headers.values())
            files = " or ".join(path.name for path, _ in self.sources)
            raise InputError(f"There is no column {name} in {files}, only {listing(headers, 60)}.")
        if found[1:] and any(
            len({same_id(column.text(record)) for column in found}) > 1 for record in self.records
        ):
            names = (f"{self.sources[column.source][0].stem}.{name}" for column in found)
            raise InputError(f"Two files differ in their column {name}. Use {' or '.join(names)}.")
        return found[0]

    def title(self, name: str) -> str:
        """A column's name for an axis."""
        column = self.column(name)
        return _TITLES.get(column.key, column.header)

    def choose(self, what: str, wanted: Sequence[str], *names: Iterable[str]) -> None:
        """Keep the records that have a wanted value in any of `names`."""
        ids = np.array([list(map(same_id, texts)) for texts in names], object)
        keep = np.full(len(self.records), not wanted)
        for value in wanted:
            if not (matches := (ids == same_id(value)).any(axis=0)).any():
                raise InputError(f"No row has the {what} {value}. There are: {listing(names[0])}.")
            keep |= matches
        self.drop(~keep, f"another {what}", by_choice=True)

    def drop(self, mask: Iterable[Any], reason: str, by_choice: bool = False) -> None:
        flags = iter(mask)
        self.leave_out(lambda _: reason if next(flags) else None, by_choice)

    def drop_repeats(self, identities: Iterable[tuple[str, ...]]) -> None:
        """Keep at most one record of each identity."""
        groups = defaultdict(list)
        for identity, record in zip(identities, self.records, strict=True):
            groups[identity].append(record[0])
        lines = {row.line for row in self.single(groups.values())}
        if not lines:
            raise InputError(
                f"In {self.sources[0][0].name}, rows that differ share every id, such as "
                f"{self.left_out[-1].id}. Choose among them with --where COLUMN=VALUE."
            )
        self.records = [record for record in self.records if record[0].line in lines]

    def require(self, *names: str) -> None:
        """Leave out the records that lack a value in any of these columns."""
        for name in names:
            self.drop(self.texts(name) == "", f"no {self.column(name).header}")

    def slide_columns(self) -> list[Column]:
        return [column for column in self.find(*SLIDE_KEYS) if column.source == 0]

    def slides(self) -> np.ndarray:
        """Each record's slide or scan. Without such a column, every distinct row is one."""
        if columns := self.slide_columns():
            return one_spelling(
                columns[0].text(record) or f"line {record[0].line}" for record in self.records
            )
        first: dict[object, int] = {}
        lines = (
            first.setdefault((*row.cells.values(),), row.line) if self.case_column else row.line
            for row, *_ in self.records
        )
        return one_spelling(f"line {line}" for line in lines)

    def cases(self) -> np.ndarray:
        if self.case_column is None:
            return self.slides()
        return one_spelling(map(self.case_column.text, self.records))

    def texts(self, name: str) -> np.ndarray:
        return one_spelling(map(self.column(name).text, self.records))

    def is_numeric(self, name: str) -> bool:
        """Whether most cells look like numbers, so that the others are mistakes."""
        numeric = [bool(re.fullmatch(r"[-+\d.,e ]+", text)) for text in self.texts(name) if text]
        return 2 * sum(numeric) > len(numeric)

    def numbers(self, name: str) -> np.ndarray:
        """NaN where a value is missing."""
        column = self.column(name)
        return np.array(
            [
                record[column.source].number(column.key) if column.text(record) else np.nan
                for record in self.records
            ]
        )

    def grades(self, name: str) -> pd.Categorical:
        """Ordered by their place on the scale, and named as first written."""
        column, names = self.column(name), dict[float, str]()
        values, kinds = [], set()
        for record in self.records:
            value, row = parse_grade(text := column.text(record)), record[column.source]
            if text and value is None:
                raise row.error(
                    f"{column.header} is {text!r}, and not a grade such as none, sparse, "
                    "moderate, frequent, 3 or III"
                )
            if value:
                kinds.add(is_word(text))
            if len(kinds) > 1:
                raise row.error(
                    f"{column.header} mixes words with numbers, whose scales may differ"
                )
            values.append(None if value is None else names.setdefault(value, text))
        return pd.Categorical(values, [names[value] for value in sorted(names)], ordered=True)

    def per_case(self, name: str, values: Any) -> pd.Series:
        """The one value that each case has in a column."""
        by_case = pd.Series(values).groupby(self.cases())
        if (differing := by_case.nunique() > 1).any():
            raise InputError(
                f"{self.column(name).header} differs between the rows of the case "
                f"{differing.idxmax()}. Correct it, or choose rows with --where COLUMN=VALUE."
            )
        return by_case.first()


def _unmeasured(record: Record) -> str | None:
    row = record[0]
    if any(column_key(row.text(key)) in _SUMMARIES for key in row.cells.keys() & _ID_KEYS):
        return "a summary of other rows"
    return row.text("status") if row.text("status").startswith(("failed:", "no tissue")) else None
