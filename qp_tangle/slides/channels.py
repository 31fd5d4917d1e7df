"""Whether three planes are the red, green and blue of a brightfield image, and in which order."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qp_tangle.slides.source import NOT_BRIGHTFIELD, UnusableError

_COLORS = (r"\b(r|red)\b", r"\b(g|green)\b", r"\b(b|blue)\b")
_FLUOROPHORES = (
    r"dapi|hoechst|fitc|tritc|[gyrc]fp\b|cherry|tomato|texas|rhodamine|alexa|opal"
    r"|\b(af|cy|atto) ?\d"
)


@dataclass(frozen=True)
class Channel:
    name: str = ""
    color: Sequence[int] = ()
    """The red, green and blue in which viewers show it."""

    @property
    def words(self) -> str:
        return self.name.lower().replace("_", " ")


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
    if any(re.search(_FLUOROPHORES, channel.words) for channel in channels):
        listed = ", ".join(channel.name for channel in channels)
        raise UnusableError(f"has the fluorescence channels {listed}. {NOT_BRIGHTFIELD}")
    if are_named_rgb(channels):
        return _order_by_name(channels)
    shown = [int(np.argmax(channel.color)) for channel in channels if len(channel.color)]
    if sorted(shown) == [0, 1, 2]:
        return [shown.index(color) for color in range(3)]
    return [0, 1, 2]


def are_named_rgb(channels: Sequence[Channel]) -> bool:
    return sorted(_order_by_name(channels)) == [0, 1, 2]


def _order_by_name(channels: Sequence[Channel]) -> list[int]:
    return [
        index
        for color in _COLORS
        for index, channel in enumerate(channels)
        if re.search(color, channel.words)
    ]


def check_data_type(dtype: np.dtype | None) -> None:
    if dtype is None or dtype.kind != "u" or dtype.itemsize > 2:
        raise UnusableError(f"stores its pixels as {dtype}. Export it as 8-bit or 16-bit RGB.")
