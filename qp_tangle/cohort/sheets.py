"""A table joined with its case sheets, and the account of every row that is left out."""

import functools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from qp_tangle.cohort.options import split_pair
from qp_tangle.errors import InputError
from qp_tangle.files import bare_name, sha256
from qp_tangle.tables import CASE_KEYS, IMAGE_KEYS, Row, Table, column_key, read_table

SLIDE_KEYS = (*IMAGE_KEYS, "slideid", "slidename", "wsi", "wsiid", "scan", "scanid")
PERSON_KEYS = (*CASE_KEYS, "ptid", "rid", "id")
VISIT_KEYS = ("visit", "viscode", "session", "timepoint")
MAX_ROWS = 1_000_000
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "nd", "-", "–", ".", "?", "unknown", "missing"}

Record = list[Row]
"""A row of the table, and then its row in each case sheet."""


class Column(NamedTuple):
    source: int
    """0 for the table, and from 1 for the case sheets."""
    key: str
    header: str

    def text(self, record: Record) -> str:
        """The cell, which is empty if it holds one of the usual marks of a missing value."""
        text = record[self.source].text(self.key)
        return "" if text.casefold() in _MISSING else text


class LeftOut(NamedTuple):
    file: str
    line: int
    id: str
    reason: str
    by_choice: bool


@functools.lru_cache(2**16)
def same_id(text: str) -> str:
    """An id without letter case, odd spaces, or the leading zeros that Excel drops."""
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", plain)


@dataclass
class Sheets:
    sources: list[tuple[Path, Table]] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    inputs: list[dict[str, str]] = field(default_factory=list)
    """Each file's name and hash, and for a case sheet the columns that joined it."""

    def read(self, path: Path, names: Collection[str], on: str | None = None) -> None:
        """Read the table, or join the next case sheet. Its header has an id or one of `names`."""
        if not path.is_file():
            raise InputError(f"{path} is not a file.")
        known = {*map(column_key, [*names, *split_pair(on or "")]), *SLIDE_KEYS, *PERSON_KEYS}
        table = read_table(
            path,
            lambda keys: len(keys - {""}) > 1 and bool(keys & known - {""}),
            f"any of the columns {', '.join(['slide', 'case', *names][:6])}",
        )
        if not 0 < len(table.rows) <= MAX_ROWS:
            raise InputError(f"{path.name} has {len(table.rows):,} rows: not 1 to {MAX_ROWS:,}.")
        self.sources.append((path, table))
        self.inputs.append({"file": path.name, "sha256": sha256(path)})
        if len(self.sources) == 1:
            self.records = [[row] for row in table.rows]
        else:
            self._join(on)

    def find(self, *keys: str) -> list[Column]:
        """The columns with these keys, by the order of the keys and then of the files."""
        return [
            Column(source, key, table.headers[key])
            for key in keys
            for source, (_, table) in enumerate(self.sources)
            if key in table.headers
        ]

    def leave_out(self, reason: Callable[[Record], str | None], by_choice: bool = False) -> None:
        """Drop and list each record for which there is a reason."""
        kept = []
        for record in self.records:
            if cause := reason(record):
                self._list(record[0], cause, by_choice)
            else:
                kept.append(record)
        if not kept:
            name, line, _, cause, _ = self.left_out[-1]
            raise InputError(f"No row of {name} is left to analyse. Line {line}: {cause}.")
        self.records = kept

    def single(self, groups: Iterable[list[Row]]) -> list[Row]:
        """One row of each group that shares an id, or none where they contradict each other."""
        kept = []
        for first, *others in groups:
            if all(row.cells == first.cells for row in others):
                kept.append(first)
                for row in others:
                    self._list(row, "repeated id, in a copy of an earlier row")
            else:
                for row in (first, *others):
                    self._list(row, "repeated id, in rows that differ")
        return kept

    def _list(self, row: Row, reason: str, by_choice: bool = False) -> None:
        keys = (key for key in (*SLIDE_KEYS, *PERSON_KEYS, *row.cells) if row.text(key))
        name = row.text(next(keys, ""))
        self.left_out.append(LeftOut(row.path.name, row.line, name, reason, by_choice))

    def _join(self, on: str | None) -> None:
        path, table = self.sources[-1]
        ours, theirs = self._join_columns(on)
        visits = [
            key for key in VISIT_KEYS if key in table.headers.keys() & self.sources[0][1].headers
        ]
        self.inputs[-1]["joined_on"] = " and ".join([f"{ours.header} = {theirs.header}", *visits])
        listed = [row for row in table.rows if row.text(theirs.key)]
        regions = defaultdict(set)
        for row in listed:
            regions[same_id(row.text(theirs.key))].add(same_id(row.text("region")))
        # A sheet may give each of the table's regions of a slide or case its own row.
        measured = {same_id(record[0].text("region")) for record in self.records} - {""}
        divided = {name for name, found in regions.items() if len(found) > 1 and found & measured}

        def key(name: str, row: Row) -> Hashable:
            if same_id(name) not in regions and ours.key in SLIDE_KEYS:
                name = bare_name(name)
            parts = [*visits, "region"] if same_id(name) in divided else visits
            return same_id(name), *(same_id(row.text(part)) for part in parts)

        groups = defaultdict(list)
        for row in listed:
            groups[key(row.text(theirs.key), row)].append(row)
        rows = {key(row.text(theirs.key), row): row for row in self.single(groups.values())}
        wanted = {key(ours.text(record), record[0]) for record in self.records}
        for row in table.rows:
            if key(row.text(theirs.key), row) not in wanted or not row.text(theirs.key):
                self._list(row, f"unmatched id, not in {self.sources[ours.source][0].name}")

        def attach(record: Record) -> str | None:
            if (name := key(ours.text(record), record[0])) in rows:
                record.append(rows[name])
                return None
            if name in groups:
                return f"its id is repeated in {path.name}"
            return f"unmatched id, not under {theirs.header} in {path.name}"

        self.leave_out(attach)

    def _join_columns(self, on: str | None) -> tuple[Column, Column]:
        last = len(self.sources) - 1
        chosen = [[(column_key(name),) for name in split_pair(on)]] if on else []
        usual = [(SLIDE_KEYS, SLIDE_KEYS), (PERSON_KEYS, PERSON_KEYS), (SLIDE_KEYS, PERSON_KEYS)]
        for our_keys, their_keys in [*chosen, *usual]:
            pairs = [
                (ours, theirs)
                for ours in self.find(*our_keys)
                for theirs in self.find(*their_keys)
                if ours.source < last == theirs.source
            ]
            if pairs:
                return max(pairs, key=lambda pair: pair[0].key == pair[1].key)
        raise InputError(
            f"{self.sources[0][0].name} and {self.sources[-1][0].name} do not share "
            f"{on or 'a slide or case column'}. Name it with --on TABLE_COLUMN=SHEET_COLUMN."
        )
