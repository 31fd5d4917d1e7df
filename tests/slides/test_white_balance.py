import cv2
import numpy as np
import pytest

from qp_tangle.slides.glass import find_glass
from qp_tangle.slides.slide import open_slide
from qp_tangle.slides.white_balance import white_balance

GAINS = [(1, 1, 1), (1, 1, 0.88), (0.9, 1, 1), (0.83, 0.83, 0.83)]


def rescanned(pixels, gain):
    return (pixels * np.float32(gain)).round().clip(0, 255).astype(np.uint8)


def section():
    rng = np.random.default_rng(0)
    pixels = rng.normal(243, 0.4, (400, 500, 3))
    pixels[100:300, 120:380] = rng.normal((215, 208, 220), 4, (200, 260, 3))
    return pixels


@pytest.mark.parametrize("gain", GAINS)
def test_glass_is_told_from_the_scanners_white_fill(gain):
    pixels = section()
    pixels[:80, :300] = pixels[330:] = 255
    glass = find_glass(rescanned(pixels, gain), 8)
    assert glass.ravel() == pytest.approx(np.multiply(243, gain), abs=1)


def test_uneven_lighting_is_evened_alike_in_every_window(write_slide):
    y, x = np.mgrid[-1:1:400j, -1:1:500j]
    lamp = (0.93 + 0.07 * x - 0.05 * y**2)[..., None]
    with open_slide(write_slide(rescanned(section(), lamp), 8)) as slide:
        raster = white_balance(slide).raster(slide.at(8))
        whole = raster.read_all()
        assert np.array_equal(raster.read(77, 130, 200, 90), whole[130:220, 77:277])
    assert whole[:90].min() >= 250
    for side in (whole[110:290, 130:160], whole[110:290, 340:370]):
        assert side.mean(axis=(0, 1)) == pytest.approx(np.array([215, 208, 220]) * 255 / 243, 0.01)


@pytest.mark.parametrize("gain", GAINS)
def test_the_gaps_of_a_field_without_glass_stand_for_it(data, write_slide, gain):
    pixels = cv2.imread(str(data / "amyloid/images/48283-3_UTSW_temporal_6E10_0_12_22.jpg"))
    with open_slide(write_slide(rescanned(pixels[:512, :512, ::-1], gain), 0.5)) as slide:
        balance = white_balance(slide)
    assert balance.source == "gaps in the tissue"
    # This slide's other fields show its glass.
    assert balance.color == pytest.approx(np.multiply((245, 247, 246), gain), rel=0.025)


def test_a_patch_that_is_all_stain_stays_brown(write_slide):
    pixels = np.random.default_rng(0).normal((150, 100, 60), 8, (96, 96, 3)).astype(np.uint8)
    with open_slide(write_slide(pixels)) as slide:
        red, _, blue = white_balance(slide).raster(slide.at(1)).read_all().mean(axis=(0, 1))
    assert red < 200 and red > 1.8 * blue


def test_a_given_background_wins(write_slide):
    with open_slide(write_slide(rescanned(section(), 1), 8)) as slide:
        assert white_balance(slide, (200, 210, 220)).color == (200, 210, 220)
