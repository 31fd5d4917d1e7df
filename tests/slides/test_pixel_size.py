import pytest
from hypothesis import given
from hypothesis import strategies as st

from qp_tangle.slides.pixel_size import described_pixel_size
from qp_tangle.slides.slide import open_slide


def mpp_of(path):
    with open_slide(path) as slide:
        return slide.mpp


@pytest.mark.parametrize(
    "description",
    [
        b"Aperio Image Library v12\r\n300x280|AppMag = 40|MPP=0.25",
        b"Aperio Leica Biosystems GT450|MPP = 0,2500|Left = 1",
        b"Motic V1.0.0 300x280|AppMag = 40|MPP = 0.250000|Barcode = label 7",
        b"Aperio Format\nKFBIO| mpp = 2.5e-1",
        b'{"mpp_x": 0.25, "mpp_y": 0.25}',
        b"Scan Resolution = 250 nm\nSource = Bright Field",
        "Pixel size: 0.25µm/px".encode("latin-1"),
        "Pixel size: 0.25 μm".encode("shift-jis"),
        "Aperio Image Library|Filename = 病理丂切片|MPP = 0.25".encode("gbk"),
        "Aperio Image Library|User = Müller|MPP = 0.25".encode("cp850"),
        "Aperio Image Library|MPP = 0.25|".encode("utf-16"),
    ],
)
def test_a_size_in_words_counts_before_a_printers_resolution(section, write_slide, description):
    dpi = {"resolution": (72, 72), "resolutionunit": "inch"}
    assert mpp_of(write_slide(section, description=description, metadata=None, **dpi)) == 0.25


@pytest.mark.parametrize(
    ("unit", "microns"),
    [
        *[(u.encode(), 1) for u in ("microns", " Micron ", "um", "\\u00B5m", "μm", "micrometre")],
        ("µm".encode("latin-1"), 1),
        (b"nm", 1e-3),
        (b"\\u00C5", 1e-4),
        (b"mm", 1e3),
        (b"cm", 1e4),
        (b"inch", 25_400),
    ],
)
def test_imagejs_units(section, write_slide, unit, microns):
    scale = {"resolution": (microns / 0.25,) * 2, "resolutionunit": "none"}
    description = b"ImageJ=1.54f\nunit=" + unit + b"\n"
    assert mpp_of(write_slide(section, description=description, metadata=None, **scale)) == 0.25


@pytest.mark.parametrize(("size", "unit"), [(250, "nm"), (2500, "Å"), (0.25, "μm"), (2.5e-7, "m")])
def test_omes_units(section, write_slide, size, unit):
    metadata = {f"PhysicalSize{axis}": size for axis in "XY"}
    metadata |= {f"PhysicalSize{axis}Unit": unit for axis in "XY"}
    assert mpp_of(write_slide(section, None, ome=True, metadata=metadata)) == 0.25


@pytest.mark.parametrize("text", ["Resolution = 300", "Resolution: 300 dpi", "TMPP = 2", "MPP = 0"])
def test_other_numbers_are_no_pixel_size(text):
    assert described_pixel_size(text) is None


@given(st.text("MPmpx=:|.,09eµ \n"), st.floats(0.05, 20), st.sampled_from(["", " ", "\t"]))
def test_a_size_is_found_amid_any_text(text, size, space):
    assert described_pixel_size(f"|MPP{space}={space}{size}|{text}") == (size, size)
