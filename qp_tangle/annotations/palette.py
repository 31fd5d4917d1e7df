"""The colours of classes, for pages, QuPath and the archive alike.

They stay apart from each other, and from brown stain, red stain and glass, with each kind of
colour blindness too. `tests/annotations/test_palette.py` measures that.
"""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from qp_tangle.annotations.annotation import Annotation, Color
from qp_tangle.names import class_key

_BLUE, _GREEN, _PINK, _MINT = (0, 0, 255), (68, 187, 17), (255, 119, 255), (0, 255, 153)
_PURPLE, _VIOLET, _LIME = (170, 68, 238), (85, 0, 136), (170, 255, 68)
VIVID = _BLUE, _GREEN, _PINK, _MINT, _PURPLE, _VIOLET, _LIME
_OF_CLASS: dict[str, Color] = {
    "Tangle": _LIME,
    "Coiled body": _BLUE,
    "Tufted astrocyte": _PINK,
    "Fragment": _VIOLET,
    "Cored plaque": _PURPLE,
    "CAA": _GREEN,
    "DAB": _MINT,
    "Pre-tangle": _PINK,
    "Diffuse plaque": _BLUE,
    "Grey matter": _GREEN,
    "White matter": _BLUE,
    # Muted, as they are no lesions.
    "Non-tau": (150, 155, 165),
    "Ambiguous": (60, 70, 85),
}
_OF_KEY = {class_key(label): color for label, color in _OF_CLASS.items()}


@lru_cache(2**12)
def class_color(label: str) -> Color:
    """The same for all spellings of a class. One that the palette lacks gets one by its name."""
    return _listed(label) or VIVID[zlib.crc32(class_key(label).encode()) % len(VIVID)]


def distinct_colors(labels: Iterable[str]) -> dict[str, Color]:
    """For classes that are shown together. One whose colour is taken gets a free one, if any is."""
    colors: dict[str, Color] = {}
    for label in sorted(set(labels), key=lambda label: (not _listed(label), label)):
        free = (color for color in (class_color(label), *VIVID) if color not in colors.values())
        colors[label] = next(free, class_color(label))
    return colors


def colored(items: Sequence[Annotation], colors: Mapping[str, Color]) -> list[Annotation]:
    """The objects, of which those whose class has another colour than usual now carry it."""
    unusual = {label: color for label, color in colors.items() if color != class_color(label)}
    return [replace(i, color=unusual[i.label]) if i.label in unusual else i for i in items]


def _listed(label: str) -> Color | None:
    return _OF_KEY.get(class_key(label.rpartition(": ")[2]))
