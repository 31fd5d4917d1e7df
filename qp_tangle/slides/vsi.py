"""Olympus VSI, through slideio. The pixels are in ETS files, in the folder `_NAME_` beside it.

slideio passes over an ETS file that it cannot read, so its scenes are checked against the list.
"""

import contextlib
import json
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from qp_tangle.slides.channels import Channel, check_data_type, rgb_order
from qp_tangle.slides.discovery import vsi_folder_name
from qp_tangle.slides.gaps import Gaps, StoredLevel
from qp_tangle.slides.scenes import SceneSource, StoredImage
from qp_tangle.slides.source import UnusableError
from qp_tangle.slides.unread import conversion_advice

_BLOCK_PX = 1024
_VOLUME, _NAME, _TYPE, _BOUNDARY, _TILE_ORIGIN, _IS_EXTERNAL = 2001, 2030, 2074, 2053, 2410, 20005
_PROPERTIES = 2005
_SCAN_TYPES = "0", "64"
"""An ordinary scan, and one of extended focus. The others are overviews, masks and maps."""


@dataclass(frozen=True)
class _Volume:
    name: str
    size_px: tuple[int, ...]
    is_scan: bool
    is_shifted: bool


class VsiSource(SceneSource):
    format = "VSI"

    def __init__(self, path: Path) -> None:
        self._advice, self._lock = conversion_advice(path.name), threading.Lock()
        if find_spec("slideio") is None:
            raise UnusableError(
                "needs the VSI reader. In the qp-tangle folder, run: pip install '.[vsi]'. "
                f"Or else: {self._advice}"
            )
        import slideio

        self._files = contextlib.ExitStack()
        try:
            slide = self._files.enter_context(slideio.open_slide(str(path), "VSI"))
            self.arrange(list(self._images(slide, vsi_folder_name(path.name))))
        except RuntimeError as error:
            self.close()
            raise self._unreadable(f"slideio says: {error}") from error
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._files.close()

    def _unreadable(self, cause: str) -> UnusableError:
        return UnusableError(f"is a kind of VSI that cannot be read ({cause}). {self._advice}")

    def _images(self, slide: Any, folder_name: str | None) -> Iterator[StoredImage]:
        volumes = list(_external_volumes(json.loads(slide.raw_metadata or "{}")))
        if not any(volume.is_scan for volume in volumes):
            raise self._unreadable("it lists no scan in ETS files")
        scenes = [self._files.enter_context(slide.get_scene(n)) for n in range(slide.num_scenes)]
        for series, volume in enumerate(volumes):
            if not volume.is_scan:
                continue
            scene = next(
                (s for s in scenes if (s.name, s.size) == (volume.name, volume.size_px)), None
            )
            if scene is None:
                raise UnusableError(
                    f"has parts missing or unreadable: its scan {volume.name}. Copy the whole "
                    f"folder {folder_name} beside it. If that is there: {self._advice}"
                )
            scenes.remove(scene)
            x, y = (1e6 * metres for metres in scene.resolution)
            open_levels = partial(self._levels, scene, volume)
            yield StoredImage(series, scene.name, scene.size, (x, y) if x else None, open_levels)

    def _levels(self, scene: Any, volume: _Volume) -> list[StoredLevel]:
        order = rgb_order([Channel(scene.get_channel_name(n)) for n in range(scene.num_channels)])
        check_data_type(dtype := np.dtype(scene.get_channel_data_type(0)))
        if (planes := scene.num_z_slices * scene.num_t_frames) > 1:
            raise UnusableError(f"is a stack of {planes} planes. Export one of them.")
        # slideio decodes uncompressed tiles as grey, and places all tiles from the corner.
        if scene.compression.name not in ("Jpeg", "Jpeg2000"):
            raise self._unreadable("its tiles are neither JPEG nor JPEG 2000")
        if volume.is_shifted:
            raise self._unreadable("its tiles do not start at its corner")

        def read_block(number: int, column: int, row: int) -> np.ndarray:
            window = column * _BLOCK_PX, row * _BLOCK_PX, _BLOCK_PX, _BLOCK_PX
            with self._lock:
                return scene.read_block_from_level(number, window, channel_indices=order)

        no_gaps = Gaps(np.zeros((1, 1), bool), *scene.size)
        return [
            StoredLevel(
                2**number,
                scene.size[0] >> number,
                scene.size[1] >> number,
                _BLOCK_PX,
                _BLOCK_PX,
                partial(read_block, number),
                dtype=dtype,
                gaps=no_gaps,
            )
            for number in range(scene.num_zoom_levels)
            if min(scene.size) >> number
        ]


def _external_volumes(metadata: dict[str, Any]) -> Iterator[_Volume]:
    for volume in _tagged(metadata, _VOLUME):
        if _value(volume, _IS_EXTERNAL) == "1":
            properties = next(_tagged(volume, _PROPERTIES), {})
            boundary = re.findall(r"-?\d+", _value(volume, _BOUNDARY))
            yield _Volume(
                _value(properties, _NAME),
                tuple(map(int, boundary[2:])),
                (_value(properties, _TYPE) or "0") in _SCAN_TYPES,
                bool(re.search("[1-9]", _value(volume, _TILE_ORIGIN))),
            )


def _tagged(node: dict[str, Any], tag: int) -> Iterator[dict[str, Any]]:
    """The nodes with a tag at any depth, a node's own children first."""
    children = node["value"] if isinstance(node.get("value"), list) else []
    yield from (child for child in children if child["tag"] == tag)
    for child in children:
        if child["tag"] != tag:
            yield from _tagged(child, tag)


def _value(node: dict[str, Any], tag: int) -> str:
    return next((str(found["value"]) for found in _tagged(node, tag)), "")
