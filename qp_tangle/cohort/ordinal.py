"""Grades and stages, as people, NIA-AA, NACC and SEA-AD write them."""

import re
from collections.abc import Collection
from typing import NamedTuple

from qp_tangle.names import name_key
from qp_tangle.tables import column_key


class Grade(NamedTuple):
    value: float
    scale: str
    """How it is written. Two scales cannot be compared, but all share zero, which has none."""


_ZERO = Grade(0, "")
_NEGATION = re.compile(
    r"none|absent|negative|normal|nil|no|not( (identified|present|detected|seen))?"
)
_WORDS = {
    1: ("sparse", "mild", "low", "possible"),
    2: ("moderate", "intermediate", "medium", "probable"),
    3: ("frequent", "severe", "high", "definite"),
}
_NUMERALS = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
_GRADES = (
    {word: Grade(value, "words") for value, words in _WORDS.items() for word in words}
    | {numeral: Grade(value, "numbers") for value, numeral in enumerate(_NUMERALS, 1)}
    | {letter: Grade(value, "letters") for value, letter in enumerate("abc", 1)}
)
_SCALE_NAME = re.compile(
    r"(?<![a-z])(braak( (and|&) braak)?|thal|cerad|late([- ]nc)?|nia[- ]aa|adnc|ad|caa|nft"
    r"|stages?|phases?|grade|score|likelihood|neuropathologic(al)? change"
    r"|((neuritic|diffuse) )?plaques)(?![a-z])|[:_]"
)
_REMARK = re.compile(r"\([^()]*\)")
_NACC_CODE = re.compile(r"^\d\s*[=:.,)]?\s*(?=[a-z]{2})")
_NO_GRADE = re.compile(
    r"unclassifi|preclude|indetermina|undetermined|unstage|cannot|unable|unknown|missing|pending"
    r"|not (assess|classifi|evalua|stage|done|applicable|available)|^reference$"
)
"""SEA-AD writes `Reference` for the donors of its reference set, who were not staged."""
_NACC_COLUMN = re.compile(r"braa|thal(?!am)|adnc|cerad|^nacc|^np(neur|amy|diff)")
_NACC_MISSING = {"-4", "8", "9", "88", "99"}
_HIGHEST_STAGE = 6


def parse_grade(text: str) -> Grade | None:
    """A grade's place on its scale, or None. A span such as `III-IV` lies between its ends."""
    plain = _REMARK.sub(" ", name_key(text)).rstrip(". ")
    uncoded = _NACC_CODE.sub("", plain)  # NACC: "0 = Stage 0: AD-type degeneration not present"
    return _parse_span(plain) or _parse_span(uncoded) or _parse_span(uncoded.partition(":")[0])


def _parse_span(text: str) -> Grade | None:
    text = " ".join(_SCALE_NAME.sub(" ", text).split())
    ends = [_parse_one(end) for end in re.split(r"\s*[-–/]\s*| to | or ", text)]
    known = [end for end in ends if end]
    scales = {end.scale for end in known} - {""}
    if len(known) < len(ends) or len(ends) > 2 or len(scales) > 1:
        return None
    return Grade(sum(end.value for end in known) / len(known), "".join(scales))


def _parse_one(text: str) -> Grade | None:
    if _NEGATION.fullmatch(text):
        return _ZERO
    if number := re.fullmatch(r"([abc]?)(\d{1,2}([.,]\d+)?)", text):
        value, letter = float(number[2].replace(",", ".")), number[1].upper()
        return Grade(value, f"{letter} scores" if letter else "numbers") if value else _ZERO
    return _GRADES.get(text)


def not_graded(header: str, texts: Collection[str]) -> set[str]:
    """Those of a column's distinct texts that say that no grade could be given."""
    found = set()
    for text in texts:
        key = name_key(text)
        # `Not identified (olfactory bulb not assessed)` is a grade, and `8 (not assessed)` is none.
        if _NO_GRADE.search(key) and (key[0].isdigit() or not parse_grade(text)):
            found.add(text)
    if _NACC_COLUMN.search(key := column_key(header)):
        # In a Braak column, NACC's 7 means that another tauopathy precludes staging.
        missing = _NACC_MISSING | {"7"} if "braa" in key else _NACC_MISSING
        codes = {text for text in texts if text.removesuffix(".0") in missing}
        others = filter(None, map(parse_grade, set(texts) - codes - found))
        if all(grade.value <= _HIGHEST_STAGE for grade in others):
            found |= codes
    return found
