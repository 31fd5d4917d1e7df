import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from shapely import affinity

from qp_tangle.geometry.cortex import map_depth

SLIDE = shapely.box(-50_000, -50_000, 50_000, 50_000)


def points_in(area, count=2000):
    xy = np.random.default_rng(0).uniform(area.bounds[:2], area.bounds[2:], (count, 2))
    return xy[shapely.contains_xy(area, xy)]


@pytest.mark.parametrize("white_is_inside", [True, False], ids=["gyrus", "sulcus"])
def test_depth_in_a_ring_is_the_share_of_its_width(white_is_inside):
    inner, outer, beyond = (shapely.Point(0, 0).buffer(r, 64) for r in (1500, 4000, 6000))
    found = map_depth(outer - inner, inner if white_is_inside else beyond - outer, SLIDE, 1)
    xy = points_in(outer - inner)
    outward = (np.hypot(*xy.T) - 1500) / 2500
    assert found.at(xy) == pytest.approx(1 - outward if white_is_inside else outward, abs=0.03)
    assert found.mean_thickness_mm == pytest.approx(2.5, abs=0.03)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.floats(1500, 3500), st.floats(0, 360), st.sampled_from([0.25, 1, 16]))
def test_depth_follows_the_folds(thickness_um, degrees, mpp):
    x = np.linspace(-9000, 9000, 300)
    blade = shapely.LineString(np.c_[x, 3000 * np.sin(x / 3500)]).buffer(500)
    white = affinity.scale(affinity.rotate(blade, degrees), 1 / mpp, 1 / mpp, origin=(0, 0))
    grey = white.buffer(thickness_um / mpp) - white
    xy = points_in(grey)
    depth = map_depth(grey, white, affinity.scale(SLIDE, 9, 9), mpp).at(xy)
    expected = 1 - shapely.distance(white, shapely.points(xy)) * mpp / thickness_um
    assert np.isfinite(depth).mean() > 0.95
    assert np.nanmax(np.abs(depth - expected)) < 0.03


@pytest.mark.parametrize("overhang_um", [0, 2500, 6000], ids=["square", "slanted", "shallow"])
def test_a_cut_edge_is_not_pia(overhang_um):
    grey = shapely.Polygon([(0, 0), (12_000, 0), (12_000 + overhang_um, 2500), (0, 2500)])
    white = shapely.box(0, 2500, 12_000 + overhang_um, 6000)
    found, xy = map_depth(grey, white, SLIDE, 1), points_in(grey)
    depth = found.at(xy)
    assert np.isfinite(depth[(xy[:, 0] > 500) & (xy[:, 0] < 11_500)]).all()
    assert np.isnan(depth[xy[:, 0] > 13_000]).all()
    assert np.nanmax(np.abs(depth - xy[:, 1] / 2500)) < 0.03
    assert found.mean_thickness_mm == pytest.approx(2.5, abs=0.03)


def test_tears_and_a_gap_to_the_white_matter_change_nothing():
    whole, white = shapely.box(0, 0, 12_000, 2400), shapely.box(0, 2500, 12_000, 6000)
    grey = whole - shapely.box(4000, 600, 7000, 800)
    xy = points_in(grey & shapely.box(500, 0, 11_500, 2400))
    assert map_depth(grey, white, SLIDE, 1).at(xy) == pytest.approx(xy[:, 1] / 2500, abs=0.03)


def test_cortex_without_one_of_its_borders_has_no_depth():
    grey, white = shapely.box(0, 0, 9000, 2000), shapely.box(0, 2000, 9000, 5000)
    assert map_depth(grey, white, shapely.box(0, 0, 9000, 5000), 1) is None  # the scan ends there
    across_a_sulcus = shapely.box(0, -2300, 9000, -300)
    found = map_depth(grey | across_a_sulcus, white, SLIDE, 1)
    assert np.isnan(found.at(points_in(across_a_sulcus))).all()
    assert found.at(np.array([[4000, 500]])) == pytest.approx(0.25, abs=0.03)
