import shutil
import struct
from importlib.util import find_spec

import imagecodecs
import numpy as np
import pytest
import tifffile

from qp_tangle.errors import SlideError
from qp_tangle.slides import vsi
from qp_tangle.slides.slide import open_slide

TILE_PX = 128
INT, INT_3, RECT, DOUBLE_2, TEXT = 5, 257, 259, 260, 13
PROPERTIES = 0x10000001


def fields(*entries):
    """A list in VSI's tree of tags, from (type, tag, bytes)."""
    body = b""
    for number, (kind, tag, data) in enumerate(entries, 1):
        following = 24 + len(body) + 16 + len(data) if number < len(entries) else 0
        body += struct.pack("<iiiI", kind, tag, following, len(data)) + data
    return struct.pack("<HHIqII", 24, 21321, 2, 24, len(entries), 0) + body


def volume(name, pixels, kind=0, origin=(0, 0, 0)):
    external = fields(
        (RECT, 2053, struct.pack("<4i", 0, 0, *pixels.shape[1::-1])),
        (INT_3, 2410, struct.pack("<3i", *origin)),
        (INT, 20005, struct.pack("<i", 1)),
    )
    properties = fields(
        (DOUBLE_2, 2019, struct.pack("<2d", 0.5, 0.5)),
        (TEXT, 2020, "10^-6m^1\0".encode("utf-16-le")),
        (TEXT, 2030, f"{name}\0".encode("utf-16-le")),
        (INT, 2074, struct.pack("<i", kind)),
    )
    frame = fields((PROPERTIES, 2018, external))
    return PROPERTIES, 2001, fields((PROPERTIES, 2002, frame), (PROPERTIES, 2005, properties))


def write_ets(path, pixels):
    body, table = b"", []
    for level, values in enumerate((pixels, pixels[::2, ::2])):
        rows, columns = (-(-side // TILE_PX) for side in values.shape[:2])
        padded = np.pad(values, ((0, TILE_PX), (0, TILE_PX), (0, 0)), "edge")
        for row, column in np.ndindex(rows, columns):
            tile = padded[row * TILE_PX :, column * TILE_PX :][:TILE_PX, :TILE_PX]
            data = imagecodecs.jpeg_encode(tile.copy(), 98)
            table.append(
                struct.pack("<4x4iqI4x", column, row, 0, level, 292 + len(body), len(data))
            )
            body += data
    head = struct.pack("<4s3IQI4xQI20x", b"SIS", 64, 2, 4, 64, 228, 292 + len(body), len(table))
    layout = struct.pack("<4s9I112xI72x", b"ETS", 0x30006, 2, 3, 4, 2, 98, TILE_PX, TILE_PX, 1, 1)
    path.parent.mkdir(parents=True)
    path.write_bytes(head + layout + body + b"".join(table))


@pytest.fixture
def write_vsi(tmp_path):
    """A TIFF whose tree of tags follows its header, and an ETS file for each image."""

    def write(*images):
        tree = fields((PROPERTIES, 2000, fields(*(volume(*image) for image in images))))
        path = tmp_path / "case.vsi"
        with tifffile.TiffWriter(path) as tiff:
            tiff.filehandle.write(tree + bytes(len(tree) % 2))
            tiff.write(np.zeros((8, 8, 3), np.uint8), metadata=None)
        for number, (_, pixels, *_) in enumerate(images):
            write_ets(tmp_path / f"_case_/stack{10_000 + number}/frame_t.ets", pixels)
        return path

    return write


@pytest.fixture(autouse=True)
def slideio(need):
    need(find_spec("slideio"), "the vsi extra")


def test_every_scan_without_the_label_and_overview(write_vsi, section, other_section):
    second = other_section[:200, :250]
    path = write_vsi(
        ("Label", section[:50, :50]),
        ("Overview", np.tile(section, (2, 2, 1)), 1),
        ("20x_01", section),
        ("20x_02", second),
    )
    with open_slide(path) as slide:
        assert (slide.format, slide.mpp, len(slide.levels)) == ("VSI", 0.5, 2)
        assert [scene.series for scene in slide.scenes] == [2, 3]
        for scene, pixels in zip(slide.scenes, (section, second), strict=True):
            found = slide.reduced(1).read(scene.x, scene.y, scene.width, scene.height)
            assert np.abs(found - pixels.astype(int)).mean() < 1.5
    shutil.rmtree(path.parent / "_case_/stack10003")
    with pytest.raises(SlideError, match=r"parts missing.*20x_02.*_case_"):
        open_slide(path)


def test_what_slideio_would_misplace_is_refused(write_vsi, section):
    with pytest.raises(SlideError, match=r"do not start at its corner.*bioformats2raw"):
        open_slide(write_vsi(("20x", section, 0, (-30, -12, 0))))


def test_without_the_extra_both_remedies_are_named(write_vsi, section, monkeypatch):
    monkeypatch.setattr(vsi, "find_spec", lambda name: None)
    with pytest.raises(SlideError, match=r"\[vsi\].*bioformats2raw"):
        open_slide(write_vsi(("20x", section)))
