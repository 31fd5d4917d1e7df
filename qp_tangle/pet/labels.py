"""An atlas's table of label numbers and names, and its reference region."""

import re
from collections.abc import Sequence
from pathlib import Path

from qp_tangle.errors import InputError
from qp_tangle.tables import WORKBOOKS, HeaderError, column_key, read_table, read_text

_NUMBER_KEYS = ("index", "value", "labelid", "id", "number", "code", "no", "label")
_NAME_KEYS = ("name", "region", "labelname", "regionname", "roi", "structure", "label")
_LINE = re.compile(r'^ *(\d+)[\t ,;]+"?([^\W\d][^\t,;"\n]*?)"?(?:[\t,;]| +\d| *$)', re.M)


def read_labels(path: Path) -> dict[int, str]:
    """A table with the columns index and name, or lines that begin with a number and a name."""
    try:
        table = read_table(path, lambda keys: bool(_columns(keys)), "the columns index and name")
    except HeaderError:
        text = "" if path.suffix.lower() in WORKBOOKS else read_text(path)
        if not (pairs := {(int(number), name) for number, name in _LINE.findall(text)}):
            raise
    else:
        number, name = _columns(set(table.headers))[0]
        pairs = {(int(row.number(number)), row.text(name)) for row in table.rows if row.text(name)}
    names = {number: name for number, name in sorted(pairs) if number}
    if len({*map(column_key, names.values())}) < sum(number != 0 for number, _ in pairs):
        raise InputError(
            f"{path.name} repeats a number or a name. Give each label its own, such as "
            "Amygdala_L and Amygdala_R."
        )
    return names


def _columns(keys: set[str]) -> list[tuple[str, str]]:
    return [(a, b) for a in _NUMBER_KEYS for b in _NAME_KEYS if a != b and {a, b} <= keys]


def reference_labels(labels: Path, names: dict[int, str], chosen: Sequence[str]) -> list[int]:
    numbers = {column_key(name): number for number, name in names.items()}
    if absent := [name for name in chosen if column_key(name) not in numbers]:
        raise InputError(f"{labels.name} has no label {absent[0]}.")
    crus = re.compile(r"cereb?el.*crus|crus.*cerebel|^(left|right|l|r)?crus(i|\d)").search
    if found := [numbers[key] for key in {*map(column_key, chosen)} or filter(crus, numbers)]:
        return found
    raise InputError(f"{labels.name} has no cerebellar crus. Name its labels with --reference.")
