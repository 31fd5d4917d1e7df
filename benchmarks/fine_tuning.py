"""What a few labelled patches of a new lab add to the tangle model, and how long that takes.

It starts from the model of `recipes.tangles` that has seen no patch of the set `uclm`, learns from
clicks on patches of five of that set's figures, and is scored on the other five by their authors'
labels. The clicks are model-labelled. Data: Yushkevich et al., pyushkevich/tanglethon-ipynb.
"""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from benchmarks.inputs import DATA
from benchmarks.measure import measure_command
from qp_tangle import Annotation, write_annotations
from qp_tangle.progress import silent
from qp_tangle.training.networks.devices import join_workers
from recipes.tangles.labels import TANGLE, LabelledImage, read_images
from recipes.tangles.scoring import predict_patches
from recipes.tangles.training import LEFT_OUT, MPP, Trainer

LEARNED_FIGURES = "001", "007", "008", "012", "013"
PATCHES_AND_STEPS = (10, 100), (25, 100), (50, 100), (50, 300)


def write_labelled(patches: Sequence[LabelledImage], folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "slides").mkdir(parents=True)
    for patch in patches:
        scale = {"resolution": (1e4 / patch.mpp,) * 2, "resolutionunit": "centimeter"}
        pixels = np.asarray(Image.open(patch.path).convert("RGB"))
        tifffile.imwrite(folder / "slides" / f"{patch.path.stem}.tif", pixels, **scale)
        clicks = [Annotation(outline.centroid, TANGLE) for outline in patch.tangles]
        write_annotations(folder / "clicks" / f"{patch.path.stem}.geojson", clicks)


def describe(model: Path, patches: Sequence[LabelledImage], work: Path) -> str:
    predictions = predict_patches(model, patches, work, model.with_suffix(".results"))
    tangles = [p.confidence > 0 for p in predictions if p.is_tangle]
    others = [p.confidence > 0 for p in predictions if not p.is_tangle]
    return f"{sum(tangles)} of {len(tangles)} tangles, {sum(others)} of {len(others)} others"


def run(work: Path) -> None:
    work, new_lab = work / "tangles", [i for i in read_images(DATA) if i.source == "uclm"]
    with join_workers("auto") as worker:
        trainer = Trainer(DATA, work, MPP, worker, silent)
        start, _ = trainer.train("without-uclm", LEFT_OUT["without-uclm"])
    tested = [patch for patch in new_lab if patch.figure not in LEARNED_FIGURES]
    pool = [patch for patch in new_lab if patch.figure in LEARNED_FIGURES]
    pool = [pool[index] for index in np.random.default_rng(0).permutation(len(pool))]
    print(f"No patches: {describe(start, tested, work)}", flush=True)
    for count, steps in PATCHES_AND_STEPS:
        write_labelled(pool[:count], folder := work / f"tuned-{count}-{steps}")
        options = "--labels", folder / "clicks", "--init", start, "--steps", steps
        model = folder / "tuned.onnx"
        cost = measure_command("train", "segmenter", folder / "slides", *options, "--out", model)
        clicks = sum(len(patch.tangles) for patch in pool[:count])
        scores = describe(model, tested, work)
        print(f"{count} patches, {clicks} clicks, {steps} steps: {scores}; {cost}", flush=True)
