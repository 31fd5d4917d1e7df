"""Fitting the network in two stages: without the patches, and then with some or all of them."""

import copy
from collections.abc import Collection, Sequence
from functools import cached_property, partial
from pathlib import Path

import torch

from qp_tangle.progress import Progress, prefixed
from qp_tangle.training.networks.architectures import Segmenter
from qp_tangle.training.networks.devices import Worker
from qp_tangle.training.networks.fit import Objective, fit
from qp_tangle.training.networks.losses import segmentation_loss
from qp_tangle.training.recipes import RECIPES
from recipes.tangles.batches import TangleBatches
from recipes.tangles.labels import TEST_FIELDS, LabelledImage, read_images
from recipes.tangles.scenes import Scene, amyloid_scenes, real_scenes, simulated_scenes

SEED = 2027
SHARES = {
    "uclm": 0.32,
    "phf1": 0.15,
    "ftld-tau": 0.03,
    "fields": 0.08,
    "no counterstain": 0.07,
    "section": 0.1,
    "amyloid": 0.07,
    "simulated": 0.18,
}
"""Of the training tiles, by source."""
_TILE_UM, _FIRST_STEPS, _SECOND_STEPS = 128, 2500, 2500


class Trainer:
    """Every network starts from one first stage. Each resumes from its checkpoint in `work`."""

    def __init__(
        self, data: Path, work: Path, mpp: float, worker: Worker, progress: Progress
    ) -> None:
        self.images = [image for image in read_images(data) if image.path.name not in TEST_FIELDS]
        changes = {"mpp": mpp, "tile_px": round(_TILE_UM / mpp), "tversky": 0.5, "epoch_steps": 250}
        self.recipe = RECIPES["fast"].model_copy(update=changes)
        self._data, self._work, self._worker, self._progress = data, work, worker, progress

    def train(self, name: str, left_out: Collection[str] = ()) -> Segmenter:
        """A network that has seen no patch of the figures in `left_out`."""
        patches = [image for image in self.images if image.figure and image.figure not in left_out]
        network = copy.deepcopy(self._first_stage)
        self._fit(network, name, self._scenes(patches) + self._other_scenes, _SECOND_STEPS)
        return network

    @cached_property
    def _first_stage(self) -> Segmenter:
        torch.manual_seed(SEED)
        network = Segmenter(self.recipe.architecture, classes=1, pretrained=True)
        self._fit(network, "first-stage", self._other_scenes, _FIRST_STEPS)
        return network

    @cached_property
    def _other_scenes(self) -> list[Scene]:
        return [
            *self._scenes([image for image in self.images if not image.figure]),
            *amyloid_scenes(self._data, self.recipe.mpp, SEED),
            *simulated_scenes(self.recipe.mpp, SEED),
        ]

    def _scenes(self, images: Sequence[LabelledImage]) -> list[Scene]:
        return list(real_scenes(images, self.recipe.mpp, SEED))

    def _fit(self, network: Segmenter, name: str, scenes: Sequence[Scene], steps: int) -> None:
        recipe = self.recipe.model_copy(update={"steps": steps})
        batches = TangleBatches(scenes, SHARES, recipe.mpp, recipe.tile_px, recipe.batch_size, SEED)
        objective = Objective(
            batches, partial(segmentation_loss, recipe=recipe), mines_hard_negatives=False
        )
        checkpoint = self._work / name / "checkpoint.pt"
        fit(network, objective, recipe, self._worker, checkpoint, prefixed(self._progress, name))
