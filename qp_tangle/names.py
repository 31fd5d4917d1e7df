"""When two typed names, classes, file names or ids mean the same."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import lru_cache

_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))
"""Soft hyphens, zero-width spaces and direction marks, which come along with pasted text."""
_SYNONYMS = {
    "coiled body": ("cb", "coiled bodie"),
    "tangle": ("nft", "neurofibrillary tangle"),
    "tufted astrocyte": ("ta",),
    "fragment": ("tf", "tau fragment"),
    "non tau": ("nontau", "not tau"),
    "ambiguou": ("?",),
    "grey matter": ("gray matter",),
}
"""Without the final `s` of each word, as `class_key` leaves them."""
_USUAL = {other: usual for usual, others in _SYNONYMS.items() for other in others}


@lru_cache(2**16)
def name_key(name: str) -> str:
    """The same for all ways to type a name: any letter case, spacing or encoding of accents."""
    plain = unicodedata.normalize("NFKC", name.translate(_INVISIBLE)).casefold()
    return " ".join(unicodedata.normalize("NFC", plain).split())


@lru_cache(2**16)
def id_key(text: str) -> str:
    """As `name_key`, for the id of a donor or a slide. Excel turns `007` into `7` or `7.0`."""
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", name_key(text))


@lru_cache(2**12)
def class_key(label: str) -> str:
    """The same for all spellings of a class, whatever their case, number or punctuation."""
    words = re.findall(r"[^\W_]+|\+|-(?!\w)", name_key(label))
    key = " ".join(word.removesuffix("s") for word in words) or name_key(label)
    return _USUAL.get(key, key)


def bare_name(name: str) -> str:
    """As `name_key`, for a file's name without folders or format: `a/B.ome.TIF` gives `b`."""
    last = name_key(re.split(r"[/\\]", name)[-1])
    return re.sub(r"(\.ome)?\.[a-z][a-z0-9]{1,6}(\.gz)?$", "", last)


def first_spellings(texts: Iterable[str], key: Callable[[str], str] = id_key) -> list[str]:
    """The texts, of which all that have the same `key` are spelled as the first is."""
    first: dict[str, str] = {}
    return [first.setdefault(key(text), text) for text in texts]


def listing(values: Iterable[object], limit: int = 12) -> str:
    """Distinct values for a message, of which those beyond `limit` are only counted."""
    names = [str(value) or "(empty)" for value in dict.fromkeys(values)]
    shown = ", ".join(names[:limit])
    return f"{shown} and {len(names) - limit} more" if len(names) > limit else shown


def natural_key(name: str) -> list[str | int]:
    """For sorting as people do, with `case2` before `case10`."""
    parts = re.split(r"([0-9]+)", name_key(name))
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]
