"""Small charts, laid out here and drawn as SVG by the `chart.html` template."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

_COLORS = ("#1e64dc", "#d9730d", "#009e60", "#a23bc4")

Points = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Chart:
    """Positions run from 0 to 1 along each axis."""

    x_title: str
    y_title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    series: list[tuple[str, str, list[list[float]]]]
    """Name, colour and points."""
    joined: bool


def chart(series: Mapping[str, Points], x_title: str, y_title: str, joined: bool = False) -> Chart:
    """Points, or with `joined` lines, on axes that start at zero. Undefined points are omitted."""
    arrays = [np.reshape(np.array(points, float), (-1, 2)) for points in series.values()]
    arrays = [xy[np.isfinite(xy).all(axis=1)] for xy in arrays]
    x_ticks, y_ticks = (_ticks(top) for top in np.vstack(arrays).max(axis=0, initial=0))
    drawn = [
        (name, _COLORS[index % len(_COLORS)], (xy / (x_ticks[-1], y_ticks[-1])).round(4).tolist())
        for index, (name, xy) in enumerate(zip(series, arrays, strict=True))
    ]
    x, y = ([(tick / ticks[-1], f"{tick:g}") for tick in ticks] for ticks in (x_ticks, y_ticks))
    return Chart(x_title, y_title, x, y, drawn, joined)


def _ticks(top: float) -> np.ndarray:
    top = top or 1
    power = 10 ** np.floor(np.log10(top / 6))
    step = min(power * factor for factor in (1, 2, 5, 10) if power * factor * 6 >= top)
    return np.arange(np.ceil(top / step - 1e-9) + 1) * step
