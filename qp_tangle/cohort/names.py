"""Ids and names: the columns that hold them, when two are the same, and lists for messages."""

import functools
import re
import unicodedata
from collections.abc import Iterable

import numpy as np

from qp_tangle.tables import CASE_KEYS, IMAGE_KEYS

SLIDE_KEYS = (*IMAGE_KEYS, "slideid", "slidename", "wsi", "wsiid", "scan", "scanid")
PERSON_KEYS = (*CASE_KEYS, "ptid", "rid", "id")
ID_KEYS = (*SLIDE_KEYS, *PERSON_KEYS)
VISIT_KEYS = ("visit", "viscode", "session", "timepoint")


@functools.lru_cache(2**16)
def same_id(text: str) -> str:
    """An id without letter case, odd spaces, or the leading zeros that Excel drops."""
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", plain)


def one_spelling(texts: Iterable[str]) -> np.ndarray:
    """The texts, with ids that are the same all spelled as the first is."""
    first: dict[str, str] = {}
    return np.array([first.setdefault(same_id(text), text) for text in texts], object)


def listing(values: Iterable[object], most: int = 12) -> str:
    names = [str(value) or "(empty)" for value in dict.fromkeys(values)]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
