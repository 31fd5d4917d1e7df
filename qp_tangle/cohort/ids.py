"""The columns that hold the ids of slides, donors and visits."""

from collections.abc import Iterable

import numpy as np

from qp_tangle.names import first_spellings
from qp_tangle.tables import CASE_KEYS, IMAGE_KEYS

SLIDE_KEYS = (*IMAGE_KEYS, "slideid", "slidename", "wsi", "wsiid", "scan", "scanid")
_STUDY_KEYS = ("ptid", "rid", "naccid", "projid", "individualid", "inddid")
"""The participant's id in ADNI, NACC, ROSMAP, AMP-AD and Penn's INDD."""
PERSON_KEYS = (*CASE_KEYS, *_STUDY_KEYS, "id")
ID_KEYS = (*SLIDE_KEYS, *PERSON_KEYS)
VISIT_KEYS = ("visit", "viscode", "session", "timepoint")


def one_spelling(texts: Iterable[str]) -> np.ndarray:
    """The texts, with ids that are the same all spelled as the first is."""
    return np.array(first_spellings(texts), object)
