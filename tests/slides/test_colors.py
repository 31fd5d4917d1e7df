"""Each way of storing colour gives the pixels that were stored, and an independent reader's."""

import struct
import subprocess
import sys
from functools import partial

import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image
from pylibCZIrw import czi
from skimage.color import rgb2lab

from qp_tangle.errors import SlideError
from qp_tangle.slides.slide import open_slide

APERIO = "Aperio Image Library v12.0.15\r\n300x280 (128x128)|AppMag = 20|MPP = 0.5"
STRIPS = {"tile": None, "rowsperstrip": 24}
ONE_STRIP = {"tile": None}


def same(rgb):
    return rgb


def planar(rgb):
    return rgb.transpose(2, 0, 1)


def ycbcr(rgb):
    return np.array(Image.fromarray(rgb).convert("YCbCr"))


def video_ycbcr(rgb):
    """With Y from 16 to 235, and Cb and Cr from 16 to 240."""
    scaled = (ycbcr(rgb) - [0.0, 128, 128]) * [219 / 255, 112 / 127, 112 / 127] + [16, 128, 128]
    return scaled.round().astype(np.uint8)


def cielab(rgb, shift=0):
    return (rgb2lab(rgb) * [2.55, 1, 1] + [0, shift, shift]).round().astype(int).astype(np.uint8)


def cielab_16(rgb):
    return (rgb2lab(rgb) * [655.35, 256, 256]).round().astype(int).astype(np.uint16)


def deep(bits):
    return lambda rgb: (rgb * ((2**bits - 1) / 255)).round().astype(np.uint16)


def with_fourth(value, convert=same):
    def stored(rgb):
        values = convert(rgb)
        return np.dstack([values, np.full(rgb.shape[:2], value, values.dtype)])

    return stored


YCBCR = {"photometric": "ycbcr", "subsampling": (1, 1)}
SEPARATE = {"planarconfig": "separate"}
CHANNELS = {"photometric": "minisblack", "metadata": {"axes": "CYX"}}
J2K = {"compression": "jpeg2000", "compressionargs": {"codecformat": "j2k", "mct": False}}
SVS = {"description": APERIO, "metadata": None}
VIDEO_RANGE = (16, 1, 235, 1, 128, 1, 240, 1, 128, 1, 240, 1)
JPEG_AS_RGB = {"compression": "jpeg", "compressionargs": {"outcolorspace": "rgb", "level": 95}}
JPEG = {"compression": "jpeg", "compressionargs": {"level": 95}}

# How the values are stored, tifffile's options, tags changed afterwards, the mean error that the
# storing itself makes, and whether OpenSlide reads the layout rightly.
LAYOUTS = {
    "RGB": (same, {}, {}, 0, True),
    "RGB in strips": (same, STRIPS | {"compression": "lzw", "predictor": True}, {}, 0, False),
    "RGB in one strip": (same, ONE_STRIP, {}, 0, False),
    "RGB, deflate": (same, {"compression": "zlib"}, {}, 0, True),
    "RGB, WebP": (same, {"compression": "webp"}, {}, 0, False),
    "RGB, planar": (planar, SEPARATE, {}, 0, True),
    "RGB, planar in strips": (planar, SEPARATE | STRIPS | {"compression": "lzw"}, {}, 0, False),
    "RGB, planar in one strip": (planar, SEPARATE | ONE_STRIP, {}, 0, False),
    "RGB, tagged grey": (same, {}, {"PhotometricInterpretation": 1}, 0, False),
    "JPEG": (same, JPEG, {}, 1.5, True),
    "JPEG in strips": (same, JPEG | {"tile": None, "rowsperstrip": 32}, {}, 1.5, False),
    "JPEG of RGB": (same, JPEG_AS_RGB | SVS, {}, 1.5, True),
    "JPEG of YCbCr, tagged RGB": (same, JPEG, {"PhotometricInterpretation": 2}, 1.5, False),
    "YCbCr": (ycbcr, YCBCR, {}, 0.7, True),
    "YCbCr, LZW": (ycbcr, YCBCR | {"compression": "lzw"}, {}, 0.7, True),
    "YCbCr in one strip": (ycbcr, YCBCR | ONE_STRIP, {}, 0.7, False),
    "YCbCr, planar": (lambda rgb: planar(ycbcr(rgb)), YCBCR | SEPARATE, {}, 0.7, True),
    "YCbCr of video": (video_ycbcr, YCBCR, {"ReferenceBlackWhite": VIDEO_RANGE}, 1, True),
    "JPEG 2000": (same, J2K, {}, 0, False),
    "JPEG 2000, tagged YCbCr": (ycbcr, J2K, {"PhotometricInterpretation": 6}, 0.7, False),
    "Aperio 33003": (ycbcr, J2K | SVS, {"Compression": 33003}, 0.7, True),
    "Aperio 33005": (same, J2K | SVS, {"Compression": 33005}, 0, True),
    "libvips 33004": (ycbcr, J2K, {"Compression": 33004}, 0.7, False),
    "libvips 33004 as OME": (ycbcr, J2K | {"ome": True}, {"Compression": 33004}, 0.7, False),
    "Bio-Formats 33003": (same, J2K | {"ome": True}, {"Compression": 33003}, 0, False),
    "Bio-Formats 33004": (same, J2K, {"Compression": 33004}, 0, False),
    # libtiff tints these yellow, as it takes Lab's white for D50 and shows that unadapted.
    "CIELab": (cielab, {}, {"PhotometricInterpretation": 8}, 0.7, False),
    "CIELab in one strip": (cielab, ONE_STRIP, {"PhotometricInterpretation": 8}, 0.7, False),
    "CIELab, 16 bits": (cielab_16, {}, {"PhotometricInterpretation": 8}, 0.1, False),
    "ICCLab": (lambda rgb: cielab(rgb, 128), {}, {"PhotometricInterpretation": 9}, 0.7, False),
    "RGBA": (with_fourth(255), {}, {}, 0, True),
    "RGB and padding": (with_fourth(0), {"extrasamples": ["unspecified"]}, {}, 0, False),
    "16 bits": (deep(16), {}, {}, 0, True),
    "16 bits, big-endian": (deep(16), ONE_STRIP | {"byteorder": ">"}, {}, 0, False),
    "14 of 16 bits": (deep(14), {"compression": "lzw"}, {}, 0, False),
    "12 of 16 bits, and alpha": (with_fourth(65535, deep(12)), {}, {}, 0, False),
    "8 of 16 bits": (deep(8), {}, {}, 0, False),
    "OME planes": (planar, CHANNELS | {"ome": True, "compression": "lzw"}, {}, 0, False),
    "OME planes, JPEG": (planar, CHANNELS | {"ome": True, "compression": "jpeg"}, {}, 1.5, False),
    "OME planes, 12 bits": (
        lambda rgb: planar(deep(12)(rgb)),
        CHANNELS | {"ome": True},
        {},
        0,
        False,
    ),
    "ImageJ composite": (planar, CHANNELS | ONE_STRIP | {"imagej": True}, {}, 0, False),
    "ImageJ composite of one page": (
        planar,
        CHANNELS | ONE_STRIP | {"imagej": True, "truncate": True},
        {},
        0,
        False,
    ),
    "RGB that Bio-Formats calls 3 channels": (
        same,
        {"description": "ImageJ=\nimages=3\nchannels=3", "metadata": None, "compression": "lzw"},
        {},
        0,
        True,
    ),
}


def assert_as_openslide(pixels, path):
    with openslide.OpenSlide(path) as slide:
        expected = np.array(slide.read_region((0, 0), 0, slide.dimensions))[..., :3]
    assert np.abs(pixels - expected).max() <= 3  # libtiff rounds down, twice


@pytest.mark.parametrize("name", LAYOUTS)
def test_tiff_layouts(name, section, write_slide, retag, read):
    convert, options, tags, tolerance, openslide_reads_it = LAYOUTS[name]
    path = retag(write_slide(convert(section), **options), **tags)
    pixels = read(path)
    assert np.abs(pixels - section).mean() <= tolerance
    if openslide_reads_it:
        assert_as_openslide(pixels, path)


@pytest.mark.parametrize("subsampling", [(2, 1), (2, 2), (4, 2)])
def test_subsampled_ycbcr_without_jpeg(section, write_slide, retag, read, subsampling):
    across, down = subsampling
    padded = np.pad(ycbcr(section), ((0, 104), (0, 84), (0, 0)), "edge")

    def encode(tile):
        cells = tile.reshape(128 // down, down, 128 // across, across, 3).swapaxes(1, 2)
        cells = cells.reshape(-1, across * down, 3)
        chroma = cells[..., 1:].mean(axis=1).round().astype(np.uint8)
        return imagecodecs.lzw_encode(np.hstack([cells[..., 0], chroma]).tobytes())

    tiles = (encode(padded[y:, x:][:128, :128]) for y in (0, 128, 256) for x in (0, 128, 256))
    path = write_slide(tiles, shape=section.shape, dtype=np.uint8, compression="lzw", **YCBCR)
    pixels = read(retag(path, YCbCrSubSampling=subsampling))
    assert np.abs(pixels - section).mean() < 2
    assert_as_openslide(pixels, path)


@pytest.mark.parametrize("convert", [same, ycbcr])
@pytest.mark.parametrize("content", ["glass", "dark tissue", "noise"])
def test_ambiguous_jpeg_2000_is_told_by_its_values(
    section, write_slide, retag, read, convert, content
):
    rgb = {
        "glass": np.full_like(section, 235),
        "dark tissue": (section[30:250, 40:270] * 0.4 + 70).astype(np.uint8),
        "noise": np.random.default_rng(0).integers(0, 256, section.shape, np.uint8),
    }[content]
    path = retag(write_slide(convert(rgb), **J2K), Compression=33003)
    assert np.abs(read(path) - rgb).mean() < 1.5


def test_jpeg_tagged_rgb_that_only_its_subsampling_shows_to_be_ycbcr(
    section, write_slide, retag, read
):
    path = retag(write_slide(section, **JPEG), PhotometricInterpretation=2)
    path.write_bytes(path.read_bytes().replace(b"JFIF\0", b"none\0"))
    assert np.abs(read(path) - section).mean() < 1.5


@pytest.mark.parametrize("subifds", [0, 2])
@pytest.mark.parametrize("is_spoilt", [False, True])
def test_levels_that_libvips_converted_again_are_not_used(
    section, tmp_path, read, subifds, is_spoilt
):
    path, options = tmp_path / "a.tif", {"tile": (128, 128), "metadata": None, **J2K}
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(values := ycbcr(section), subifds=subifds, **options)
        for _ in range(2):
            values = np.array(Image.fromarray(values).reduce(2))
            tiff.write(values := ycbcr(values) if is_spoilt else values, subfiletype=1, **options)
    code = partial(struct.pack, "<HHIH", 259, 3, 1)
    path.write_bytes(path.read_bytes().replace(code(34712), code(33004)))
    with open_slide(path) as slide:
        assert len(slide.levels) == (1 if is_spoilt else 3)
    assert np.abs(read(path, 4) - np.array(Image.fromarray(section).reduce(4))).mean() < 1.5


@pytest.mark.parametrize(
    "name",
    [
        "vips_jp2k.tif",
        "j2k33003.svs",
        "planes.ome.tif",
        "flat.ome.tif",
        "motic.svs",
        "imagej_microns.tif",
        "rgb48.tif",
        "bgr48.czi",
        "bright.ndpi",
    ],
)
def test_other_programs_files_show_the_control_at_every_level(data, read, name):
    with open_slide(data / "cases" / name) as slide:
        assert (slide.mpp, slide.warnings) == (0.5, [])
    for downsample in (1, 2, 4, 8, 16):
        expected = read(data / "cases/control.tif", downsample)
        assert np.abs(read(data / "cases" / name, downsample) - expected).mean() < 2


def test_a_palette(section, write_slide, read):
    picture = Image.fromarray(section).quantize(256)
    colormap = np.reshape(picture.getpalette(), (256, 3)).T.astype(np.uint16) * 257
    path = write_slide(np.array(picture), photometric="palette", colormap=colormap)
    assert (read(path) == np.array(picture.convert("RGB"))).all()
    assert_as_openslide(read(path), path)


@pytest.mark.parametrize("kind", ["unassalpha", "assocalpha", "unspecified", "png"])
def test_white_shows_through_what_is_transparent(section, write_slide, tmp_path, read, kind):
    rgba = with_fourth(255)(section)
    rgba[:100] = 0
    rgba[100:150, :, 3] = 100
    picture = Image.fromarray(rgba)
    white = Image.new("RGBA", picture.size, "white")
    expected = np.array(Image.alpha_composite(white, picture))[..., :3]
    if kind == "png":
        picture.save(path := tmp_path / "a.png")
    else:
        values = np.array(picture.convert("RGBa")) if kind == "assocalpha" else rgba
        path = write_slide(values, extrasamples=[kind])
    assert np.abs(read(path) - expected).max() <= 1


def test_planes_are_ordered_by_their_names_or_colours(section, write_slide, write_ome_zarr, read):
    bgr, ramp = planar(section[..., ::-1]), np.arange(256, dtype=np.uint8)
    tables = [np.outer(colour, ramp) for colour in np.eye(3, dtype=np.uint8)[::-1]]
    for options, metadata in [
        ({"ome": True}, {"Channel": {"Name": ["Blue", "Green", "Red"]}}),
        ({"ome": True}, {"Channel": {"Color": [65535, 16711935, -16776961]}}),
        ({"imagej": True, "tile": None}, {"mode": "composite", "LUTs": tables}),
        ({"imagej": True, "tile": None}, {"axes": "ZYX", "Labels": ["Blue", "Green", "Red"]}),
    ]:
        metadata = {"axes": "CYX", **metadata}
        path = write_slide(bgr, photometric="minisblack", metadata=metadata, **options)
        assert (read(path) == section).all()
    group = write_ome_zarr(path.with_suffix(".zarr"), section[..., ::-1])
    group.attrs["omero"] = {"channels": [{"color": c} for c in ("0000FF", "00FF00", "FF0000")]}
    assert (read(path.with_suffix(".zarr")) == section).all()


@pytest.mark.parametrize("bits", [12, 16])
def test_16_bits_in_other_formats(section, write_ome_zarr, tmp_path, read, bits):
    values = deep(bits)(section)
    write_ome_zarr(tmp_path / "a.zarr", values)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(values))
    with czi.create_czi(str(tmp_path / "bgr.czi")) as writer:
        writer.write(np.ascontiguousarray(values[..., ::-1]))
    with czi.create_czi(str(tmp_path / "planes.czi")) as writer:
        for number in range(3):
            writer.write(np.ascontiguousarray(values[..., [number]]), plane={"C": number})
    for name in ("a.zarr", "a.png", "bgr.czi", "planes.czi"):
        assert (read(tmp_path / name) == section).all(), name


def glowing(section):
    """Fluorescence above a camera's offset."""
    values = np.full(section.shape, 400, np.uint16)
    values[100:120, 100:120, 0] = values[200:220, 50:70, 2] = 1500
    return values


DYES = {"axes": "CYX", "Channel": {"Name": ["DAPI", "AF488", "Cy5"]}}
GREY = {"photometric": "minisblack"}
REFUSED = {
    "greyscale": (lambda rgb: rgb[..., 0], GREY),
    "CMYK": (with_fourth(0), {"photometric": "separated"}),
    "float32": (lambda rgb: rgb.astype(np.float32), {}),
    "has 2 channels": (lambda rgb: planar(rgb)[:2], CHANNELS | {"ome": True}),
    "channels DAPI, AF488, Cy5": (planar, GREY | {"ome": True, "metadata": DYES}),
    "dark, as fluorescence": (lambda rgb: planar(glowing(rgb)), CHANNELS | {"ome": True}),
    "stack of 3 planes": (planar, GREY | {"ome": True, "metadata": {"axes": "ZYX"}}),
    "does not say that they are red": (planar, GREY | {"metadata": None}),
    "stack of 2 planes": (lambda rgb: [rgb, rgb], {"ome": True, "metadata": {"axes": "ZYXS"}}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_the_true_cause(section, write_slide, cause):
    convert, options = REFUSED[cause]
    with pytest.raises(SlideError, match=cause):
        open_slide(write_slide(convert(section), **options))


def test_an_unknown_compression_is_named(section, write_slide, retag):
    with pytest.raises(SlideError, match="RGB with the compression 12345"):
        open_slide(retag(write_slide(section), Compression=12345))


def test_readers_leave_pillows_limit_alone_and_are_not_bound_by_it(tmp_path):
    Image.new("RGB", (1100, 1100), "pink").save(tmp_path / "a.png")
    script = """
import sys
from PIL import Image
Image.MAX_IMAGE_PIXELS = limit = 550_000
from qp_tangle.slides import czi, picture, scanners, slide, tiff, zarr_store
assert slide.open_slide(sys.argv[1]).width == 1100
assert Image.MAX_IMAGE_PIXELS == limit and "large_image" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.png"], check=True)
