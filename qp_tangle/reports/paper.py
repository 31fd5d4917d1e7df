"""The look of figures for papers: a journal's widths, and text that can still be edited."""

import functools
import io
import textwrap
from collections.abc import Callable
from typing import Any, ParamSpec

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.rcsetup import cycler

from qp_tangle.reports.findings import Drawing

P = ParamSpec("P")

COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
"""Okabe and Ito's, which stay distinct to the colour-blind."""
COLUMN_IN, PAGE_IN = 3.5, 7.2
_MANY_DOTS = 2000
"""More are stored as pixels, since as shapes they are slow to write and to open."""
_STYLE = {
    "font.size": 8,
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=COLORS),
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "savefig.dpi": 400,
    "svg.fonttype": "none",
    "svg.hashsalt": "qp-tangle",
    "text.parse_math": False,  # a $ in a user's label is a $
}


def for_paper(draw: Callable[P, Figure]) -> Callable[P, Drawing]:
    """Turn a function that draws into one that returns SVG and PDF, the same on every run."""

    @functools.wraps(draw)
    def render(*arguments: P.args, **options: P.kwargs) -> Drawing:
        drawing = {}
        with matplotlib.style.context(["default", _STYLE]):
            figure = draw(*arguments, **options)
            for axes in figure.axes:
                for dots in (line for line in axes.lines if line.get_marker() == "o"):
                    dots.set_rasterized(np.size(dots.get_xdata()) > _MANY_DOTS)
            # Laid out once and with no engine left, or each saving would first draw it in vain.
            ConstrainedLayoutEngine().execute(figure)
            figure.set_layout_engine(None)
            for suffix, undated in (("svg", "Date"), ("pdf", "CreationDate")):
                figure.savefig(file := io.BytesIO(), format=suffix, metadata={undated: None})
                drawing[suffix] = file.getvalue()
        return drawing

    return render


def wrapped(title: str, width: int = 44) -> str:
    """In lines that fit beside a panel. A unit in brackets stays in one piece."""
    if len(title) > width and title.endswith(")") and " (" in title:
        subject, _, unit = title.rpartition(" (")
        return f"{textwrap.fill(subject, width)}\n({unit}"
    return textwrap.fill(title, width)


def panels(
    count: int, across: int, width_in: float, height_in: float, **options: Any
) -> tuple[Figure, list[Any]]:
    """A figure of `count` panels of the given size, in rows of at most `across`."""
    across = min(count, across)
    down = -(-count // across)
    figure = Figure((width_in * across, height_in * down), layout="constrained")
    axes = list(np.ravel(figure.subplots(down, across, **options)))
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]
