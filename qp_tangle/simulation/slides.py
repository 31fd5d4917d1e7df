"""Whole simulated slides: fields laid out as a section on glass, in a pyramidal TIFF."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import shapely
import tifffile
from shapely.geometry.base import BaseGeometry

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.files import staged
from qp_tangle.geometry import shapes
from qp_tangle.parallel import ordered_map
from qp_tangle.progress import Progress, silent, tracked
from qp_tangle.simulation.fields import Field, Look, simulate_field

TANGLE = "NFT"
_DESCRIPTION = "Simulated tissue"
_TILE_PX = 256
_REDUCTIONS = (1, 4, 16)


@dataclass(frozen=True)
class Truth:
    tangles: list[Annotation]
    tissue: BaseGeometry


def simulate_slide(
    path: Path,
    size_px: tuple[int, int],
    mpp: float,
    seed: int,
    look: Look | None = None,
    tissue_share: float = 0.5,
    distinct_fields: int = 24,
    progress: Progress = silent,
) -> Truth:
    """Write a slide of any size. Past `distinct_fields` of about 0.2 mm² each, fields repeat."""
    rng = np.random.default_rng(seed)
    style = look or Look.random(rng)
    side = max(1024, 2 ** round(np.log2(480 / mpp)))
    densities = np.geomspace(70, 8, distinct_fields)[::-1]

    def simulate(index: int) -> Field:
        own = np.random.default_rng([seed, index, 1])
        return simulate_field(side, mpp, style, own, densities[index], section=seed + 1)

    work = ordered_map(simulate, range(distinct_fields), workers=2, ahead=1)
    fields = list(tracked(work, distinct_fields, "Simulating tissue", progress))
    columns, rows = (-(-length // side) for length in size_px)
    # Tangles grow denser toward one side, so that the slide has a hotspot.
    trend = np.linspace(0, 1, columns) + rng.normal(0, 0.3, (rows, columns))
    layout = trend.ravel().argsort().argsort().reshape(rows, columns) * len(fields) // trend.size
    tissue = _section(size_px, tissue_share, rng)
    write_section(path, [field.pixels for field in fields], layout, tissue, style, size_px, mpp)
    placed = [
        shapes.scaled(outline, 1, (column * side, row * side))
        for (row, column), index in np.ndenumerate(layout)
        for outline in fields[index].tangles
    ]
    kept = shapely.intersection(
        [shape for shape in placed if tissue.contains(shape.centroid)], tissue
    )
    return Truth([Annotation(outline, TANGLE) for outline in kept], tissue)


def write_section(
    path: Path,
    fields: list[np.ndarray],
    layout: np.ndarray,
    tissue: BaseGeometry,
    look: Look,
    size_px: tuple[int, int],
    mpp: float,
) -> None:
    """`layout` gives the index of the square field at each place of a grid."""
    section = _Section(fields, layout, tissue, look)
    with staged(path) as draft, tifffile.TiffWriter(draft, bigtiff=True) as tiff:
        for reduction in _REDUCTIONS:
            width, height = (length // reduction for length in size_px)
            tiff.write(
                section.tiles(width, height, reduction),
                shape=(height, width, 3),
                dtype="uint8",
                tile=(_TILE_PX, _TILE_PX),
                photometric="rgb",
                compression="jpeg",
                resolution=(1e4 / (mpp * reduction),) * 2,
                resolutionunit="centimeter",
                subfiletype=int(reduction > 1),
                description=_DESCRIPTION,
                metadata=None,
            )


def is_simulated(path: Path) -> bool:
    """Whether a slide was written by this module."""
    try:
        with tifffile.TiffFile(path) as tiff:
            return tiff.pages.first.description == _DESCRIPTION
    except (tifffile.TiffFileError, OSError):
        return False


def demo_look() -> Look:
    """A stain and a scan in the middle of the simulator's range."""
    look = replace(Look.random(np.random.default_rng(3)), glass=np.full(3, 244.0))
    return replace(look, thread_load=0.25, darkness=1.0, blur_um=0.3, sharpening=0.3)


def simulate_demo(path: Path, progress: Progress = silent) -> Truth:
    look = demo_look()
    return simulate_slide(
        path, (8192, 6144), 0.5, seed=1, look=look, distinct_fields=16, progress=progress
    )


def _section(size_px: tuple[int, int], share: float, rng: np.random.Generator) -> BaseGeometry:
    """A lobed outline that covers `share` of the slide, up to about 0.6; at 1, all of it."""
    if share >= 1:
        return shapely.box(0, 0, *size_px)
    angles = np.linspace(0, 2 * np.pi, 360, endpoint=False)
    radii = 1 + np.sum([0.16 / k * np.cos(k * angles + rng.uniform(0, 7)) for k in (2, 3, 5)], 0)
    unit = radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    section = shapely.Polygon((0.5 + unit * (share / shapely.Polygon(unit).area) ** 0.5) * size_px)
    shapely.prepare(section)
    return section


@dataclass
class _Section:
    fields: list[np.ndarray]
    layout: np.ndarray
    tissue: BaseGeometry
    look: Look

    def tiles(self, width: int, height: int, reduction: int) -> Iterator[bytes]:
        """One level's JPEG tiles. Those that repeat are encoded once."""
        small = [
            cv2.resize(f, None, fx=1 / reduction, fy=1 / reduction, interpolation=cv2.INTER_AREA)
            for f in self.fields
        ]
        side = len(small[0])
        glass = np.full((_TILE_PX, _TILE_PX, 3), self.look.glass, np.uint8)
        encoded: dict[object, bytes] = {"glass": self._encode(glass)}
        for y in range(0, height, _TILE_PX):
            xs = np.arange(0, width, _TILE_PX)
            boxes = shapes.scaled(shapely.box(xs, y, xs + _TILE_PX, y + _TILE_PX), reduction)
            touched = shapely.intersects(self.tissue, boxes)
            covered = shapely.covers(self.tissue, boxes)
            for x, touches, covers in zip(xs.tolist(), touched, covered, strict=True):
                if not touches:
                    yield encoded["glass"]
                    continue
                window = np.s_[
                    y // side : -(-(y + _TILE_PX) // side), x // side : -(-(x + _TILE_PX) // side)
                ]
                key = (self.layout[window].tobytes(), x % side, y % side) if covers else (x, y)
                if key not in encoded:
                    crop = np.s_[y % side : y % side + _TILE_PX, x % side : x % side + _TILE_PX]
                    block = np.vstack(
                        [np.hstack([small[i][crop] for i in r]) for r in self.layout[window]]
                    )
                    tile = glass.copy()
                    tile[: block.shape[0], : block.shape[1]] = block
                    if not covers:
                        local = shapes.scaled(self.tissue, 1 / reduction, (-x, -y))
                        tile[~shapes.rasterize(local, _TILE_PX, _TILE_PX)] = glass[0, 0]
                    encoded[key] = self._encode(tile)
                yield encoded[key]

    def _encode(self, tile: np.ndarray) -> bytes:
        return bytes(
            imagecodecs.jpeg8_encode(tile, level=self.look.jpeg_quality, subsampling="420")
        )
