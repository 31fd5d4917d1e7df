import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st

from qp_tangle.geometry.boxes import merge_overlapping, overlaps, suppress

corner, side = st.integers(0, 40), st.integers(1, 15)
boxes = st.lists(st.tuples(corner, corner, side, side), max_size=15).map(
    lambda rows: np.array([shapely.box(x, y, x + w, y + h) for x, y, w, h in rows], object)
)


def shared(a, b):
    return shapely.area(shapely.intersection(a[:, None], b[None]))


@given(boxes, boxes)
def test_overlaps_are_shapelys(a, b):
    pairs, iou = overlaps(a, b), np.zeros((len(a), len(b)))
    iou[pairs.first, pairs.second] = pairs.iou
    assert np.allclose(iou, shared(a, b) / shapely.area(shapely.union(a[:, None], b[None])))


@given(boxes)
def test_merged_boxes_are_apart_and_just_enclose_their_parts(parts):
    merged, group = merge_overlapping(parts)
    assert not np.triu(shared(merged, merged), 1).any()
    for index, box in enumerate(merged):
        assert box.bounds == tuple(shapely.total_bounds(parts[group == index]))


@given(boxes)
def test_a_box_is_suppressed_exactly_if_an_earlier_kept_one_overlaps_it(ranked):
    kept, areas = suppress(ranked, 0.5), shapely.area(ranked)
    rivals = np.triu(shared(ranked, ranked) > 0.5 * np.minimum.outer(areas, areas), 1)
    assert (kept == ~rivals[kept].any(axis=0)).all()
