"""Scoring scans: the probability, Shapley values, THETA and the meta-ROIs, with their report."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from qp_tangle.cohort.audit import add_audit
from qp_tangle.cohort.options import Join
from qp_tangle.files import sha256
from qp_tangle.pet.agreement import TITLES, positivity
from qp_tangle.pet.associations import add_associations
from qp_tangle.pet.model import ThetaModel, fingerprint, load_theta_model
from qp_tangle.pet.scans import Scans
from qp_tangle.pet.shapley import Explainer, theta
from qp_tangle.progress import Progress, silent, tracked
from qp_tangle.reports.findings import Findings, write_frame
from qp_tangle.reports.pet_figures import regional_bars
from qp_tangle.tables import column_key

_MAX_PLOTS = 5000
_USUAL_SHIFT = (0.75, 1.25)


def score_theta(
    table: Path | pd.DataFrame,
    model: Path,
    out: Path,
    join: Join | None = None,
    *,
    volumes: Path | None = None,
    label: str | None = None,
    group: str | None = None,
    cognition: Sequence[str] = (),
    braak: str | None = None,
    progress: Progress = silent,
) -> Findings:
    """Write the scores and their report into `out`.

    Parameters
    ----------
    table
        Regional SUVRs in CSV or Excel, or as `extract_suvrs` returns them.
    model
        A file from `train_theta`.
    out
        The folder for the tables, the figures and the report.
    join
        The case sheets, and which rows to score.
    volumes
        A table with the columns region and volume, for the weighted meta-ROIs.
    label
        The column of visual reads. Default: the one that the model was trained on, if it is there.
    group
        A column of groups to compare, such as the diagnosis.
    cognition
        Columns of cognitive scores.
    braak
        The column of Braak stages.
    progress
        Called with a stage's name and the fraction of it that is done.
    """
    loaded = load_theta_model(model)
    findings = Findings("pet score", "THETA", out)
    with tempfile.TemporaryDirectory() as scratch:
        if isinstance(table, pd.DataFrame):
            findings.table("suvrs", table, pd.DataFrame())
            write_frame(path := Path(scratch, "suvrs.csv"), table)
            table = path
        scans = Scans.load(table, join or Join(), loaded.regions)
    suvrs = scans.suvrs(loaded.regions)
    meta_rois, causes = scans.meta_rois(volumes)
    for cause in causes:
        findings.warn(cause)
    if label is None and scans.find(column_key(usual := str(loaded.card.get("label", "")))):
        label = usual
    reads = scans.reads(label) if label else np.full(len(suvrs), np.nan)
    for name in filter(None, [group, *cognition, braak]):
        scans.column(name)  # a misspelt name should not cost the scoring
    scores = _add_scores(findings, scans, loaded, suvrs, meta_rois, reads, progress)
    findings.statistics["model"] = {"file": model.name, "sha256": sha256(model)} | loaded.card
    add_associations(findings, scans, scores, group, cognition, braak)
    add_audit(findings, scans)
    _add_plots(findings, scans, scores, suvrs)
    return findings.write("theta.html")


def _add_scores(
    findings: Findings,
    scans: Scans,
    model: ThetaModel,
    suvrs: pd.DataFrame,
    meta_rois: pd.DataFrame,
    reads: np.ndarray,
    progress: Progress,
) -> pd.DataFrame:
    x, explainer, seen = suvrs.to_numpy(), Explainer(model), set(model.trained_on)
    shapley = np.array([explainer.explain(row) for row in tracked(x, len(x), "Scoring", progress)])
    found = theta(shapley, x)
    scores = pd.DataFrame(
        {
            "probability": expit([model.log_odds(row) for row in x]),
            "theta": found.theta,
            "theta_abs": found.theta_abs,
        }
    ).join(meta_rois)
    positive = positivity(scores).add_suffix("_positive")
    positive = positive.rename(columns={"probability_positive": "positive"})
    scores = scores.join(positive).assign(read=reads)
    scores["in_training"] = [int(fingerprint(row) in seen) for row in x]
    for name, values in (
        ("scores", scores),
        ("shap", pd.DataFrame(shapley, columns=model.regions)),
        ("contributions", pd.DataFrame(found.contributions, columns=model.regions)),
    ):
        findings.table(name, pd.DataFrame(scans.names() | dict(values.items())), pd.DataFrame())
    findings.headline = {"scans": len(x), "positive by the model": int(scores.positive.sum())}
    findings.statistics["background_probability"] = expit(
        model.log_odds(np.array(model.background))
    )
    if trained := scores.in_training.sum():
        findings.warn(
            f"The model was trained on {trained:,} of these scans, so THETA separates their reads "
            "better than it would new ones. scores.csv marks them."
        )
    # Even in a scan with much tau, the regions of lowest uptake stay near the training median.
    shift = np.median((x / model.background).min(axis=1))
    if not _USUAL_SHIFT[0] < shift < _USUAL_SHIFT[1]:
        findings.warn(
            f"The lowest SUVRs are about {shift:.2f} times the training median. Check "
            "that the tracer and the reference region are those that the model was trained with."
        )
    return scores


def _add_plots(findings: Findings, scans: Scans, scores: pd.DataFrame, suvrs: pd.DataFrame) -> None:
    contributions = findings.tables["contributions"][list(suvrs)].to_numpy()
    names = [", ".join(parts) for parts in zip(*scans.names().values(), strict=True)]
    x = suvrs.to_numpy()
    shown = {key: title for key, title in TITLES.items() if key in scores}
    shown["probability"] = "Probability"
    order = np.argsort(-scores.theta.to_numpy(), kind="stable")[:_MAX_PLOTS]
    findings.section(
        "Each scan",
        "By falling THETA. Open one for its regions: orange raises THETA and blue lowers it. "
        "contributions.csv and shap.csv have the numbers.",
        f"Only the first {_MAX_PLOTS:,} are shown." if len(names) > _MAX_PLOTS else "",
    )
    rows = scores.to_dict("records")
    plots = [
        {
            "name": names[index],
            "values": [rows[index][key] for key in shown],
            "read": {1: "positive", 0: "negative"}.get(rows[index]["read"], "–"),
            "bars": regional_bars(contributions[index], x[index]),
        }
        for index in order
    ]
    content = {"regions": list(suvrs), "titles": list(shown.values()), "plots": plots}
    findings.blocks.append(("scans", content))
