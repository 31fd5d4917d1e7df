"""A table joined with its case sheets, and the account of every row that is left out."""

import re
from collections import defaultdict
from collections.abc import Collection, Container, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qp_tangle.cohort.ids import ID_KEYS, PERSON_KEYS, SLIDE_KEYS, VISIT_KEYS
from qp_tangle.cohort.options import split_pair
from qp_tangle.errors import InputError
from qp_tangle.files import sha256
from qp_tangle.names import bare_name, id_key, name_key
from qp_tangle.tables import Row, Table, column_key, read_table

_MISSING = re.compile(
    r"|[-–.?]|na|#?n/a|nan|null|nd|unknown|missing|unavailable|not (available|assessed|done)", re.I
)


class Column(NamedTuple):
    source: int
    """0 for the table, and from 1 for the case sheets."""
    key: str
    header: str


class LeftOut(NamedTuple):
    file: str
    line: int
    id: str
    reason: str
    by_choice: bool


@dataclass
class Sheets:
    """A record is a row of the table, together with its row in each case sheet."""

    tables: list[Table] = field(default_factory=list)
    places: list[np.ndarray] = field(default_factory=list)
    """For each table, the index of each record's row in it."""
    left_out: list[LeftOut] = field(default_factory=list)
    inputs: list[dict[str, str]] = field(default_factory=list)
    """Each file's name and hash, and for a case sheet the columns that joined it."""
    join_columns: list[Column] = field(default_factory=list)
    """Each case sheet's own column by which it was joined."""
    _cells: dict[Column, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.places[0])

    def read(self, path: Path, names: Collection[str], on: str | None = None) -> None:
        """Read the table, or join the next case sheet. Its header has an id or one of `names`."""
        known = {*map(column_key, [*names, *split_pair(on or "")]), *ID_KEYS}
        table = read_table(
            path,
            lambda keys: len(keys - {""}) > 1 and bool(keys & known - {""}),
            f"any of the columns {', '.join(['slide', 'case', *names][:6])}",
        )
        if not table.rows:
            raise InputError(f"{path.name} has no rows under its header.")
        self.tables.append(table)
        self.inputs.append({"file": path.name, "sha256": sha256(path)})
        if self.places:
            self._join(on)
        else:
            self.places.append(np.arange(len(table.rows)))

    def find(self, *keys: str) -> list[Column]:
        """The columns with these keys, by the order of the keys and then of the files."""
        return [
            Column(source, key, table.headers[key])
            for key in keys
            for source, table in enumerate(self.tables)
            if key in table.headers
        ]

    def rows(self, source: int = 0) -> list[Row]:
        rows = self.tables[source].rows
        return [rows[place] for place in self.places[source].tolist()]

    def cells(self, column: Column) -> np.ndarray:
        """Each record's text, which is empty for the usual marks of a missing value."""
        if column not in self._cells:
            texts = self.tables[column.source].texts(column.key)
            known = ["" if _MISSING.fullmatch(text) else text for text in texts]
            self._cells[column] = np.array(known, object)
        return self._cells[column][self.places[column.source]]

    def drop(self, mask: Iterable[Any], reason: str, by_choice: bool = False) -> None:
        """Leave out the records where `mask` is true. Unless `by_choice`, reports warn of it."""
        self.leave_out([reason if flag else "" for flag in mask], by_choice)

    def leave_out(self, reasons: Sequence[str], by_choice: bool = False) -> None:
        """Drop and list each record for which there is a reason."""
        kept = np.array([not reason for reason in reasons])
        self._record(0, zip(self.places[0][~kept], filter(None, reasons), strict=True), by_choice)
        if not kept.any():
            name, line, _, cause, _ = self.left_out[-1]
            raise InputError(f"No row of {name} is left to analyse. Line {line}: {cause}.")
        self.places = [places[kept] for places in self.places]

    def unique_rows(self, source: int, ids: Iterable[tuple[int, Hashable]]) -> dict[Hashable, int]:
        """The place of each id's row, unless it has several that contradict each other."""
        rows, groups = self.tables[source].rows, defaultdict(list)
        for place, identity in ids:
            groups[identity].append(place)
        kept, repeats = {}, []
        for identity, (first, *others) in groups.items():
            if not others or all(rows[place].values == rows[first].values for place in others):
                kept[identity] = first
                repeats += [(at, "repeated id, in a copy of an earlier row") for at in others]
            else:
                repeats += [(at, "repeated id, in rows that differ") for at in (first, *others)]
        self._record(source, repeats)
        return kept

    def _record(
        self, source: int, found: Iterable[tuple[int, str]], by_choice: bool = False
    ) -> None:
        table = self.tables[source]
        file, keys = table.path.name, [k for k in (*ID_KEYS, *table.headers) if k in table.headers]
        for place, reason in found:
            row = table.rows[place]
            name = next(filter(None, map(row.text, keys)), "")
            self.left_out.append(LeftOut(file, row.line, name, reason, by_choice))

    def _join(self, on: str | None) -> None:
        ours, theirs = self._choose_join(on)
        self.join_columns.append(theirs)
        table, sheet = self.tables[0], self.tables[-1]
        visits = [key for key in VISIT_KEYS if key in sheet.headers and key in table.headers]
        self.inputs[-1]["joined_on"] = " and ".join([f"{ours.header} = {theirs.header}", *visits])
        names, regions = sheet.texts(theirs.key), defaultdict(set)
        for name, region in zip(names, sheet.texts("region"), strict=True):
            regions[id_key(name)].add(id_key(region))
        # A sheet may give each of the table's regions of a slide or case its own row.
        measured = {id_key(row.text("region")) for row in self.rows()} - {""}
        divided = {name for name, found in regions.items() if len(found) > 1 and found & measured}
        spellings = _slide_keys(set(self.cells(ours)), regions) if ours.key in SLIDE_KEYS else {}

        def key(name: str, row: Row) -> Hashable:
            name = spellings.get(name) or id_key(name)
            parts = [*visits, "region"] if name in divided else visits
            return name, *(id_key(row.text(part)) for part in parts)

        keys = list(map(key, names, sheet.rows))
        listed = {place: keys[place] for place, name in enumerate(names) if name}
        places, known = self.unique_rows(theirs.source, listed.items()), set(listed.values())
        wanted = list(map(key, self.cells(ours), self.rows()))
        unwanted = known.difference(wanted)
        reason = f"unmatched id, not in {self.tables[ours.source].path.name}"
        self._record(
            theirs.source,
            ((at, reason) for at, name in enumerate(names) if not name or keys[at] in unwanted),
        )
        self.places.append(np.array([places.get(name, -1) for name in wanted]))
        repeated = f"its id is repeated in {sheet.path.name}"
        unmatched = f"unmatched id, not under {theirs.header} in {sheet.path.name}"
        self.leave_out(
            ["" if name in places else repeated if name in known else unmatched for name in wanted]
        )

    def _choose_join(self, on: str | None) -> tuple[Column, Column]:
        last = len(self.tables) - 1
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
            f"{self.tables[0].path.name} and {self.tables[-1].path.name} do not share "
            f"{on or 'a slide or case column'}. Name it with --on TABLE_COLUMN=SHEET_COLUMN."
        )


def _slide_keys(names: Collection[str], listed: Container[str]) -> dict[str, str]:
    """The key of each slide in a sheet, which may leave out its format and its folders.

    Folders cannot be left out where they tell slides apart, as in `donor1/AT8.tif`.
    """
    folders = {name: name_key(name.replace("\\", "/").rpartition("/")[0]) for name in names}
    sharing = defaultdict(set)
    for name in names:
        sharing[bare_name(name)].add(folders[name])
    keys = {}
    for name, folder in folders.items():
        bare = bare_name(name)
        spellings = [name, f"{folder}/{bare}"]
        if len(sharing[bare]) == 1:
            spellings.append(bare)
        keys[name] = next((key for key in map(id_key, spellings) if key in listed), id_key(name))
    return keys
