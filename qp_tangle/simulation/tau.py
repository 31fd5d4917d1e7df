"""Tau lesions: mature tangles, and the threads, plaques and pre-tangles that resemble them."""

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.geometry.shapes import polygon_parts
from qp_tangle.simulation.canvas import Canvas, blob, turned, wander
from qp_tangle.simulation.cortex import paint_neuron, paint_nucleus

TANGLE_REACH_UM = 32
_THREADS = [  # width in µm, length in µm, number per mm² at the heaviest load
    (0.5, 5, 70_000),
    (0.8, 6, 26_000),
    (1.2, 2, 22_000),
    (1.3, 8, 5_000),
    (2.0, 14, 260),
    (2.8, 3, 260),
]


def paint_threads(canvas: Canvas, load: float, darkness: float) -> None:
    """Neuropil threads and grains. `load` runs from 0, none, to 1, confluent."""
    rng, whole = canvas.rng, canvas.whole()
    patchiness = np.clip(1 + 0.2 * canvas.noise(60), 0.3, 2)
    canvas.dab += load * canvas.tone.uniform(0, 0.2) * patchiness
    boldness = canvas.tone.uniform(0.9, 1.7)
    for width, length, per_mm2 in _THREADS:
        paths = wander(
            rng, canvas.scatter(per_mm2 * load ** (1 if width < 1.3 else 0.5)), length, 0.5
        )
        beading = np.clip(0.8 + 0.35 * canvas.noise(2.5), 0.1, 1.6)
        strength = darkness * min(1.15, boldness * (0.35 + 0.3 * width))
        np.maximum(canvas.dab, strength * whole.stroke(paths, width) * beading, out=canvas.dab)


def paint_plaque(canvas: Canvas, center: np.ndarray, darkness: float) -> None:
    """A neuritic plaque: a wreath of swollen neurites."""
    rng, radius = canvas.rng, canvas.rng.uniform(10, 28)
    patch = canvas.patch(center, radius * 1.8)
    patch.dab += rng.uniform(0.03, 0.25) * patch.fill(blob(rng, radius, 1.2, 0.1), 3)
    for width, length, share in [(0.8, 6, 1.0), (1.6, 4, 0.4), (2.8, 2.5, 0.12), (4.2, 2, 0.03)]:
        count = rng.poisson(share * radius**2 * rng.uniform(0.1, 0.3))
        angles, reach = rng.uniform(0, 7, count), radius * rng.uniform(0.05, 1, count) ** 0.5
        starts = reach[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
        neurites = patch.stroke(wander(rng, starts, length, 0.6), width, 0.3)
        np.maximum(patch.dab, darkness * neurites * (0.85 + 0.25 * patch.noise(2)), out=patch.dab)


def paint_pretangle(canvas: Canvas, center: np.ndarray, darkness: float) -> None:
    """A neuron with faint, granular tau and no fibrils."""
    patch = canvas.patch(center, 22)
    cytoplasm = paint_neuron(patch, 1, canvas.rng.random() < 0.4)
    granules = np.maximum(0.8 + 0.55 * patch.noise(0.8), 0)
    patch.dab += darkness * canvas.rng.uniform(0.12, 0.33) * cytoplasm * granules


def paint_tangle(
    canvas: Canvas, center: np.ndarray, darkness: float, typical_um2: float = 105
) -> BaseGeometry:
    """Paint a flame-shaped or globose tangle, and return its outline in µm."""
    rng, patch = canvas.rng, canvas.patch(center, TANGLE_REACH_UM)
    area = typical_um2 / 105 * np.clip(rng.lognormal(np.log(105), 0.38), 50, 300)
    wraps_nucleus = rng.random() < 0.25
    if rng.random() < (0.4 if wraps_nucleus else 0.65):
        outline, fibrils = _flame(rng, area)
    else:
        outline = blob(rng, (area / np.pi) ** 0.5, rng.uniform(1, 1.9), rng.uniform(0.04, 0.14))
        fibrils = np.stack([outline * scale + rng.normal(0, 0.7, 2) for scale in (0.3, 0.55, 0.8)])
    if wraps_nucleus:  # a thick collar, so the cell is larger for the same amount of tau
        outline, fibrils = 1.3 * outline, 1.3 * fibrils
    if rng.random() < 0.35:
        patch.clear(0.85 * patch.fill(blob(rng, (area / np.pi) ** 0.5 * 1.5, 1.4, 0.08), 0.6))
    frayed = patch.fill(outline, 1) + rng.uniform(0, 0.13) * patch.noise(1.5)
    body = np.clip((frayed - 0.5) * rng.uniform(2.5, 7) + 0.5, 0, 1) * patch.fill(outline * 1.5)
    patch.clear(0.9 * body)
    texture = 0.8 + rng.uniform(0.1, 0.5) * patch.stroke(fibrils, 0.8)
    texture += rng.uniform(0.04, 0.3) * patch.noise(1.5) + rng.uniform(0.05, 0.28) * patch.noise(4)
    patch.dab += darkness * rng.uniform(0.7, 1.4) * body * texture
    patch.hematoxylin += darkness * rng.uniform(0.05, 0.4) * body

    shape = shapely.Polygon(outline).buffer(0)
    if wraps_nucleus or rng.random() < 0.7:  # the nucleus, within the tangle or pushed aside by it
        beside = outline[rng.choice(np.argsort(np.hypot(*outline.T))[:12])]
        radius = rng.uniform(0.22, 0.33) * area**0.5 * (1.25 if wraps_nucleus else 1)
        aside = rng.uniform(0, 0.4) if wraps_nucleus else rng.uniform(0.3, 1.3)
        nucleus = blob(rng, radius, 1.3, 0.03) + aside * beside
        covered = patch.dab.copy()
        paint_nucleus(patch, nucleus, rng.uniform(0.3, 0.7), nucleolus=True)
        np.maximum(patch.dab, rng.uniform(0.05, 0.4) * covered, out=patch.dab)
        if not wraps_nucleus:
            shape -= shapely.Polygon(nucleus)
    shape = max(polygon_parts(shape)[0], key=lambda part: part.area)
    return shapely.transform(shapely.Polygon(shape.exterior), lambda xy: xy + center)


def paint_stained_neuron(canvas: Canvas, center: np.ndarray, darkness: float) -> BaseGeometry:
    """A neuron that tau fills out to its dendrites, as thick sections show it.

    Returns the outline of its cell body, in µm.
    """
    rng, patch = canvas.rng, canvas.patch(center, 70)
    area = np.clip(rng.lognormal(np.log(230), 0.7), 60, 1100)
    soma = blob(rng, (area / np.pi) ** 0.5, rng.uniform(1, 2.2), rng.uniform(0.05, 0.16))
    body, blur_um = patch.fill(soma, rng.uniform(0.4, 1.4)), rng.uniform(0.3, 1.2)
    stain = body * (1 + rng.uniform(0.03, 0.2) * patch.noise(rng.uniform(1, 3)))
    for root in soma[rng.choice(len(soma), rng.integers(1, 5), replace=False)]:
        headings = np.arctan2(root[1], root[0]) + rng.normal(0, 0.15, 9).cumsum()
        steps = rng.uniform(1.5, 5) * np.column_stack([np.cos(headings), np.sin(headings)])
        path = 0.7 * root + np.vstack([np.zeros(2), steps.cumsum(axis=0)])
        width_um, strength = rng.uniform(0.12, 0.3) * area**0.5, rng.uniform(0.4, 1)
        for vertices, share in ((3, 1), (6, 0.65), (10, 0.4)):  # it tapers and fades
            dendrite = patch.stroke(path[None, :vertices], share * width_um, blur_um)
            stain = np.maximum(stain, strength * share**0.5 * dendrite)
    strength = darkness * rng.uniform(0.7, 1.8)
    patch.dab += strength * stain
    patch.hematoxylin += strength * rng.uniform(0, 0.5) * body
    return shapely.Polygon(soma + center).buffer(0)


def _flame(rng: np.random.Generator, area: float) -> tuple[np.ndarray, np.ndarray]:
    """A teardrop that tapers into a bent apical dendrite, and fibrils along it."""
    along = np.linspace(0, 1, 24) ** 1.5
    half_width = along**0.5 * (1 - along) ** rng.uniform(0.9, 2.2) + 0.025 * along
    half_width *= 1 + 0.08 * rng.standard_normal(24).cumsum() / 3
    length = min(area**0.5 * rng.uniform(1.6, 3), 36)
    half_width *= area / (2 * length * np.trapezoid(half_width, along))
    bend = rng.normal(0, 0.2) * (along - 0.3) ** 2 * length
    angle = rng.uniform(0, 2 * np.pi)

    def lengthwise(across: float) -> np.ndarray:
        return turned(np.column_stack([(along - 0.3) * length, bend + across * half_width]), angle)

    outline = np.vstack([lengthwise(1), lengthwise(-1)[::-1]])
    return outline, np.stack([lengthwise(across) for across in rng.uniform(-0.9, 0.9, 4)])
