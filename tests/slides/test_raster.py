import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qp_tangle.slides.raster import Pyramid, Raster
from qp_tangle.slides.source import Level


def raster_of(pixels, downsample, block=50):
    def read_block(column, row):
        return pixels[row * block : (row + 1) * block, column * block : (column + 1) * block]

    return Raster(
        Pyramid([Level(1, *pixels.shape[1::-1], block, block, read_block)]), downsample, 1
    )


NOISE = np.random.default_rng(0).integers(0, 256, (411, 397, 3), np.uint8)


@given(st.floats(0.4, 9), st.integers(-9, 40), st.integers(-9, 40), st.integers(1, 20))
def test_a_pixel_is_the_same_in_every_window(downsample, x, y, side):
    raster = raster_of(NOISE, downsample)
    whole = raster.read(-10, -10, 80, 80)
    assert raster.downsample == pytest.approx(downsample, rel=0.02)
    assert (raster.read(x, y, side, side) == whole[y + 10 :, x + 10 :][:side, :side]).all()


@pytest.mark.parametrize("factor", [2, 3, 4, 8])
def test_whole_reductions_are_means_rounded_half_up(factor):
    side = 384 // factor
    means = NOISE[:384, :384].reshape(side, factor, side, factor, 3).mean(axis=(1, 3))
    assert (
        raster_of(NOISE, factor, block=96).read(0, 0, side, side) == np.floor(means + 0.5)
    ).all()


@given(st.integers(1, 70), st.sampled_from([1, 2, 3, 4.5, 9, 16, 32]))
def test_strips_of_any_height_give_the_pixels_of_tiles(rows, downsample):
    strips = Level(1, 397, 411, 397, rows, lambda _, row: NOISE[row * rows :][:rows])
    side = int(384 // downsample)
    found = Raster(Pyramid([strips]), downsample, 1).read(0, 0, side, side).astype(int)
    wanted = raster_of(NOISE, downsample, block=288).read(0, 0, side, side)
    assert np.abs(found - wanted).max() <= (downsample >= 16)  # which may round twice


@pytest.mark.parametrize("downsample", [0.6, 1.3, 4.55])
def test_resampling_keeps_things_in_place(downsample):
    pixels = np.full((400, 400, 3), 255, np.uint8)
    pixels[300:340, 200:260] = 0
    raster = raster_of(pixels, downsample)
    ink = 255.0 - raster.read_all()[..., 0]
    centre = [
        np.average(axis + 0.5, weights=ink) * raster.downsample for axis in np.indices(ink.shape)
    ]
    assert centre == pytest.approx([320, 230], abs=0.3)
