"""SVS, OME-TIFF and plain TIFF, decoded tile by tile, which is faster than through OpenSlide."""

import math
import re
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tifffile
from defusedxml import ElementTree

from qp_tangle.slides.source import (
    NOT_BRIGHTFIELD,
    WHITE,
    Level,
    Source,
    UnusableError,
    check_block,
    level_downsample,
)

_MICRONS_PER_TAG_UNIT = {2: 25_400.0, 3: 10_000.0, 4: 1_000.0, 5: 1.0}
_MICRONS_PER_OME_UNIT = {"nm": 1e-3, "µm": 1.0, "um": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}
_RAW_STRIP_ROWS = 32


def is_plain_tiff(path: Path) -> bool:
    """Whether a TIFF's tiles lie on a plain grid, with no vendor's rules for placing them."""
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        special = page.is_ndpi or page.is_scn or page.is_bif or page.is_philips
        return not (special or page.software.startswith("MedScan") or page.photometric == 3)


class TiffSource(Source):
    def __init__(self, path: Path) -> None:
        self._tiff = tifffile.TiffFile(path)
        self._lock = threading.Lock()
        try:
            series = max(self._tiff.series, key=lambda series: series.keyframe.size)
            _check_one_scene(self._tiff, series)
            self.levels = [self._level(level, series.keyframe) for level in series.levels]
            self.pixel_size_um = _pixel_size(self._tiff, series.keyframe)
        except BaseException:
            self.close()
            raise
        self.format = "OME-TIFF" if self._tiff.is_ome else "SVS" if self._tiff.is_svs else "TIFF"

    def close(self) -> None:
        self._tiff.close()

    def _level(self, series: tifffile.TiffPageSeries, full: tifffile.TiffPage) -> Level:
        page = series.keyframe
        if page.dtype != np.uint8 or page.samplesperpixel not in (3, 4) or page.photometric == 5:
            raise UnusableError(
                f"has {page.samplesperpixel} {page.dtype} values per pixel, as fluorescence, "
                f"greyscale or print images do. {NOT_BRIGHTFIELD}"
            )
        if len(series.pages) > 1:
            raise UnusableError(f"is a stack of {len(series.pages)} planes. Export one of them.")
        ends = np.add(page.dataoffsets, page.databytecounts)
        if ends.max() > self._tiff.filehandle.size:
            raise UnusableError("is truncated: the file ends before its pixels do. Copy it again.")

        width, height = page.imagewidth, page.imagelength
        piece_width = page.tilewidth or width
        piece_height = page.tilelength or min(page.rowsperstrip, height)
        across, down = -(-width // piece_width), -(-height // piece_height)
        planes = 3 if page.planarconfig == 2 else 1
        downsample = level_downsample((full.imagewidth, full.imagelength), (width, height))
        if page.is_final and planes == 1 and page.photometric == 2:
            return Level(downsample, width, height, width, _RAW_STRIP_ROWS, self._raw_strips(page))
        check_block(piece_width, piece_height)
        decode = page.decode

        def read_piece(index: int) -> np.ndarray:
            if not page.databytecounts[index]:
                return np.full((piece_height, piece_width, 3 // planes), WHITE, np.uint8)
            data = self._read(page.dataoffsets[index], page.databytecounts[index])
            if page.compression == 7 and b"\xff\xd9" not in data[-64:]:
                # libjpeg would fill the rest of the tile with grey and say nothing.
                raise ValueError(f"JPEG tile {index} has no end")
            return decode(data, index, jpegtables=page.jpegtables)[0][0]

        def read_block(column: int, row: int) -> np.ndarray:
            pieces = [read_piece((plane * down + row) * across + column) for plane in range(planes)]
            return np.dstack(pieces) if planes > 1 else pieces[0][..., :3]

        return Level(downsample, width, height, piece_width, piece_height, read_block)

    def _raw_strips(self, page: tifffile.TiffPage) -> Callable[[int, int], np.ndarray]:
        """ImageJ and others store all pixels in one uncompressed strip, of any size."""
        shape = page.imagewidth, page.samplesperpixel
        size = _RAW_STRIP_ROWS * math.prod(shape)

        def read_block(column: int, row: int) -> np.ndarray:
            data = self._read(page.dataoffsets[0] + row * size, min(size, page.nbytes - row * size))
            return np.frombuffer(data, np.uint8).reshape(-1, *shape)[..., :3]

        return read_block

    def _read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._tiff.filehandle.seek(offset)
            return self._tiff.filehandle.read(size)


def _check_one_scene(tiff: tifffile.TiffFile, largest: tifffile.TiffPageSeries) -> None:
    scenes = [
        series
        for series in tiff.series
        if series.keyframe.size > largest.keyframe.size / 20
        and not re.search("label|macro|thumbnail|overview", series.name or "", re.IGNORECASE)
    ]
    if tiff.is_ome and len(scenes) > 1:
        raise UnusableError(f"holds {len(scenes)} separate scenes. Export each as a file.")


def _pixel_size(tiff: tifffile.TiffFile, page: tifffile.TiffPage) -> tuple[float, float] | None:
    if tiff.is_svs and (match := re.search(r"\|MPP = ([\d.,]+)", page.description)):
        size = float(match[1].replace(",", "."))
        return size, size
    if tiff.is_ome:
        for pixels in ElementTree.fromstring(tiff.ome_metadata).iterfind(".//{*}Pixels"):
            if int(pixels.get("SizeX")) == page.imagewidth and pixels.get("PhysicalSizeX"):
                x, y = (
                    float(pixels.get(f"PhysicalSize{axis}", "nan"))
                    * _MICRONS_PER_OME_UNIT.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), np.nan)
                    for axis in "XY"
                )
                return x, y
    unit = _MICRONS_PER_TAG_UNIT.get(page.resolutionunit)
    if (tiff.imagej_metadata or {}).get("unit") in ("micron", "um", "µm", "\\u00B5m"):
        unit = 1.0
    if unit and "XResolution" in page.tags and all(page.resolution):
        return unit / page.resolution[0], unit / page.resolution[1]
    return None
