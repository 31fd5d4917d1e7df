"""The donors' grades, from their case sheet."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from qp_tangle.cohort.ids import ID_KEYS
from qp_tangle.cohort.options import Join
from qp_tangle.cohort.rows import Cohort
from qp_tangle.errors import InputError
from qp_tangle.names import id_key, listing
from qp_tangle.study.design import StudyDesign
from qp_tangle.study.identity import Unmatched

_SCALE = re.compile(r"braa|thal(?!am)|cerad|adnc|caa|^late|stage|grade|phase|^[abc]score|niaaa")
"""In a column's key. Without one, small numbers may as well be batches or genotypes."""
_MAX_SPELLINGS = 24


@dataclass(frozen=True)
class DonorGrades:
    path: Path
    table: pd.DataFrame
    """A row for each of the study's donors, and an ordered category for each grade."""
    unmatched: list[Unmatched]
    warnings: list[str]

    @classmethod
    def read(cls, path: Path, design: StudyDesign, donors: Sequence[str]) -> Self:
        names = [*design.grades, *filter(None, [design.case])]
        sheet = Cohort.open(path, Join(case=design.case, order=design.order), names)
        if sheet.case_column is None:
            raise InputError(f"{path.name} has no column donor or case. Name it with --case.")
        listed = {id_key(case): case for case in sheet.cases()}
        ours = {id_key(donor): donor for donor in donors}
        if ours and not ours.keys() & listed.keys():
            raise InputError(
                f"{path.name} has none of the slides' donors: its {sheet.case_column.header} has "
                f"{listing(listed.values(), 3)}, and they are {listing(donors, 3)}."
            )
        unmatched = [
            Unmatched(f"donor {donor}", f"not in {path.name}")
            for key, donor in ours.items()
            if key not in listed
        ]
        unmatched += [
            Unmatched(f"{path.name}: {case}", "no slide is of this donor")
            for key, case in listed.items()
            if key not in ours
        ]
        table = pd.DataFrame(index=list(ours))
        for name in design.grades or _graded_columns(sheet):
            try:
                grades = sheet.per_case(name, sheet.grades(name))
            except InputError as error:
                if design.grades:
                    raise
                sheet.warnings.append(f"{name} is not plotted. {error}")
            else:
                table[sheet.column(name).header] = grades.rename(index=id_key)
        if table.columns.empty:
            sheet.warnings.append(f"{path.name} has no column of grades. Name one with --grade.")
        return cls(path, table.rename(index=ours), unmatched, list(dict.fromkeys(sheet.warnings)))


def _graded_columns(sheet: Cohort) -> list[str]:
    """Those named after a scale, and those that hold the words of one."""
    found = []
    for key, header in sheet.tables[0].headers.items():
        texts = set(sheet.texts(header)) - {""}
        is_id = key in ID_KEYS or sheet.column(header) == sheet.case_column
        if is_id or not 2 <= len(texts) <= _MAX_SPELLINGS:
            continue
        has_words = any(re.search(r"[^\W\d]{2}", text) for text in texts)
        if _SCALE.search(key) or (has_words and sheet.is_graded(header)):
            found.append(header)
    return found
