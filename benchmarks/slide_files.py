"""One picture stored as each kind of scanner stores it. These files are not scanner output."""

import struct
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pydicom
import tifffile
import zarr

from benchmarks.inputs import DATA

MPP = 0.5
_TILE_PX = 256
_FRAME_PX, _FRAME_STEP_PX = (1600, 1200), (1440, 1080)
"""A Zeiss camera's frames overlap by a tenth."""
_JXR_PIXEL_FORMAT = bytes.fromhex("24c3dd6f034efe4bb1853d77768dc9")


def _reduced(pixels: np.ndarray, factor: int) -> np.ndarray:
    return cv2.resize(pixels, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)


def _write_tiff(
    path: Path, pixels: np.ndarray, factors: tuple[int, ...], **options: object
) -> None:
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for factor in factors:
            tiff.write(
                _reduced(pixels, factor),
                resolution=(1e4 / MPP / factor,) * 2,
                resolutionunit="centimeter",
                subfiletype=int(factor > 1),
                metadata=None,
                **{"tile": (_TILE_PX, _TILE_PX), "photometric": "rgb"} | options,
            )


def _write_zarr(path: Path, pixels: np.ndarray) -> None:
    axes = [{"name": "c"}, *({"name": name, "unit": "micrometer"} for name in "yx")]
    group, datasets = zarr.open_group(path, mode="w", zarr_format=2), []
    for factor in (1, 2, 4, 8, 16):
        planes = _reduced(pixels, factor).transpose(2, 0, 1)
        group.create_array(str(factor), data=planes, chunks=(1, 1024, 1024))
        scale = {"type": "scale", "scale": [1, MPP * factor, MPP * factor]}
        datasets.append({"path": str(factor), "coordinateTransformations": [scale]})
    group.attrs["multiscales"] = [{"axes": axes, "datasets": datasets}]


def _write_dicom(path: Path, pixels: np.ndarray) -> None:
    """A sample's header, with other pixels."""
    path.mkdir()
    for factor in (1, 4, 16):
        level, file = _reduced(pixels, factor), pydicom.dcmread(_DICOM_SAMPLE)
        corners = product(*(range(0, side, _TILE_PX) for side in level.shape[:2]))
        tiles = [level[y : y + _TILE_PX, x : x + _TILE_PX] for y, x in corners]
        encode = partial(imagecodecs.jpeg8_encode, level=80, subsampling="422")
        file.PixelData = pydicom.encaps.encapsulate([bytes(encode(tile)) for tile in tiles])
        file.NumberOfFrames, file.Rows, file.Columns = len(tiles), _TILE_PX, _TILE_PX
        file.TotalPixelMatrixRows, file.TotalPixelMatrixColumns = level.shape[:2]
        file.PhotometricInterpretation = "YBR_FULL_422"
        file.SOPInstanceUID = pydicom.uid.generate_uid()
        measures = file.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
        measures.PixelSpacing = [MPP * factor / 1000] * 2
        file.save_as(path / f"{factor}.dcm")


_DICOM_SAMPLE = DATA / "formats" / "slides" / "made" / "dicom-cmu" / "level0.dcm"


def _czi_frames(pixels: np.ndarray) -> Iterator[tuple[bytes, bytes]]:
    """Each subblock's directory entry, without its place in the file, and its JPEG XR data."""
    number = 0
    for factor in (1, 2, 4, 8, 16):
        level = _reduced(pixels, factor)
        size, step = (_FRAME_PX, _FRAME_STEP_PX) if factor == 1 else ((1024, 1024),) * 2
        for y, x in product(range(0, len(level), step[1]), range(0, level.shape[1], step[0])):
            frame, number = level[y : y + size[1], x : x + size[0]], number + 1
            data = bytes(imagecodecs.jpegxr_encode(frame.copy(), level=0.85))
            height, width = frame.shape[:2]
            extents = {"X": (x, width), "Y": (y, height)}
            dimensions = [
                *((a, start * factor, n * factor, 0, n) for a, (start, n) in extents.items()),
                *((axis, 0, 1, 0, 1) for axis in "CS"),
                *[("M", number, 1, 0, 1)] * (factor == 1),
            ]
            entry = struct.pack("<iiB5xi", 0, 4, 2 * (factor > 1), len(dimensions))
            entry += b"".join(struct.pack("<4siifi", a.encode(), *rest) for a, *rest in dimensions)
            # libCZI wants the data tagged as BGR, and imagecodecs tags it as RGB.
            yield entry, data.replace(_JXR_PIXEL_FORMAT + b"\x0d", _JXR_PIXEL_FORMAT + b"\x0c", 1)


def _write_czi(path: Path, pixels: np.ndarray) -> None:
    """pylibCZIrw cannot write JPEG XR."""
    with path.open("wb") as file:

        def segment(name: str, content: bytes) -> int:
            start, room = file.tell(), -(-len(content) // 32) * 32
            file.write(struct.pack("<16sqq", name.encode(), room, len(content)))
            file.write(content.ljust(room, b"\0"))
            return start

        segment("ZISRAWFILE", bytes(512))
        entries = []
        for rest, data in _czi_frames(pixels):
            entries.append(struct.pack("<2siq", b"DV", 3, file.tell()) + rest)
            header = struct.pack("<iiq", 0, 0, len(data)) + entries[-1]
            segment("ZISRAWSUBBLOCK", header.ljust(256, b"\0") + data)
        directory = segment(
            "ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries)
        )
        items = "".join(f"<Distance Id='{a}'><Value>{MPP}e-6</Value></Distance>" for a in "XY")
        xml = f"<ImageDocument><Metadata><Scaling><Items>{items}</Items></Scaling></Metadata>"
        xml += "</ImageDocument>"
        metadata = segment("ZISRAWMETADATA", struct.pack("<i252x", len(xml)) + xml.encode())
        file.seek(32)
        file.write(struct.pack("<ii44xqq", 1, 0, directory, metadata))


_PYRAMID = partial(_write_tiff, factors=(1, 4, 16))
_FLAT = partial(_write_tiff, factors=(1,))
_JPEG = {"compression": "jpeg", "compressionargs": {"level": 80}}
_JPEG_2000 = {"compression": 33005, "compressionargs": {"level": 40, "codecformat": "j2k"}}

WRITERS: dict[str, Callable[[Path, np.ndarray], object]] = {
    "jpeg.svs": partial(_PYRAMID, **_JPEG),
    "jpeg-no-pyramid.tif": partial(_FLAT, **_JPEG),
    "jpeg2000.svs": partial(_PYRAMID, **_JPEG_2000),
    "jpeg2000-no-pyramid.tif": partial(_FLAT, **_JPEG_2000),
    "lzw-strips-no-pyramid.tif": partial(_FLAT, compression="lzw", tile=None),
    "jpegxr.czi": _write_czi,
    "ome.zarr": _write_zarr,
    "dicom": _write_dicom,
    "plain.jpg": lambda path, pixels: cv2.imwrite(str(path), pixels[..., ::-1]),
}
