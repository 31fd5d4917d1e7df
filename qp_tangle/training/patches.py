"""Labelled regions as pixels on disk, at the network's resolution, so each is decoded once."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import shapely
from filelock import FileLock

from qp_tangle.detection.reinhard import normalizer
from qp_tangle.files import staged
from qp_tangle.geometry import shapes
from qp_tangle.labels.dataset import LabelledSlide
from qp_tangle.models.card import ColorStatistics
from qp_tangle.progress import Progress, tracked
from qp_tangle.slides.raster import Raster

IGNORED = 255
"""In a patch's fourth channel: 0 is background, and 1, 2, … are the classes."""
_SIDE_PX = 2048
_MARGIN_PX = 64


@dataclass(frozen=True)
class Patch:
    """Part of a region, with a margin in which nothing counts."""

    path: Path
    boxes: list[np.ndarray]
    """For each class, the boxes of its objects in the patch's pixels."""

    def load(self) -> np.ndarray:
        """uint8 (h, w, 4): red, green, blue and label."""
        return np.load(self.path, mmap_mode="r")


def cut_patches(
    slides: Sequence[LabelledSlide],
    classes: Sequence[str],
    mpp: float,
    folder: Path,
    progress: Progress,
    colors: ColorStatistics | None = None,
) -> list[Patch]:
    """The slides' regions, normalised to any `colors`. What `folder` holds is not cut again."""
    folder.mkdir(parents=True, exist_ok=True)
    patches = []
    with FileLock(folder / "lock"):  # under torchrun, one process cuts and the others reuse
        for labelled in tracked(slides, len(slides), "Reading labelled regions", progress):
            with labelled.open() as slide:
                # A slide's colours are measured once, and not at all if its patches are there.
                raster, recolorer = slide.at(mpp), cache(partial(normalizer, slide, colors))
                patches += [
                    _cut(labelled, raster, classes, core, folder, colors, recolorer)
                    for _, area in labelled.regions
                    for core in _cores(shapes.scaled(area, 1 / raster.downsample))
                ]
    return patches


def sample_of(patches: Sequence[Patch]) -> np.ndarray:
    """RGB pixels with objects in them."""
    return np.array(max(patches, key=lambda p: sum(map(len, p.boxes))).load()[:1024, :1024, :3])


def _cores(area: shapely.Geometry) -> Iterator[shapely.MultiPolygon]:
    left, top, right, bottom = area.bounds
    for y in range(int(top), int(np.ceil(bottom)), _SIDE_PX):
        for x in range(int(left), int(np.ceil(right)), _SIDE_PX):
            core = shapes.area_of(area & shapely.box(x, y, x + _SIDE_PX, y + _SIDE_PX))
            if core.area >= 256:
                yield core


def _cut(
    labelled: LabelledSlide,
    raster: Raster,
    classes: Sequence[str],
    core: shapely.MultiPolygon,
    folder: Path,
    colors: ColorStatistics | None,
    recolorer: Callable[[], Callable[[np.ndarray], np.ndarray]],
) -> Patch:
    left, top, right, bottom = core.bounds
    x, y = int(left) - _MARGIN_PX, int(top) - _MARGIN_PX
    width, height = (
        -(-int(np.ceil(end) + _MARGIN_PX - start) // 32) * 32
        for start, end in ((x, right), (y, bottom))
    )
    core = shapes.scaled(core, 1, (-x, -y))

    def local(geometry: shapely.Geometry) -> shapely.Geometry:
        return shapes.scaled(geometry, 1 / raster.downsample, (-x, -y))

    window = shapes.scaled(shapely.box(x, y, x + width, y + height), raster.downsample)
    targets = [
        replace(target, outline=local(target.outline), box=local(target.box))
        for target in labelled.targets
        if window.intersects(target.box)
    ]
    stat = labelled.path.stat()
    identity = (
        labelled.path,
        stat.st_size,
        stat.st_mtime_ns,
        raster.downsample,
        x,
        y,
        classes,
        core.wkb,
        colors,
    )
    contents = [(target.label, target.outline.wkb, target.traced) for target in targets]
    path = folder / f"{hashlib.sha1(repr((identity, contents)).encode()).hexdigest()}.npy"
    if not path.exists():
        data = np.zeros((height, width, 4), np.uint8)
        raster.read_large(x, y, data[..., :3])
        data[..., :3] = recolorer()(data[..., :3])
        for number, name in enumerate(classes, 1):
            outlines = shapes.as_array(t.outline for t in targets if t.label == name)
            data[shapes.rasterize(outlines, width, height), 3] = number
        # Where a click gave no mask, an object of unknown shape lies.
        unknown = shapes.as_array(
            t.box.buffer(t.box.area**0.5 / 2) for t in targets if not t.traced
        )
        counted = shapes.rasterize(core, width, height) & ~shapes.rasterize(unknown, width, height)
        data[~counted, 3] = IGNORED
        with staged(path) as draft:
            np.save(draft, data)
    boxes = [
        shapes.as_array(
            t.box
            for t in targets
            if t.label == name and t.traced and core.intersects(t.box.centroid)
        )
        for name in classes
    ]
    return Patch(path, boxes)
