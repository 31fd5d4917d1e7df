import numpy as np
import pytest
import shapely
from sklearn import metrics

from qp_tangle.evaluation.matching import match_boxes, merge_boxes
from qp_tangle.evaluation.scores import SCORE_BINS, Tally, intervals, probability_bins


def test_pixel_scores_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    truth = rng.random(50_000) < 0.05
    probability = 1 / (1 + np.exp(-rng.normal(6 * truth - 4, 3)))
    found = probability > 0.5
    (tn, fp), (fn, tp) = metrics.confusion_matrix(truth, found)
    histogram = [
        np.bincount(probability_bins(probability[truth == side]), minlength=SCORE_BINS)
        for side in (0, 1)
    ]
    scores = Tally(np.array([tp, fp, fn, tn]), np.array([6, 2, 4]), np.array(histogram)).scores()
    assert scores == pytest.approx(
        {
            "object_precision": 0.75,
            "object_recall": 0.6,
            "object_f1": 2 / 3,
            "pixel_precision": metrics.precision_score(truth, found),
            "pixel_recall": metrics.recall_score(truth, found),
            "pixel_f1": metrics.f1_score(truth, found),
            "pixel_iou": metrics.jaccard_score(truth, found),
            "pixel_miou": metrics.jaccard_score(truth, found, average="macro"),
            "pixel_auroc": metrics.roc_auc_score(truth, probability),
        },
        abs=1e-4,
    )


def test_more_regions_of_the_same_cases_do_not_narrow_the_interval():
    cases = [
        Tally(np.ones(4), np.array([hits, 10 - hits, 3]), np.ones((2, SCORE_BINS)))
        for hits in (2, 5, 7, 9)
    ]
    low, high = intervals(cases)["object_f1"]
    assert low < 0.5 < 0.7 < high
    assert intervals([case + case + case for case in cases])["object_f1"] == pytest.approx(
        (low, high)
    )
    assert intervals(cases[:2]) == {}


def test_near_boxes_merge_and_each_label_is_matched_once():
    left = np.array([0, 12, 24, 100, 200])
    merged, group = merge_boxes(shapely.box(left, 0, left + 10, 10), within_px=15)
    assert (group.tolist(), merged[0].bounds) == ([0, 0, 0, 1, 2], (0, 0, 34, 10))
    truth = shapely.box([108, 0], 0, [210, 5], 10)
    assert match_boxes(merged, truth).tolist() == [1, -1, 0]
    assert match_boxes(merged, truth, min_iou=0.1).tolist() == [1, -1, -1]
