"""Whether the fast recipe costs accuracy: python -m benchmarks.recipes AMYLOID_DATA WORK

Each network trains until validation stops improving. The ResNet-50 runs need a GPU.

- Real plaques, both at 1 µm/px, test the lighter network.
- Simulated tangles, at 0.5 against the paper's 0.11 µm/px, test the coarser pixels too.
"""

import sys
from pathlib import Path

from benchmarks import plaques
from qp_tangle import Annotation, load_model, write_annotations
from qp_tangle.cli.console import showing_progress
from qp_tangle.labels.dataset import Dataset, load_dataset
from qp_tangle.simulation.slides import simulate_slide
from qp_tangle.training.options import TrainSettings
from qp_tangle.training.segmenter import train_segmenter

RECIPES, SIMULATED_SLIDES, FIRST_SEED = ("fast", "paper"), 120, 70_000
MOST_STEPS = 100_000
"""Far more than either needs, so that patience ends each run."""


def train(dataset: Dataset, model: Path, **settings: object) -> Path:
    if not model.exists():
        with showing_progress() as progress:
            train_segmenter(dataset, model, TrainSettings(steps=MOST_STEPS, **settings), progress)
    return model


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


def main(amyloid: Path, work: Path) -> None:
    folds = {fold: plaques.load_fold(amyloid, work, fold) for fold in "0123"}
    tangles = simulated_clicks(work)
    for recipe in RECIPES:
        slides = []
        for fold, (clicks, boxes) in folds.items():
            model = train(
                clicks,
                work / f"plaques-{recipe}-{fold}.onnx",
                recipe=recipe,
                model_mpp=plaques.MODEL_MPP,
            )
            slides += plaques.score_by_slide(model, boxes)
        print(f"{recipe}, real plaques: {plaques.describe(slides)}", flush=True)
        card = load_model(train(tangles, work / f"tangles-{recipe}.onnx", recipe=recipe)).card
        print(
            f"{recipe}, simulated tangles: object F1 {card.tested_on[0].scores['object_f1']:.3f}",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
