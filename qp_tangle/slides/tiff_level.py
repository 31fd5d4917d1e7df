"""One resolution of a TIFF, decoded tile by tile, which is faster than through OpenSlide.

Only the layouts that tests compare with an independent reader are taken.
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import cv2
import imagecodecs
import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from qp_tangle.slides import tiff_color
from qp_tangle.slides.channels import Channel, check_data_type, rgb_order
from qp_tangle.slides.depth import sample_pixels, to_8_bits
from qp_tangle.slides.gaps import Gaps, StoredLevel
from qp_tangle.slides.source import (
    NOT_BRIGHTFIELD,
    TruncatedError,
    UnusableError,
    blank,
    check_block,
    on_white,
)

_RAW_STRIP_ROWS = 32
_JPEG = {COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY}
_JPEG_2000_OF_EITHER = {COMPRESSION.APERIO_JP2000_YCBC, COMPRESSION.JPEG_2000_LOSSY}
"""Aperio and libvips store YCbCr under these codes, and Bio-Formats RGB. All are tagged RGB."""
_JPEG_2000 = _JPEG_2000_OF_EITHER | {COMPRESSION.APERIO_JP2000_RGB, COMPRESSION.JPEG2000}
_LAB = PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB

_Decoder = Callable[[bytes, int], np.ndarray]
"""From a tile's or strip's bytes and its index, to its stored values (h, w, samples)."""


class UnknownLayoutError(UnusableError):
    """A way of storing colour that is left to OpenSlide."""


@dataclass(frozen=True)
class _Plane:
    """Where the tiles or strips are of all colours, or of one."""

    page: tifffile.TiffPage | tifffile.TiffFrame
    offsets: Sequence[int]
    byte_counts: Sequence[int]


class LevelReader:
    """Makes the levels of one open TIFF."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holds_ycbcr: dict[tuple[int, int], bool] = {}

    def level(
        self, pages: Sequence[tifffile.TiffPage], channels: Sequence[Channel], downsample: float
    ) -> StoredLevel:
        """From one page in colour, or from a page for each of the `channels`."""
        page = pages[0].keyframe
        if page.photometric != PHOTOMETRIC.YCBCR:
            page.subsampling = None  # Aperio leaves the tag on RGB, which tifffile then refuses
        _check_layout(page)
        planes, width, height = _planes(pages, len(channels))
        order = [0, 1, 2]
        if page.photometric == PHOTOMETRIC.MINISBLACK:
            samples = page.samplesperpixel
            order = rgb_order(channels if samples == 1 else [Channel()] * samples)
        level = self._stored_values(page, planes, (width, height), downsample)
        if order != [0, 1, 2]:
            return level.converted(lambda values: values[..., order])
        return self._in_rgb(level, page, planes[0])

    def _stored_values(
        self,
        page: tifffile.TiffPage,
        planes: Sequence[_Plane],
        piece_size: tuple[int, int],
        downsample: float,
    ) -> StoredLevel:
        width, height = piece_size
        check_block(width, height)
        rows, columns = -(-page.imagelength // height), -(-page.imagewidth // width)
        if any(len(plane.byte_counts) < rows * columns for plane in planes):
            raise TruncatedError
        is_empty = np.zeros(rows * columns, bool)
        for plane in planes:
            offsets, counts = np.array(plane.offsets), np.array(plane.byte_counts)
            end = (offsets + counts)[counts > 0].max(initial=0)
            if end > plane.page.parent.filehandle.size:
                raise TruncatedError
            is_empty |= ((counts == 0) | (offsets == 0))[: len(is_empty)]
        decoders = [self._decoder(page, plane, piece_size) for plane in planes]

        def read_block(column: int, row: int) -> np.ndarray:
            index = row * columns + column
            if is_empty[index]:
                return blank(width, height)
            pieces = [
                decode(self._read(plane, index), index)
                for plane, decode in zip(planes, decoders, strict=True)
            ]
            return np.dstack(pieces) if len(pieces) > 1 else pieces[0]

        size = page.imagewidth, page.imagelength
        gaps = Gaps(is_empty.reshape(rows, columns), width, height)
        return StoredLevel(downsample, *size, *piece_size, read_block, dtype=page.dtype, gaps=gaps)

    def _decoder(self, page: tifffile.TiffPage, plane: _Plane, size: tuple[int, int]) -> _Decoder:
        if _is_raw(page):
            return partial(_decode_raw, page)
        if page.compression in _JPEG:
            if page.photometric == PHOTOMETRIC.RGB:
                # tifffile tells YCbCr by one marker, in the first tile even if that is empty.
                page.is_jfif = tiff_color.jpeg_holds_ycbcr(self._first_piece(plane))
            return _jpeg_decoder(page, plane.page.jpegtables)
        if page.photometric == PHOTOMETRIC.YCBCR and page.compression in _JPEG_2000:
            return lambda data, _: np.atleast_3d(imagecodecs.jpeg2k_decode(data))
        if page.is_subsampled:
            return partial(_decode_subsampled, page, size)
        decode = page.decode
        return lambda data, index: decode(data, index)[0][0]

    def _in_rgb(self, level: StoredLevel, page: tifffile.TiffPage, plane: _Plane) -> StoredLevel:
        if page.photometric == PHOTOMETRIC.PALETTE:
            return _with_palette(level, page.colormap)
        if page.photometric in _LAB:
            is_signed = page.photometric == PHOTOMETRIC.CIELAB
            to_rgb = partial(tiff_color.lab_to_rgb, is_signed=is_signed)
            level = level.converted(partial(_colors_only, to_rgb))
            level = replace(level, dtype=np.dtype(np.uint8))
        elif self._decodes_to_ycbcr(level, page, plane):
            matrix = tiff_color.ycbcr_matrix(page)
            level = level.converted(partial(_colors_only, partial(cv2.transform, m=matrix)))
            # libvips converts each level to YCbCr once more than the level before.
            level = replace(level, is_suspect=page.compression in _JPEG_2000)
        return _without_alpha(level, page) if page.samplesperpixel > 3 else level

    def _decodes_to_ycbcr(self, level: StoredLevel, page: tifffile.TiffPage, plane: _Plane) -> bool:
        is_tagged = page.photometric == PHOTOMETRIC.YCBCR
        if page.compression in _JPEG:
            return is_tagged and page.shaped[-1] != 3
        if page.compression not in _JPEG_2000:
            return is_tagged
        if not is_tagged and (page.compression not in _JPEG_2000_OF_EITHER or page.shaped[-1] < 3):
            return False
        kind = page.compression, page.photometric
        if kind not in self._holds_ycbcr:
            stream = self._first_piece(plane)
            if page.shaped[-1] > 1 and tiff_color.jpeg_2000_is_subsampled(stream):
                return False
            sample, matrix = sample_pixels([level]), tiff_color.ycbcr_matrix(page)
            self._holds_ycbcr[kind] = tiff_color.values_are_ycbcr(sample, matrix)
        return self._holds_ycbcr[kind]

    def _first_piece(self, plane: _Plane) -> bytes:
        return self._read(plane, next((i for i, size in enumerate(plane.byte_counts) if size), 0))

    def _read(self, plane: _Plane, index: int) -> bytes:
        file = plane.page.parent.filehandle
        with self._lock:
            if file.closed:  # another file of one OME-TIFF
                file.open()
            file.seek(plane.offsets[index])
            return file.read(plane.byte_counts[index])


def _check_layout(page: tifffile.TiffPage) -> None:
    colors, codec = page.photometric, page.compression
    if colors == PHOTOMETRIC.SEPARATED:
        raise UnusableError("stores its colours as CMYK, for print. Export it as RGB.")
    if page.samplesperpixel < 3 and (colors == PHOTOMETRIC.MINISWHITE or page.bitspersample == 1):
        raise UnusableError(f"is greyscale. {NOT_BRIGHTFIELD}")
    check_data_type(page.dtype)
    keeps_bytes = codec not in tifffile.TIFF.IMAGE_COMPRESSIONS
    if colors == PHOTOMETRIC.YCBCR and keeps_bytes:
        is_plain = page.shaped[-1] == 3 and page.predictor == 1 and page.bitspersample == 8
        is_known = is_plain or not page.is_subsampled
    elif colors == PHOTOMETRIC.YCBCR:
        is_known = codec in _JPEG | _JPEG_2000
    elif colors in _LAB:
        is_known = keeps_bytes and page.samplesperpixel >= 3
    elif colors in (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK):
        is_known = page.bitspersample >= 8
    else:
        is_known = colors == PHOTOMETRIC.PALETTE
    if not is_known or codec not in tifffile.TIFF.DECOMPRESSORS or page.imagedepth > 1:
        names = [getattr(code, "name", code) for code in (colors, codec)]
        raise UnknownLayoutError(
            "stores its colours as {} with the compression {}, which cannot be read. "
            "Export it as RGB.".format(*names)
        )


def _is_raw(page: tifffile.TiffPage) -> bool:
    """ImageJ and others store all pixels in one uncompressed strip, of any size."""
    return page.is_final and not page.is_tiled and page.databytecounts[0] > 0


def _planes(
    pages: Sequence[tifffile.TiffPage], channel_count: int
) -> tuple[list[_Plane], int, int]:
    """The planes, and the width and height of their tiles or strips."""
    page = pages[0].keyframe
    per_page = page.shaped[0]
    if _is_raw(page) and all(sum(p.databytecounts) >= page.nbytes for p in pages):
        plane_bytes = page.nbytes // per_page
        strip_bytes = plane_bytes // page.imagelength * _RAW_STRIP_ROWS
        strips = np.arange(0, plane_bytes, strip_bytes)
        counts = np.minimum(strip_bytes, plane_bytes - strips).tolist()
        if len(pages) == 1 and page.samplesperpixel == 1:
            per_page = channel_count  # over 4 GiB, ImageJ describes only the first of its planes
        planes = [
            _Plane(each, (each.dataoffsets[0] + number * plane_bytes + strips).tolist(), counts)
            for each in pages
            for number in range(per_page)
        ]
        return planes, page.imagewidth, _RAW_STRIP_ROWS
    planes = []
    for each in pages:
        count = len(each.dataoffsets) // per_page
        for number in range(per_page):
            part = slice(number * count, (number + 1) * count)
            planes.append(_Plane(each, each.dataoffsets[part], each.databytecounts[part]))
    height = page.tilelength or min(page.rowsperstrip, page.imagelength)
    return planes, page.tilewidth or page.imagewidth, height


def _decode_raw(page: tifffile.TiffPage, data: bytes, index: int) -> np.ndarray:
    values = np.frombuffer(data, page.parent.byteorder + page.dtype.char)
    return values.astype(page.dtype, copy=False).reshape(-1, *page.shaped[-2:])


def _jpeg_decoder(page: tifffile.TiffPage, tables: bytes | None) -> _Decoder:
    decode, header = page.decode, page.jpegheader

    def decode_whole(data: bytes, index: int) -> np.ndarray:
        if not header and b"\xff\xd9" not in data[-64:]:
            # libjpeg would fill the rest of the tile with grey and say nothing.
            raise ValueError(f"JPEG tile {index} has no end")
        return decode(data, index, jpegtables=tables, jpegheader=header)[0][0]

    return decode_whole


def _decode_subsampled(
    page: tifffile.TiffPage, size: tuple[int, int], data: bytes, index: int
) -> np.ndarray:
    width, height = size
    if not page.is_tiled:
        height = min(height, page.imagelength - index * height)
    data = tifffile.TIFF.DECOMPRESSORS[page.compression](data)
    # Without the tag the standard says 2 by 2, but some writers mean none.
    subsampling = page.subsampling or ((1, 1) if len(data) >= 3 * width * height else (2, 2))
    return tiff_color.with_full_chroma(data, width, height, subsampling)


def _colors_only(convert: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    """Convert the first three samples, and keep a fourth."""
    rgb = convert(np.ascontiguousarray(values[..., :3]))
    if values.shape[2] == 3:
        return rgb
    alpha = values[..., 3] >> 8 * (values.itemsize - rgb.itemsize)
    return np.dstack([rgb, alpha.astype(rgb.dtype)])


def _with_palette(level: StoredLevel, colormap: np.ndarray) -> StoredLevel:
    if (colormap == colormap[0]).all():
        raise UnusableError(f"is greyscale. {NOT_BRIGHTFIELD}")
    palette = (colormap.T >> 8 if colormap.max() > 255 else colormap.T).astype(np.uint8)
    level = level.converted(lambda indices: palette[indices[..., 0]])
    return replace(level, dtype=palette.dtype)


def _without_alpha(level: StoredLevel, page: tifffile.TiffPage) -> StoredLevel:
    """A fourth sample of unstated meaning is alpha, unless it never says opaque."""
    meaning = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNSPECIFIED
    top = np.iinfo(level.dtype).max
    if meaning == EXTRASAMPLE.UNSPECIFIED and sample_pixels([level])[:, -1].max() < top:
        return level.converted(lambda values: values[..., :3])
    alpha = level.converted(lambda values: to_8_bits(values[..., 3], 8 * values.itemsize))
    level = replace(level, read_alpha=alpha.read_block)
    if level.dtype == np.uint8:
        premultiplied = meaning == EXTRASAMPLE.ASSOCALPHA
        return level.converted(lambda values: on_white(values[..., :4], premultiplied))
    # The colours may fill fewer bits than alpha does, so there is no white to blend with yet.
    return level.converted(lambda values: np.where(values[..., 3:4] > 0, values[..., :3], top))
