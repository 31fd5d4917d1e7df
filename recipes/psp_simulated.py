"""Make the bundled `psp-simulated` model: python -m recipes.psp_simulated WORK OUT.onnx

The slides that test it have seeds of their own, which nothing was chosen on.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from qp_tangle import write_annotations
from qp_tangle.cli.console import showing_progress
from qp_tangle.labels.examples import Examples, load_examples
from qp_tangle.models.classes import FRAGMENT, NON_TAU
from qp_tangle.progress import Progress, tracked
from qp_tangle.reports.page import write_page
from qp_tangle.settings import ExampleSettings
from qp_tangle.simulation.psp import REGIONS, simulate_psp_slide
from qp_tangle.tables import write_table
from qp_tangle.training.classifier import train_classifier
from qp_tangle.training.model_file import rewrite_card
from qp_tangle.training.options import ClassifierSettings

TRAINING_SEEDS, TEST_SEEDS = range(1000, 1160), range(9000, 9040)
COMMON_SHARE = 0.35
"""Of the fragments and non-tau objects, which are most, this share trains. All of them test."""
SETTINGS = ClassifierSettings(
    stain="Tau (AT8) with DAB and haematoxylin",
    credit="Every slide is simulated.",
    simulated=True,
    trees=100,
    feature_share=0.2,
)
"""The paper's 2,500 trees would not fit a bundled file."""
NOTES = ("It has seen no real tissue. Its scores show that the method works, and no more.",)


def simulate(work: Path, progress: Progress) -> Examples:
    """One slide in four is a 20x scan."""
    seeds = [*TRAINING_SEEDS, *TEST_SEEDS]
    for seed in tracked(seeds, len(seeds), "Simulating", progress):
        if not (labels := work / "labels" / f"{seed}.geojson").exists():
            side_px, mpp = (2048, 0.25) if seed // 4 % 4 else (1024, 0.5)
            region = list(REGIONS)[seed % 4]
            slide = work / "slides" / f"{seed}.tif"
            write_annotations(labels, simulate_psp_slide(slide, region, seed, side_px, mpp))
    rows = [{"slide": s, "case": s, "split": "test" * (s in TEST_SEEDS)} for s in seeds]
    write_table(work / "cases.csv", list(rows[0]), rows)
    settings = ExampleSettings(cases=work / "cases.csv")
    return load_examples([work / "slides"], work / "labels", settings, progress)


def main(work: Path, out: Path) -> None:
    with showing_progress() as progress:
        examples = simulate(work, progress)
        is_rare = ~np.isin(examples.labels, [FRAGMENT, NON_TAU])
        chance = np.random.default_rng(0).random(len(is_rare))
        kept = examples.held_out | is_rare | (chance < COMMON_SHARE)
        columns = {k: v[kept] for k, v in vars(examples).items() if isinstance(v, np.ndarray)}
        examples = replace(examples, **columns, fingerprints=())
        card, tested = train_classifier(examples, out, SETTINGS, progress=progress)
    rewrite_card(out, card := card.model_copy(update={"notes": NOTES}))
    write_page(work / "report.html", "classifier.html", card=card, tested=tested)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
