"""What lies in any section of cortex: neuropil, cells, vessels and dirt."""

import numpy as np

from qp_tangle.simulation.canvas import Canvas, Patch, blob, wander


def paint_cortex(canvas: Canvas) -> None:
    rng, tone, whole = canvas.rng, canvas.tone, canvas.whole()
    felt = 1 + tone.uniform(0.25, 0.6) * canvas.noise(tone.uniform(0.7, 1.4))
    felt += 0.2 * canvas.noise(3) + 0.08 * canvas.noise(80)
    fibres = whole.stroke(wander(rng, canvas.scatter(tone.uniform(0, 12_000)), 14, 0.2), 0.6)
    neuropil = np.maximum(felt + fibres, 0)
    canvas.hematoxylin += tone.uniform(0.04, 0.13) * neuropil
    canvas.dab += tone.uniform(0.015, 0.05) * neuropil


def paint_cells(canvas: Canvas) -> None:
    rng, tone = canvas.rng, canvas.tone
    depth, shrinkage = tone.uniform(0.6, 1.3), tone.uniform(0, 0.8)
    for center in canvas.scatter(20):
        _paint_vessel(canvas.patch(center, 45), depth)
    for center in canvas.scatter(tone.uniform(100, 350)):
        patch = canvas.patch(center, 22)
        cytoplasm = paint_neuron(patch, depth, rng.random() < shrinkage)
        if rng.random() < 0.35:
            pigment = patch.fill(blob(rng, rng.uniform(3, 6), 1.6, 0.1) + rng.normal(0, 3, 2), 1)
            granules = np.maximum(1 + 0.6 * patch.noise(0.8), 0)
            patch.lipofuscin += rng.uniform(0.15, 0.55) * pigment * cytoplasm * granules
    for center in canvas.scatter(tone.uniform(400, 1100)):
        patch, radius = canvas.patch(center, 10), rng.uniform(1.9, 3.6)
        if rng.random() < shrinkage / 2:
            patch.clear(0.9 * patch.fill(blob(rng, radius * 1.6, 1.2, 0.06), 0.4))
        outline = blob(rng, radius, rng.uniform(1, 1.6), 0.03)
        paint_nucleus(patch, outline, depth * rng.uniform(0.6, 1.2) * 2.6 / radius)


def paint_dirt(canvas: Canvas) -> None:
    """Folds, and dust and pigment, which are dark in every colour."""
    rng = canvas.rng
    for center in canvas.scatter(1):  # a fold shows several layers of tissue
        patch = canvas.patch(center, 150)
        layers = 1 + rng.uniform(1, 4) * patch.stroke(
            wander(rng, np.zeros((1, 2)), 120, 0.15), rng.uniform(4, 25), 1
        )
        patch.hematoxylin *= layers
        patch.dab *= layers
    for center in canvas.scatter(4):
        patch = canvas.patch(center, 25)
        speck = patch.fill(blob(rng, rng.uniform(1.5, 8), 1.5, 0.25), rng.uniform(0.3, 2))
        speck *= rng.uniform(0.4, 1.3) * np.clip(1 + 0.5 * patch.noise(2), 0, 1.3)
        patch.hematoxylin += 0.8 * speck
        patch.dab += 0.7 * speck


def paint_neuron(patch: Patch, depth: float, shrunken: bool) -> np.ndarray:
    """Paint a cell body with its nucleus, and return the coverage of its cytoplasm."""
    rng = patch.canvas.rng
    radius = rng.uniform(5, 9.5)
    outline = blob(rng, radius, rng.uniform(1.1, 1.9), 0.1)
    if shrunken:
        patch.clear(0.92 * patch.fill(outline * rng.uniform(1.15, 1.5) + rng.normal(0, 1, 2), 0.5))
    body = patch.fill(outline, 0.5)
    patch.clear(0.85 * body)
    patch.hematoxylin += body * depth * rng.uniform(0.12, 0.3) * (1 + 0.2 * patch.noise(1))
    nucleus = blob(rng, radius * rng.uniform(0.45, 0.6), 1.2, 0.03) + rng.normal(0, 0.8, 2)
    return body * (1 - paint_nucleus(patch, nucleus, depth * rng.uniform(0.25, 0.55), True))


def paint_nucleus(
    patch: Patch, outline: np.ndarray, density: float, nucleolus: bool = False
) -> np.ndarray:
    rng, inside = patch.canvas.rng, patch.fill(outline)
    patch.clear(0.9 * inside)
    chromatin = inside * (1 + 0.22 * patch.noise(0.9)) + 1.2 * inside * (1 - inside)
    if nucleolus:
        chromatin += 1.4 * patch.fill(
            blob(rng, 0.9, 1, 0) + outline.mean(0) + rng.normal(0, 0.6, 2)
        )
    patch.hematoxylin += density * chromatin
    patch.dab += 0.08 * density * chromatin
    return inside


def _paint_vessel(patch: Patch, depth: float) -> None:
    rng = patch.canvas.rng
    outline = blob(rng, rng.uniform(4, 14), rng.uniform(1, 5), 0.08)
    patch.clear(patch.fill(outline, 0.5))
    wall = outline[None] * rng.uniform(0.5, 0.9)
    patch.hematoxylin += 0.3 * depth * patch.stroke(wall, 1.2)
    for center in wall[0, rng.integers(0, len(outline), 2)]:
        paint_nucleus(patch, blob(rng, 2, 3, 0.03) + center, 0.8 * depth)
