from itertools import product
from math import comb

import numpy as np
import pytest
import shap
from scipy.special import expit

from qp_tangle.pet.model import load_theta_model
from qp_tangle.pet.regions import REGIONS
from qp_tangle.pet.shapley import Explainer, theta


def by_definition(predict, scan, background):
    count = len(scan)
    masks = np.array(list(product([False, True], repeat=count)))
    worth = predict(np.where(masks, scan, background))
    shares = [1 / (count * comb(count - 1, size)) for size in range(count)]
    return [
        (worth[has] - worth[~has]) @ np.take(shares, masks[~has].sum(axis=1)) for has in masks.T
    ]


@pytest.mark.parametrize("regions", [REGIONS[3:5], REGIONS[:25:4], REGIONS[:24:3]])
def test_small_models_get_exact_values(fit, new, regions):
    ensemble = fit(regions)
    model, scans = ensemble.to_model(regions), new[list(regions)].to_numpy()
    assert expit([model.log_odds(scan) for scan in scans]) == pytest.approx(
        ensemble.probabilities(scans), abs=1e-12
    )
    for scan in scans[np.argsort(scans.sum(axis=1))[[0, 100, 150, -1]]]:
        expected = by_definition(ensemble.probabilities, scan, np.median(ensemble.suvrs, axis=0))
        assert Explainer(model).explain(scan) == pytest.approx(expected, abs=1e-10)


def test_all_regions_agree_with_kernel_shap_within_its_noise(fit, new):
    ensemble = fit(REGIONS)
    model = ensemble.to_model(REGIONS)
    scans = new[new.read == "positive"].groupby("pattern").head(2)[list(REGIONS)].to_numpy()
    kernel = shap.KernelExplainer(ensemble.probabilities, np.array([model.background]))
    np.random.seed(0)
    first, second = (kernel.shap_values(scans, l1_reg=0, silent=True) for _ in range(2))
    ours = np.array([Explainer(model).explain(scan) for scan in scans])
    assert np.linalg.norm(ours - first) < np.linalg.norm(second - first)
    assert ours.sum(axis=1) == pytest.approx(first.sum(axis=1))


def test_the_background_itself_scores_zero(model):
    loaded = load_theta_model(model)
    assert not Explainer(loaded).explain(np.array(loaded.background)).any()


def test_equation_one_leaves_out_each_scan_s_own_extremes():
    shapley = np.array([[0.5, 0.2, 0.1, -0.1], [0.1, 0.05, -0.4, 0.02]])
    found = theta(shapley, np.array([[3, 2, 1.5, 1], [1, 2, 1, 1.5]]))
    assert found.theta == pytest.approx([0.7 + 0.55, -0.23 + 0.13])
    assert found.theta_abs == pytest.approx([1.25, 0.36])
    assert found.contributions[0] == pytest.approx([0.5, 0.6, 0.25, -0.1])
