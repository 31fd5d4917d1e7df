import numpy as np
import pytest
import shapely

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.detection.regions import Regions
from qp_tangle.detection.reinhard import color_statistics, normalized
from qp_tangle.methods.detector import distinct_boxes

ROWS = np.array(
    [
        (0, 0.9, 0, 0, 40, 40),
        (0, 0.8, 5, 5, 30, 30),
        (0, 0.7, 35, 0, 75, 40),
        (0, 0.1, 70, 0, 110, 40),
        (0, 0.6, 90, 90, 130, 130),
    ]
)


def test_boxes_are_suppressed_merged_and_kept_on_the_image():
    def bounds(*arguments):
        return shapely.bounds(distinct_boxes(*arguments)[0]).tolist()

    assert bounds(ROWS, 100, 100) == [[0, 0, 40, 40], [35, 0, 75, 40], [70, 0, 100, 40]]
    assert bounds(ROWS, 100, 100, 0.5) == [[0, 0, 75, 40], [70, 0, 100, 40]]
    assert bounds(ROWS[:0], 100, 100, 0.5) == []


def test_a_vessel_counts_though_its_lumen_is_not_tissue():
    tissue = shapely.box(0, 0, 500, 200) - shapely.box(40, 40, 160, 160)
    boxes = shapely.box([30, 250, 600], 30, [170, 350, 700], 170)
    assert Regions.within(tissue).locate_boxes(boxes).tolist() == [0, 0, -1]
    beside = [Annotation(shapely.box(140, 0, 500, 200), "Cortex")]
    assert Regions.within(tissue, beside).locate_boxes(boxes).tolist() == [-1, 0, -1]
    excluded = [Annotation(shapely.box(90, 90, 110, 110), "Exclude")]
    assert Regions.within(tissue, excluded).locate_boxes(boxes).tolist() == [-1, 0, -1]


def test_reinhard_equals_histomicstks():
    module = pytest.importorskip("histomicstk.preprocessing.color_normalization")
    rng = np.random.default_rng(0)
    image, other = (
        rng.integers(low, high, (40, 40, 3), "u1") for low, high in ((60, 250), (90, 200))
    )
    target = color_statistics(other)
    expected = module.reinhard(image, np.array(target.mean), np.array(target.deviation))
    assert (
        np.abs(normalized(image, color_statistics(image), target) - expected.astype(int)).max() <= 1
    )
