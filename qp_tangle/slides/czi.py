"""Zeiss CZI, read in place. All scenes share one canvas, whose corner is the origin."""

from collections import Counter, defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
from defusedxml import ElementTree
from pylibCZIrw import czi
from shapely.geometry.base import BaseGeometry

from qp_tangle.slides.channels import Channel, rgb_order
from qp_tangle.slides.depth import bits_used, sample_pixels, with_8_bits
from qp_tangle.slides.source import Level, PixelSize, Scene, Source, UnusableError, blank

_BLOCK_PX = 512
_CACHE_BYTES = 200_000_000
_WHITE = 1, 1, 1

_Frames = dict[int | None, np.ndarray]
"""For each scene, the left, top, right and bottom of its camera frames, in the file's pixels."""


class CziSource(Source):
    format = "CZI"

    def __init__(self, path: Path) -> None:
        self._reader = czi.CziReader(
            str(path),
            # Camera frames straddle our blocks. Without the cache, each is decoded several times.
            cache_options=czi.CacheOptions(max_memory_usage=_CACHE_BYTES),
            reader_options=czi.ReaderOptions(enable_mask_awareness=True),
        )
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._reader.close()

    def _open(self) -> None:
        metadata = ElementTree.fromstring(self._reader.raw_metadata)
        self.pixel_size_um = _pixel_size(metadata)
        self._planes = self._color_planes(metadata)
        frames, steps = self._list_subblocks()
        own = {scene: self._levels({scene: boxes}, steps) for scene, boxes in frames.items()}
        bits = 8
        if set(self._reader.pixel_types.values()) != {"Bgr24"}:
            bits = bits_used(sample_pixels([levels[-1] for levels in own.values()]))
        self.levels = with_8_bits(self._levels(frames, steps), bits)
        corner = _bounds(frames)[:2]
        self.scenes = []
        for series, (scene, boxes) in enumerate(frames.items()):
            x, y = (boxes[:, :2].min(axis=0) - corner).tolist()
            self.scenes.append(Scene(x, y, with_8_bits(own[scene], bits), series))

    def _color_planes(self, metadata: Any) -> list[int]:
        """The one channel that holds BGR, or the three that hold red, green and blue."""
        kinds = self._reader.pixel_types
        for axis, (first, last) in self._reader.total_bounding_box.items():
            if axis not in "XYC" and last - first > 1:
                raise UnusableError(f"is a stack of {last - first} planes in {axis}. Export one.")
        if set(kinds.values()) - {"Bgr24", "Bgr48", "Gray8", "Gray16"}:
            listed = " and ".join(sorted(set(kinds.values())))
            raise UnusableError(f"stores its pixels as {listed}. Export it as 8-bit or 16-bit RGB.")
        if any(kind.startswith("Bgr") for kind in kinds.values()):
            if len(kinds) > 1:
                raise UnusableError(f"holds {len(kinds)} channels. Export the brightfield one.")
            return list(kinds)
        described = metadata.findall("Metadata/Information/Image/Dimensions/Channels/Channel")
        names = dict(enumerate(channel.get("Name", "") for channel in described))
        planes = sorted(kinds)
        return [planes[i] for i in rgb_order([Channel(names.get(c, "")) for c in planes])]

    def _list_subblocks(self) -> tuple[_Frames, list[int]]:
        """The camera frames, and the pyramid's reductions. Any other would be every n-th pixel."""
        covered_px2: Counter[int] = Counter()
        frames = defaultdict(set)

        def note(index: int, block: Any) -> bool:
            box = block.logicalRect
            covered_px2[round(box.w / block.physicalSize.w)] += box.w * box.h
            if (box.w, box.h) == (block.physicalSize.w, block.physicalSize.h):
                scene = block.coordinate.to_dict().get("S")
                frames[scene].add((box.x, box.y, box.x + box.w, box.y + box.h))
            return True

        self._reader.enumerate_subblocks(note)
        # Slivers at the edge round to odd reductions, and a small scene's pyramid ends early.
        steps = sorted(step for step, area in covered_px2.items() if area >= covered_px2[1] / 2)
        return {scene: np.array(list(frames[scene])) for scene in sorted(frames)}, steps

    def _levels(self, frames: _Frames, steps: list[int]) -> list[Level]:
        left, top, right, bottom = _bounds(frames).tolist()
        frames = {scene: boxes - (left, top, left, top) for scene, boxes in frames.items()}
        return [
            Level(
                step,
                -((left - right) // step),
                -((top - bottom) // step),
                _BLOCK_PX,
                _BLOCK_PX,
                partial(self._read_block, frames, (left, top), step),
                partial(_unscanned, frames),
            )
            for step in steps
        ]

    def _read_block(
        self, frames: _Frames, corner: tuple[int, int], step: int, column: int, row: int
    ) -> np.ndarray:
        """A pyramid's tiles are padded, so each scene gives only what its own frames cover."""
        side = _BLOCK_PX * step
        x, y = column * side, row * side
        block = None
        for scene, boxes in frames.items():
            left, top, right, bottom = boxes.T
            near = boxes[(left < x + side) & (right > x) & (top < y + side) & (bottom > y)]
            if not len(near):
                continue
            pixels = self._read((corner[0] + x, corner[1] + y, side, side), scene, step)
            if block is None:
                if step == 1:
                    block = pixels  # it is white where there is no frame
                    continue
                block = np.full_like(pixels, np.iinfo(pixels.dtype).max)
            for x0, y0, x1, y1 in ((near - (x, y, x, y) + step // 2) // step).clip(0).tolist():
                block[y0:y1, x0:x1] = pixels[y0:y1, x0:x1]
        return blank(_BLOCK_PX, _BLOCK_PX) if block is None else block

    def _read(self, window: tuple[int, ...], scene: int | None, step: int) -> np.ndarray:
        planes = [
            self._reader.read(window, {"C": plane}, scene, 1 / step, background_pixel=_WHITE)
            for plane in self._planes
        ]
        return np.dstack(planes) if len(planes) > 1 else cv2.cvtColor(planes[0], cv2.COLOR_BGR2RGB)


def _bounds(frames: _Frames) -> np.ndarray:
    boxes = np.concatenate(list(frames.values()))
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])


def _unscanned(frames: _Frames) -> BaseGeometry:
    """What lies within a scene's bounds, and in no camera frame."""
    scenes = [shapely.box(*_bounds({scene: boxes})) for scene, boxes in frames.items()]
    scanned = shapely.box(*np.concatenate(list(frames.values())).T)
    return shapely.union_all(scenes) - shapely.union_all(scanned)


def _pixel_size(metadata: Any) -> PixelSize | None:
    x, y = (
        float(metadata.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value") or 0) * 1e6
        for axis in "XY"
    )
    return (x, y) if x and y else None
