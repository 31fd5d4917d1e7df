import numpy as np
import pytest
import shapely
from podm.metrics import BoundingBox, get_pascal_voc_metrics

from qp_tangle.evaluation.precision import IOUS, Ranking


@pytest.mark.parametrize("seed", range(8))
def test_average_precision_equals_an_independent_implementations(seed):
    rng, rankings, gold, predicted = np.random.default_rng(seed), [], [], []
    for image in range(5):
        truth = rng.uniform(0, 120, (rng.integers(1, 8), 2))
        truth = np.hstack([truth, truth + rng.uniform(25, 60, truth.shape)])
        found = rng.choice(truth, rng.integers(0, 14))
        found, confidence = found + rng.uniform(-12, 12, found.shape), rng.random(len(found))
        rankings.append(Ranking.of(shapely.box(*found.T), confidence, shapely.box(*truth.T)))
        gold += [BoundingBox.of_bbox(image, "x", *box) for box in truth]
        predicted += [
            BoundingBox.of_bbox(image, "x", *box, score)
            for box, score in zip(found, confidence, strict=True)
        ]
    expected = [get_pascal_voc_metrics(gold, predicted, iou)["x"].ap for iou in IOUS]
    assert list(Ranking.pooled(rankings).average_precision_by_iou().values()) == pytest.approx(
        expected
    )


def test_equal_confidences_give_precision_times_recall_in_any_order():
    truth, found = (shapely.box(x, 0, np.add(x, 5), 5) for x in ([0, 10, 20, 30], [0, 10, 50]))
    for order in (found, found[::-1]):
        assert Ranking.of(order, np.ones(3), truth).average_precision(0.5) == pytest.approx(1 / 3)


def test_no_finds_score_zero_and_no_labels_score_nothing():
    box, none = np.array([shapely.box(0, 0, 1, 1)]), np.empty(0, object)
    assert Ranking.of(none, np.empty(0), box).average_precision(0.5) == 0
    assert np.isnan(Ranking.of(box, np.ones(1), none).average_precision(0.5))
