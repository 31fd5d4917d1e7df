"""Grades and stages, as people write them."""

import re

_WORDS = {
    **dict.fromkeys(("sparse", "mild"), 1),
    "moderate": 2,
    **dict.fromkeys(("frequent", "severe"), 3),
}
_NUMERALS = {"none": 0, "absent": 0} | {
    numeral: value
    for value, numeral in enumerate(("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"), 1)
}
_PREFIX = r"^((braak|thal|cerad|stage|phase|grade)[\s:_]*)+|^[abc](?=\d$)"


def is_word(text: str) -> bool:
    return text.casefold() in _WORDS


def parse_grade(text: str) -> float | None:
    """A grade's place on its scale, or None. A span such as `III-IV` lies between its ends."""
    if is_word(text):
        return _WORDS[text.casefold()]
    ends = re.split(r"\s*[-–/]\s*", re.sub(_PREFIX, "", text.casefold()))
    values = [
        float(end.replace(",", "."))
        if re.fullmatch(r"\d{1,2}([.,]\d+)?", end)
        else _NUMERALS.get(end)
        for end in ends
    ]
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if len(known) == len(ends) <= 2 else None
