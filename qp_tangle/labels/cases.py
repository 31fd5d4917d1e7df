"""The case sheet: which slides come from one donor, and so must stay on one side of a split."""

import logging
from dataclasses import dataclass
from pathlib import Path

from qp_tangle.errors import InputError
from qp_tangle.names import bare_name, first_spellings, id_key, name_key
from qp_tangle.tables import CASE_KEYS, IMAGE_KEYS, read_table

logger = logging.getLogger(__name__)

_CASE_KEYS = (*CASE_KEYS, "slide")
_SPLITS = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
    "": "",
}


@dataclass(frozen=True)
class Case:
    name: str
    split: str = ""
    """train, validation or test, where the sheet fixes it."""


def read_cases(path: Path | None, slide_names: list[str]) -> dict[str, Case]:
    """Each slide's case. In a sheet of fields, with `image` and `slide`, the slide is the case."""
    if path is None:
        return {name: Case(name) for name in slide_names}
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    table = read_table(
        path,
        lambda keys: (
            len(keys & {*IMAGE_KEYS, *_CASE_KEYS, "split"}) > 1 and bool(keys & {*IMAGE_KEYS})
        ),
        "the columns slide and case",
    )
    image_key = table.first_key(IMAGE_KEYS)
    case_key = table.first_key(_CASE_KEYS) or image_key
    if case_key == image_key:
        logger.warning("%s has no column named case, so each slide is a case.", path.name)
    listed: dict[str, Case] = {}
    for row, case_name in zip(table.rows, first_spellings(table.texts(case_key)), strict=True):
        if (split := _SPLITS.get(name_key(row.text("split")))) is None:
            raise row.error(f"split is {row.text('split')!r}, and not train, validation or test")
        if not row.text(case_key):
            raise row.error("it gives no case")
        case = Case(name_key(case_name), split)
        if listed.setdefault(id_key(row.text(image_key)), case) != case:
            raise row.error(f"{row.text(image_key)} is listed before with another case or split")
    cases = {}
    for name in slide_names:
        if (found := listed.get(id_key(name)) or listed.get(id_key(bare_name(name)))) is None:
            raise InputError(f"{path.name} does not list {name}. Add a row for it.")
        cases[name] = found
    return cases
