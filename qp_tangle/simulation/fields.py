"""One simulated field of tau-stained cortex, and the tangles in it."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from shapely.geometry.base import BaseGeometry

from qp_tangle.geometry.shapes import scaled
from qp_tangle.simulation import cortex, tau
from qp_tangle.simulation.canvas import Canvas
from qp_tangle.slides.stains import Stains

_LIPOFUSCIN = (0.28, 0.48, 0.83)
_TANGLE_GAP_UM = 36


@dataclass(frozen=True)
class Look:
    """How one slide was stained and scanned."""

    thread_load: float
    darkness: float
    stains: np.ndarray
    """Rows of optical density in red, green and blue: haematoxylin, DAB, lipofuscin."""
    glass: np.ndarray
    blur_um: float
    sharpening: float
    jpeg_quality: int

    @classmethod
    def random(cls, rng: np.random.Generator) -> Self:
        # Scanners show DAB as less yellow, and haematoxylin as greyer, than the textbook vectors.
        usual = np.array([Stains().hematoxylin, Stains().dab, _LIPOFUSCIN])
        stains = usual + rng.uniform(0, 0.2, (3, 1)) + rng.normal(0, 0.02, (3, 3))
        stains[1, 1] -= rng.uniform(0, 0.08)
        stains[0, 1] -= rng.uniform(0, 0.22)  # from violet to blue
        return cls(
            thread_load=rng.uniform(0, 1) ** 1.7,
            darkness=rng.uniform(0.55, 1.4),
            stains=stains / np.linalg.norm(stains, axis=1, keepdims=True),
            glass=np.minimum(rng.triangular(208, 250, 252) + rng.normal(0, 1, 3), 253),
            blur_um=rng.uniform(0.1, 0.55),
            sharpening=max(0, rng.uniform(-0.8, 1.2)),
            jpeg_quality=int(rng.integers(50, 92)),
        )


@dataclass(frozen=True)
class Field:
    pixels: np.ndarray
    tangles: list[BaseGeometry]
    """Outlines in pixels."""


def simulate_field(
    side_px: int,
    mpp: float,
    look: Look,
    rng: np.random.Generator,
    tangles_per_mm2: float = 40,
    background: np.ndarray | None = None,
    section: int | None = None,
) -> Field:
    """A square field. Its tangles keep clear of its edges, so that fields can lie side by side.

    `background` is real tissue, as RGB of the same size, to paint the lesions on. Fields with the
    same `section` number have the same tone.
    """
    canvas = Canvas(
        side_px, side_px, mpp, rng, rng if section is None else np.random.default_rng(section)
    )
    if background is None:
        cortex.paint_cortex(canvas)
    tau.paint_threads(canvas, look.thread_load, look.darkness)
    for center in canvas.scatter(rng.uniform(0, 30)):
        tau.paint_plaque(canvas, center, look.darkness)
    if background is None:
        cortex.paint_cells(canvas)
    for center in canvas.scatter(25):
        tau.paint_pretangle(canvas, center, look.darkness)
    cortex.paint_dirt(canvas)
    centers: list[np.ndarray] = []
    for center in canvas.scatter(tangles_per_mm2, margin_um=tau.TANGLE_REACH_UM):
        if all(np.hypot(*(center - other)) > _TANGLE_GAP_UM for other in centers):
            centers.append(center)
    tangles = [tau.paint_tangle(canvas, center, look.darkness) for center in centers]
    light = look.glass if background is None else background
    return Field(photograph(canvas, look, light), [scaled(shape, 1 / mpp) for shape in tangles])


def photograph(canvas: Canvas, look: Look, light: np.ndarray) -> np.ndarray:
    layers = cv2.merge([canvas.hematoxylin, canvas.dab, canvas.lipofuscin])
    transmitted = cv2.exp(cv2.transform(np.maximum(layers, 0), -np.log(10) * look.stains.T))
    transmitted = cv2.GaussianBlur(transmitted, (0, 0), max(0.3, look.blur_um / canvas.mpp))
    soft = cv2.GaussianBlur(transmitted, (0, 0), 0.9 / canvas.mpp)
    transmitted = cv2.addWeighted(transmitted, 1 + look.sharpening, soft, -look.sharpening, 0)
    stray_light = 0.03
    transmitted = (transmitted * (1 - stray_light) + stray_light) * light.astype(np.float32)
    transmitted += 1.2 * canvas.rng.standard_normal((canvas.height, canvas.width, 1), np.float32)
    return transmitted.clip(0, 255).astype(np.uint8)
