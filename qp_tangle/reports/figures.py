"""The figures of the cohort reports."""

import textwrap
from collections.abc import Mapping
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from qp_tangle.reports.findings import stars
from qp_tangle.reports.paper import COLORS, COLUMN_IN, PAGE_IN, for_paper, panels, wrapped

BOXES = (
    "Boxes show the median and quartiles of three or more values, and whiskers reach the furthest "
    "value within 1.5 interquartile ranges of the box."
)
"""For the caption of any figure that `draw_boxes` drew."""
_MAX_BRACKETS, _MIN_BOXED = 6, 3
_REPLICATES = 50
_HALO = {"facecolor": "white", "alpha": 0.85, "linewidth": 0, "pad": 0.5}


def draw_boxes(axes: Any, samples: list[np.ndarray], places: Any, color: str, width: float) -> None:
    """Boxes with every value as a dot."""
    line = {"color": "#333333", "linewidth": 0.8}
    parts = {f"{part}props": line for part in ("box", "whisker", "cap")}
    axes.boxplot(
        [values if len(values) >= _MIN_BOXED else [] for values in samples],
        positions=places,
        widths=width,
        whis=1.5,
        showfliers=False,
        manage_ticks=False,
        medianprops=line | {"linewidth": 1.6},
        **parts,
    )
    rng = np.random.default_rng(0)
    for place, values in zip(places, samples, strict=True):
        x = place + width * rng.uniform(-0.35, 0.35, len(values))
        size = 3.5 if len(values) < 100 else 2
        layer = 3 if len(values) < 100 else 1  # a crowd would hide its box
        axes.plot(x, values, "o", ms=size, mew=0, alpha=0.7, color=color, zorder=layer)


@for_paper
def box_plot(
    samples: Mapping[str, np.ndarray],
    x_title: str,
    y_title: str,
    pairs: pd.DataFrame | None = None,
    title: str | None = None,
) -> Figure:
    """With `pairs`, brackets mark each pair of groups, or only neighbours where there are many."""
    figure, (axes,) = panels(1, 1, min(PAGE_IN, max(COLUMN_IN, 0.6 * len(samples))), 3.2)
    places = {name: place for place, name in enumerate(samples)}
    draw_boxes(axes, list(samples.values()), list(places.values()), COLORS[0], 0.55)
    axes.set_xticks(range(len(samples)), [f"{name}\nn = {len(x)}" for name, x in samples.items()])
    axes.set(xlabel=wrapped(x_title), ylabel=wrapped(y_title), xlim=(-0.6, len(samples) - 0.4))
    axes.set_title(wrapped(title or ""))
    if pairs is not None:
        values = np.concatenate(list(samples.values()))
        step = 0.08 * np.ptp(values)
        for first, second, p in pairs[["first", "second", "welch_p_holm"]].dropna().to_numpy():
            left, right = places[first], places[second]
            if len(pairs) <= _MAX_BRACKETS or right - left == 1:
                level = {1: 1, 2: 2 + left}.get(right - left, 4)
                y = values.max() + step * level
                x = np.repeat([left + 0.06, right - 0.06], 2)
                axes.plot(x, [y - step / 5, y, y, y - step / 5], color="#333333", linewidth=0.7)
                axes.text(x.mean(), y, stars(p) or "ns", ha="center", va="bottom", size=7)
    return figure


@for_paper
def polar_plots(
    tables: Mapping[str, pd.DataFrame],
    legend: str,
    measure: str,
    ordered: bool,
    title: str | None = None,
) -> Figure:
    """A panel per table, a spoke per row and a line per column, on logarithmic scales.

    `ordered` columns are stages, and each panel then has its own scale.
    """
    figure, all_axes = panels(len(tables), 3, 2.8, 2.5)
    for axes, (name, table) in zip(all_axes, tables.items(), strict=True):
        values = (table if ordered else pd.concat(tables)).to_numpy()
        logs = np.log10(values[values > 0]) if (values > 0).any() else np.zeros(1)
        centre, rim = logs.min() - 0.6, logs.max() + 0.2
        spokes = _draw_web(axes, list(table.index), centre, rim)
        shades = matplotlib.colormaps["viridis_r"](np.linspace(0.08, 1, table.shape[1]))
        lines = []
        for index, (_, means) in enumerate(table.items()):
            radii = (np.log10(means.to_numpy().clip(min=10**centre)) - centre) / (rim - centre)
            x, y = np.pad(spokes * radii, ((0, 0), (0, 1)), "wrap")
            color = shades[index] if ordered else COLORS[index % len(COLORS)]
            lines += axes.plot(x, y, "o-", ms=2, linewidth=1, color=color)
        axes.set_title(name, weight="bold", y=1)
    if title:
        figure.suptitle(title)
    figure.supylabel(wrapped(measure), size=8)
    across = min(len(lines), 2 * len(tables), 7)
    figure.legend(lines, list(table), title=legend, loc="outside lower center", ncols=across)
    return figure


def _draw_web(axes: Any, names: list[str], centre: float, rim: float) -> np.ndarray:
    """Spokes of length 1, and rings at powers of ten. Returns the spokes' ends, as (2, names).

    Matplotlib's polar axes take several times as long to lay out.
    """
    angles, around = 2 * np.pi * np.arange(len(names)) / len(names), np.linspace(0, 2 * np.pi, 121)
    spokes, circle = (np.array([np.sin(turn), np.cos(turn)]) for turn in (angles, around))
    powers = np.arange(np.floor(centre), rim, 0.5 if rim - centre < 2 else 1)
    rings = {power: (power - centre) / (rim - centre) for power in powers[powers > centre]}
    web = [*(circle.T * size for size in (*rings.values(), 1)), *([(0, 0), at] for at in spokes.T)]
    axes.add_collection(LineCollection(web, linewidths=0.4, colors="#cccccc", zorder=1))
    for name, (x, y) in zip(names, 1.06 * spokes.T, strict=True):
        across = "left" if x > 0.2 else "right" if x < -0.2 else "center"
        down = "bottom" if y > 0.9 else "top" if y < -0.9 else "center"
        axes.text(x, y, textwrap.fill(name, 12), size=7, ha=across, va=down)
    for power, size in rings.items():
        x, y = size * np.sin(-angles[1] / 2), size * np.cos(angles[1] / 2)
        label = f"{float(f'{10**power:.2g}'):g}"
        axes.text(x, y, label, size=6, ha="center", va="center", bbox=_HALO)
    axes.set(xlim=(-1.05, 1.05), ylim=(-1.05, 1.25), aspect="equal", xticks=[], yticks=[])
    axes.set_axis_off()
    return spokes


@for_paper
def scatter_plot(
    x: pd.Series, y: pd.Series, x_title: str, y_title: str, title: str | None = None
) -> Figure:
    figure, (axes,) = panels(1, 1, COLUMN_IN, 2.6)
    axes.plot(x, y, "o", ms=4, mew=0, alpha=0.7)
    axes.set_title(wrapped(title or ""))
    axes.set(xlabel=wrapped(x_title, 55), ylabel=wrapped(y_title))
    return figure


@for_paper
def forest_plot(table: pd.DataFrame, rope: float, x_title: str) -> Figure:
    """Each term's median and interval, over the ROPE, with a line for each prior."""
    terms = {term: place for place, term in enumerate(table.term.unique())}
    figure, (axes,) = panels(1, 1, 5.5, 0.9 + 0.38 * len(terms))
    axes.axvspan(-rope, rope, color="#d6e6f2", label="ROPE")
    for index, (prior, rows) in enumerate(table.groupby("prior_sd", sort=False)):
        y = rows.term.map(terms) + (0, -0.24, 0.24)[index]
        axes.hlines(y, rows.low, rows.high, COLORS[index], linewidth=0.7 if index else 1.8)
        axes.plot(rows["median"], y, "o", ms=3 if index else 5, label=f"Prior SD {prior:g}")
    axes.set_yticks(range(len(terms)), [wrapped(term, 36) for term in terms])
    axes.set(xlabel=x_title, ylim=(len(terms) - 0.5, -0.5))
    figure.legend(loc="outside upper center", ncols=4)
    return figure


@for_paper
def predictive_checks(
    observed: np.ndarray, replicates: Mapping[str, np.ndarray], x_title: str
) -> Figure:
    """The distribution of the scores, among those of cohorts that the model makes up."""
    figure, all_axes = panels(len(replicates), 2, 2.75, 2.1, sharey=True)
    shares = np.arange(1, len(observed) + 1) / len(observed)
    for axes, (title, cohorts) in zip(all_axes, replicates.items(), strict=True):
        shown = np.sort(cohorts[:: len(cohorts) // _REPLICATES], axis=1).T
        axes.step(shown, shares, where="post", color=COLORS[5], linewidth=0.5, alpha=0.5)
        axes.step(np.sort(observed), shares, where="post", color="black")
        axes.set(
            title=title, xlabel=x_title, xlim=np.quantile(np.c_[shown, observed], [0.002, 0.998])
        )
    all_axes[0].set_ylabel("Cumulative share of cases")
    return figure
