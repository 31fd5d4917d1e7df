"""Whether three planes are the red, green and blue of a brightfield image, and in which order."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qp_tangle.slides.source import NOT_BRIGHTFIELD, UnusableError

_COLOURS = (r"\b(r|red)\b", r"\b(g|green)\b", r"\b(b|blue)\b")
_FLUOROPHORES = (
    r"dapi|hoechst|fitc|tritc|[gyrc]fp\b|cherry|tomato|texas|rhodamine|alexa|opal"
    r"|\b(af|cy|atto) ?\d"
)


@dataclass(frozen=True)
class Channel:
    name: str = ""
    colour: Sequence[int] = ()
    """The red, green and blue in which viewers show it."""


def rgb_order(channels: Sequence[Channel]) -> list[int]:
    """The indices of red, green and blue: by name, else by colour, else as they are stored.

    Raises `UnusableError` unless there are three, and none is named after a fluorophore.
    """
    if len(channels) == 1:
        raise UnusableError(f"is greyscale, or one channel of fluorescence. {NOT_BRIGHTFIELD}")
    if len(channels) != 3:
        raise UnusableError(
            f"has {len(channels)} channels, as fluorescence scans do. {NOT_BRIGHTFIELD}"
        )
    names = [channel.name.lower().replace("_", " ") for channel in channels]
    if any(re.search(_FLUOROPHORES, name) for name in names):
        listed = ", ".join(channel.name for channel in channels)
        raise UnusableError(f"has the fluorescence channels {listed}. {NOT_BRIGHTFIELD}")
    named = [i for word in _COLOURS for i, name in enumerate(names) if re.search(word, name)]
    if sorted(named) == [0, 1, 2]:
        return named
    shown = [int(np.argmax(channel.colour)) for channel in channels if len(channel.colour)]
    if sorted(shown) == [0, 1, 2]:
        return [shown.index(colour) for colour in range(3)]
    return [0, 1, 2]


def check_data_type(dtype: np.dtype | None) -> None:
    if dtype is None or dtype.kind != "u" or dtype.itemsize > 2:
        raise UnusableError(f"stores its pixels as {dtype}. Export it as 8-bit or 16-bit RGB.")
