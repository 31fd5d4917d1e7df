import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qp_tangle.burden.grades import cerad_like_grade, is_tangle
from qp_tangle.burden.hotspot import find_hotspot

position_um = st.integers(0, 60).map(lambda n: n * 50.0)


@given(st.lists(st.tuples(position_um, position_um), min_size=1, max_size=25))
def test_the_hotspot_is_the_best_field_and_holds_what_it_says(points):
    xy = np.array(points)
    best = max(
        (((xy - (x, y)) >= 0) & ((xy - (x, y)) < 1000)).all(axis=1).sum()
        for x in xy[:, 0]
        for y in xy[:, 1]
    )
    hotspot = find_hotspot(xy / 0.5, 0.5)
    assert hotspot.count == best
    assert (np.abs(xy - np.array([hotspot.x, hotspot.y]) * 0.5) < 500).all(axis=1).sum() == best


@pytest.mark.parametrize(
    ("count", "grade"),
    [
        (0, "none"),
        (1, "sparse"),
        (5, "sparse"),
        (6, "moderate"),
        (20, "moderate"),
        (21, "frequent"),
    ],
)
def test_grades(count, grade):
    assert cerad_like_grade(count, 50) == grade
    assert cerad_like_grade(count, 0.2) == (grade if count > 20 else None)


def test_only_mature_tangles_are_graded():
    assert all(map(is_tangle, ["NFT", "Tau: nft", "Tangles", "mature tangle"]))
    assert not any(map(is_tangle, ["DAB", "Pre-tangle", "pre-NFT", "Cored plaque"]))
