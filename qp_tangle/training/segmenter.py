"""From labelled slides to a tested U-Net: split, cut, fit, export, and score on unseen cases."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch

from qp_tangle.evaluation.compare import compare
from qp_tangle.evaluation.scores import total
from qp_tangle.labels.dataset import Dataset, LabelledSlide
from qp_tangle.methods.catalogue import load_model
from qp_tangle.models.card import Card, Trial
from qp_tangle.progress import Progress, silent, tracked
from qp_tangle.settings import Device
from qp_tangle.training import cards
from qp_tangle.training.cards import Trained
from qp_tangle.training.model_file import rewrite_card
from qp_tangle.training.networks.architectures import Segmenter
from qp_tangle.training.networks.devices import join_workers
from qp_tangle.training.networks.export import export, start
from qp_tangle.training.networks.fit import Lesson, best_epoch, fit
from qp_tangle.training.networks.losses import segmentation_loss
from qp_tangle.training.networks.search import search
from qp_tangle.training.networks.validation import validate, validate_areas
from qp_tangle.training.options import TrainSettings
from qp_tangle.training.recipes import SegmenterRecipe, segmenter_recipe
from qp_tangle.training.tiles.batches import AreaBatches, Batches
from qp_tangle.training.tiles.patches import cut_patches, sample_of
from qp_tangle.training.tiles.splits import split_by_case


def train_segmenter(
    dataset: Dataset, out: Path, settings: TrainSettings, progress: Progress = silent
) -> Trained | None:
    """Train a U-Net and write it to `out`. The same call resumes a run that was interrupted.

    Under torchrun, the first process writes the model and the others return None.
    """
    of_areas = settings.recipe == "regions"
    parent = cards.load_parent(settings, "regions" if of_areas else "segmenter")
    recipe = segmenter_recipe(settings, parent.card if parent else None)
    cards.check_resolutions(dataset.slides, recipe.mpp)
    split, work = split_by_case(dataset.slides, settings.seed), settings.work_folder(out)
    train, validation = (
        cut_patches(slides, dataset.classes, recipe.mpp, work / "patches", progress)
        for slides in (split.train, split.validation)
    )
    sizes = [t.outline.area * s.mpp**2 for s in split.train for t in s.targets if t.traced]
    names = [[patch.path.name for patch in part] for part in (train, validation)]
    run = work / cards.run_name(
        recipe, settings.seed, settings.search, parent and parent.sha256, *names
    )

    def build() -> Segmenter:
        torch.manual_seed(settings.seed)
        return start(Segmenter, recipe.architecture, len(dataset.classes), parent)

    def teach(recipe: SegmenterRecipe) -> Lesson:
        sampler = AreaBatches if of_areas else Batches
        judge = partial(validate, mpp=recipe.mpp, typical_um2=np.median(sizes))
        return Lesson(
            sampler(train, recipe.tile_px, recipe.batch_size, (settings.seed, worker.rank)),
            partial(segmentation_loss, recipe=recipe),
            partial(validate_areas if of_areas else judge, patches=validation),
            recipe.patience,
        )

    with join_workers(settings.device) as worker:
        if trials := settings.search:
            recipe = search(build, teach, recipe, trials, settings.seed, worker, run, progress)
        network = build()
        history = fit(network, teach(recipe), recipe, worker, run / "checkpoint.pt", progress)
    if not worker.leads:
        return None

    chosen = best_epoch(history).validation
    assert chosen is not None
    card = Card(
        name=out.stem,
        kind="regions" if of_areas else "segmenter",
        classes=dataset.classes,
        thresholds=chosen.thresholds,
        outline_threshold=chosen.outline_threshold,
        min_area_um2=chosen.min_area_um2,
        **cards.of_network(recipe) | cards.origin(split, settings, parent, counts=not of_areas),
    )
    progress("Exporting", 0)
    card = export(network, card, draft := run / "model.onnx", sample_of(validation))
    card = card.model_copy(
        update={"tested_on": _test(draft, split.test, settings.device, progress)}
    )
    rewrite_card(draft, card, out)
    return Trained(card, recipe, split, history)


def _test(
    path: Path, slides: Sequence[LabelledSlide], device: Device, progress: Progress
) -> tuple[Trial, ...]:
    if not slides:
        return ()
    model = load_model(path, device)
    rows = [
        row
        for slide in tracked(slides, len(slides), "Testing", progress)
        for row in compare(slide, model)
    ]
    trials, of_areas = [], model.card.kind == "regions"
    for label in model.card.classes:
        scores = total([row.tally for row in rows if row.label == label]).scores()
        scores = {k: v for k, v in scores.items() if not (of_areas and k.startswith("object"))}
        data = f"{label}, on held-out cases: {cards.describe(slides, not of_areas)}"
        trials.append(Trial.of(data, scores))
    return tuple(trials)
