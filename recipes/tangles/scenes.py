"""Real and simulated tissue at the network's resolution, labelled pixel by pixel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import shapely
from PIL import Image
from shapely.geometry.base import BaseGeometry

from qp_tangle.geometry import shapes
from qp_tangle.simulation import glia, tau
from qp_tangle.simulation.canvas import Canvas
from qp_tangle.simulation.fields import Look, photograph, simulate_field
from qp_tangle.slides.slide import open_slide
from qp_tangle.training.tiles.patches import IGNORED
from recipes.tangles.labels import LabelledImage

_WINDOW_UM, _UNMARKED_WINDOWS = 256, 200
_AMYLOID_FIELDS, _SIMULATED_FIELDS = 150, 120
_SIMULATED_MPP, _SIMULATED_PX = 0.5, 768


@dataclass(frozen=True)
class Scene:
    source: str
    pixels: np.ndarray
    """uint8 RGB (h, w, 3)."""
    labels: np.ndarray
    """uint8 (h, w): 1 in a tangle, 0 in background, or `IGNORED`."""
    tangles: Sequence[BaseGeometry]
    look_alikes: Sequence[BaseGeometry]


def real_scenes(images: Sequence[LabelledImage], mpp: float, seed: int) -> Iterator[Scene]:
    for image in images:
        if image.source == "section":
            yield from _section_scenes(image, mpp, np.random.default_rng(seed))
        else:
            yield _scene(image, np.asarray(Image.open(image.path).convert("RGB")), mpp)


def amyloid_scenes(data: Path, mpp: float, seed: int) -> Iterator[Scene]:
    """Fields without tangles, for their nuclei, vessels, plaques and edges."""
    paths = sorted((data / "amyloid" / "images").iterdir())
    for index in np.random.default_rng(seed).choice(len(paths), _AMYLOID_FIELDS, replace=False):
        pixels = np.asarray(Image.open(paths[index]))
        yield _scene(LabelledImage(paths[index], 0.5, "amyloid"), pixels, mpp)


def simulated_scenes(mpp: float, seed: int) -> Iterator[Scene]:
    """Simulated cortex with tangles. Half of the fields also have whole neurons and glia."""
    for index in range(_SIMULATED_FIELDS):
        rng = np.random.default_rng([seed, index])
        look = Look.random(rng)
        field = simulate_field(_SIMULATED_PX, _SIMULATED_MPP, look, rng, tangles_per_mm2=110)
        image = LabelledImage(Path(), _SIMULATED_MPP, "simulated", tangles=field.tangles)
        pixels = _add_lesions(image, field.pixels, look, rng) if index % 2 else field.pixels
        yield _scene(image, pixels, mpp)


def _add_lesions(
    image: LabelledImage, pixels: np.ndarray, look: Look, rng: np.random.Generator
) -> np.ndarray:
    canvas = Canvas(*pixels.shape[:2], image.mpp, rng, rng)
    painters = (
        (tau.paint_stained_neuron, image.tangles, 90),
        (glia.paint_tufted_astrocyte, image.look_alikes, 25),
        (glia.paint_coiled_body, image.look_alikes, 15),
    )
    for paint, marks, per_mm2 in painters:
        for center in canvas.scatter(per_mm2, margin_um=20):
            others = shapely.union_all(image.tangles + image.look_alikes)
            if not shapely.dwithin(others, shapely.Point(center / image.mpp), 30 / image.mpp):
                marks.append(shapes.scaled(paint(canvas, center, look.darkness), 1 / image.mpp))
    for center in canvas.scatter(15):
        glia.paint_iron(canvas, center)
    return photograph(canvas, look, pixels)


def _section_scenes(image: LabelledImage, mpp: float, rng: np.random.Generator) -> Iterator[Scene]:
    """Windows around each mark, and others anywhere. Stain that has no mark is not taught."""
    side = round(_WINDOW_UM / image.mpp)
    marks = shapely.get_coordinates(shapely.centroid(image.tangles + image.look_alikes))
    with open_slide(image.path, image.mpp) as slide:
        anywhere = rng.uniform(0, (slide.width, slide.height), (_UNMARKED_WINDOWS, 2))
        for x, y in (np.vstack([marks, anywhere]) - side / 2).astype(int).tolist():
            window, local = shapely.box(x, y, x + side, y + side), {}
            for name in ("tangles", "unsure", "look_alikes"):
                near = filter(window.intersects, getattr(image, name))
                local[name] = [shapes.scaled(shape, 1, (-x, -y)) for shape in near]
            pixels = slide.reduced(1).read(x, y, side, side)
            scene = _scene(replace(image, **local), pixels, mpp)
            scene.labels[_unmarked_stain(scene, mpp) & (scene.labels == 0)] = IGNORED
            yield scene


def _unmarked_stain(scene: Scene, mpp: float) -> np.ndarray:
    """Brown bodies that are wider than a thread, away from all marks."""
    red, _, blue = cv2.split(scene.pixels)
    brown = ((cv2.subtract(red, blue) > 12) & (blue < 150)).view(np.uint8)
    square = np.ones((round(4 / mpp),) * 2, np.uint8)
    bodies = cv2.dilate(cv2.erode(brown, square), square, iterations=3)
    marks = shapely.buffer(shapes.as_array([*scene.tangles, *scene.look_alikes]), 6 / mpp)
    return (bodies > 0) & ~shapes.rasterize(marks, *brown.shape[::-1])


def _scene(image: LabelledImage, pixels: np.ndarray, mpp: float) -> Scene:
    zoom = image.mpp / mpp
    method = cv2.INTER_AREA if zoom < 0.75 else cv2.INTER_CUBIC
    pixels = cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=method)
    height, width = pixels.shape[:2]
    tangles, unsure, look_alikes = (
        shapes.scaled(shapes.as_array(marks), zoom)
        for marks in (image.tangles, image.unsure, image.look_alikes)
    )
    labels = np.zeros((height, width), np.uint8)
    labels[shapes.rasterize(unsure, width, height)] = IGNORED
    labels[shapes.rasterize(tangles, width, height)] = 1
    return Scene(image.source, pixels, labels, list(tangles), list(look_alikes))
