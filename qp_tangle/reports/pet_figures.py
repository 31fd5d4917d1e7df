"""The figures of the THETA reports."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from qp_tangle.reports.figures import draw_boxes
from qp_tangle.reports.paper import COLORS, COLUMN_IN, PAGE_IN, for_paper, panels

_READ_COLORS = {"negative": COLORS[0], "positive": COLORS[1], "not read": COLORS[-1]}
_BAR_PX, _REACH_PX = 22, 50
_MIN_SCALE = 0.01


@for_paper
def roc_curves(curves: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    figure, (axes,) = panels(1, 1, COLUMN_IN, 3.2)
    for title, (false_rate, true_rate) in curves.items():
        axes.plot(false_rate, true_rate, linewidth=1.2, label=title)
    axes.set(xlabel="1 – specificity", ylabel="Sensitivity")
    axes.legend(loc="lower right")
    return figure


@for_paper
def regional_means(means: pd.DataFrame) -> Figure:
    """A panel per column, and a bar per region."""
    figure, all_axes = panels(means.shape[1], 1, PAGE_IN, 0.8 + 1.1 / means.shape[1], sharex=True)
    for axes, (title, values) in zip(all_axes, means.items(), strict=True):
        axes.bar(range(len(values)), values, color=np.where(values > 0, COLORS[1], COLORS[0]))
        axes.axhline(0, color="black", linewidth=0.6)
        axes.set_title(title, loc="left", size=8)
    axes.set_xticks(range(len(means)), means.index, rotation=90, size=7)
    axes.set_xlim(-1, len(means))
    figure.supylabel("Contribution to THETA", size=8)
    return figure


def _by_read(read: pd.Series) -> dict[str, np.ndarray]:
    rows = {name: (read == name).to_numpy() for name in read.cat.categories}
    rows["not read"] = read.isna().to_numpy()
    return {name: chosen for name, chosen in rows.items() if chosen.any()}


def _legend(figure: Figure, axes: Any, names: Mapping[str, object]) -> None:
    dots = [axes.plot([], [], "o", ms=4, color=_READ_COLORS[name])[0] for name in names]
    figure.legend(dots, [name.capitalize() for name in names], loc="outside upper right", ncols=3)


@for_paper
def by_group(
    measures: pd.DataFrame, read: pd.Series, groups: pd.Series | None, cuts: Mapping[str, float]
) -> Figure:
    """A panel per measure, with a box for each group and read."""
    groups = pd.Series("All scans", read.index, "category") if groups is None else groups
    names, reads = groups.cat.categories, _by_read(read)
    across = 4 if len(names) == 1 else 2
    figure, all_axes = panels(measures.shape[1], across, PAGE_IN / across, 2.4)
    for axes, (title, values) in zip(all_axes, measures.items(), strict=True):
        for index, (side, rows) in enumerate(reads.items()):
            samples = [values[rows & (groups == name)].dropna().to_numpy() for name in names]
            places = np.arange(len(names)) + 0.8 * (index + 0.5) / len(reads) - 0.4
            draw_boxes(axes, samples, places, _READ_COLORS[side], 0.65 / len(reads))
        if title in cuts:
            axes.axhline(cuts[title], color="black", linestyle=":", linewidth=0.8)
        axes.set_xticks(range(len(names)), names, rotation=90 * (len("".join(names)) > 40))
        axes.set(ylabel=title, xlim=(-0.5, len(names) - 0.5))
    _legend(figure, axes, reads)
    return figure


@for_paper
def against_outcome(
    measures: pd.DataFrame,
    outcome: np.ndarray,
    read: pd.Series,
    title: str,
    stages: list[str] | None,
    cuts: Mapping[str, float],
) -> Figure:
    """A panel per measure. With `stages`, the outcome is an index into them."""
    figure, all_axes = panels(measures.shape[1], 4, PAGE_IN / 4, 2.2, sharey=True)
    reads = _by_read(read)
    for axes, (name, values) in zip(all_axes, measures.items(), strict=True):
        for side, rows in reads.items():
            color = _READ_COLORS[side]
            axes.plot(values[rows], outcome[rows], "o", ms=2.5, mew=0, alpha=0.5, color=color)
        if name in cuts:
            axes.axvline(cuts[name], color="black", linestyle=":", linewidth=0.8)
        axes.set_xlabel(name)
    all_axes[0].set_ylabel(title)
    if stages:
        axes.set_yticks(range(len(stages)), stages)
    _legend(figure, axes, reads)
    return figure


def regional_bars(contributions: np.ndarray, suvrs: np.ndarray) -> dict[str, Any]:
    """One scan's plot as SVG paths for `theta.html`. Matplotlib would take minutes for a cohort."""
    scale, top = max(abs(contributions).max(), _MIN_SCALE), max(2, np.ceil(suvrs.max()))

    def path(heights: np.ndarray) -> str:
        pixels = enumerate(np.rint(heights * _REACH_PX).astype(int).tolist())
        return "".join(f"M{index * _BAR_PX} 0v{-height}" for index, height in pixels if height)

    return {
        "scale": float(scale),
        "top": int(top),
        "raising": path(contributions.clip(min=0) / scale),
        "lowering": path(contributions.clip(max=0) / scale),
        "suvrs": path(suvrs / top),
    }
