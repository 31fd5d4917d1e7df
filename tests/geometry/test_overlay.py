import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from qp_tangle.geometry import overlay
from qp_tangle.geometry.shapes import as_array

place = st.integers(0, 40)
discs = st.lists(
    st.builds(
        lambda x, y, radius, vertices: shapely.Point(x, y).buffer(radius, quad_segs=vertices),
        place,
        place,
        st.integers(1, 25),
        st.sampled_from([1, 4, 300]),
    ),
    min_size=1,
    max_size=5,
).map(as_array)
SQUARES = as_array(shapely.box(x, y, x + 3, y + 2) for x in range(0, 40, 4) for y in (5, 20, 23))


@given(discs)
def test_the_pieces_of_each_area_add_up_to_it(areas):
    pieces = overlay.partition(areas)
    assert sum(p.area for p in pieces.values()) == pytest.approx(shapely.union_all(areas).area)
    for index, area in enumerate(areas):
        own = [piece.area for cover, piece in pieces.items() if index in cover]
        assert sum(own) == pytest.approx(area.area)


@given(discs, st.lists(st.tuples(place, place), max_size=20))
def test_a_point_lies_in_the_last_area_that_holds_it(areas, points):
    holders = [np.flatnonzero(shapely.intersects_xy(areas, *xy)) for xy in points]
    located = overlay.locate(areas, np.reshape(points, (-1, 2)).astype(float))
    assert located.tolist() == [max(found, default=-1) for found in holders]


@given(discs)
def test_clipped_outlines_are_the_plain_intersections(areas):
    pieces, outline, area = overlay.clip(areas, SQUARES)
    found = np.zeros((len(areas), len(SQUARES)))
    np.add.at(found, (area, outline), shapely.area(pieces))
    assert found == pytest.approx(shapely.area(areas[:, None] & SQUARES), abs=0.03)
    assert shapely.is_valid(pieces).all()
