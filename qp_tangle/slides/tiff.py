"""SVS, OME-TIFF, ImageJ's and plain TIFF: the images that a file holds, and their pixel sizes."""

import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path

import numpy as np
import openslide
import tifffile

from qp_tangle.settings import is_plausible_mpp
from qp_tangle.slides.channels import Channel, are_named_rgb
from qp_tangle.slides.gaps import StoredLevel
from qp_tangle.slides.ome import OmeImage, ome_images
from qp_tangle.slides.pixel_size import described_pixel_size, microns_per
from qp_tangle.slides.scanners import ScannerSource
from qp_tangle.slides.scenes import SceneSource, StoredImage, photo_words
from qp_tangle.slides.source import (
    PixelSize,
    Source,
    TruncatedError,
    UnusableError,
    level_downsample,
)
from qp_tangle.slides.tiff_level import LevelReader, UnknownLayoutError

_MICRONS_PER_TAG_UNIT = {2: 25_400.0, 3: 10_000.0, 4: 1_000.0, 5: 1.0}
_NDPI_MAGNIFICATION, _NDPI_FOCAL_PLANE_NM = 65421, 65424
_MAX_PAGES = 10_000
_UNNAMED_PLANES = (
    "is a stack of 3 planes in grey, and does not say that they are red, green and blue. "
    "If they are, save it as RGB."
)

_Pages = Sequence[tifffile.TiffPage | tifffile.TiffFrame]


def open_tiff(path: Path) -> Source:
    """Directly, unless a vendor has rules for placing the tiles or the layout is an unusual one."""
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        planes_nm = sorted(_focal_planes(tiff)) if page.is_ndpi else []
        is_special = page.is_scn or page.is_bif or page.is_philips
        is_special |= page.software.startswith("MedScan")
    if is_special or 0 in planes_nm:  # OpenSlide reads the plane at 0, and no other
        source: Source = ScannerSource(path)
    else:
        try:
            source = TiffSource(path)
        except UnknownLayoutError as unknown:
            try:
                source = ScannerSource(path)
            except openslide.OpenSlideError:
                raise unknown from None
    if len(planes_nm) > 1:
        source.warnings = [
            f"Of the file's {len(planes_nm)} focal planes, only that at "
            f"{min(planes_nm, key=abs) / 1000:g} µm was analysed."
        ]
    return source


class TiffSource(SceneSource):
    def __init__(self, path: Path) -> None:
        self._tiff = tiff = tifffile.TiffFile(path)
        self._reader = LevelReader()
        self._files = {tiff.filehandle}
        try:
            is_aperio = _description(tiff.pages.first).startswith("Aperio")
            self.format = "OME-TIFF" if tiff.is_ome else "SVS" if is_aperio else "TIFF"
            if tiff.is_ndpi:
                self.format, images = "NDPI", [self._focal_plane()]
            else:
                images = list(self._images())
                if not is_aperio:  # which has nothing after its pyramid but a label and a macro
                    _check_last_page(tiff)
            self.arrange(images, gaps_spread=is_aperio)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._tiff.close()
        for file in self._files:
            file.close()

    def _images(self) -> Iterator[StoredImage]:
        tiff = self._tiff
        first = tiff.series[0]
        # Bio-Formats describes an RGB page to ImageJ as three channels.
        is_misdescribed = first.kind == "imagej" and "C" in first.axes and first.keyframe.ndim > 2
        if first.kind == "ome":
            yield from self._ome_images()
        elif first.kind in ("generic", "uniform") or is_misdescribed:
            if first.shape[0] == 3 and first.keyframe.ndim == 2 < first.ndim:
                raise UnusableError(_UNNAMED_PLANES)
            # tifffile takes any page of half the size for a level, and of equal size for a plane.
            yield from self._bare_pages(tiff.pages, 0)
        else:
            number = 0
            for series in tiff.series:
                is_pile = series.axes[0] in "IQ" and series.keyframe.samplesperpixel > 1
                if is_pile and len(series.pages) > 1:
                    yield from self._bare_pages(series.pages, number)
                else:
                    yield self._series(series, number, _imagej_channels(tiff))
                number += len(series.pages) if is_pile else 1

    def _ome_images(self) -> Iterator[StoredImage]:
        """Those with pixels in this file. Each file of a set describes the images of all."""
        described = dict(enumerate(ome_images(self._tiff.ome_metadata)))
        for series in self._tiff.series:
            number = next(n for n, image in described.items() if _describes(image, series))
            image = described.pop(number)
            if any(page is not None and page.parent is self._tiff for page in series.pages):
                stored = self._series(series, number, image.channels)
                pixel_size_um = image.pixel_size_um or stored.pixel_size_um
                yield replace(stored, name=image.name, pixel_size_um=pixel_size_um)
        # A label may have been removed, to hide whose slide it is.
        if not all(image.names_files or photo_words(image.name) for image in described.values()):
            raise TruncatedError

    def _series(
        self, series: tifffile.TiffPageSeries, number: int, channels: Sequence[Channel]
    ) -> StoredImage:
        def open_levels() -> list[StoredLevel]:
            sizes = dict(zip(series.axes, series.shape, strict=True))
            count = sizes.pop("C", 1)
            if are_named_rgb(channels):  # ImageJ's RGB stack calls them slices
                count *= sizes.pop("Z", 1)
            for axis in "YXS":
                sizes.pop(axis, None)
            planes = int(np.prod(list(sizes.values())))
            if planes == 3 and count == series.keyframe.samplesperpixel == 1:
                raise UnusableError(_UNNAMED_PLANES)
            if planes > 1:
                raise UnusableError(f"is a stack of {planes} planes. Export one of them.")
            if count > 1 and series.keyframe.samplesperpixel > 1:
                raise UnusableError(f"holds {count} colour images of one area. Export one of them.")
            named = channels if len(channels) == count else [Channel()] * count
            return self._levels([list(level.pages) for level in series.levels], named)

        image = self._image([[series.keyframe]], number)
        return replace(image, name=series.name or image.name, open_levels=open_levels)

    def _bare_pages(self, pages: _Pages, first_number: int) -> Iterator[StoredImage]:
        if len(pages) > _MAX_PAGES:
            raise UnusableError(f"is a stack of {len(pages):,} planes. Export one of them.")
        for number, frame in enumerate(pages, first_number):
            page = frame.aspage()
            size = page.imagewidth, page.imagelength
            reduced = [other for other in page.pages or () if _is_reduction(size, other)]
            reduced.sort(key=lambda other: -other.imagewidth)
            yield replace(self._image([[p] for p in (page, *reduced)], number), is_page=True)

    def _focal_plane(self) -> StoredImage:
        """The plane of an NDPI that is nearest to the one that the scanner focused on."""
        planes = _focal_planes(self._tiff)
        return self._image([[page] for page in planes[min(sorted(planes), key=abs)]], 0)

    def _image(self, pages_by_level: Sequence[_Pages], number: int) -> StoredImage:
        page = pages_by_level[0][0]
        return StoredImage(
            number,
            f"{page.tags.valueof('PageName', '')} {_description(page)}".strip(),
            (page.imagewidth, page.imagelength),
            _pixel_size(page),
            partial(self._levels, pages_by_level, [Channel()]),
            is_tiled=page.is_tiled,
            is_reduced=bool(page.is_reduced),
        )

    def _levels(
        self, pages_by_level: Sequence[_Pages], channels: Sequence[Channel]
    ) -> list[StoredLevel]:
        if any(page is None for pages in pages_by_level for page in pages):
            raise UnusableError("has parts missing: a colour is absent. Copy all its files again.")
        self._files.update(page.parent.filehandle for page in pages_by_level[0])
        sizes = [(p[0].keyframe.imagewidth, p[0].keyframe.imagelength) for p in pages_by_level]
        return [
            self._reader.level(pages, channels, level_downsample(sizes[0], size))
            for pages, size in zip(pages_by_level, sizes, strict=True)
        ]


def _describes(image: OmeImage, series: tifffile.TiffPageSeries) -> bool:
    size = series.keyframe.imagewidth, series.keyframe.imagelength
    return image.size_px == size and image.name in ("", series.name)


def _is_reduction(size: tuple[int, int], page: tifffile.TiffPage) -> bool:
    reduced = page.imagewidth, page.imagelength
    downsample = level_downsample(size, reduced)
    return downsample > 1 and np.abs(np.divide(size, downsample) - reduced).max() < 2


def _focal_planes(tiff: tifffile.TiffFile) -> dict[int, list[tifffile.TiffPage]]:
    """An NDPI's levels, largest first, by their height in nm above the plane of focus."""
    planes: dict[int, list[tifffile.TiffPage]] = {}
    for page in sorted(tiff.pages, key=lambda page: -page.imagewidth):
        if page.tags.valueof(_NDPI_MAGNIFICATION, 1) > 0:  # its macro image and map have none
            planes.setdefault(page.tags.valueof(_NDPI_FOCAL_PLANE_NM, 0), []).append(page)
    return planes


def _check_last_page(tiff: tifffile.TiffFile) -> None:
    """tifffile passes over pages that lie beyond the file's end, and one may be a section."""
    file, form = tiff.filehandle, tiff.tiff
    file.seek(tiff.pages.next_page_offset)
    pointer = file.read(form.offsetsize).ljust(form.offsetsize, b"\0")
    if struct.unpack(form.offsetformat, pointer)[0] >= file.size:
        raise TruncatedError


def _imagej_channels(tiff: tifffile.TiffFile) -> list[Channel]:
    """A composite labels each plane, or says by a look-up table in which colour it is shown."""
    metadata = tiff.imagej_metadata or {}
    names, tables = metadata.get("Labels", []), metadata.get("LUTs", [])
    colors = [table[:, -1].tolist() for table in tables if np.ndim(table) == 2]
    planes = zip_longest(names if isinstance(names, list) else [], colors)
    return [Channel((name or "").partition("\n")[0], color or ()) for name, color in planes]


def _description(page: tifffile.TiffPage) -> str:
    """Its ASCII is all that matters, and that survives this in any encoding, UTF-16 included."""
    description = page.tags.valueof("ImageDescription", "")
    text = description.decode("latin-1") if isinstance(description, bytes) else str(description)
    return text.replace("\0", "").lstrip("\ufeffÿþ")


def _pixel_size(page: tifffile.TiffPage) -> PixelSize | None:
    """Scanners leave a printer's 72 or 300 dpi in the tags, and describe the true size in words."""
    description = _description(page)
    described = None if page.is_ome else described_pixel_size(description)
    if described and description.startswith("Aperio"):
        return described
    x_unit = y_unit = _MICRONS_PER_TAG_UNIT.get(page.resolutionunit)
    first = _description(page.parent.pages.first)
    if first.startswith(("ImageJ", "SCIFIO")):
        units = dict(re.findall(r"^[ \t]*(y?unit)[ \t]*=(.*)$", first, re.MULTILINE))
        x_unit = microns_per(units.get("unit", "")) or x_unit
        y_unit = microns_per(units.get("yunit", "")) or x_unit
    if not (x_unit and y_unit and "XResolution" in page.tags and all(page.resolution)):
        return described
    tagged = x_unit / page.resolution[0], y_unit / page.resolution[1]
    return tagged if is_plausible_mpp(tagged[0]) else described or tagged
