"""Reading a donor, a region and a stain from the name or path of a slide."""

import re
import unicodedata
from collections.abc import Sequence

from qp_tangle.errors import InputError
from qp_tangle.slides.discovery import is_slide_name
from qp_tangle.study.vocabulary import ANTIBODY
from qp_tangle.tables import CASE_KEYS, column_key

FIELD_KEYS = {
    "donor": CASE_KEYS,
    "region": ("brainregion", "region", "regionname", "area", "anatomy"),
    "stain": ("stain", "antibody", "staining", "stainid", "marker"),
}
"""What a slide has to be known by, and the other words for each, in order of preference."""
_MAX_PLACEHOLDERS = 12
_PLACEHOLDER = re.compile(r"(\{[^{}]*\}|\*+)")
_NUMBERED_STAIN = r"p?tdp[-_ ]?43|iba[-_ ]?1"
_REPEAT = r"(?:[-_ ](?:\d{1,2}|[a-z])| ?\(\d+\))?"
"""After the stain, it numbers several slides of one kind: `_2`, `-b` or ` (2)`."""


def stem(name: str) -> str:
    """A slide's name without its format, or the scene that QuPath adds: `a.czi - Scene #1`."""
    file = name.partition(" - ")[0]
    file = file if is_slide_name(file) else name
    if is_slide_name(file) or file.lower().endswith(".zarr"):
        return re.sub(r"(?i)(\.ome)?\.\w+$", "", file)
    return name


class NamePattern:
    """A field holds no mark that stands next to it in the pattern, so nothing is guessed.

    With `{donor}_{region}_{stain}`, `NP_12_MFG_AT8` therefore does not match.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        plain = unicodedata.normalize("NFC", text.strip()).replace("\\", "/").strip("/")
        self._depth, self._has_format = plain.count("/") + 1, is_slide_name(plain)
        parts = _PLACEHOLDER.split(plain)
        literals, placeholders = parts[::2], parts[1::2]
        self._fields = [_field(placeholder) for placeholder in placeholders]
        if not any(self._fields) or re.search("[{}]", "".join(literals)):
            raise InputError(
                f'--pattern {text} needs {{donor}}, {{region}} or {{stain}}, as in "{{donor}}_'
                '{region}_{stain}". Put it in quotes.'
            )
        if len(placeholders) > _MAX_PLACEHOLDERS:
            raise InputError(f"--pattern is limited to {_MAX_PLACEHOLDERS} fields. Use --sheet.")
        expression = re.escape(literals[0])
        for index, placeholder in enumerate(placeholders):
            before, after = literals[index], literals[index + 1]
            expression += self._expression(index, placeholder, before, after) + re.escape(after)
        self._regex = re.compile(expression, re.IGNORECASE)

    def match(self, path: Sequence[str]) -> dict[str, str] | None:
        """The fields in the end of a path, which is given as its folders and its name."""
        *folders, name = path[-self._depth :]
        text = "/".join([*folders, name if self._has_format else stem(name)])
        if not (found := self._regex.fullmatch(unicodedata.normalize("NFC", text))):
            return None
        values: dict[str, str] = {}
        for field, value in zip(self._fields, found.groups(), strict=True):
            # A field may stand twice, as in `{donor}/{donor}_{stain}`.
            if field and column_key(values.setdefault(field, value.strip())) != column_key(value):
                return None
        return values

    def _expression(self, index: int, placeholder: str, before: str, after: str) -> str:
        if placeholder.startswith("*"):
            return "([^/]*)"
        if index and not before and self._fields[index - 1] and self._fields[index]:
            raise InputError(f"--pattern {self.text} has two fields with nothing between them.")
        marks = "".join(mark for mark in before[-1:] + after[:1] if not mark.isalnum())
        value = f"[^/{re.escape(marks)}]+"
        if self._fields[index] != "stain":
            return f"({value})"
        is_last = index == len(self._fields) - 1 and "/" not in after
        stain = rf"((?:{ANTIBODY}|{_NUMBERED_STAIN})(?![^\W_])|{value})"
        return stain + _REPEAT if is_last else stain


def _field(placeholder: str) -> str:
    """Empty for `*`, and for a part such as `{block}` that is passed over."""
    key = column_key(placeholder)
    return next((field for field, keys in FIELD_KEYS.items() if key in keys), "")
