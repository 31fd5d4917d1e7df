"""OME-Zarr, and the plain (y, x, 3) arrays that the tangle paper publishes."""

import math
import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from imagecodecs.numcodecs import Jpegxr
from numcodecs import register_codec

from qp_tangle.slides.channels import Channel, check_data_type, rgb_order
from qp_tangle.slides.gaps import Gaps, StoredLevel
from qp_tangle.slides.ome import OmeImage, ome_images
from qp_tangle.slides.pixel_size import microns_per
from qp_tangle.slides.scenes import SceneSource, StoredImage, photo_words
from qp_tangle.slides.source import (
    PixelSize,
    UnusableError,
    blank,
    check_block,
    level_downsample,
)

MAX_CHUNKS = 100_000_000
_MIN_BLOCK_PX = 512
_OME_XML = "METADATA.ome.xml"
_NO_CHUNK = 2**64 - 1
"""What the index of a shard holds for a chunk that was not written."""


class ZarrSource(SceneSource):
    def __init__(self, path: Path) -> None:
        register_codec(Jpegxr)
        root = zarr.open(path, mode="r")
        nodes = {0: root} if _is_image(root) else _series(root)
        if not nodes:
            raise UnusableError("is a Zarr group that holds no image.")
        described = {} if _is_image(root) else dict(enumerate(_described_images(path)))
        for number, image in described.items():
            # A label may have been removed, to hide whose slide it is.
            if number not in nodes and not photo_words(image.name):
                raise UnusableError(
                    f"has parts missing: its image {number}. Copy its whole folder again."
                )
        self.format = "Zarr" if isinstance(nodes[min(nodes)], zarr.Array) else "OME-Zarr"
        self.arrange([_image(path, node, n, described.get(n)) for n, node in nodes.items()])


def _attributes(group: zarr.Group) -> dict[str, Any]:
    return group.attrs.get("ome", group.attrs)


def _is_image(node: zarr.Array | zarr.Group) -> bool:
    return isinstance(node, zarr.Array) or "multiscales" in _attributes(node)


def _series(root: zarr.Group) -> dict[int, zarr.Array | zarr.Group]:
    """The images in a group by number. bioformats2raw names each by its own."""
    images = {name: node for name, node in root.members() if _is_image(node)}
    if all(name.isdecimal() for name in images):
        return {int(name): images[name] for name in sorted(images, key=int)}
    return {number: images[name] for number, name in enumerate(sorted(images))}


def _described_images(folder: Path) -> list[OmeImage]:
    for file in (folder / "OME" / _OME_XML, folder / _OME_XML):
        if file.is_file():
            return ome_images(file.read_bytes())
    return []


def _image(
    folder: Path, node: zarr.Array | zarr.Group, number: int, described: OmeImage | None
) -> StoredImage:
    name, pixel_size_um, channels = node.basename, None, []
    if isinstance(node, zarr.Array):
        arrays = [node]
        axes = ["c", "y", "x"] if node.ndim == 3 and node.shape[0] <= 4 else ["y", "x", "c"]
        axes = axes[: node.ndim] if node.ndim <= 3 else list("tczyx"[-node.ndim :])
    else:
        image = _attributes(node)["multiscales"][0]
        arrays = [node[item["path"]] for item in image["datasets"]]
        axes = [a["name"] if isinstance(a, dict) else a for a in image.get("axes", "tczyx")]
        axes = [axis.lower() for axis in axes]
        name, pixel_size_um = image.get("name") or name, _pixel_size(image, axes)
        channels = list(map(_channel, _attributes(node).get("omero", {}).get("channels", [])))
    if described:
        name, channels = described.name or name, channels or described.channels
        pixel_size_um = pixel_size_um or described.pixel_size_um
    size = arrays[0].shape[axes.index("x")], arrays[0].shape[axes.index("y")]

    def open_levels() -> list[StoredLevel]:
        return list(map(partial(_level, folder, axes, channels, size), arrays))

    return StoredImage(number, name, size, pixel_size_um, open_levels)


def _channel(shown: dict[str, Any]) -> Channel:
    color = re.findall("[0-9a-f]{2}", str(shown.get("color", "")).lower())[:3]
    return Channel(str(shown.get("label") or ""), [int(part, 16) for part in color])


def _pixel_size(image: dict[str, Any], axes: list[str]) -> PixelSize | None:
    steps = [
        step["scale"]
        for holder in (image["datasets"][0], image)
        for step in holder.get("coordinateTransformations", [])
        if step["type"] == "scale"
    ]
    if not steps:
        return None
    x, y = (
        float(np.prod(steps, axis=0)[i]) * (microns_per(image["axes"][i].get("unit") or "") or 0)
        for i in (axes.index("x"), axes.index("y"))
    )
    return (x, y) if x and y else None


def _level(
    folder: Path,
    axes: list[str],
    channels: Sequence[Channel],
    full_size: tuple[int, int],
    array: zarr.Array,
) -> StoredLevel:
    size = dict(zip(axes, array.shape, strict=True))
    count = size.get("c", 1)
    order = rgb_order(channels if len(channels) == count else [Channel()] * count)
    check_data_type(array.dtype)
    if (planes := math.prod(n for axis, n in size.items() if axis not in ("c", "y", "x"))) > 1:
        raise UnusableError(f"is a stack of {planes} planes. Export one of them.")
    x, y = axes.index("x"), axes.index("y")
    width, height = (array.chunks[i] * max(1, _MIN_BLOCK_PX // array.chunks[i]) for i in (x, y))
    check_block(width, height)
    kept = [axis for axis in axes if axis in ("c", "y", "x")]
    # A place is empty if any colour's chunk is: the other two would pass for stain.
    is_written = np.moveaxis(_written_chunks(folder / array.path, array), (y, x), (0, 1))
    is_empty = np.asarray(~is_written.all(axis=tuple(range(2, array.ndim))))
    gaps = Gaps(is_empty, array.chunks[x], array.chunks[y])

    def read_block(column: int, row: int) -> np.ndarray:
        left, top = column * width, row * height
        empty = gaps.under(np.array([left, top, left + width, top + height]))
        if empty.all():
            return blank(width, height)
        window = {"x": slice(left, left + width), "y": slice(top, top + height), "c": slice(None)}
        values = array[tuple(window.get(axis, 0) for axis in axes)]
        pixels = values.transpose([kept.index(axis) for axis in "yxc"])
        if empty.any():
            mask = empty.repeat(array.chunks[y], axis=0).repeat(array.chunks[x], axis=1)
            pixels[mask[: pixels.shape[0], : pixels.shape[1]]] = np.iinfo(pixels.dtype).max
        return pixels if order == [0, 1, 2] else pixels[..., order]

    downsample = level_downsample(full_size, (size["x"], size["y"]))
    return StoredLevel(
        downsample, size["x"], size["y"], width, height, read_block, dtype=array.dtype, gaps=gaps
    )


def _written_chunks(folder: Path, array: zarr.Array) -> np.ndarray:
    """Boolean, in the shape of the grid of chunks. zarr reads any other as its fill value."""
    per_file = np.floor_divide(array.shards or array.chunks, array.chunks)
    grid = -np.floor_divide(np.negative(array.shape), array.chunks)
    if math.prod(grid.tolist()) > MAX_CHUNKS:
        raise UnusableError(f"is over the limit of {MAX_CHUNKS:,} chunks. Save it in larger ones.")
    is_written = np.zeros(-(-grid // per_file) * per_file, bool)
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        prefix = Path(parent).relative_to(folder).parts
        if len(prefix) >= array.ndim:
            subfolders.clear()  # no chunk lies deeper, and a link could lead in a circle
        for name in names:
            key = ".".join((*prefix, name)).removeprefix("c.").split(".")
            if len(key) != array.ndim or not all(part.isdecimal() for part in key):
                continue
            place = tuple(
                slice(int(part) * n, (int(part) + 1) * n)
                for part, n in zip(key, per_file.tolist(), strict=True)
            )
            if not array.shards:
                is_written[place] = True
            elif is_written[place].size:
                is_written[place] = _shard_index(Path(parent, name), array, per_file) != _NO_CHUNK
    return is_written[tuple(map(slice, grid))]


def _shard_index(file: Path, array: zarr.Array, shape: np.ndarray) -> np.ndarray:
    """The offset of each chunk in a shard. A length follows each, and a checksum may end them."""
    codec, size_bytes = array.metadata.codecs[0], 16 * math.prod(shape)
    with file.open("rb") as content:
        if codec.index_location.value == "end":
            content.seek(-size_bytes - 4 * (len(codec.index_codecs) - 1), os.SEEK_END)
        return np.frombuffer(content.read(size_bytes), "<u8")[::2].reshape(shape)
