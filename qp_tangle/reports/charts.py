"""Small charts, laid out here and drawn as SVG by the `chart.html` template."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from qp_tangle.annotations.palette import distinct_colors

_COLORS = ("#1e64dc", "#d9730d", "#009e60", "#a23bc4", "#c4283c", "#1d2330")
_MAX_VERTICES = 1000

Points = Sequence[tuple[float, float]] | np.ndarray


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
    band: list[list[float]]
    """The outline of a shaded area, if there is one."""


def chart(
    series: Mapping[str, Points],
    x_title: str,
    y_title: str,
    joined: bool = False,
    top: float = 0,
    band: Points = (),
    of_classes: bool = False,
) -> Chart:
    """Points, or with `joined` lines, on axes from zero to at least `top`. NaNs are omitted.

    With `of_classes`, the series are named after classes, and get their colours.
    """
    arrays = [np.reshape(np.array(points, float), (-1, 2)) for points in (band, *series.values())]
    arrays = [xy[np.isfinite(xy).all(axis=1)] for xy in arrays]
    x_ticks, y_ticks = map(_ticks, np.vstack(arrays).max(axis=0, initial=top))

    def placed(xy: np.ndarray) -> list[list[float]]:
        if joined and len(xy) > _MAX_VERTICES:
            xy = xy[np.linspace(0, len(xy) - 1, _MAX_VERTICES).round().astype(int)]
        return (xy / (x_ticks[-1], y_ticks[-1])).round(4).tolist()

    colors: Sequence[str] = _COLORS
    if of_classes:
        palette = distinct_colors(series)
        colors = [f"rgb{palette[label]}" for label in series]
    drawn = list(zip(series, cycle(colors), map(placed, arrays[1:])))
    x, y = ([(tick / ticks[-1], f"{tick:g}") for tick in ticks] for ticks in (x_ticks, y_ticks))
    return Chart(x_title, y_title, x, y, drawn, joined, placed(arrays[0]))


def _ticks(top: float) -> np.ndarray:
    top = top or 1
    power = 10 ** np.floor(np.log10(top / 6))
    step = min(power * factor for factor in (1, 2, 5, 10) if power * factor * 6 >= top)
    return np.arange(np.ceil(top / step - 1e-9) + 1) * step
