"""Joining one class's runs into whole objects, as rows of tiles arrive from top to bottom."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from qp_tangle.geometry.indexing import ranges
from qp_tangle.geometry.runs import Runs, label_runs, merge_runs, position
from qp_tangle.geometry.tracing import trace_runs

MAX_RUNS = 100_000
"""Stained threads can join a whole cortex into one polygon with millions of holes, which no viewer
opens. An object of more runs than this, about 1 mm² of them, is cut into squares."""
SQUARE_PX = 256
_BATCH_RUNS = 150_000


@dataclass(frozen=True)
class Blobs:
    """Finished objects of one class. `labels` numbers each run's object from 0."""

    class_index: int
    runs: Runs
    labels: np.ndarray
    are_pieces: bool
    """Whether they were cut from an object that was too intricate."""

    def statistics(self, downsample: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each blob's pixel count, centre in full-resolution pixels, and mean score."""
        runs = self.runs
        lengths = runs.stop - runs.start
        middles = (runs.start + runs.stop) / 2
        moments = lengths, lengths * middles, lengths * (runs.y + 0.5), runs.score
        pixels, x, y, score = (np.bincount(self.labels, weights) for weights in moments)
        return pixels, np.column_stack([x, y]) / pixels[:, None] * downsample, score / pixels

    def outlines(self, wanted: np.ndarray) -> np.ndarray:
        """Polygons along the pixel edges of the blobs for which `wanted` is true."""
        chosen = wanted[self.labels]
        return trace_runs(self.runs[chosen], self.labels[chosen])


class Joiner:
    def __init__(self, class_index: int) -> None:
        self._class_index = class_index
        self._open: list[Runs] = []
        self._intricate = np.empty(0, np.int64)

    def add(self, parts: Sequence[Runs], frontier: int) -> Iterator[Blobs]:
        """Yield what cannot grow further, given that later runs start at row `frontier`."""
        runs = merge_runs([*self._open, *parts])
        labels, places = label_runs(runs), position(runs.y, runs.start)
        can_grow, too_intricate = np.zeros(len(runs), bool), np.bincount(labels) > MAX_RUNS
        can_grow[labels[runs.y + 1 >= frontier]] = True
        too_intricate[labels[np.searchsorted(places, self._intricate)]] = True
        is_open, is_cut = can_grow[labels], too_intricate[labels]
        # Its squares are fixed on the slide, and leave as soon as they are complete.
        is_open &= ~is_cut | (runs.y >= (frontier - 1) // SQUARE_PX * SQUARE_PX)
        self._open, self._intricate = [runs[is_open]], places[is_open & is_cut]

        whole = ~is_open & ~is_cut
        yield from self._batches(runs[whole], labels[whole], are_pieces=False)
        yield from self._batches(*_cut_into_squares(runs[~is_open & is_cut]), are_pieces=True)

    def _batches(self, runs: Runs, labels: np.ndarray, are_pieces: bool) -> Iterator[Blobs]:
        batch = (np.bincount(labels).cumsum() // _BATCH_RUNS)[labels]
        for number in np.flatnonzero(np.bincount(batch)):
            chosen = batch == number
            numbers = np.unique(labels[chosen], return_inverse=True)[1]
            yield Blobs(self._class_index, runs[chosen], numbers, are_pieces)


def _cut_into_squares(runs: Runs) -> tuple[Runs, np.ndarray]:
    first = runs.start // SQUARE_PX
    counts = (runs.stop - 1) // SQUARE_PX - first + 1
    column = ranges(first, counts).astype(np.int32)
    whole = runs[np.repeat(np.arange(len(runs)), counts)]
    start, stop = (
        np.maximum(whole.start, column * SQUARE_PX),
        np.minimum(whole.stop, (column + 1) * SQUARE_PX),
    )
    pieces = Runs(whole.y, start, stop, whole.score * (stop - start) / (whole.stop - whole.start))
    # Labelled with a one-pixel gap between squares.
    apart = replace(
        pieces, y=pieces.y + pieces.y // SQUARE_PX, start=start + column, stop=stop + column
    )
    return pieces, label_runs(apart)
