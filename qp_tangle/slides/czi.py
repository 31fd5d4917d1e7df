"""Zeiss CZI, read in place. All scenes share one canvas, whose corner is the origin."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from defusedxml import ElementTree
from pylibCZIrw import czi

from qp_tangle.slides.source import NOT_BRIGHTFIELD, WHITE, Level, UnusableError

_BLOCK_PX = 512
_CACHE_BYTES = 200_000_000


class CziSource:
    format = "CZI"

    def __init__(self, path: Path) -> None:
        # Camera frames straddle our blocks. Without the cache, each is decoded several times.
        cache = czi.CacheOptions(max_memory_usage=_CACHE_BYTES)
        self._reader = czi.CziReader(str(path), cache_options=cache)
        try:
            self._check_brightfield()
            self.pixel_size_um = self._pixel_size()
        except BaseException:
            self.close()
            raise
        self._canvas = self._reader.total_bounding_rectangle_no_pyramid
        scenes = self._reader.scenes_bounding_rectangle_no_pyramid
        self._scenes = list(scenes.values()) or [self._canvas]
        self.levels = [
            Level(
                step,
                -(-self._canvas.w // step),
                -(-self._canvas.h // step),
                _BLOCK_PX,
                _BLOCK_PX,
                partial(self._read_block, step),
            )
            for step in self._stored_steps()
        ]

    def close(self) -> None:
        self._reader.close()

    def _stored_steps(self) -> list[int]:
        """The pyramid's reductions. For any other, libCZI would take every n-th pixel."""
        covered_px2: Counter[int] = Counter()

        def note(index: int, block: Any) -> bool:
            rectangle = block.logicalRect
            covered_px2[round(rectangle.w / block.physicalSize.w)] += rectangle.w * rectangle.h
            return True

        self._reader.enumerate_subblocks(note)
        # Slivers at the edge round to odd reductions, and a small scene's pyramid ends early.
        return sorted(step for step, area in covered_px2.items() if area >= covered_px2[1] / 2)

    def _check_brightfield(self) -> None:
        kinds = sorted(set(self._reader.pixel_types.values()))
        if kinds != ["Bgr24"]:
            raise UnusableError(
                f"holds {' and '.join(kinds)} pixels, as fluorescence scans do. {NOT_BRIGHTFIELD}"
            )
        for axis, (first, last) in self._reader.total_bounding_box.items():
            if axis not in "XY" and last - first > 1:
                raise UnusableError(f"is a stack of {last - first} planes in {axis}. Export one.")

    def _pixel_size(self) -> tuple[float, float] | None:
        root = ElementTree.fromstring(self._reader.raw_metadata)
        x, y = (
            float(root.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value") or 0) * 1e6
            for axis in "XY"
        )
        return (x, y) if x and y else None

    def _read_block(self, step: int, column: int, row: int) -> np.ndarray:
        side = _BLOCK_PX * step
        x, y = self._canvas.x + column * side, self._canvas.y + row * side
        if not any(
            s.x < x + side and x < s.x + s.w and s.y < y + side and y < s.y + s.h
            for s in self._scenes
        ):
            return np.broadcast_to(np.uint8(WHITE), (_BLOCK_PX, _BLOCK_PX, 3))
        bgr = self._reader.read((x, y, side, side), zoom=1 / step, background_pixel=(1, 1, 1))
        return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
