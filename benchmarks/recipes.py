"""Whether the fast recipe costs accuracy.

Each network trains until validation stops improving. The ResNet-50 runs need a GPU.

- Real plaques, both at 1 µm/px, test the lighter network.
- Simulated tangles, at 0.5 against the paper's 0.11 µm/px, test the coarser pixels too.
"""

from functools import partial
from pathlib import Path

import torch

from benchmarks import plaques
from benchmarks.inputs import MissingError
from qp_tangle import Annotation, load_model, write_annotations
from qp_tangle.labels.dataset import Dataset, load_dataset
from qp_tangle.simulation.slides import simulate_slide

RECIPES, SIMULATED_SLIDES, FIRST_SEED = ("fast", "paper"), 120, 70_000
MOST_STEPS = 100_000
"""Far more than either needs, so that patience ends each run."""


def simulated_clicks(work: Path) -> Dataset:
    for seed in range(FIRST_SEED, FIRST_SEED + SIMULATED_SLIDES):
        if not (clicks := work / "clicks" / f"{seed}.geojson").exists():
            truth = simulate_slide(
                work / "slides" / f"{seed}.tif",
                (4096, 4096),
                0.11,
                seed,
                tissue_share=1,
                distinct_fields=1,
            )
            write_annotations(
                clicks, [Annotation(t.geometry.centroid, t.label) for t in truth.tangles]
            )
    return load_dataset([work / "slides"], work / "clicks")


def run(work: Path) -> None:
    if not torch.cuda.is_available():
        raise MissingError("a GPU")
    work = work / "recipes"
    folds = {fold: plaques.load_fold(work, fold) for fold in "0123"}
    tangles = simulated_clicks(work)
    for recipe in RECIPES:
        train, slides = partial(plaques.trained, recipe=recipe, steps=MOST_STEPS), []
        for fold, (clicks, boxes) in folds.items():
            path = work / f"plaques-{recipe}-{fold}.onnx"
            slides += plaques.score_by_slide(
                train(clicks, path, model_mpp=plaques.MODEL_MPP), boxes
            )
        print(f"{recipe}, real plaques: {plaques.describe(slides)}", flush=True)
        (trial,) = load_model(train(tangles, work / f"tangles-{recipe}.onnx")).card.tested_on
        print(f"{recipe}, simulated tangles: object F1 {trial.scores['object_f1']:.3f}", flush=True)
