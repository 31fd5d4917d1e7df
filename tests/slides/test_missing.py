"""Empty tiles and lost chunks are left out of the area, and reported where tissue is lost."""

from functools import partial

import cv2
import numpy as np
import pydicom
import pytest
import shapely
import tifffile
import zarr
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

import qp_tangle
from qp_tangle.errors import SlideError
from qp_tangle.geometry.shapes import rasterize
from qp_tangle.slides.gaps import Gaps
from qp_tangle.slides.quality import inspect_slide
from qp_tangle.slides.slide import open_slide

TILE_PX = 128
TILE_MM2 = (TILE_PX * 0.5 / 1000) ** 2
APERIO = "Aperio Image Library v12\r\n1280x1024|MPP = 0.5"


@pytest.fixture(scope="module")
def spotted():
    """Ten by eight tiles. The inner six by four are tissue, with a brown spot in each."""
    pixels = np.full((768, 1024, 3), 242, np.uint8)
    grain = np.random.default_rng(0).integers(-8, 8, (512, 768, 1))
    pixels[128:640, 128:896] = grain + np.array([200, 195, 215])
    for y, x in np.ndindex(4, 6):
        cv2.circle(pixels, (192 + 128 * x, 192 + 128 * y), 14, (120, 70, 40), -1)
    return np.pad(pixels, ((TILE_PX, TILE_PX), (TILE_PX, TILE_PX), (0, 0)), "edge")


@pytest.fixture
def write_pyramid(tmp_path, spotted, retag):
    def write(empty, reduced_empty=(), reduced=None, description=None):
        """The empty tiles are given by (row, column)."""
        path = tmp_path / "a.svs"
        small = cv2.resize(spotted, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
        options = {"metadata": None, "description": description, "photometric": "rgb"}
        with tifffile.TiffWriter(path) as tiff:
            tiff.write(spotted, tile=(128, 128), compression="zlib", **options)
            tiff.write(small[::4, ::4], **options)
            tiff.write(small if reduced is None else reduced, tile=(128, 128), **options)
        for page, columns, places in [(0, 10, empty), (2, 3, reduced_empty)]:
            retag(path, page, TileByteCounts=partial(emptied, columns, places))
        return path

    return write


def emptied(columns, places, counts):
    return [0 if divmod(index, columns) in places else n for index, n in enumerate(counts)]


def summary_of(path, **settings):
    settings = qp_tangle.Settings(mpp=0.5, **settings)
    (result,) = qp_tangle.analyze(path, "stain", path.parent / "out", settings=settings).results
    return result.summary


def missing_warnings(summary):
    return [warning for warning in summary.warnings if "missing" in warning]


def assert_lost(summary, tiles):
    assert sum(summary.counts.values()) == 24 - tiles
    assert summary.tissue_area_mm2 == pytest.approx((24 - tiles) * TILE_MM2, abs=TILE_MM2 / 3)
    (warning,) = missing_warnings(summary)
    assert f"about {tiles * TILE_MM2:.2g} mm²" in warning


@pytest.mark.parametrize("description", [None, APERIO])
@pytest.mark.parametrize("empty", [[(3, 4)], [(3, 4), (3, 5), (4, 4), (4, 5)]])
def test_empty_tiles_amid_tissue(write_pyramid, description, empty):
    assert_lost(summary_of(write_pyramid(empty, description=description)), len(empty))


def test_tissue_that_is_cut_off_is_reported(write_pyramid):
    right_half = [(row, column) for row in range(8) for column in range(5, 10)]
    summary = summary_of(write_pyramid(right_half, description=APERIO))
    assert summary.tissue_area_mm2 == pytest.approx(12 * TILE_MM2, rel=0.03)
    assert len(missing_warnings(summary)) == 1


@pytest.mark.parametrize("tissue", ["auto", "none"])
def test_empty_tiles_on_glass_are_normal(write_pyramid, tissue):
    path = write_pyramid([(0, column) for column in range(10)], description=APERIO)
    summary = summary_of(path, tissue=tissue)
    tiles = {"auto": 24, "none": 70}[tissue]
    assert summary.tissue_area_mm2 == pytest.approx(tiles * TILE_MM2, rel=0.02)
    assert sum(summary.counts.values()) == 24
    assert not missing_warnings(summary)


@pytest.mark.parametrize("description", [None, APERIO])
def test_an_empty_reduced_tile_is_made_from_the_finer_level(write_pyramid, read, description):
    whole = read(write_pyramid([], description=description), 4)
    path = write_pyramid([], [(0, 0), (1, 1)], description=description)
    assert np.abs(read(path, 4) - whole).max() <= 1
    with open_slide(path) as slide:
        assert slide.missing.is_empty


def test_aperios_tile_above_an_empty_one_is_not_trusted(write_pyramid, spotted, read):
    reduced = spotted[::4, ::4].copy()
    reduced[:128, :128] = (0, 255, 0)
    pixels = read(write_pyramid([(0, 0)], reduced=reduced, description=APERIO), 4)
    assert (pixels[:32, :32] == 255).all()
    assert (pixels[32:64, :64] == 242).all()


@pytest.mark.parametrize(
    ("version", "options", "lost"),
    [
        (2, {}, "0/0.1.0.3.4"),
        (2, {"chunk_key_encoding": {"name": "v2", "separator": "/"}}, "0/0/0/0/3/4"),
        (3, {"fill_value": 255}, "0/c/0/2/0/3/4"),
    ],
)
def test_one_lost_colour_of_a_zarr_chunk(tmp_path, write_ome_zarr, spotted, version, options, lost):
    write_ome_zarr(tmp_path / "a.zarr", spotted, chunk_px=TILE_PX, version=version, **options)
    (tmp_path / "a.zarr" / lost).unlink()
    assert_lost(summary_of(tmp_path / "a.zarr"), 1)


def test_chunks_and_shards_that_were_never_written(tmp_path, spotted):
    pixels = spotted.copy()
    pixels[384:512, 512:640] = 0
    path = tmp_path / "a.zarr"
    zarr.create_array(path, data=pixels, chunks=(128, 128, 3), shards=(512, 512, 3))
    (path / "c/1/2/0").unlink()
    with open_slide(path) as slide:
        lost = shapely.box(512, 384, 640, 512) | shapely.box(1024, 512, 1280, 1024)
        assert slide.missing.equals(lost)
    for shard in path.glob("c/*/*/0"):
        shard.unlink()
    with pytest.raises(SlideError, match="holds no pixels"):
        open_slide(path)


@pytest.mark.parametrize(("tissue", "tiles"), [("auto", 48), ("none", 65)])
def test_the_space_between_scenes_is_neither_tissue_nor_glass(tmp_path, spotted, tissue, tiles):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(spotted[128:768, 128:1024])
        tiff.write(spotted[128:768, 256:1024])
    summary = summary_of(tmp_path / "a.ome.tif", tissue=tissue)
    assert sum(summary.counts.values()) == 48
    assert summary.tissue_area_mm2 == pytest.approx(tiles * TILE_MM2, rel=0.02)
    assert any("2 scenes" in warning for warning in summary.warnings)


@pytest.mark.parametrize("name", ["a.tif", "a.png", "16.tif", "openslide.svslide"])
def test_what_is_transparent_is_neither_tissue_nor_glass(tmp_path, spotted, name):
    rgba = cv2.cvtColor(spotted, cv2.COLOR_RGB2RGBA)
    rgba[:100] = rgba[384:512, 512:640] = 0
    if name == "a.png":
        Image.fromarray(rgba).save(tmp_path / name)
    else:
        values = rgba * np.uint16(257) if name == "16.tif" else rgba
        tifffile.imwrite(tmp_path / name, values, tile=(256, 256))
    assert_lost(summary_of(tmp_path / name), 1)


def test_a_black_tile_amid_tissue_is_reported(write_slide, spotted):
    pixels = spotted.copy()
    pixels[384:512, 512:640] = 0
    summary = summary_of(write_slide(pixels, 0.5))
    assert (sum(summary.counts.values()), len(missing_warnings(summary))) == (23, 1)


def test_a_camera_frame_that_a_czi_lacks(data):
    with open_slide(data / "formats/slides/made/two-scenes-jxr.czi") as slide:
        assert slide.missing.equals(shapely.box(0, 0, 400, 400))


def test_a_frame_that_a_sparse_dicom_lacks(data, tmp_path, read):
    level = pydicom.dcmread(data / "formats/slides/dicom-sm/sm_image.dcm")
    kept = [place for place in np.ndindex(5, 5) if place != (1, 2)]
    level.PixelData = np.delete(level.pixel_array, 7, axis=0).tobytes()
    level.NumberOfFrames, level.DimensionOrganizationType = 24, "TILED_SPARSE"
    level.PerFrameFunctionalGroupsSequence = [pydicom.Dataset() for _ in kept]
    for frame, (row, column) in zip(level.PerFrameFunctionalGroupsSequence, kept, strict=True):
        frame.PlanePositionSlideSequence = [place := pydicom.Dataset()]
        place.RowPositionInTotalImagePixelMatrix = 10 * row + 1
        place.ColumnPositionInTotalImagePixelMatrix = 10 * column + 1
    level.save_as(tmp_path / "a.dcm")
    assert (read(tmp_path)[10:20, 20:30] == 255).all()
    with open_slide(tmp_path) as slide:
        assert slide.missing.equals(shapely.box(20, 10, 30, 20))


def test_an_empty_tile_of_a_philips_tiff(write_slide, retag, spotted):
    xml = """<DataObject ObjectType="DPUfsImport"><Attribute Name="PIM_DP_SCANNED_IMAGES"><Array>
    <DataObject ObjectType="DPScannedImage"><Attribute Name="PIM_DP_IMAGE_TYPE">WSI</Attribute>
    <Attribute Name="PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE"><Array>
    <DataObject ObjectType="PixelDataRepresentation">
    <Attribute Name="DICOM_PIXEL_SPACING">"0.0005" "0.0005"</Attribute>
    </DataObject></Array></Attribute></DataObject></Array></Attribute></DataObject>"""
    options = {"software": "Philips DP v1.0", "description": xml, "compression": "jpeg"}
    path = write_slide(spotted, metadata=None, **options)
    retag(path, TileByteCounts=partial(emptied, 10, [(3, 4)]))
    assert_lost(summary_of(path), 1)


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=6)))
def test_the_outline_of_gaps_covers_their_pixels(is_empty):
    height, width = 2 * is_empty.shape[0] - 1, 3 * is_empty.shape[1] - 1
    outline = Gaps(is_empty, 3, 2).outline(width, height)
    expected = is_empty.repeat(2, axis=0).repeat(3, axis=1)[:height, :width]
    assert outline.area == expected.sum()
    assert not is_empty.any() or (rasterize([outline], width, height) == expected).all()


def test_real_tissue_that_ends_at_an_absent_chunk(data):
    with open_slide(data / "formats/slides/1-102-Temporal_AT8.partial.zarr", 1.11) as slide:
        (warning,) = inspect_slide(slide).warnings
    assert "missing where the tissue goes on" in warning


def test_small_black_marks_are_not_missing(data):
    with open_slide(data / "sections/other/paris-5.jpg", 20) as slide:
        assert inspect_slide(slide).warnings == []
