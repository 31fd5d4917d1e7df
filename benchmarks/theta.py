"""THETA on simulated cohorts, against shap's KernelExplainer.

KernelExplainer calls the same ensemble through LightGBM's and scikit-learn's own predictors. The
two sides take turns, scan by scan, and are compared in CPU seconds.
"""

import time
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import shap
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from benchmarks.measure import measure_command
from qp_tangle.pet.ensemble import Ensemble, fit_ensemble
from qp_tangle.pet.regions import REGIONS
from qp_tangle.pet.shapley import Explainer, theta
from qp_tangle.simulation.pet import simulate_pet

SCANS = 60
CONVERGED = 2**19


def cohort(path: Path, people: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    simulate_pet(path, REGIONS, people, seed)
    table = pd.read_csv(path)
    reads = (table.read == "positive").to_numpy(float)
    return table[list(REGIONS)].to_numpy(), reads, table.participant.to_numpy()


def compare_explainers(ensemble: Ensemble, scans: np.ndarray) -> float:
    """Returns KernelExplainer's seconds per scan."""
    model = ensemble.to_model(REGIONS)
    kernel = shap.KernelExplainer(ensemble.probabilities, np.array([model.background]))
    sides = {
        "ours": Explainer(model).explain,
        "converged": Explainer(model, CONVERGED).explain,
        "defaults": lambda scan: kernel.shap_values(scan, silent=True),
        "defaults again": lambda scan: kernel.shap_values(scan, silent=True),
        "l1_reg=0": lambda scan: kernel.shap_values(scan, l1_reg=0, silent=True),
        "l1_reg=0 again": lambda scan: kernel.shap_values(scan, l1_reg=0, silent=True),
    }
    np.random.seed(0)
    seconds, values = dict.fromkeys(sides, 0.0), {name: np.zeros(scans.shape) for name in sides}
    for index, scan in enumerate(scans):
        for name, explain in sides.items():
            start = time.process_time()
            values[name][index] = explain(scan)
            seconds[name] += (time.process_time() - start) / len(scans)
    for name in ("ours", "defaults", "l1_reg=0"):
        ratio = seconds[name] / seconds["ours"]
        print(f"{name}: {1000 * seconds[name]:.1f} ms a scan, {ratio:.0f} times ours")
    pairs = [(a, b) for a in ("defaults", "l1_reg=0") for b in (f"{a} again", "ours", "converged")]
    for pair in [*pairs, ("ours", "converged")]:
        shapley = np.subtract(*(values[name] for name in pair))
        thetas = np.subtract(*(theta(values[name], scans).theta for name in pair))
        shapley_rms, theta_rms = (np.sqrt(np.mean(gaps**2)) for gaps in (shapley, thetas))
        print(f"{' against '.join(pair)}: RMS {shapley_rms:.5f} in SHAP, {theta_rms:.4f} in THETA")
    return seconds["defaults"]


def run(work: Path) -> None:
    (work := work / "theta").mkdir(parents=True, exist_ok=True)
    suvrs, reads, people = cohort(work / "train.csv", 865, seed=101)
    new, truth, _ = cohort(work / "new.csv", 1075, seed=102)
    ensemble = fit_ensemble(suvrs, reads, people)
    deep = [
        ("forest", RandomForestClassifier(500, random_state=0)),
        ("boosting", lightgbm.LGBMClassifier(verbose=-1, n_jobs=1)),
    ]
    voting = VotingClassifier(deep, voting="soft").fit(suvrs, reads)
    for name, probabilities in (
        ("the ensemble", ensemble.probabilities(new)),
        ("a vote of deep trees", voting.predict_proba(new)[:, 1]),
    ):
        accuracy = balanced_accuracy_score(truth, probabilities >= 0.5)
        auc = roc_auc_score(truth, probabilities)
        print(f"{name}, on {len(new)} new scans: balanced accuracy {accuracy:.3f}, AUC {auc:.3f}")

    half = SCANS // 2
    scans = np.vstack([new[truth == read][:half] for read in (0, 1)])
    kernel_s = compare_explainers(ensemble, scans) * len(new)
    model, out = work / "theta.json", work / "scores"
    cost = measure_command("pet", "train", work / "train.csv", "--label", "read", "--out", model)
    print(f"pet train, {len(suvrs)} scans: {cost}")
    cost = measure_command("pet", "score", work / "new.csv", "--model", model, "--out", out)
    print(f"pet score, {len(new)} scans: {cost}. KernelExplainer, scaled: {kernel_s:.0f} CPU")
