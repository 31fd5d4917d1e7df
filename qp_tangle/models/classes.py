"""The names of classes, and the other ways in which people write them."""

import re
from collections.abc import Sequence

COILED_BODY, TANGLE, TUFTED_ASTROCYTE = "Coiled body", "Tangle", "Tufted astrocyte"
FRAGMENT, NON_TAU, AMBIGUOUS = "Fragment", "Non-tau", "Ambiguous"
_SYNONYMS = {
    "coiled body": ("cb", "coiled bodie"),
    "tangle": ("nft", "neurofibrillary tangle"),
    "tufted astrocyte": ("ta",),
    "fragment": ("tf", "tau fragment"),
    "non tau": ("nontau", "not tau"),
}
_USUAL = {other: usual for usual, others in _SYNONYMS.items() for other in others}


def class_key(label: str) -> str:
    """The same for all spellings of a class, whatever their case, number or punctuation."""
    key = " ".join(word.removesuffix("s") for word in re.findall(r"[^\W_]+|\+", label.casefold()))
    return _USUAL.get(key, key)


def find_class(label: str, classes: Sequence[str]) -> str | None:
    """The one class that a label means: `Tau: NFT` is `Tangle`, and `cored` is `Cored plaque`."""
    whole, last = class_key(label), class_key(label.rpartition(": ")[2])
    for fits in (
        lambda name: class_key(name) == whole,
        lambda name: class_key(name.rpartition(": ")[2]) == last,
        lambda name: class_key(name) == f"{last} plaque",
    ):
        if len(found := list(filter(fits, classes))) == 1:
            return found[0]
    return None
