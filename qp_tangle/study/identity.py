"""Each slide's donor, brain region and stain, and what could not be matched."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from qp_tangle.cohort.ids import PERSON_KEYS, SLIDE_KEYS
from qp_tangle.cohort.sheets import Sheets
from qp_tangle.errors import InputError
from qp_tangle.names import first_spellings, id_key, listing, name_key
from qp_tangle.study.pattern import FIELD_KEYS, NamePattern, stem
from qp_tangle.study.sources import Entry
from qp_tangle.tables import column_key

_Fields = dict[str, str]


class Identity(NamedTuple):
    donor: str
    region: str
    stain: str


class Unmatched(NamedTuple):
    """A slide, a row of a sheet, or a donor."""

    what: str
    reason: str


def identify(
    entries: Sequence[Entry],
    sheet: Path | None,
    pattern: str | None,
    defaults: Mapping[str, str | None],
) -> tuple[dict[str, Identity], list[Unmatched]]:
    """Each slide's identity by its name, and all that is left over.

    A sheet goes before the pattern, and that before the slide's metadata and the `defaults`. Given
    a sheet or a pattern, a slide that matches neither is no part of the study.
    """
    matcher = NamePattern(pattern) if pattern else None
    listed = _read_sheet(sheet, entries) if sheet else _Listed()
    found, unmatched = {}, []
    for entry in entries:
        row, named = listed.fields.get(entry.name), matcher.match(entry.path) if matcher else None
        sources = (defaults, _metadata_fields(entry.metadata), named or {}, row or {})
        values = {key: value for source in sources for key, value in source.items() if value}
        if doubt := listed.doubts.get(entry.name):
            unmatched.append(Unmatched(entry.name, doubt))
        elif (sheet or matcher) and row is None and named is None:
            causes = [f"not in {sheet.name}"] if sheet else []
            causes += [f"not named as {pattern}"] if matcher else []
            unmatched.append(Unmatched(entry.name, ", and ".join(causes)))
        elif lacking := [key for key in FIELD_KEYS if key not in values]:
            unmatched.append(Unmatched(entry.name, f"no {' or '.join(lacking)} is given for it"))
        else:
            found[entry.name] = Identity(**values)
    return _one_spelling(found), unmatched + listed.unused


def _one_spelling(found: Mapping[str, Identity]) -> dict[str, Identity]:
    """`PHF-1` and `phf1` are one stain, and `007` and `7` one donor."""
    donors = first_spellings(identity.donor for identity in found.values())
    regions = first_spellings((identity.region for identity in found.values()), _label_key)
    stains = first_spellings((identity.stain for identity in found.values()), _label_key)
    return dict(zip(found, map(Identity, donors, regions, stains), strict=True))


def _label_key(text: str) -> str:
    return column_key(text) or text


def _metadata_fields(metadata: Mapping[str, object]) -> _Fields:
    """Nested values count too, as in `npSchema.caseID`, unless they are the product's own."""
    values: dict[str, str] = {}
    groups = [
        inner
        for key, inner in metadata.items()
        if isinstance(inner, dict) and not key.startswith("qp-tangle")
    ]
    for group in (metadata, *groups):
        for key, value in group.items():
            if isinstance(value, str | int | float) and str(value).strip():
                values.setdefault(column_key(key), str(value).strip())
    return {
        name: next((values[key] for key in keys if key in values), "")
        for name, keys in FIELD_KEYS.items()
    }


@dataclass
class _Listed:
    """What a sheet says of the slides, by their names."""

    fields: dict[str, _Fields] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    unused: list[Unmatched] = field(default_factory=list)


def _read_sheet(path: Path, entries: Sequence[Entry]) -> _Listed:
    sheet = Sheets()
    sheet.read(path, [*FIELD_KEYS, "antibody"])
    slide_columns = sheet.find(*SLIDE_KEYS, "path", "filepath", "name")
    keys = FIELD_KEYS | {"donor": PERSON_KEYS}
    columns = {name: found[0] for name in keys if (found := sheet.find(*keys[name]))}
    if not (slide_columns and columns):
        raise InputError(
            f"{path.name} needs the column slide, and donor, region or stain. It has "
            f"{listing(sheet.tables[0].headers.values())}. A sheet of donors goes to --cases."
        )
    by_stem = defaultdict[str, list[Entry]](list)
    for entry in entries:
        by_stem[id_key(stem(entry.path[-1]))].append(entry)
    cells = {name: sheet.cells(column) for name, column in columns.items()}
    names = max(
        (sheet.cells(column) for column in slide_columns),
        key=lambda names: sum(bool(_entries_named(name, by_stem)) for name in names),
    )
    listed, lines = _Listed(), dict[str, int]()
    for place, (row, name) in enumerate(zip(sheet.rows(), names, strict=True)):
        matches = _entries_named(name, by_stem)
        if len(matches) != 1:
            reason = f"it may be {listing(e.name for e in matches)}" if matches else "no such slide"
            listed.unused.append(Unmatched(f"{path.name}, line {row.line}: {name}", reason))
            continue
        slide, values = matches[0].name, {key: texts[place] for key, texts in cells.items()}
        earlier = listed.fields.setdefault(slide, values)
        first_line = lines.setdefault(slide, row.line)
        if list(map(id_key, earlier.values())) != list(map(id_key, values.values())):
            listed.doubts[slide] = f"lines {first_line} and {row.line} of {path.name} differ"
    return listed


def _entries_named(text: str, by_stem: Mapping[str, list[Entry]]) -> list[Entry]:
    """A sheet may leave out a slide's format and folders, or give those of another machine."""
    *folders, name = map(name_key, re.split(r"[/\\]", text))
    candidates = by_stem.get(id_key(stem(name)), [])

    def shared_folders(entry: Entry) -> int:
        pairs = zip(reversed(folders), map(name_key, reversed(entry.path[:-1])), strict=False)
        agreements = [ours == theirs for ours, theirs in pairs]
        return [*agreements, False].index(False)

    def is_elsewhere(entry: Entry) -> bool:
        """`D2/AT8.tif` is not `D1/AT8.tif`, even if that is the only slide of the name."""
        return bool(folders) and "/" in entry.name and not shared_folders(entry)

    ranks = {
        entry.name: (shared_folders(entry), name_key(entry.path[-1]) == name)
        for entry in candidates
        if not is_elsewhere(entry)
    }
    best = max(ranks.values(), default=None)
    return [entry for entry in candidates if best and ranks.get(entry.name) == best]
