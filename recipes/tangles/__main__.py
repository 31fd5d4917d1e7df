"""Make the bundled `tangles` model: python -m recipes.tangles DATA WORK OUT.onnx

It trains seven networks: a first stage, from which all others start; one for each fold and one
without the set `uclm`, which give the threshold and the scores; and the last on every patch. A run
that is interrupted resumes from WORK.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from qp_tangle.cli.console import showing_progress
from qp_tangle.models.card import Trial
from qp_tangle.slides.discovery import fingerprint
from qp_tangle.training.model_file import rewrite_card
from qp_tangle.training.networks.devices import join_workers
from recipes.tangles.labels import TEST_FIELDS, LabelledImage, read_images
from recipes.tangles.scoring import (
    Prediction,
    choose_threshold,
    field_errors,
    field_scores,
    patch_scores,
    predict_patches,
    simulated_f1,
)
from recipes.tangles.training import FOLDS, LEFT_OUT, MPP, WITHOUT_SET, Trainer

STAIN = "Phosphorylated tau with DAB, and a blue or violet counterstain or none"
CREDIT = (
    "The patches and the labels of their centres are those of Yushkevich et al. "
    "(pyushkevich/tanglethon-ipynb). Other tau images are from mintkw/tau_detection, "
    "mary-alegro/AVID_pipeline, stratifIAD/unet-pytorch (none of these states a licence), "
    "aramis-lab/miccai2022-stratifiad (MIT) and Pidongg/dl_histopathology (AGPL-3.0). Fields "
    "without tangles are those of Wong et al. (doi:10.17605/OSF.IO/FCPMW; no licence text seen)."
)
CAVEATS = (
    "This model learned from only about 350 real tangles, in small patches, 11 fields and one "
    "section, and no pathologist has validated it on whole slides.",
    "Its tangles include pre-tangles, which the tangle paper's CERAD-like grades leave out.",
)
NOTES = (
    "All outlines, and every label but those of the patches' centres, are model-labelled.",
    "The patches were cut from figures, so their slides and donors are unknown, and a donor may "
    "be on both sides of a fold. The intervals take the patches as independent.",
    "Figures 098 and 099 hold cases that the authors' own network got wrong.",
    "It gives no NFTDetector score, having seen one whole slide.",
)


def patch_trial(about: str, outcomes: Sequence[tuple[bool, bool]]) -> Trial:
    tangles = sum(is_tangle for is_tangle, _ in outcomes)
    data = (
        f"NFT, {about}: {tangles} real patches with a tangle and {len(outcomes) - tangles} without"
    )
    return Trial.of(data, patch_scores(outcomes))


def patch_trials(predictions: dict[str, list[Prediction]], simulated: np.ndarray) -> list[Trial]:
    """No patch helps to choose the threshold at which it is scored."""
    pooled = [prediction for fold in FOLDS for prediction in predictions[fold]]
    outcomes = {}
    for name, own in predictions.items():
        others = [p for p in pooled if p.patch.figure not in LEFT_OUT[name]]
        threshold = choose_threshold(others, simulated)
        outcomes[name] = [(p.patch, (p.is_tangle, p.confidence >= threshold)) for p in own]
    named = [row for fold in FOLDS for row in outcomes[fold] if row[0].source != "ftld-tau"]
    usual = [outcome for patch, outcome in named if patch.figure not in ("098", "099")]
    trials = [
        patch_trial("in 4-fold cross-validation by figure", [outcome for _, outcome in named]),
        patch_trial("the same without figures 098 and 099", usual),
    ]
    for source, name in WITHOUT_SET.items():
        own_set = [outcome for patch, outcome in outcomes[name] if patch.source == source]
        trials.append(patch_trial(f"with the set {source} left out", own_set))
    return trials


def field_trials(model: Path, fields: Sequence[LabelledImage]) -> list[Trial]:
    """Each kind apart, since one would hide the other."""
    trials = []
    for source, kind in (("fields", "with"), ("no counterstain", "without")):
        own = [field_errors(model, f, model.parent) for f in fields if f.source == source]
        true, _, missed, area_mm2 = errors = np.sum(own, axis=0)
        about = (
            f"NFT, on {len(own)} real fields {kind} a counterstain that it did not learn from: "
            f"{true + missed:.0f} model-labelled tangles in {area_mm2:.2g} mm²"
        )
        trials.append(Trial.of(about, field_scores(errors)))
    return trials


def main(data: Path, work: Path, out: Path) -> None:
    images, predictions = read_images(data), {}
    with showing_progress() as progress, join_workers("auto") as worker:
        trainer = Trainer(data, work, MPP, worker, progress)
        for name, figures in LEFT_OUT.items():
            patches = [i for i in images if i.figure in figures and i.authors_label]
            model, _ = trainer.train(name, figures)
            predictions[name] = predict_patches(model, patches, work, work / name / "results")
        model, card = trainer.train("tangles")

    simulated = simulated_f1(model, work)
    threshold = choose_threshold([p for fold in FOLDS for p in predictions[fold]], simulated)
    tangles = sum(len(image.tangles) for image in trainer.images)
    changes = {
        "thresholds": (threshold,),
        "stain": STAIN,
        "trained_on": f"{tangles} outlines of real tangles in {len(trainer.images)} images, also "
        f"pasted onto other tissue, and simulated ones. {CREDIT}",
        "caveats": CAVEATS,
        "notes": NOTES,
        "seen_images": tuple(sorted(fingerprint(image.path) for image in trainer.images)),
    }
    card = card.model_copy(update=changes)
    rewrite_card(model, card, draft := work / f"tangles-{threshold}" / "tangles.onnx")
    fields = [image for image in images if image.path.name in TEST_FIELDS]
    trials = *patch_trials(predictions, simulated), *field_trials(draft, fields)
    rewrite_card(model, card.model_copy(update={"tested_on": trials}), out)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
