"""Simulated PSP tissue from each group of regions, and the true type of its stained objects."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.detection.regions import Regions
from qp_tangle.geometry import shapes
from qp_tangle.methods.catalogue import QUPATH_STAIN, load_model
from qp_tangle.methods.detect import detect
from qp_tangle.models.brain_regions import CORTEX, DENTATE, PUTAMEN, STN_GP
from qp_tangle.models.classes import COILED_BODY, FRAGMENT, NON_TAU, TANGLE, TUFTED_ASTROCYTE
from qp_tangle.simulation import cortex, glia, tau
from qp_tangle.simulation.canvas import Canvas
from qp_tangle.simulation.fields import Look, photograph
from qp_tangle.simulation.slides import write_section
from qp_tangle.slides.slide import open_slide

_GAP_UM = 34


@dataclass(frozen=True)
class _Anatomy:
    """Sizes follow the boxes of Pidongg/dl_histopathology. Lesions are unusually dense."""

    tangle_um2: float
    coil_size: float
    astrocytes_per_mm2: float
    iron_per_mm2: float


REGIONS = {
    CORTEX: _Anatomy(165, 1.0, 70, 60),
    PUTAMEN: _Anatomy(235, 1.15, 70, 300),
    STN_GP: _Anatomy(235, 1.15, 0, 500),
    DENTATE: _Anatomy(230, 1.1, 0, 250),
}


@dataclass(frozen=True)
class PspField:
    pixels: np.ndarray
    look: Look
    cores: list[tuple[str, BaseGeometry]]
    """Each lesion's class and main body, in pixels."""
    tau: np.ndarray
    """By how much DAB outweighs haematoxylin and pigment."""


def simulate_psp_field(region: str, side_px: int, mpp: float, seed: int) -> PspField:
    rng, anatomy = np.random.default_rng(seed), REGIONS[region]
    look = replace(Look.random(rng), thread_load=rng.uniform(0.01, 0.1))
    canvas = Canvas(side_px, side_px, mpp, rng, rng)
    cortex.paint_cortex(canvas)
    tau.paint_threads(canvas, look.thread_load, look.darkness)
    cortex.paint_cells(canvas)
    for center in canvas.scatter(anatomy.iron_per_mm2 * rng.uniform(0.5, 1.5)):
        glia.paint_iron(canvas, center)
    cortex.paint_dirt(canvas)
    painters: dict[str, tuple[Callable[..., BaseGeometry], float]] = {
        TANGLE: (partial(tau.paint_tangle, typical_um2=anatomy.tangle_um2), 70),
        TUFTED_ASTROCYTE: (glia.paint_tufted_astrocyte, anatomy.astrocytes_per_mm2),
        COILED_BODY: (partial(glia.paint_coiled_body, size=anatomy.coil_size), 170),
    }
    centers, cores = list[np.ndarray](), []
    for label, (paint, per_mm2) in painters.items():
        for center in canvas.scatter(per_mm2, margin_um=24):
            if all(np.hypot(*(center - other)) > _GAP_UM for other in centers):
                centers.append(center)
                cores.append((label, shapes.scaled(paint(canvas, center, look.darkness), 1 / mpp)))
    excess = canvas.dab - canvas.hematoxylin - canvas.lipofuscin
    return PspField(photograph(canvas, look, look.glass), look, cores, excess)


def simulate_psp_slide(
    path: Path, region: str, seed: int, side_px: int = 2048, mpp: float = 0.25
) -> list[Annotation]:
    """Write one field as a slide. Returns its region, and each stained object with its true class.

    A lesion's largest object has the lesion's class, and other objects that are mostly DAB are
    fragments.
    """
    field = simulate_psp_field(region, side_px, mpp, seed)
    bounds = shapely.box(0, 0, side_px, side_px)
    write_section(
        path, [field.pixels], np.zeros((1, 1), int), bounds, field.look, (side_px,) * 2, mpp
    )
    with open_slide(path) as slide:
        batches = detect(slide, load_model(QUPATH_STAIN.name), Regions.within(bounds))
        outlines = np.concatenate([batch.outlines for batch in batches])
    is_tau = [_mean_within(field.tau, outline) > 0 for outline in outlines]
    labels = np.where(is_tau, FRAGMENT, NON_TAU).astype(object)
    for label, core in field.cores:
        shared = shapely.area(shapely.intersection(outlines, core))
        if shared.max() > 0.25 * core.area:
            labels[shared.argmax()] = label
    objects = (Annotation(*pair, kind="detection") for pair in zip(outlines, labels, strict=True))
    return [Annotation(bounds, region), *objects]


def _mean_within(layer: np.ndarray, outline: BaseGeometry) -> float:
    left, top, right, bottom = map(round, outline.bounds)
    inside = shapes.rasterize(shapes.scaled(outline, 1, (-left, -top)), right - left, bottom - top)
    return float(layer[top:bottom, left:right][inside].mean())
