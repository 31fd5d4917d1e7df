"""Make the bundled `cortex` model: python -m recipes.cortex DATA WORK OUT.onnx

It trains four networks: one for each fold, which give the card's scores, and the last on all but
the test sections. A run that is interrupted resumes from WORK.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from qp_tangle import load_model, open_slide
from qp_tangle.cli.console import showing_progress
from qp_tangle.geometry import shapes
from qp_tangle.methods.detect import find_regions
from qp_tangle.models.card import Trial
from qp_tangle.training.model_file import rewrite_card
from qp_tangle.training.networks.devices import join_workers
from recipes.cortex.sections import CLASSES, TEST_SECTIONS, Section, read_sections
from recipes.cortex.training import FINAL_STEPS, FOLD_STEPS, FOLDS, train_network

STAIN = "Amyloid beta, tau or synuclein with DAB and haematoxylin, on whole sections of neocortex"
TRAINED_ON = (
    "12 amyloid sections of temporal cortex from UC Davis with their authors' tracings "
    "(ucdrubinet/BrainSec, GPL-3.0), and 10 sections of other laboratories with model-labelled "
    "outlines. Those are from dgutman/NeuroTK-Dash (Apache-2.0), and from stratifIAD/"
    "graph-topology, john-mlr/deep-learning-project-2021, finkbeiner-lab/"
    "LBD-semi-supervised-learning and mintkw/tau_detection, which state no licence."
)
CAVEATS = (
    "This model is for neocortex, and not for hippocampus, deep nuclei, brainstem or cerebellum. "
    "It learned from 22 sections, so look at its outlines.",
)
NOTES = (
    "All but one of the sections were thumbnails of 23 to 47 µm/px, enlarged to 16.",
    "The design was chosen on the first fold, which flatters the cross-validation a little.",
    "The folds' networks learned from two thirds of the sections, for a third as long as this one.",
    "It can be badly wrong where grey and white matter differ little in colour.",
    "Scores against model-labelled outlines are agreement, and not accuracy.",
)


def dice(model: Path, section: Section) -> list[float]:
    """Of each class, as `--regions` outlines it."""
    with open_slide(section.path) as slide:
        found = {item.label: item.geometry for item in find_regions(slide, load_model(model))}
    scores = []
    for label, area in zip(CLASSES, section.areas, strict=True):
        truth = shapes.repaired(shapes.as_array([area]))[0]
        ours = found.get(label, truth - truth) - section.unsure
        scores.append(2 * (ours & truth).area / (ours.area + truth.area))
    print(section.path.stem, np.round(scores, 3), flush=True)
    return scores


def trial(about: str, scores: Sequence[Sequence[float]]) -> Trial:
    (grey, white), (worst_grey, worst_white) = np.mean(scores, axis=0), np.min(scores, axis=0)
    values = {"grey_dice": grey, "white_dice": white}
    values |= {"worst_grey_dice": worst_grey, "worst_white_dice": worst_white}
    return Trial.of(f"{about}: {len(scores)} sections", values)


def main(data: Path, work: Path, out: Path) -> None:
    everything = read_sections(data, work)
    sections = [section for section in everything if section.path.stem not in TEST_SECTIONS]
    traced, others = [], []
    with showing_progress() as progress, join_workers("auto") as worker:
        for fold in range(FOLDS):
            held_out = sections[fold::FOLDS]
            rest = [section for section in sections if section not in held_out]
            model = train_network(rest, FOLD_STEPS, work / f"fold-{fold + 1}", worker, progress)
            for section in held_out:
                (traced if section.is_traced else others).append(dice(model, section))
        model = train_network(sections, FINAL_STEPS, work / "all", worker, progress)
    tested = [dice(model, section) for section in everything if section not in sections]
    how = f"in {FOLDS}-fold cross-validation by section"
    trials = (
        trial(f"The authors' tracings, {how}", traced),
        trial(f"Model-labelled outlines of other laboratories' sections, {how}", others),
        trial("Model-labelled outlines of test sections of other laboratories", tested),
    )
    changes = {"stain": STAIN, "trained_on": TRAINED_ON, "caveats": CAVEATS, "notes": NOTES}
    card = load_model(model, "cpu").card.model_copy(update=changes | {"tested_on": trials})
    rewrite_card(model, card, out)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
