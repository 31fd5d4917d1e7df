"""Training tiles of sections, restained so that no one colour means grey matter."""

from collections.abc import Sequence

import cv2
import numpy as np
from torch.utils.data import Dataset

from qp_tangle.slides.stains import Stains
from qp_tangle.training.tiles import augment
from recipes.cortex.sections import Section

_TRACED_SHARE = 0.65
_DAB = np.float32(Stains().matrix[1])


class SectionBatches(Dataset):
    """A batch depends on its step alone."""

    def __init__(
        self, sections: Sequence[Section], mpp: float, tile_px: int, size: int, seed: int
    ) -> None:
        self._tile_px, self._size, self._seed = tile_px, size, seed
        read = (section.read(mpp) for section in sections)
        self._images = [(augment.to_density(pixels), labels) for pixels, labels in read]
        self._tissue = [np.argwhere((labels == 1) | (labels == 2)) for _, labels in self._images]
        is_traced = np.array([section.is_traced for section in sections])
        self._shares = np.where(
            is_traced, _TRACED_SHARE / is_traced.sum(), (1 - _TRACED_SHARE) / (~is_traced).sum()
        )

    def __getitem__(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng([self._seed, step])
        pixels, labels = zip(*(self._tile(rng) for _ in range(self._size)), strict=True)
        return np.stack(pixels), np.stack(labels)

    def _tile(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        index = rng.choice(len(self._images), p=self._shares)
        (density, labels), side = self._images[index], self._tile_px
        to_image = augment.placement(rng, rng.choice(self._tissue[index])[::-1], side)
        density = augment.warp(density, to_image, side, cv2.INTER_LINEAR)
        labels = augment.warp(labels, to_image, side, cv2.INTER_NEAREST)

        mix = np.exp(rng.normal(0.05, 0.3)) * (np.eye(3) + rng.normal(0, 0.05, (3, 3)))
        density = cv2.transform(density, mix) * np.exp(0.025 * _noise(rng, side, 5))[..., None]
        if rng.random() < 0.3:
            density += _chromogen(rng, labels)[..., None] * _DAB
        density += rng.normal(0, 0.006, 3).astype(np.float32)
        grain = rng.standard_normal((side, side, 1), np.float32)
        density += rng.uniform(0, 0.025) * grain * density
        if rng.random() < 0.2:
            density = cv2.GaussianBlur(density, (0, 0), rng.uniform(0.4, 1))
        return augment.from_density(density), labels


def _chromogen(rng: np.random.Generator, labels: np.ndarray) -> np.ndarray:
    """Made-up stain: in cortical bands, in white matter, or in patches across the border."""
    side, is_grey, is_white = len(labels), labels == 1, labels == 2
    patches = np.clip(rng.uniform(0.2, 1.2) + 0.5 * _noise(rng, side, rng.integers(3, 8)), 0, 2)
    kind = rng.choice(["bands", "white matter", "patches"], p=(0.55, 0.25, 0.2))
    if kind == "bands":
        from_white = cv2.distanceTransform((~is_white).view(np.uint8), cv2.DIST_L2, 3)
        waves = np.sin(from_white.clip(0, 40) / rng.uniform(1.5, 5) + rng.uniform(0, 7))
        where = is_grey * (1 + rng.uniform(0, 0.5) * waves) * rng.uniform(0.05, 0.9)
    elif kind == "white matter":
        where = is_white * rng.uniform(0.02, 0.2)
    else:
        where = (labels > 0) * rng.uniform(0.02, 0.3)
    # Sharp at the pia, and fading across the border between grey and white matter.
    sigma, tissue = rng.uniform(1.5, 5), np.float32(is_grey | is_white)
    faded, weight = (cv2.GaussianBlur(np.float32(a), (0, 0), sigma) for a in (where, tissue))
    return np.float32(patches * tissue * faded / np.maximum(weight, 0.1))


def _noise(rng: np.random.Generator, side: int, cells: int) -> np.ndarray:
    coarse = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)
