"""Fitting the network in two stages: without the patches, and then with some or all of them."""

import copy
from collections.abc import Collection, Sequence
from functools import cached_property, partial
from pathlib import Path

import torch

from qp_tangle import load_model
from qp_tangle.models.card import Card
from qp_tangle.progress import Progress, prefixed
from qp_tangle.training.cards import of_network
from qp_tangle.training.networks.architectures import Segmenter
from qp_tangle.training.networks.devices import Worker
from qp_tangle.training.networks.export import export
from qp_tangle.training.networks.fit import Objective, fit
from qp_tangle.training.networks.losses import segmentation_loss
from qp_tangle.training.recipes import RECIPES
from recipes.tangles.batches import TangleBatches
from recipes.tangles.labels import TANGLE, TEST_FIELDS, LabelledImage, read_images
from recipes.tangles.scenes import Scene, amyloid_scenes, real_scenes, simulated_scenes

SEED, MPP = 2027, 1.0
FOLDS = {
    "fold-1": ("001", "008", "099", "041", "042"),  # 041 and 042 show some of the same objects
    "fold-2": ("007", "097", "013", "053"),
    "fold-3": ("012", "098"),
    "fold-4": ("026", "027"),
}
"""The figures that each leaves out."""
LEFT_OUT = FOLDS | {
    "without-uclm": ("001", "007", "008", "012", "013", "026", "027", "097", "098", "099")
}
WITHOUT_SET = {"uclm": "without-uclm", "phf1": "fold-1", "ftld-tau": "fold-2"}
"""The network that has seen no patch of each set."""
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
_MIN_AREA_UM2 = 30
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

    def train(self, name: str, left_out: Collection[str] = ()) -> tuple[Path, Card]:
        """The file and card of a model that has seen no patch of the figures in `left_out`."""
        patches = [image for image in self.images if image.figure and image.figure not in left_out]
        network = copy.deepcopy(self._first_stage)
        self._fit(network, name, self._scenes(patches) + self._other_scenes, _SECOND_STEPS)
        return self._export(network, name)

    def first_stage(self) -> tuple[Path, Card]:
        """As `train`, for the network that has seen no patch at all."""
        return self._export(copy.deepcopy(self._first_stage), "first-stage")

    def _export(self, network: Segmenter, name: str) -> tuple[Path, Card]:
        if not (path := self._work / name / f"{name}.onnx").exists():
            card = Card(
                name=name,
                kind="segmenter",
                classes=(TANGLE,),
                thresholds=(0.5,),
                min_area_um2=_MIN_AREA_UM2,
                includes_pretangles=True,
                **of_network(self.recipe),
            )
            export(network, card, path, self._other_scenes[-1].pixels)
        return path, load_model(path, "cpu").card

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
