"""The glial lesions of PSP, and the iron that can pass for them. Painters return a core, in µm."""

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.simulation.canvas import Canvas, blob, turned, wander
from qp_tangle.simulation.cortex import paint_nucleus


def paint_coiled_body(
    canvas: Canvas, center: np.ndarray, darkness: float, size: float = 1
) -> BaseGeometry:
    """A comma of tau that hugs an oligodendrocyte's nucleus, and trails into a process."""
    rng, patch = canvas.rng, canvas.patch(center, 26)
    radius, thickness = rng.uniform(2, 3), size * rng.lognormal(np.log(2.3), 0.2)
    paint_nucleus(patch, blob(rng, radius, 1.15, 0.03), rng.uniform(0.6, 1.1))
    angles = np.linspace(0, rng.uniform(2.6, 5.2), 16)
    swell = thickness * (0.3 + 0.9 * np.sin(np.linspace(0.2, 2.7, 16)))
    turn, around = rng.uniform(0, 7), np.column_stack([np.cos(angles), np.sin(angles)])
    inner, outer = (turned(around * r[:, None], turn) for r in (0 * swell + radius, swell + radius))
    coil = np.vstack([0.85 * inner, outer[::-1]])
    tail = wander(rng, (inner[-3:-2] + outer[-3:-2]) / 2, size * rng.uniform(2, 9), 0.3)
    body = np.maximum(patch.fill(coil, 0.35), 0.85 * patch.stroke(tail, rng.uniform(0.8, 1.6)))
    patch.clear(0.7 * body)
    patch.dab += darkness * rng.uniform(0.75, 1.35) * body * (1 + 0.15 * patch.noise(1.5))
    patch.hematoxylin += darkness * rng.uniform(0.1, 0.35) * body
    return shapely.Polygon(coil + center).buffer(0)


def paint_tufted_astrocyte(canvas: Canvas, center: np.ndarray, darkness: float) -> BaseGeometry:
    """Tufts of fibres that radiate from a pale nucleus, thick near it and fine further out."""
    rng, radius = canvas.rng, canvas.rng.lognormal(np.log(12.5), 0.22)
    patch, along = canvas.patch(center, 2 * radius), np.linspace(0.12, 1, 8)
    tufts = rng.uniform(0, 2 * np.pi, rng.integers(5, 10))
    stain = rng.uniform(0.12, 0.28) * patch.fill(blob(rng, 0.55 * radius, 1.3, 0.15), 2)
    for width, reach, per_tuft, strength in (
        (1.8, 0.6, 1, 1),
        (1.1, 0.9, 3, 0.8),
        (0.6, 1.3, 6, 0.6),
    ):
        count = len(tufts) * per_tuft
        angles = tufts.repeat(per_tuft)[:, None] + rng.normal(0, 0.25, (count, 1))
        angles = angles + rng.normal(0, 0.09, (count, 8)).cumsum(axis=1)
        distance = radius * reach * rng.uniform(0.6, 1.2, (count, 1)) * along
        paths = np.dstack([distance * np.cos(angles), distance * np.sin(angles)])
        beading = np.clip(0.85 + 0.3 * patch.noise(1.8), 0.1, 1.5)
        stain = np.maximum(stain, strength * patch.stroke(paths, width) * beading)
    patch.dab += darkness * rng.uniform(0.7, 1.15) * stain
    paint_nucleus(patch, blob(rng, 2.8, 1.3, 0.03) + rng.normal(0, 1.5, 2), rng.uniform(0.3, 0.6))
    return shapely.Point(center).buffer(0.55 * radius)


def paint_iron(canvas: Canvas, center: np.ndarray) -> None:
    """A granule or a heap of them, from golden to almost black."""
    rng, patch = canvas.rng, canvas.patch(center, 16)
    count, blackness = rng.geometric(0.25), rng.uniform(0.1, 0.9)
    heap = sum(
        patch.fill(blob(rng, rng.lognormal(0.1, 0.35), 1.3, 0.06) + offset)
        for offset in rng.normal(0, 0.9 * count**0.5, (count, 2))
    )
    depth = rng.uniform(0.5, 1.1) * np.minimum(heap, 1.4) * (1 + 0.15 * patch.noise(0.7))
    patch.lipofuscin += depth
    patch.hematoxylin += blackness * depth
