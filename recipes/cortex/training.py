"""Fitting one network to some of the sections."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch

from qp_tangle.models.card import Architecture, Card
from qp_tangle.progress import Progress, prefixed
from qp_tangle.training.cards import of_network
from qp_tangle.training.networks.architectures import Segmenter
from qp_tangle.training.networks.devices import Worker
from qp_tangle.training.networks.export import export
from qp_tangle.training.networks.fit import Objective, fit
from qp_tangle.training.networks.losses import segmentation_loss
from qp_tangle.training.recipes import RECIPES
from recipes.cortex.batches import SectionBatches
from recipes.cortex.sections import CLASSES, Section

SEED, FOLDS = 2027, 3
FOLD_STEPS, FINAL_STEPS = 2500, 7000
RECIPE = RECIPES["regions"].model_copy(
    update={
        "architecture": Architecture(
            encoder=RECIPES["regions"].architecture.encoder,
            depth=5,
            decoder_channels=(48, 32, 16),
            local_contrast=True,
        ),
        "mpp": 80.0,
        "tile_px": 192,
        "batch_size": 6,
        "epoch_steps": 250,
        "learning_rate": 5e-3,
        "tversky": 1.0,
    }
)


def train_network(
    sections: Sequence[Section], steps: int, folder: Path, worker: Worker, progress: Progress
) -> Path:
    """The file of a model in `folder`, which also holds its checkpoint."""
    if (path := folder / "cortex.onnx").exists():
        return path
    torch.manual_seed(SEED)
    network = Segmenter(RECIPE.architecture, len(CLASSES), pretrained=True)
    torch.nn.init.zeros_(network.model.segmentation_head[0].bias)  # regions are not rare
    batches = SectionBatches(sections, RECIPE.mpp, RECIPE.tile_px, RECIPE.batch_size, SEED)
    loss = partial(segmentation_loss, recipe=RECIPE)
    objective = Objective(batches, loss, mines_hard_negatives=False)
    recipe, progress = RECIPE.model_copy(update={"steps": steps}), prefixed(progress, folder.name)
    fit(network, objective, recipe, worker, folder / "checkpoint.pt", progress)
    card = Card(
        name="cortex",
        kind="regions",
        classes=CLASSES,
        thresholds=(0.35, 0.35),
        outline_threshold=0.35,  # below one half, so that no gap opens where the two meet
        min_area_um2=500_000,
        averages_flips=True,
        remainder="Other tissue",
        min_tissue_mm2=20,
        **of_network(RECIPE),
    )
    export(network, card, path, sections[0].read(RECIPE.mpp)[0])
    return path
