"""Batches for a detector, and for the network that checks its finds."""

import cv2
import numpy as np
import shapely

from qp_tangle.detection.decoding import STRIDE_PX
from qp_tangle.slides.source import WHITE
from qp_tangle.training.tiles import augment
from qp_tangle.training.tiles.batches import Batches, Cut
from qp_tangle.training.tiles.patches import IGNORED

_UPRIGHT_SHARE = 0.4
"""Only quarter turns keep a box exact. Other turns treat its object as an ellipse."""
_RED_SHARE, _MARRED_SHARE, _DESTAINED_SHARE = 0.3, 0.15, 0.1


class BoxBatches(Batches):
    """Labels are float (classes + 6, h, w), for each cell of the network's output.

    They give its nearness to a centre of each class, the nearest object's box from the cell's
    centre, the weight of that box, and whether the cell counts.
    """

    shares = (0.5, 0.25, 0.15, 0.1)
    balances_classes = False
    """The few boxes of a rare class would be learned by heart."""

    def _tile(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        cut = self._cut(rng, upright=rng.random() < _UPRIGHT_SHARE)
        pixels, labels = cut.pixels, self._labels(cut)
        red, _, blue, _ = cv2.mean(pixels, cv2.inRange(cut.labels, 1, IGNORED - 1))
        # Labelled fields rarely show folds, dirt or healthy vessels, and whole slides always do.
        if not red and rng.random() < _MARRED_SHARE:
            pixels = augment.marred(rng, pixels)
        elif red > blue and rng.random() < _DESTAINED_SHARE:
            pixels = augment.destained(rng, pixels)
            labels[: len(cut.patch.boxes)] = 0
        redness = rng.uniform(-0.5, 1) * (rng.random() < _RED_SHARE)
        return augment.rescanned(rng, augment.restained(rng, pixels, redness)), labels

    def _labels(self, cut: Cut) -> np.ndarray:
        middles = np.s_[STRIDE_PX // 2 :: STRIDE_PX, STRIDE_PX // 2 :: STRIDE_PX]
        # The white beyond a field counts, or a plaque cut by the edge would pass for a vessel.
        counted = (cut.labels[middles] != IGNORED) | (cut.pixels[middles] == WHITE).all(axis=2)
        classes, linear = len(cut.patch.boxes), cut.from_patch[:, :2]
        labels = np.zeros((classes + 6, *counted.shape), np.float32)
        cells = (np.indices(counted.shape)[::-1] + 0.5) * STRIDE_PX
        for index, boxes in enumerate(cut.patch.boxes):
            low, high = np.hsplit(shapely.bounds(boxes), 2)
            centers = ((low + high) / 2 - 0.5) @ linear.T + cut.from_patch[:, 2] + 0.5
            halves = np.sqrt(((high - low) / 2) ** 2 @ linear.T**2)
            in_view = (np.abs(centers - self._tile_px / 2) < self._tile_px / 2 + halves).all(axis=1)
            for center, half in zip(centers[in_view], halves[in_view], strict=True):
                offset, half = center[:, None, None] - cells, half[:, None, None]
                spread = np.maximum(half / 3, 0.6 * STRIDE_PX)
                nearness = np.exp(-((offset / spread) ** 2).sum(axis=0) / 2)
                weight = nearness / np.sqrt(max(1, nearness.sum()))
                is_nearest = nearness > np.maximum(labels[:classes].max(axis=0), 1e-3)
                box = np.array([*(offset - half), *(offset + half), weight])
                np.copyto(labels[classes:-1], box, where=is_nearest)
                labels[index] = np.maximum(labels[index], nearness)
        labels[-1] = counted
        return labels


class CropBatches(BoxBatches):
    """Crops centred on objects and on a detector's mistakes, labelled by their centre."""

    shares = (0.5, 0.4, 0.1, 0.0)
    jitter = 0.06

    def _labels(self, cut: Cut) -> np.ndarray:
        middle = cut.labels[self._tile_px // 2, self._tile_px // 2]
        return (np.arange(1, len(cut.patch.boxes) + 1) == middle).astype(np.float32)
