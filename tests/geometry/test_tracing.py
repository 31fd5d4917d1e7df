import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from qp_tangle.geometry import shapes
from qp_tangle.geometry.runs import find_runs, label_runs, merge_runs
from qp_tangle.geometry.tracing import trace_mask, trace_runs

masks = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=14), fill=st.nothing())
coordinate = st.floats(-3, 15).map(lambda value: round(value, 4))
outlines = st.lists(st.tuples(coordinate, coordinate), min_size=3, max_size=9)


@given(masks)
def test_each_four_connected_object_is_one_valid_polygon_of_exactly_its_pixels(mask):
    polygons = trace_mask(mask)
    assert len(polygons) == ndimage.label(mask)[1]
    assert shapely.is_valid(polygons).all()
    assert shapely.area(polygons).sum() == mask.sum()
    assert (shapes.rasterize(polygons, *mask.shape[::-1]) == mask).all()


def test_dense_noise_with_many_touching_holes_stays_valid():
    mask = np.random.default_rng(0).random((200, 200)) < 0.65
    polygons = trace_mask(mask)
    assert shapely.is_valid(polygons).all()
    assert shapely.get_num_interior_rings(polygons).max() > 1000
    assert shapely.area(polygons).sum() == mask.sum()


@given(masks, st.integers(1, 6))
def test_runs_from_any_grid_give_the_same_outlines_and_scores(mask, side):
    scores = np.arange(mask.size, dtype=float).reshape(mask.shape)
    parts = [
        find_runs(mask[y : y + side, x : x + side], scores[y : y + side, x : x + side], x, y)
        for x in range(0, mask.shape[1], side)
        for y in range(0, mask.shape[0], side)
    ]
    runs = merge_runs(parts)
    assert list(trace_runs(runs, label_runs(runs))) == list(trace_mask(mask))
    assert runs.score.sum() == scores[mask].sum()


@given(outlines)
def test_any_outline_is_valid_after_rounding(vertices):
    (result,) = shapes.rounded(shapes.as_array([shapely.Polygon(vertices)]))
    xy = shapely.get_coordinates(result)
    assert result.is_valid
    assert np.allclose(xy, xy.round(2), atol=1e-9)


@given(outlines)
def test_rasterize_takes_the_pixels_whose_centres_are_inside(vertices):
    shape = shapes.area_of(shapes.repaired(shapes.as_array([shapely.Polygon(vertices)]))[0])
    y, x = np.mgrid[:12, :10] + 0.5
    clear = ~shapely.dwithin(shape.boundary, shapely.points(x, y), 1e-6)
    assert (shapes.rasterize(shape, 10, 12) == shapely.contains_xy(shape, x, y))[clear].all()
