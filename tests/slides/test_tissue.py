from importlib.util import find_spec

import cv2
import numpy as np
import pytest
import shapely

from qp_tangle.slides.slide import open_slide
from qp_tangle.slides.tissue import find_tissue

MPP = 8
SECTION_MM2 = 500 * 400 * MPP**2 / 1e6


def section(glass=243, tissue=(215, 208, 220)):
    rng = np.random.default_rng(0)
    pixels = np.full((800, 900, 3), glass, float)
    pixels[200:600, 200:700] = np.multiply(tissue, glass / 243) + rng.normal(0, 4, (400, 500, 1))
    return (pixels + rng.normal(0, 0.4, pixels.shape)).clip(0, 255).round().astype(np.uint8)


def area_mm2(path, mpp=None, method="auto"):
    with open_slide(path, mpp) as slide:
        return find_tissue(slide, method).area * slide.mpp**2 / 1e6


def test_the_real_section(data):
    assert area_mm2(data / "tau/psp-section.tif") == pytest.approx(267, rel=0.03)


def test_histomicstk_is_a_choice(data, need):
    need(find_spec("histomicstk"), "histomicstk")
    assert area_mm2(data / "tau/psp-section.tif", method="histomicstk") == pytest.approx(
        267, rel=0.15
    )


@pytest.mark.parametrize("glass", [211, 243, 255])
@pytest.mark.parametrize("unscanned", [0, 255])
@pytest.mark.parametrize("tissue", [(215, 208, 220), (235, 233, 236), (150, 105, 75)])
def test_pale_and_dark_tissue_on_any_glass(write_slide, glass, unscanned, tissue):
    pixels = section(glass, tissue)
    pixels[:150, :400] = pixels[650:] = unscanned
    assert area_mm2(write_slide(pixels, MPP)) == pytest.approx(SECTION_MM2, rel=0.01)


@pytest.mark.parametrize("ink", [(30, 30, 35), (40, 130, 90), (40, 80, 180), (205, 45, 60)])
def test_pen_marks_are_left_out_on_glass_and_over_tissue(write_slide, ink):
    pixels = section()
    cv2.circle(pixels, (100, 690), 70, ink, 40)
    pixels[380:420, 100:800] = ink
    assert area_mm2(write_slide(pixels, MPP)) == pytest.approx(0.89 * SECTION_MM2, rel=0.02)


def test_a_coverslip_edge_that_touches_the_tissue(write_slide):
    pixels = section()
    pixels[188:200] = 170
    cv2.line(pixels, (20, 0), (35, 799), (120, 120, 120), 8)
    assert area_mm2(write_slide(pixels, MPP)) == pytest.approx(SECTION_MM2, rel=0.04)


def test_bare_unevenly_lit_glass_has_no_tissue(write_slide):
    pixels = np.broadcast_to(np.linspace(236, 244, 600)[:, None, None], (600, 600, 3))
    assert area_mm2(write_slide(pixels.astype(np.uint8), MPP)) == 0


def test_a_field_without_glass_is_all_tissue(data):
    assert area_mm2(data / "qupath/features/tau.png", 0.25) == pytest.approx(0.176**2)


@pytest.mark.parametrize(
    ("colour", "width_um"), [((150, 175, 225), 400), ((205, 80, 100), 100), ((60, 52, 48), 100)]
)
def test_dense_cell_layers_and_stained_vessels_are_not_ink(write_slide, colour, width_um):
    pixels = section()
    pixels[300 : 300 + width_um // MPP, 220:680] = colour
    assert area_mm2(write_slide(pixels, MPP)) == pytest.approx(SECTION_MM2, rel=0.01)


@pytest.mark.parametrize("gain", [(1, 1, 0.88), (0.9, 1, 1), (0.83, 0.83, 0.83)])
def test_tinted_and_unevenly_lit_glass_is_no_tissue(write_slide, gain):
    pixels = section() * np.float32(gain) * np.linspace(0.85, 1, 900)[:, None]
    assert area_mm2(write_slide(pixels.astype(np.uint8), MPP)) == pytest.approx(SECTION_MM2, 0.01)


def test_pale_white_matter_beside_dark_cortex(write_slide):
    pixels = section(tissue=(234, 233, 236))
    pixels[200:600, 200:550] = section(tissue=(150, 105, 75))[200:600, 200:550]
    assert area_mm2(write_slide(pixels, MPP)) == pytest.approx(SECTION_MM2, rel=0.02)


def test_mounting_medium_is_no_tissue(data, write_slide):
    folder = data / "sections/traced"
    pixels = cv2.imread(str(folder / "NA4107-02_AB.jpg"), cv2.IMREAD_COLOR_RGB)
    traced = np.count_nonzero(cv2.imread(str(folder / "NA4107-02_AB-mask.png"), 0)) * 34.05**2 / 1e6
    enlarged = cv2.resize(pixels, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    assert area_mm2(write_slide(enlarged, 34.05 / 2)) == pytest.approx(traced, rel=0.04)


def test_a_field_that_is_half_pink_glass(data):
    assert area_mm2(data / "amyloid/images/cw18-014_0_6_2.jpg", 0.5) == pytest.approx(0.22, rel=0.1)


def test_vessels_that_lie_free_in_the_meninges_are_tissue(data):
    with open_slide(data / "amyloid/images/cw18-014_0_2_9.jpg", 0.5) as slide:
        assert shapely.contains_xy(find_tissue(slide), [(340, 50), (610, 170)]).all()


def test_a_tiny_patch_of_blue_glass_is_no_tissue(data):
    assert area_mm2(data / "tau/patches/phf1_042_015.png", 0.5) == 0
