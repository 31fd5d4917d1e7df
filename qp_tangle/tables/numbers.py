"""Numbers as spreadsheets write them in any locale."""

import math
import re
from collections.abc import Iterable

is_doubtful = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}").fullmatch
"""In `19.000` and `1,234`, the mark may be for thousands or for decimals."""
_NUMBER = re.compile(
    r"[-+\u2212]?(?=[.,]?\d)"
    r"(\d*|[1-9]\d{0,2}(?P<thousands>[.,'\u2019\s])\d{3}((?P=thousands)\d{3})*)"
    r"((?!(?P=thousands))(?P<decimal>[.,])\d+)?([eE][-+]?\d+)?"
).fullmatch
_PLAIN = str.maketrans(",\u2212", ".-")


def parse_number(text: str) -> float:
    """NaN for what is not a finite number. A doubtful mark is taken as decimal."""
    try:
        number = float(text)
    except ValueError:
        if not (match := _NUMBER(text)):
            return math.nan
        number = float(text.replace(match["thousands"] or "", "").translate(_PLAIN))
    # Python would read an id such as 2019_7 as 20197.
    return number if math.isfinite(number) and "_" not in text else math.nan


def proves_decimal(mark: str, texts: Iterable[str]) -> bool:
    """Whether some text is a number in which `mark` can only be the decimal one."""
    numbers = (_NUMBER(text) for text in texts if mark in text and not is_doubtful(text))
    return any(match and match["decimal"] == mark for match in numbers)
