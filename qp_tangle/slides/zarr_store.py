"""OME-Zarr, and the plain (y, x, 3) arrays that the tangle paper publishes."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr
from imagecodecs.numcodecs import Jpegxr
from numcodecs import register_codec

from qp_tangle.slides.source import (
    NOT_BRIGHTFIELD,
    WHITE,
    Level,
    Source,
    UnusableError,
    check_block,
    level_downsample,
)

register_codec(Jpegxr)

_MICRONS_PER_UNIT = {"nanometer": 1e-3, "micrometer": 1.0, "millimeter": 1e3, "meter": 1e6}
_LEAST_BLOCK_PX = 512


class ZarrSource(Source):
    def __init__(self, path: Path) -> None:
        node = zarr.open(path, mode="r")
        if isinstance(node, zarr.Group) and not _multiscales(node) and "0" in node:
            node = node["0"]  # bioformats2raw keeps the slide as its first series
        self.pixel_size_um = None
        if isinstance(node, zarr.Array):
            self.format, arrays = "Zarr", [node]
            axes = ["c", "y", "x"] if node.shape[0] == 3 else ["y", "x", "c"]
        elif image := _multiscales(node):
            self.format, arrays = "OME-Zarr", [node[item["path"]] for item in image["datasets"]]
            axes = [a["name"] if isinstance(a, dict) else a for a in image.get("axes", "tczyx")]
            self.pixel_size_um = _pixel_size(image, axes)
        else:
            raise UnusableError("is a Zarr group that holds no image.")
        self.levels = [_level(array, arrays[0], axes) for array in arrays]

    def close(self) -> None:
        """A store holds no file open."""


def _multiscales(group: zarr.Group) -> dict[str, Any]:
    return group.attrs.get("ome", group.attrs).get("multiscales", [{}])[0]


def _pixel_size(image: dict[str, Any], axes: list[str]) -> tuple[float, float] | None:
    steps = [
        step["scale"]
        for holder in (image["datasets"][0], image)
        for step in holder.get("coordinateTransformations", [])
        if step["type"] == "scale"
    ]
    if not steps:
        return None
    x, y = (
        float(np.prod(steps, axis=0)[i]) * _MICRONS_PER_UNIT.get(image["axes"][i].get("unit"), 0)
        for i in (axes.index("x"), axes.index("y"))
    )
    return (x, y) if x and y else None


def _level(array: zarr.Array, full: zarr.Array, axes: list[str]) -> Level:
    size = dict(zip(axes, array.shape, strict=False))
    if array.ndim != len(axes) or array.dtype != np.uint8 or size.get("c") != 3:
        raise UnusableError(
            f"holds a {array.dtype} array of shape {array.shape}. {NOT_BRIGHTFIELD}"
        )
    if any(length > 1 for axis, length in size.items() if axis not in "cyx"):
        raise UnusableError(f"is a stack of shape {array.shape}. Export one plane.")
    x, y = axes.index("x"), axes.index("y")
    width, height = (array.chunks[i] * max(1, _LEAST_BLOCK_PX // array.chunks[i]) for i in (x, y))
    check_block(width, height)
    kept = [axis for axis in axes if axis in "cyx"]

    def read_block(column: int, row: int) -> np.ndarray:
        window = {
            "x": slice(column * width, (column + 1) * width),
            "y": slice(row * height, (row + 1) * height),
            "c": slice(None),
        }
        pixels = array[tuple(window.get(axis, 0) for axis in axes)]
        if not pixels.any():  # a chunk that was never written
            return np.broadcast_to(np.uint8(WHITE), (height, width, 3))
        return pixels.transpose([kept.index(axis) for axis in "yxc"])

    downsample = level_downsample((full.shape[x], full.shape[y]), (size["x"], size["y"]))
    return Level(downsample, size["x"], size["y"], width, height, read_block)
