import shutil

import large_image
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image
from pylibCZIrw import czi

from qp_tangle.errors import InputError, SlideError
from qp_tangle.slides.discovery import find_slides
from qp_tangle.slides.slide import open_slide
from qp_tangle.slides.tissue import find_tissue

READABLE = {
    "CMU-1-Small-Region.svs": (2220, 2967, 0.499),
    "1065626.svs": (11952, 10249, 0.5026),
    "CMU-1-Small-Region.ome.zarr": (2220, 2967, 0.499),
    "1-102-Temporal_AT8.partial.zarr": (11540, 11667, None),
    "dicom-boxes": (16, 16, 0.499),
    "dicom-sm": (50, 50, 0.499),
    "ihc.png": (512, 512, None),
    "made/two-scenes-jxr.czi": (2012, 1200, 0.499),
    "made/sparse-160000x220000-jxr.czi": (160000, 220000, 0.499),
    "made/plain-jxr.zarr": (1100, 1200, None),
    "made/pyramid.ome.tif": (1100, 1200, 0.499),
    "made/dicom-cmu": (2220, 2967, 0.499),
}
REFUSED = {
    "test3-TRITC.ndpi": "fluorescence",
    "RGB-8bit.czi": "fluorescence",
    "S3_1Pos_2Mosaic_T1_Z1_CH1.czi": "fluorescence",
    "mrxs-incomplete/Mirax2-Fluorescence-2.mrxs": "missing: Data0005.dat.*fluorescence",
}
NOISE = np.random.default_rng(0).integers(60, 255, (300, 300, 3), np.uint8)


@pytest.fixture
def slides(data):
    return data / "formats" / "slides"


def pixels_of(path, x, y, width, height):
    with open_slide(path, 1) as slide:
        return slide.at(1).read(x, y, width, height).astype(int)


def whole(path, mpp=1):
    with open_slide(path, mpp) as slide:
        return slide.at(2).read_all()


def test_a_folder_search_finds_every_sample_once(slides):
    assert {path.relative_to(slides).as_posix() for path in find_slides([slides])} == {
        *READABLE,
        *REFUSED,
    }


@pytest.mark.parametrize("name", READABLE)
def test_size_and_pixel_size(slides, name):
    with open_slide(slides / name) as slide:
        slide.check_brightfield()
        assert (*slide.frame.size_px, slide.frame.mpp) == READABLE[name]


@pytest.mark.parametrize("name", REFUSED)
def test_refusals_name_their_cause(slides, name, cli):
    with pytest.raises(SlideError, match=REFUSED[name]), open_slide(slides / name) as slide:
        find_tissue(slide)
    assert cli("info", slides / name)[0] == 2


@pytest.mark.parametrize(
    ("name", "x", "y", "tolerance"),
    [
        ("CMU-1-Small-Region.svs", 900, 900, 0),
        ("made/pyramid.ome.tif", 300, 300, 0),
        ("1065626.svs", 4400, 6800, 0.6),
    ],
)
def test_tiles_decoded_directly_match_large_image_without_icc(slides, name, x, y, tolerance):
    source = large_image.open(str(slides / name), style={"icc": False})
    region = {"left": x, "top": y, "width": 400, "height": 300}
    expected = source.getRegion(region=region, format="numpy")[0][..., :3]
    assert np.abs(pixels_of(slides / name, x, y, 400, 300) - expected).mean() <= tolerance


@pytest.mark.parametrize(
    "name", ["CMU-1-Small-Region.ome.zarr", "made/dicom-cmu", "made/dicom-cmu/level0.dcm"]
)
def test_one_slide_has_the_same_pixels_in_each_format(slides, name):
    window = 1000, 2700, 1300, 400  # crosses the slide's edge
    assert (
        pixels_of(slides / name, *window) == pixels_of(slides / "CMU-1-Small-Region.svs", *window)
    ).all()


def test_czi_scenes_share_one_frame_in_rgb_with_white_between(slides):
    path = slides / "made/two-scenes-jxr.czi"
    assert (
        np.abs(
            pixels_of(path, 1500, 400, 512, 512) - pixels_of(slides / "ihc.png", 0, 0, 512, 512)
        ).mean()
        < 2
    )
    assert (pixels_of(path, 1250, 0, 200, 1200) == 255).all()


def test_a_czi_without_a_pyramid_is_averaged_and_not_subsampled(tmp_path):
    with czi.create_czi(str(tmp_path / "a.czi")) as writer:
        writer.write(np.ascontiguousarray(NOISE[..., ::-1]), location=(-70, 40))
        writer.write_metadata(scale_x=5e-7, scale_y=5e-7)
    means = NOISE.reshape(150, 2, 150, 2, 3).mean(axis=(1, 3))
    assert np.abs(whole(tmp_path / "a.czi") - means).max() <= 0.5


def test_plain_zarr_with_jpeg_xr_matches_its_source(slides):
    window = 600, 600, 300, 300
    difference = pixels_of(slides / "made/plain-jxr.zarr", *window) - pixels_of(
        slides / "made/pyramid.ome.tif", *window
    )
    assert np.abs(difference.mean(axis=(0, 1))).max() < 1


@pytest.mark.parametrize("version", [2, 3])
def test_a_square_zarr_array(tmp_path, version):
    zarr.create_array(tmp_path / "a.zarr", data=NOISE, chunks=(100, 100, 3), zarr_format=version)
    assert (pixels_of(tmp_path / "a.zarr", 0, 0, 300, 300) == NOISE).all()


@pytest.mark.parametrize("mode", ["RGBA", "P"])
def test_pictures_in_other_modes_are_rgb_and_white_where_transparent(tmp_path, mode):
    picture = Image.fromarray(NOISE).convert(mode)
    wanted = np.array(picture.convert("RGB"))
    if mode == "RGBA":
        picture.putpixel((1, 0), (0, 0, 0, 0))
        wanted[0, 1] = 255
    picture.save(tmp_path / "a.png")
    assert (pixels_of(tmp_path / "a.png", 0, 0, 300, 300) == wanted).all()


@pytest.mark.parametrize("name", ["a.svs", "a.czi", "a.ndpi", "a.dcm"])
def test_a_mislabelled_file_is_named(tmp_path, name):
    Image.fromarray(NOISE).save(tmp_path / name, "PNG")
    with pytest.raises(SlideError, match=f"{name} .* not the kind of slide"):
        open_slide(tmp_path / name)


def test_links_in_a_circle_and_names_that_are_not_text(write_slide, tmp_path):
    path = write_slide(NOISE, name="in/a.tif")
    (tmp_path / "in/up").symlink_to(tmp_path)
    assert find_slides([tmp_path]) == [path]
    path.rename(path.with_name("caf\udce9.tif"))
    with pytest.raises(InputError, match=r"caf\?\.tif .* not UTF-8"):
        find_slides([tmp_path])


def test_a_field_wider_than_large_images_default_limit(tmp_path):
    Image.fromarray(np.tile(NOISE[:20], (1, 17, 1))).save(tmp_path / "wide.PNG")
    assert (pixels_of(tmp_path / "wide.PNG", 4800, 0, 300, 20) == NOISE[:20]).all()


def test_a_fractional_resolution_in_inches(write_slide):
    path = write_slide(NOISE, resolution=((101600, 2), (101600, 2)), resolutionunit="inch")
    with open_slide(path) as slide:
        assert slide.mpp == 0.5


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mpp": None}, "gives no pixel size"),
        ({"mpp": 1000}, "implausible"),
        ({"resolution": (300, 300), "resolutionunit": "inch"}, "implausible"),
        ({"resolution": (20000, 10000)}, "oblong"),
    ],
)
def test_a_bad_pixel_size_names_the_option(write_slide, options, cause):
    path = write_slide(NOISE, **options)
    with pytest.raises(SlideError, match=f"slide.tif.*{cause}.*--mpp"):
        whole(path, None)
    assert whole(path, 1).shape == (150, 150, 3)


@pytest.mark.parametrize(
    "name",
    [
        "1065626.svs",
        "made/two-scenes-jxr.czi",
        "made/pyramid.ome.tif",
        "ihc.png",
        "made/dicom-cmu/level0.dcm",
    ],
)
@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.9])
def test_truncated_files_are_refused_or_read_whole(slides, tmp_path, name, kept):
    content, path = (slides / name).read_bytes(), tmp_path / name.rpartition("/")[2]
    path.write_bytes(content[: int(len(content) * kept)])
    try:
        pixels = whole(path)
    except SlideError as error:
        assert path.name in str(error)
    else:  # only a label or thumbnail was lost
        assert (pixels == whole(slides / name)).all()


def test_a_zeroed_jpeg_tile_is_an_error_and_not_grey(write_slide):
    path = write_slide(NOISE, compression="jpeg")
    with tifffile.TiffFile(path) as tiff:
        start, length = tiff.pages[0].dataoffsets[1], tiff.pages[0].databytecounts[1]
    with path.open("r+b") as file:
        file.seek(start + length // 2)
        file.write(bytes(length - length // 2))
    with pytest.raises(SlideError, match="damaged"):
        whole(path)


def test_two_slides_of_one_name_are_refused(write_slide, tmp_path):
    (tmp_path / "b").mkdir()
    shutil.copy(write_slide(NOISE, name="a/Case.tif"), tmp_path / "b" / "case.tif")
    with pytest.raises(InputError, match="same name"):
        find_slides([tmp_path])


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("a.VSI", "bioformats2raw"),
        ("a.isyntax", "isyntax2raw"),
        ("a.1.kfb", "scanner's own software"),
        ("a.ome.zarr.zip", "Unpack"),
    ],
)
def test_a_format_that_is_not_read_fails_by_name(write_slide, tmp_path, cli, name, remedy):
    write_slide(NOISE, name="in/good.tif")
    write_slide(NOISE, name=f"in/{name}")
    (tmp_path / "in/notes.zip").touch()
    code, said = cli("analyze", tmp_path / "in", "--model", "stain", "--out", tmp_path / "out")
    assert (code, name in said, remedy in said, "notes" in said) == (1, True, True, False)
    assert (tmp_path / "out/good.tif/summary.json").is_file()


def test_the_parts_of_a_vsi_are_no_slides(write_slide, tmp_path):
    path = write_slide(NOISE, name="a.vsi")
    write_slide(NOISE, name="_a_/frame_t.tif")
    assert find_slides([tmp_path]) == [path]


def test_dicom_files_without_a_suffix(slides, tmp_path):
    shutil.copy(slides / "dicom-sm/sm_image.dcm", tmp_path / "1.2.840.17")
    (tmp_path / "README").write_text("An export")
    with open_slide(*find_slides([tmp_path])) as slide:
        assert (slide.format, slide.width) == ("DICOM", 50)


def test_a_zarr_of_too_many_chunks_is_refused_before_they_are_listed(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", shape=(10**6, 10**6, 3), chunks=(1, 1, 3), dtype="u1")
    with pytest.raises(SlideError, match="limit of 100,000,000 chunks"):
        open_slide(tmp_path / "a.zarr")
