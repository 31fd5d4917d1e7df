"""Labelled regions as pixels on disk, at the network's resolution, so each is decoded once."""

import hashlib
import io
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import shapely
from filelock import FileLock

from qp_tangle.detection.reinhard import normalizer
from qp_tangle.errors import InputError
from qp_tangle.files import write_bytes
from qp_tangle.geometry import shapes
from qp_tangle.labels.dataset import LabelledSlide
from qp_tangle.models.card import ColorStatistics
from qp_tangle.progress import Progress, tracked
from qp_tangle.slides.discovery import file_of
from qp_tangle.slides.raster import Raster
from qp_tangle.slides.slide import Slide
from qp_tangle.slides.stains import Stains
from qp_tangle.slides.white_balance import white_balance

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
    """The slides' regions, white-balanced or else normalised to `colors`.

    What `folder` holds is not cut again.
    """
    folder.mkdir(parents=True, exist_ok=True)
    patches = []
    with FileLock(folder / "lock"):  # under torchrun, one process cuts and the others reuse
        _check_room(slides, mpp, folder)
        for labelled in tracked(slides, len(slides), "Reading labelled regions", progress):
            with labelled.open() as slide:
                cutter = _Cutter(labelled, slide, classes, mpp, colors)
                areas = shapes.scaled(
                    [a for _, a in labelled.regions], 1 / cutter.raster.downsample
                )
                patches += [cutter.cut(core, folder) for area in areas for core in _cores(area)]
    if not patches:
        raise InputError(f"The regions are too small to see at {mpp:g} µm/px. Draw larger ones.")
    return patches


def sample_of(patches: Sequence[Patch]) -> np.ndarray:
    """RGB pixels with objects in them."""
    return np.array(max(patches, key=lambda p: sum(map(len, p.boxes))).load()[:1024, :1024, :3])


def _check_room(slides: Sequence[LabelledSlide], mpp: float, folder: Path) -> None:
    needed = 4 * sum(slide.searched.area * (slide.mpp / mpp) ** 2 for slide in slides)
    free = shutil.disk_usage(folder).free
    if needed > free and needed > free + sum(file.stat().st_size for file in folder.iterdir()):
        raise InputError(
            f"The regions take {needed / 1e9:,.1f} GB at {mpp:g} µm/px, and {folder.parent} has "
            f"{free / 1e9:,.1f} GB free. Draw smaller regions, or give --work on a larger disk."
        )


def _cores(area: shapely.Geometry) -> Iterator[shapely.MultiPolygon]:
    left, top, right, bottom = area.bounds
    for y in range(int(top), int(np.ceil(bottom)), _SIDE_PX):
        for x in range(int(left), int(np.ceil(right)), _SIDE_PX):
            core = shapes.area_of(area & shapely.box(x, y, x + _SIDE_PX, y + _SIDE_PX))
            if core.area >= 256:
                yield core


def _recolored(
    slide: Slide, raster: Raster, stains: Stains, colors: ColorStatistics | None
) -> Raster:
    if colors is None:
        return white_balance(slide, stains.given_background).raster(raster)
    normalize = normalizer(slide, colors)
    return raster.recolored(lambda pixels, x, y: normalize(pixels))


class _Cutter:
    """Cuts one slide. Its arrays have one entry per target, in the pixels of `raster`."""

    def __init__(
        self,
        labelled: LabelledSlide,
        slide: Slide,
        classes: Sequence[str],
        mpp: float,
        colors: ColorStatistics | None,
    ) -> None:
        self.raster, self._classes, targets = slide.at(mpp), classes, labelled.targets
        # A slide's colours are measured once, and not at all if its patches are there.
        self._recolored = cache(partial(_recolored, slide, self.raster, labelled.stains, colors))
        scale, stat = 1 / self.raster.downsample, file_of(labelled.path).stat()
        coloring = colors or labelled.stains.background
        self._identity = labelled.path, stat.st_size, stat.st_mtime_ns, scale, classes, coloring
        self._outlines = shapes.scaled(shapes.as_array(t.outline for t in targets), scale)
        self._boxes = shapely.STRtree(shapes.scaled([t.box for t in targets], scale))
        self._numbers = np.array(
            [classes.index(t.label) + 1 if t.traced else IGNORED for t in targets], int
        )

    def cut(self, core: shapely.MultiPolygon, folder: Path) -> Patch:
        corner = np.array(core.bounds[:2], int) - _MARGIN_PX
        size = np.ceil((np.ceil(core.bounds[2:]) + _MARGIN_PX - corner) / 32).astype(int) * 32
        near = np.sort(self._boxes.query(shapely.box(*corner, *corner + size)))
        core, outlines, boxes = (
            shapes.scaled(geometries, 1, -corner)
            for geometries in (core, self._outlines[near], self._boxes.geometries[near])
        )
        numbers, classes = self._numbers[near], range(1, len(self._classes) + 1)
        contents = corner.tolist(), core.wkb, numbers.tolist(), shapely.to_wkb(outlines).tolist()
        path = folder / f"{hashlib.sha1(repr((self._identity, contents)).encode()).hexdigest()}.npy"
        if not path.exists():
            (x, y), (width, height) = corner.tolist(), size.tolist()
            data = np.zeros((height, width, 4), np.uint8)
            self._recolored().read_large(x, y, data[..., :3])
            for number in classes:
                data[shapes.rasterize(outlines[numbers == number], width, height), 3] = number
            # Where a click gave no mask, an object of unknown shape lies.
            unknown = boxes[numbers == IGNORED]
            unknown = shapely.buffer(unknown, shapely.area(unknown) ** 0.5 / 2, quad_segs=16)
            data[shapes.rasterize(unknown, width, height), 3] = IGNORED
            data[~shapes.rasterize(core, width, height), 3] = IGNORED
            np.save(stored := io.BytesIO(), data)  # NumPy does not say that a disk is full
            write_bytes(path, stored.getvalue())
        is_inside = shapely.intersects(core, shapely.centroid(boxes))
        return Patch(path, [boxes[is_inside & (numbers == number)] for number in classes])
