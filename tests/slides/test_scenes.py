"""Every scene is on the canvas once, and no label, macro image or reduced copy is."""

import shutil
import struct

import cv2
import numpy as np
import pytest
import tifffile
import zarr

from qp_tangle.errors import SlideError
from qp_tangle.slides.raster import Pyramid, Raster
from qp_tangle.slides.slide import open_slide

LABEL = np.random.default_rng(0).integers(0, 256, (60, 90, 3), np.uint8)
BARE = {"metadata": None}


def scale(mpp=0.5):
    return {"resolution": (1e4 / mpp,) * 2, "resolutionunit": "centimeter"}


def ome(name, mpp=0.5):
    size = {"PhysicalSizeX": mpp, "PhysicalSizeY": mpp} if mpp else {}
    return {"metadata": {"Name": name, **size}}


def halved(pixels):
    return cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


@pytest.fixture
def write_images(tmp_path):
    def write(name, *images):
        with tifffile.TiffWriter(tmp_path / name) as tiff:
            for pixels, options in images:
                tiff.write(pixels, **{"tile": (64, 64), "photometric": "rgb"} | options)
        return tmp_path / name

    return write


def assert_scenes(path, *sections):
    """Returns the closed slide."""
    with open_slide(path) as slide:
        assert slide.mpp == 0.5
        assert (slide.scenes[0].x, slide.scenes[0].y) == (0, 0)
        canvas, small = slide.reduced(1).read_all(), slide.reduced(2).read_all()
        for scene, pixels in zip(slide.scenes, sections, strict=True):
            assert (Raster(Pyramid(scene.levels), 1, 1).read_all() == pixels).all()
            place = canvas[scene.y :, scene.x :][: scene.height, : scene.width]
            assert (place == pixels).all()
            place[:] = 255
            reduced = small[scene.y // 2 :, scene.x // 2 :][: scene.height // 2, : scene.width // 2]
            assert np.abs(reduced - halved(pixels).astype(int)).mean() < 6
        assert canvas.min() == 255
    return slide


def test_ome_scenes_without_the_label_overview_and_macro(write_images, section, other_section):
    path = write_images(
        "a.ome.tif",
        (LABEL, ome("a.vsi - label")),
        (np.tile(LABEL, (6, 6, 1)), ome("overview", 3.4)),
        (section, ome("Macrophages, overview study 20x_01") | {"subifds": 1}),
        (halved(section), {"subfiletype": 1}),
        (other_section[:40, :40], ome("Macrophages, overview study 20x_02")),
        (other_section, ome("Macrophages, overview study 20x_03")),
        (LABEL, ome("a.vsi - 2x", 3.4)),
        (np.tile(LABEL, (4, 3, 1)), ome("macro image", None)),
    )
    slide = assert_scenes(path, section, other_section[:40, :40], other_section)
    assert [scene.series for scene in slide.scenes] == [2, 3, 4]
    assert slide.warnings == ["The file's 3 scenes were analysed together, laid side by side."]


@pytest.mark.parametrize("options", [{}, BARE, BARE | {"tile": None}])
@pytest.mark.parametrize("size", [(280, 300), (200, 260), (140, 150)])
def test_two_sections_of_a_tiff_at_any_ratio(write_images, section, other_section, options, size):
    second = other_section[: size[0], : size[1]]
    path = write_images("a.tif", (section, scale() | options), (second, scale() | options))
    assert_scenes(path, section, second)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)])
@pytest.mark.parametrize("flag", [0, 1])
def test_each_section_gets_its_own_levels(write_images, section, other_section, order, flag):
    pages = [
        (pixels, scale() | BARE | {"subfiletype": flag * (pixels is not full)})
        for full in (section, other_section)
        for pixels in (full, halved(full))
    ]
    slide = assert_scenes(write_images("a.tif", *[pages[i] for i in order]), section, other_section)
    assert [len(scene.levels) for scene in slide.scenes] == [2, 2]


@pytest.mark.parametrize("reduced_mpp", [None, 0.5, 1])
def test_resolutions_as_series_are_levels(write_images, section, other_section, reduced_mpp):
    images = [(section, ome("a #1")), (section[::2, ::2], ome("a #2", reduced_mpp))]
    slide = assert_scenes(write_images("a.ome.tif", *images), section)
    assert ([level.downsample for level in slide.levels], slide.warnings) == ([1, 2], [])
    images += [(other_section, ome("a #3")), (halved(other_section), ome("a #4", reduced_mpp))]
    assert_scenes(write_images("b.ome.tif", *images), section, other_section)


def test_a_level_that_is_padded_to_whole_tiles_is_no_section(write_images, section):
    padded = np.pad(halved(section), ((0, 20), (0, 10), (0, 0)))
    assert_scenes(write_images("a.tif", (section, scale() | BARE), (padded, BARE)), section)


def test_what_is_left_out_on_a_guess_is_reported(write_images, section):
    path = write_images("a.tif", (section, scale() | BARE), (LABEL, BARE))
    assert (
        "90 by 60 px in the file was taken for a label" in assert_scenes(path, section).warnings[0]
    )


def test_what_cannot_share_a_canvas_is_refused(write_images, section, other_section):
    with pytest.raises(SlideError, match=r"different pixel sizes, 0\.5 and 0\.25"):
        open_slide(write_images("a.ome.tif", (section, ome("a")), (other_section, ome("b", 0.25))))
    blurred = cv2.blur(section, (3, 3))
    with pytest.raises(SlideError, match="stack of planes that show one area"):
        open_slide(write_images("a.tif", (section, BARE), (blurred, BARE)))


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif"])
@pytest.mark.parametrize("cut_bytes", [0, 2000])
def test_a_lost_second_section_is_noticed(write_images, section, other_section, name, cut_bytes):
    path = write_images(name, (section, {}), (other_section[:200], {}))
    with tifffile.TiffFile(path, mode="r+") as tiff:
        first, second = tiff.pages
        description, end = first.description, second.offset + cut_bytes
        if name == "a.ome.tif":  # its XML comes last, and is put where it survives
            tiff.filehandle.seek(first.dataoffsets[0])
            tiff.filehandle.write(description.encode())
            tiff.filehandle.seek(first.tags["ImageDescription"].offset + 8)
            tiff.filehandle.write(struct.pack("<I", first.dataoffsets[0]))
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(SlideError, match="truncated"):
        open_slide(path)


@pytest.mark.parametrize("version", [2, 3])
def test_every_series_of_a_zarr(tmp_path, write_ome_zarr, section, other_section, version):
    path = tmp_path / "a.zarr"
    zarr.open_group(path, mode="w", zarr_format=version).attrs["bioformats2raw.layout"] = 3
    images = {"#1": section, "#2": other_section[:200], "label image": LABEL}
    xml = ""
    for number, (name, pixels) in enumerate(images.items()):
        write_ome_zarr(path / str(number), pixels, version=version)
        size = f'SizeX="{pixels.shape[1]}" SizeY="{pixels.shape[0]}"'
        xml += f'<Image Name="{name}"><Pixels {size}/></Image>'
    zarr.open_group(path / "OME", mode="w", zarr_format=version)
    (path / "OME/METADATA.ome.xml").write_text(f"<OME>{xml}</OME>")
    assert_scenes(path, section, other_section[:200])
    shutil.rmtree(path / "2")
    assert_scenes(path, section, other_section[:200])
    shutil.rmtree(path / "1")
    with pytest.raises(SlideError, match="parts missing: its image 1"):
        open_slide(path)


def test_overlapping_czi_scenes_keep_each_others_tissue_at_every_level(data):
    with open_slide(data / "cases/overlapping-scenes.czi") as slide:
        assert [(scene.x, scene.y, scene.width) for scene in slide.scenes] == [
            (0, 0, 1536),
            (512, 512, 1536),
        ]
        for levels, frames in [(slide.levels, 12), *[(s.levels, 6) for s in slide.scenes]]:
            for level in levels:
                pixels = Raster(Pyramid(levels), level.downsample, 1).read_all()
                scanned = np.count_nonzero(pixels.min(axis=2) < 255) * level.downsample**2
                assert scanned / 512**2 == pytest.approx(frames, abs=0.01)


def test_the_regions_of_an_scn(data):
    with open_slide(data / "cases/two-regions.scn") as slide:
        places = [(s.series, s.x, s.y, s.width, s.height) for s in slide.scenes]
    assert places == [(1, 0, 0, 512, 512), (2, 2000, 1000, 1024, 1024)]


@pytest.mark.parametrize(
    ("planes_nm", "chosen", "warning"),
    [
        ((-1200, 0, 1200), 1, "Of the file's 3 focal planes, only that at 0 µm was analysed."),
        ((-1500, 500), 1, "Of the file's 2 focal planes, only that at 0.5 µm was analysed."),
        ((800,), 0, None),
    ],
)
def test_one_focal_plane_of_an_ndpi(tmp_path, data, read, planes_nm, chosen, warning):
    """Each plane is the sample's first page again, and all but one have no pixels."""
    sample = data / "cases/bright.ndpi"
    content = bytearray(sample.read_bytes())
    with tifffile.TiffFile(sample) as tiff:
        page = tiff.pages.first
        entries = {tag.code: content[tag.offset : tag.offset + 12] for tag in page.tags}
    link = 4
    for number, height_nm in enumerate(planes_nm):
        own = entries | {65424: struct.pack("<HHIi", 65424, 9, 1, height_nm)}
        if number != chosen:
            own[273] = struct.pack("<HHII", 273, 4, 1, 16)
        struct.pack_into("<Q", content, link, len(content))
        content += struct.pack("<H", len(own)) + b"".join(own[code] for code in sorted(own))
        link = len(content)
        content += bytes(8 + 4 * len(own))
    (path := tmp_path / "stack.ndpi").write_bytes(content)
    with open_slide(path) as slide:
        assert (slide.mpp, slide.warnings) == (0.5, [warning] if warning else [])
    assert np.abs(read(path) - read(sample)).mean() < 0.1


def test_a_reduced_copy_with_other_contrast_is_no_section(write_images, section):
    stretched = cv2.convertScaleAbs(halved(section), alpha=1.3, beta=-60)
    with open_slide(write_images("a.tif", (section, BARE), (stretched, BARE))) as slide:
        assert len(slide.scenes) == 1


def test_a_section_of_half_the_size_that_differs_only_in_its_lesions(write_images):
    sections = []
    for side, spots in [(800, [(200, 200), (600, 300)]), (400, [(200, 100), (120, 280)])]:
        pixels = np.full((side, side, 3), 242, np.uint8)
        pixels[side // 8 : -side // 8, side // 8 : -side // 8] = (200, 195, 215)
        for centre in spots:
            cv2.circle(pixels, centre, 16, (120, 70, 40), -1)
        sections.append(pixels)
    assert_scenes(write_images("a.tif", *[(s, scale() | BARE) for s in sections]), *sections)
