"""Balanced batches of augmented tiles. A batch depends on its step, and on no earlier batch."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from torch.utils.data import Dataset

from qp_tangle.slides.stains import Stains
from qp_tangle.training.tiles import augment
from qp_tangle.training.tiles.patches import IGNORED, Patch

SPOT_PX = 16


class Cut(NamedTuple):
    patch: Patch
    pixels: np.ndarray
    labels: np.ndarray
    from_patch: np.ndarray
    """The 2 by 3 map from the patch's pixels to the tile's."""


class Batches(Dataset):
    """Labelled pixel by pixel, for a segmenter."""

    shares = (0.4, 0.4, 0.1, 0.1)
    """Of tiles around an object, around a mistake, around other strong stain, and anywhere."""
    jitter = 0.35
    """How far off centre that spot can lie, as a share of the tile."""
    balances_classes = True

    def __init__(
        self, patches: Sequence[Patch], tile_px: int, size: int, seed: Sequence[int]
    ) -> None:
        self.patches, self._tile_px, self._size, self.seed = patches, tile_px, size, seed
        objects = [
            _spots([shapely.get_coordinates(shapely.centroid(boxes)) for boxes in of_class])
            for of_class in zip(*(patch.boxes for patch in patches), strict=True)
        ]
        self._objects = [spots for spots in objects if len(spots)]
        if not self.balances_classes:
            self._objects = [np.vstack(objects)]
        stained, anywhere = zip(*map(_background_spots, patches), strict=True)
        self._anywhere = _spots(anywhere) if any(map(len, anywhere)) else self._objects[0]
        self._stained = _spots(stained) if any(map(len, stained)) else self._anywhere
        self.mistakes = np.empty((0, 3))
        """Where the network last took background for an object."""

    def __getitem__(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """uint8 pixels (n, tile, tile, 3) and their labels."""
        rng = np.random.default_rng([*self.seed, step])
        pixels, labels = zip(*(self._tile(rng) for _ in range(self._size)), strict=True)
        return np.stack(pixels), np.stack(labels)

    def _tile(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        cut = self._cut(rng)
        return augment.rescanned(rng, augment.restained(rng, cut.pixels)), cut.labels

    def _cut(self, rng: np.random.Generator, upright: bool = False) -> Cut:
        objects = self._objects[rng.integers(len(self._objects))]
        mistakes = self.mistakes if len(self.mistakes) else self._stained
        spots = (objects, mistakes, self._stained, self._anywhere)[rng.choice(4, p=self.shares)]
        index, *spot = spots[rng.integers(len(spots))]
        patch, side = self.patches[int(index)], self._tile_px
        center = spot + rng.uniform(-self.jitter, self.jitter, 2) * side
        left, top = corner = (center - side).astype(int).clip(0)
        data = np.array(patch.load()[top : top + 2 * side, left : left + 2 * side])
        to_data = augment.placement(rng, center - corner, side, upright)
        pixels = augment.warp(data, to_data, side, cv2.INTER_LINEAR, outside=255)
        labels = cv2.extractChannel(data, 3)
        return Cut(
            patch,
            cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB),
            augment.warp(labels, to_data, side, cv2.INTER_NEAREST, outside=IGNORED),
            cv2.invertAffineTransform(to_data + np.c_[np.zeros((2, 2)), corner]),
        )


class AreaBatches(Batches):
    """Regions fill most of what is labelled, so most tiles lie on them."""

    shares = (0.8, 0.1, 0.0, 0.1)


def _spots(by_patch: Sequence[np.ndarray]) -> np.ndarray:
    """Rows of patch index, x and y."""
    return np.vstack([np.insert(xy, 0, index, axis=1) for index, xy in enumerate(by_patch)])


def _background_spots(patch: Patch) -> tuple[np.ndarray, np.ndarray]:
    """The darkest unlabelled stain, and an even sample of the background."""
    data = np.array(patch.load())
    is_background = shrunk(cv2.compare(data[..., 3], 0, cv2.CMP_EQ)) == 255
    dab = Stains().dab_density(shrunk(data)[..., :3]) * is_background
    stained, _ = peaks(dab, max(0.15, float(np.percentile(dab, 97))))
    return stained, (np.argwhere(is_background)[::13, ::-1] + 0.5) * SPOT_PX


def shrunk(image: np.ndarray) -> np.ndarray:
    """One pixel per spot."""
    return cv2.resize(image, None, fx=1 / SPOT_PX, fy=1 / SPOT_PX, interpolation=cv2.INTER_AREA)


def peaks(spots: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray]:
    """The local maxima of a shrunk image, as (n, 2) patch pixels, and their heights."""
    is_peak = (spots == cv2.dilate(spots, np.ones((5, 5)))) & (spots > least)
    return (np.argwhere(is_peak)[:, ::-1] + 0.5) * SPOT_PX, spots[is_peak]
