"""A field of stain densities that structures are painted on, in micrometres."""

from dataclasses import dataclass

import cv2
import numpy as np

_SUBPIXEL_BITS = 4


class Canvas:
    """Optical densities of haematoxylin, DAB and lipofuscin, each float32 (height, width)."""

    def __init__(
        self,
        width: int,
        height: int,
        mpp: float,
        rng: np.random.Generator,
        tone: np.random.Generator,
    ) -> None:
        """`rng` places things. `tone` draws what is the same all over one section."""
        self.tone = tone
        self.width, self.height, self.mpp, self.rng = width, height, mpp, rng
        self.hematoxylin, self.dab, self.lipofuscin = np.zeros((3, height, width), np.float32)
        self.size_um = np.array([width, height]) * mpp

    def scatter(self, per_mm2: float, margin_um: float = 0) -> np.ndarray:
        """Random (n, 2) positions in µm."""
        count = self.rng.poisson(per_mm2 * self.size_um.prod() / 1e6)
        return self.rng.uniform(margin_um, self.size_um - margin_um, (count, 2))

    def noise(self, grain_um: float, shape: tuple[int, ...] | None = None) -> np.ndarray:
        """Smooth noise with a standard deviation near 1."""
        height, width = shape or (self.height, self.width)
        cells = [int(side * self.mpp / grain_um) + 3 for side in (height, width)]
        coarse = self.rng.standard_normal(cells, np.float32)
        method = cv2.INTER_CUBIC if grain_um >= self.mpp else cv2.INTER_AREA
        return cv2.resize(coarse, (width, height), interpolation=method)

    def patch(self, center_um: np.ndarray, radius_um: float) -> "Patch":
        low = np.floor((center_um - radius_um) / self.mpp).astype(int).clip(0)
        high = np.ceil((center_um + radius_um) / self.mpp).astype(int)
        window = np.s_[low[1] : high[1], low[0] : high[0]]
        layers = self.hematoxylin[window], self.dab[window], self.lipofuscin[window]
        return Patch(self, center_um - low * self.mpp, *layers)

    def whole(self) -> "Patch":
        return Patch(self, np.zeros(2), self.hematoxylin, self.dab, self.lipofuscin)


@dataclass
class Patch:
    """Views of a canvas around one structure. Shapes are in µm from its centre."""

    canvas: Canvas
    origin_um: np.ndarray
    hematoxylin: np.ndarray
    dab: np.ndarray
    lipofuscin: np.ndarray

    def noise(self, grain_um: float) -> np.ndarray:
        return self.canvas.noise(grain_um, self.dab.shape)

    def fill(self, outline_um: np.ndarray, soft_um: float = 0.25) -> np.ndarray:
        """The coverage, from 0 to 1, of an (n, 2) outline."""
        ink = np.zeros(self.dab.shape, np.uint8)
        cv2.fillPoly(ink, [self._fixed(outline_um)], 255, cv2.LINE_8, _SUBPIXEL_BITS)
        return self._soften(ink, soft_um)

    def stroke(self, paths_um: np.ndarray, width_um: float, soft_um: float = 0.2) -> np.ndarray:
        """The coverage, from 0 to 1, of (n, k, 2) paths."""
        ink = np.zeros(self.dab.shape, np.uint8)
        width_px = width_um / self.canvas.mpp
        drawn = max(1, round(width_px - 0.8))  # OpenCV draws thick lines a pixel too wide
        if len(paths_um):
            cv2.polylines(ink, self._fixed(paths_um), False, 255, drawn, cv2.LINE_8, _SUBPIXEL_BITS)
        return self._soften(ink, soft_um) * (min(1.5, width_px) if drawn == 1 else 1)

    def clear(self, coverage: np.ndarray) -> None:
        """Remove what lies where a cell or an empty space now does."""
        for layer in (self.hematoxylin, self.dab, self.lipofuscin):
            layer *= 1 - coverage

    def _fixed(self, xy_um: np.ndarray) -> np.ndarray:
        pixels = (xy_um + self.origin_um) / self.canvas.mpp - 0.5
        return np.round(pixels * 2**_SUBPIXEL_BITS).astype(np.int32)

    def _soften(self, ink: np.ndarray, soft_um: float) -> np.ndarray:
        sigma = max(0.4, soft_um / self.canvas.mpp)
        return cv2.GaussianBlur(ink, (0, 0), sigma).astype(np.float32) / 255


def blob(rng: np.random.Generator, radius_um: float, stretch: float, rough: float) -> np.ndarray:
    """An uneven, randomly turned oval as (n, 2), of about the area of a circle of that radius."""
    angles = np.linspace(0, 2 * np.pi, 28, endpoint=False)
    waves = np.arange(2, 6)[:, None]
    bumps = rng.normal(0, rough, (4, 1)) * np.cos(waves * angles + rng.uniform(0, 7, (4, 1)))
    radii = radius_um * (1 + (bumps * 2 / waves).sum(axis=0))
    oval = np.column_stack([np.cos(angles) * stretch**0.5, np.sin(angles) / stretch**0.5])
    return turned(oval * radii[:, None], rng.uniform(0, 2 * np.pi))


def turned(xy: np.ndarray, angle: float) -> np.ndarray:
    return xy @ np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def wander(
    rng: np.random.Generator, starts: np.ndarray, length_um: float, bend: float
) -> np.ndarray:
    """A curly path from each start, as (n, 8, 2)."""
    count = len(starts)
    headings = rng.uniform(0, 7, (count, 1)) + rng.normal(0, bend, (count, 8)).cumsum(axis=1)
    step = length_um / 7 * rng.lognormal(-0.2, 0.6, (count, 1, 1))
    return starts[:, None] + (step * np.dstack([np.cos(headings), np.sin(headings)])).cumsum(axis=1)
