"""Training tiles: real lesions pasted onto other tissue, under many stains, lamps and scanners."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from shapely.geometry.base import BaseGeometry
from torch.utils.data import Dataset

from qp_tangle.geometry import shapes
from qp_tangle.training.tiles import augment
from qp_tangle.training.tiles.patches import IGNORED
from recipes.tangles.scenes import Scene

_UNPASTED = "no counterstain", "simulated", "amyloid"
"""The first are too faint to show on other tissue."""


class _Cutout(NamedTuple):
    density: np.ndarray
    """float32 (h, w, 3): the lesion's optical density above that of its surroundings."""
    outline: np.ndarray
    """float32 (h, w): 1 in a tangle, and 0 throughout for a look-alike."""


class TangleBatches(Dataset):
    """`shares` gives each source's share of the tiles. A batch depends on its step alone."""

    def __init__(
        self,
        scenes: Sequence[Scene],
        shares: Mapping[str, float],
        mpp: float,
        tile_px: int,
        size: int,
        seed: int,
        look_alike_share: float,
    ) -> None:
        self._spot_shares = 0.35, look_alike_share, 0.65 - look_alike_share
        self._mpp, self._tile_px, self._size, self._seed = mpp, tile_px, size, seed
        self._scenes, self._tangles, self._look_alikes = {}, {}, {}
        for source in shares:
            if own := [scene for scene in scenes if scene.source == source]:
                self._scenes[source] = own
                self._tangles[source] = [(s, shape) for s in own for shape in s.tangles]
                self._look_alikes[source] = [(s, shape) for s in own for shape in s.look_alikes]
        self._weights = {source: shares[source] for source in self._scenes}
        pasted = [source for source in self._scenes if source not in _UNPASTED]
        self._cutouts = {
            source: [_cut_out(*mark, mpp, is_tangle=True) for mark in self._tangles[source]]
            + [_cut_out(*mark, mpp, is_tangle=False) for mark in self._look_alikes[source]]
            for source in pasted
        }

    def __getitem__(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng([self._seed, step])
        pixels, labels = zip(*(self._tile(rng) for _ in range(self._size)), strict=True)
        return np.stack(pixels), np.stack(labels)

    def _source(self, rng: np.random.Generator, among: Mapping[str, object]) -> str:
        weights = np.array([self._weights[source] for source in among])
        return list(among)[rng.choice(len(among), p=weights / weights.sum())]

    def _tile(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        source = self._source(rng, self._scenes)
        pixels, labels = self._cut(rng, source)
        if source != "no counterstain":
            if rng.random() < 0.6:
                pixels = self._paste(rng, pixels, labels)
            if rng.random() < 0.04:
                pixels, labels = augment.destained(rng, pixels), np.zeros_like(labels)
            elif rng.random() < 0.06:
                pixels = augment.marred(rng, pixels)
            if rng.random() < 0.4:
                pixels = augment.counterstained(rng, pixels)
        if rng.random() < 0.5:
            pixels = augment.white_balanced(rng, pixels)
        pixels = augment.restained(rng, pixels)
        if rng.random() < 0.35:
            pixels = augment.coarsened(pixels, rng.uniform(1.2, 2.1) / self._mpp)
        pixels = augment.rescanned(rng, pixels)
        if rng.random() < 0.3:
            _frame(rng, pixels, labels)
        return pixels, labels

    def _cut(self, rng: np.random.Generator, source: str) -> tuple[np.ndarray, np.ndarray]:
        side = self._tile_px
        marks = (self._tangles[source], self._look_alikes[source], [])[
            rng.choice(3, p=self._spot_shares)
        ]
        if marks:
            scene, shape = _pick(rng, marks)
            center = shape.centroid.coords[0] + rng.uniform(-0.25, 0.25, 2) * side
        else:
            scene = _pick(rng, self._scenes[source])
            center = rng.uniform(0.15, 0.85, 2) * scene.labels.shape[::-1]
        to_scene = augment.placement(rng, center, side)
        pixels = augment.warp(scene.pixels, to_scene, side, cv2.INTER_CUBIC, mirrored=True)
        return pixels, augment.warp(scene.labels, to_scene, side, cv2.INTER_NEAREST, mirrored=True)

    def _paste(self, rng: np.random.Generator, rgb: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Add lesions in optical density, and mark the tangles among them in `labels`.

        Look-alikes are pasted in the same way, so that no trace of pasting tells them apart.
        """
        side, density = self._tile_px, augment.to_density(rgb)
        ground = np.median(density[::4, ::4], axis=(0, 1))
        taken = cv2.dilate((labels > 0).view(np.uint8), np.ones((9, 9))) > 0
        for _ in range(rng.integers(1, 4)):
            cutout = _pick(rng, self._cutouts[self._source(rng, self._cutouts)])
            to_cutout = augment.placement(rng, np.divide(cutout.outline.shape[::-1], 2), side)
            to_cutout[:, 2] += to_cutout[:, :2] @ rng.uniform(-0.42, 0.42, 2) * side
            lesion = augment.warp(cutout.density, to_cutout, side, cv2.INTER_LINEAR)
            inside = augment.warp(cutout.outline, to_cutout, side, cv2.INTER_LINEAR)
            covered = lesion[..., 2] > 0.15
            if (taken & covered).any():
                continue
            # In a thin section a cell displaces the neuropil, and in a thick one it lies over it.
            displaced = rng.uniform(0.4, 1) * np.minimum(lesion[..., 2:], 1)
            density += displaced * (ground - density) + rng.uniform(0.55, 1.25) * lesion
            labels[inside > 0.5] = 1
            taken |= covered
        return augment.from_density(density)


def _cut_out(scene: Scene, shape: BaseGeometry, mpp: float, is_tangle: bool) -> _Cutout:
    left, top, right, bottom = np.clip(shape.buffer(16 / mpp).bounds, 0, None).astype(int)
    density = augment.to_density(scene.pixels[top:bottom, left:right])
    height, width = density.shape[:2]
    inside = shapes.rasterize(shapes.scaled(shape, 1, (-left, -top)), width, height)
    distance_um = cv2.distanceTransform((~inside).view(np.uint8), cv2.DIST_L2, 3) * mpp
    kept = np.clip(1.25 - distance_um / 6, 0, 1)
    if not is_tangle:  # no part of a neighbouring tangle may come along unmarked
        kept *= scene.labels[top:bottom, left:right] == 0
    above = np.maximum(density - np.median(density[~inside], axis=0), 0)
    return _Cutout(above * kept[..., None], np.float32(inside & is_tangle))


def _frame(rng: np.random.Generator, pixels: np.ndarray, labels: np.ndarray) -> None:
    """Blank the tile beyond some straight edges, as the end of an image or of a scan does."""
    side, colour = len(labels), rng.choice([255, 0, 114], p=(0.85, 0.1, 0.05))
    left, top, right, bottom = rng.integers(-side // 6, side // 4, 4).clip(0)
    outside = np.ones(labels.shape, bool)
    outside[top : side - bottom, left : side - right] = False
    pixels[outside], labels[outside] = colour, 0
    rim = cv2.dilate(outside.view(np.uint8), np.ones((5, 5))) > 0
    labels[rim & (labels == 1)] = IGNORED


def _pick(rng: np.random.Generator, items: Sequence[Any]) -> Any:
    return items[rng.integers(len(items))]
