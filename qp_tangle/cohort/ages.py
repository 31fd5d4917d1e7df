"""Ages of which only a lower bound is given, as `90+` is to keep the oldest donors anonymous."""

import re
from collections.abc import Iterable

from qp_tangle.names import name_key
from qp_tangle.tables import column_key

_AGE_COLUMN = re.compile(r"(?<!st)(?<!im)(?<!ent)(?<!ver)age|^a[ao]d$")
"""Not `stage`, `image`, `percentage` or `average`."""
_YEARS = r"(?: ?(?:years?(?: old)?|yrs?|y))?"
_AT_LEAST = re.compile(
    rf"(?:>=|≥) ?(\d\d+){_YEARS}|(\d\d+){_YEARS} ?(?:\+|(?:or|and) (?:older|over|above)){_YEARS}"
)
_ABOVE = re.compile(rf"(?:>|over|above) ?(\d\d+){_YEARS}")


def capped_ages(header: str, texts: Iterable[str]) -> dict[str, float]:
    """The age that stands for each such text. Empty if the column is not one of ages."""
    ages = {}
    for text in texts if _AGE_COLUMN.search(column_key(header)) else ():
        if match := _AT_LEAST.fullmatch(name_key(text)):
            ages[text] = float(match[1] or match[2])
        elif match := _ABOVE.fullmatch(name_key(text)):
            ages[text] = 90.0 if match[1] == "89" else float(match[1])  # `>90` also means 90+
    return ages
