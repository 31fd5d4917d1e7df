"""The figures of a study's page."""

from collections.abc import Mapping, Sequence
from itertools import chain

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from qp_tangle.reports.figures import draw_boxes
from qp_tangle.reports.page import format_number
from qp_tangle.reports.paper import COLORS, PAGE_IN, for_paper, panels, wrapped

_MAX_NAMED_DONORS, _MAX_PRINTED_VALUES = 60, 300
_TILTED = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}


@for_paper
def heat_map(values: pd.DataFrame, donor_title: str, measure: str) -> Figure:
    """A row for each donor and a column for each region. What was not measured is hatched."""
    rows, columns = values.shape
    width_in, height_in = 2.4 + 0.6 * columns, 1.3 + 0.19 * min(rows, _MAX_NAMED_DONORS)
    figure, (axes,) = panels(1, 1, min(PAGE_IN, max(3.5, width_in)), max(2.8, height_in))
    numbers = values.to_numpy(float)
    highest = np.nanmax(numbers) or 1
    axes.patch.set(facecolor="white", edgecolor="#b0b0b0", hatch="////", linewidth=0)
    colors = matplotlib.colormaps["viridis"]
    mesh = axes.pcolormesh(np.ma.masked_invalid(numbers), cmap=colors, vmin=0, vmax=highest)
    mesh.set(edgecolor="face", linewidth=0.4)  # or the hatching shows between the cells
    figure.colorbar(mesh, ax=axes, label=wrapped(measure, 36))
    is_named = rows <= _MAX_NAMED_DONORS
    for (row, column), value in np.ndenumerate(numbers):
        if is_named and numbers.size <= _MAX_PRINTED_VALUES and np.isfinite(value):
            ink = "black" if value > 0.6 * highest else "white"
            text = format_number(value)
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", size=6.5, color=ink)
    axes.set_xticks(np.arange(columns) + 0.5, list(values), **_TILTED)
    axes.set_yticks(np.arange(rows * is_named) + 0.5, list(values.index) if is_named else [])
    axes.set(ylabel=donor_title, ylim=(rows, 0))
    return figure


@for_paper
def grade_panels(
    samples: Mapping[str, Sequence[np.ndarray]], levels: Sequence[str], grade: str, measure: str
) -> Figure:
    """A panel for each title of `samples`, with its donors' values at each of the `levels`."""
    across = 3 if len(levels) <= 7 else 2
    figure, all_axes = panels(len(samples), across, PAGE_IN / across, 2.5, sharey=True)
    is_crowded = len(levels) * (1 + max(map(len, levels))) > 90 // across
    tilt = _TILTED if is_crowded else {}
    for axes, (title, groups) in zip(all_axes, samples.items(), strict=True):
        draw_boxes(axes, list(groups), range(len(levels)), COLORS[0], 0.55)
        axes.set_xticks(range(len(levels)), levels, **tilt)
        axes.set_title(title, size=8)
        axes.set(xlabel=grade, xlim=(-0.6, len(levels) - 0.4))
    top = all_axes[0].get_ylim()[1] if any(map(np.any, chain(*samples.values()))) else 1
    all_axes[0].set_ylim(-0.04 * top, top)
    for axes in all_axes[::across]:
        axes.set_ylabel(wrapped(measure, 30))
    return figure
