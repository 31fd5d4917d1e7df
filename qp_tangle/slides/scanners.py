"""NDPI, MRXS, SCN, DICOM and other scanners' formats, through OpenSlide."""

import math
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import openslide
import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.slides.gaps import transparent_area
from qp_tangle.slides.scanner_gaps import dicom_gaps, philips_gaps
from qp_tangle.slides.source import (
    NOT_BRIGHTFIELD,
    Level,
    Scene,
    Source,
    UnusableError,
    level_downsample,
    on_white,
)

_BLOCK_PX = 512
_USABLE_TILE_PX = range(128, 2049)

_Box = tuple[int, int, int, int]
"""The x, y, width and height of an area, in OpenSlide's full-resolution pixels."""


class ScannerSource(Source):
    """The canvas is the scanned part of the slide, as QuPath and the archive show it."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() == ".mrxs":
            _check_mrxs(path)
        self._path, self._slide = path, openslide.OpenSlide(path)
        try:
            self._readable = self._readable_levels(path)
        except BaseException:
            self.close()
            raise
        properties = self._slide.properties
        vendor = properties["openslide.vendor"]
        self.format = "DICOM" if vendor == "dicom" else path.suffix[1:].upper()
        x, y = (float(properties.get(f"openslide.mpp-{axis}", 0)) for axis in "xy")
        self.pixel_size_um = (x, y) if x and y else None
        bounds = self._bounds()
        self.levels = self._levels(bounds)
        if vendor == "leica":
            self.scenes = self._regions(bounds)

    def close(self) -> None:
        self._slide.close()

    def _readable_levels(self, path: Path) -> list[int]:
        """Some NDPI files have reduced levels that OpenSlide lists and cannot read."""
        readable = []
        for number in range(self._slide.level_count):
            try:
                self._slide.read_region((0, 0), number, (1, 1))
                readable.append(number)
            except openslide.OpenSlideError:
                if number == 0:
                    raise
                self._slide.close()
                self._slide = openslide.OpenSlide(path)  # after an error, every call fails
        return readable

    def _box(self, prefix: str) -> _Box | None:
        properties = self._slide.properties
        if f"{prefix}x" not in properties:
            return None
        x, y, width, height = (int(properties[prefix + k]) for k in ("x", "y", "width", "height"))
        return x, y, width, height

    def _bounds(self) -> _Box:
        whole_width, whole_height = self._slide.dimensions
        if bounds := self._box("openslide.bounds-"):
            x, y, width, height = bounds
            if 0 <= x < x + width <= whole_width and 0 <= y < y + height <= whole_height:
                return bounds
        return 0, 0, whole_width, whole_height

    def _regions(self, bounds: _Box) -> list[Scene]:
        """An SCN's first image is its macro image, if it has one."""
        first = int("macro" in self._slide.associated_images)
        scenes: list[Scene] = []
        while box := self._box(f"openslide.region[{len(scenes)}]."):
            x, y = box[0] - bounds[0], box[1] - bounds[1]
            scenes.append(Scene(x, y, self._levels(box), first + len(scenes)))
        return scenes

    def _levels(self, box: _Box) -> list[Level]:
        slide, rgba = self._slide, []
        tile = [
            int(slide.properties.get(f"openslide.level[0].tile-{side}", 0))
            for side in ("width", "height")
        ]
        across, down = tile if all(side in _USABLE_TILE_PX for side in tile) else [_BLOCK_PX] * 2
        for number in self._readable:
            downsample = level_downsample(slide.dimensions, slide.level_dimensions[number])
            width, height = (math.ceil(side / downsample) for side in box[2:])
            read_rgba = partial(self._read_rgba, box, number, downsample, (across, down))
            rgba.append(Level(downsample, width, height, across, down, read_rgba))
        find_missing = partial(self._missing, rgba)
        return [replace(level.converted(on_white), find_missing=find_missing) for level in rgba]

    def _missing(self, rgba: list[Level]) -> BaseGeometry:
        """Philips' and DICOM's reduced levels need not show which tiles are empty."""
        properties, size = self._slide.properties, self._slide.dimensions
        match properties["openslide.vendor"]:
            case "philips":
                return philips_gaps(self._path).outline(*size)
            case "dicom":
                gaps = dicom_gaps(self._path, properties["dicom.SeriesInstanceUID"], size)
                return gaps.outline(*size) if gaps else shapely.Polygon()
            case "hamamatsu" | "leica":  # whose scenes are whole rectangles
                return shapely.Polygon()
        return transparent_area([level.converted(lambda block: block[..., 3]) for level in rgba])

    def _read_rgba(
        self,
        box: _Box,
        number: int,
        downsample: float,
        size: tuple[int, int],
        column: int,
        row: int,
    ) -> np.ndarray:
        # OpenSlide divides by a reduction of its own, such as 16.002, taken from rounded sizes.
        scale = self._slide.level_downsamples[number]
        x = math.ceil((box[0] / downsample + column * size[0]) * scale)
        y = math.ceil((box[1] / downsample + row * size[1]) * scale)
        return np.asarray(self._slide.read_region((x, y), number, size))


def _check_mrxs(path: Path) -> None:
    """An MRXS file is only a preview. The slide is the folder beside it, listed in Slidedat.ini."""
    folder = path.with_suffix("")
    if not (folder / "Slidedat.ini").is_file():
        raise UnusableError(f"has parts missing: copy the folder {folder.name} beside it.")
    listing = (folder / "Slidedat.ini").read_text("latin-1")
    parts = re.findall(r"^FILE_\d+\s*=\s*(\S+)", listing, re.MULTILINE)
    causes = []
    if missing := [part for part in parts if not (folder / part).is_file()]:
        causes.append(f"has parts missing: {', '.join(missing)}. Copy its whole folder again.")
    if "SLIDE_TYPE_FLUORESCENCE" in listing:
        causes.append(f"is a fluorescence scan. {NOT_BRIGHTFIELD}")
    if causes:
        raise UnusableError(" It ".join(causes))
