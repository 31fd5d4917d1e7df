"""How a network is built and fitted, and the options that adjust that. Imports no torch."""

from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import Field

from qp_tangle.models.card import Architecture, Card
from qp_tangle.settings import Device, Options


class Recipe(Options):
    architecture: Architecture
    mpp: float
    tile_px: int
    batch_size: int
    steps: int
    epoch_steps: int
    """Steps between two checkpoints."""
    learning_rate: float
    weight_decay: float


class SegmenterRecipe(Recipe):
    alpha: float
    """The weight of false positives in the Tversky loss. False negatives get 1 - alpha."""
    tversky: float
    cross_entropy: float
    """The two losses' weights. Tversky alone drives every confidence to 0 or 1."""
    patience: int
    """Stop after this many epochs without a better validation score."""


RECIPES = {
    # This encoder has no layer that pools over the whole tile, so a pixel's score depends only on
    # its surroundings and not on the tile grid.
    "fast": SegmenterRecipe(
        architecture=Architecture(
            encoder="tu-tf_mobilenetv3_small_minimal_100",
            depth=4,
            decoder_channels=(32, 16),
        ),
        mpp=0.5,
        tile_px=160,
        batch_size=16,
        steps=4000,
        epoch_steps=400,
        learning_rate=4e-3,
        weight_decay=0.02,
        alpha=0.5,
        tversky=0.15,
        cross_entropy=10,
        patience=15,
    ),
    "paper": SegmenterRecipe(
        architecture=Architecture(
            encoder="resnet50", depth=5, decoder_channels=(256, 128, 64, 32, 16)
        ),
        mpp=0.11,
        tile_px=1024,
        batch_size=4,
        steps=100_000,
        epoch_steps=2000,
        learning_rate=1e-5,
        weight_decay=0.01,
        alpha=0.3,
        tversky=1,
        cross_entropy=0,
        patience=10,
    ),
}
RECIPES["regions"] = RECIPES["fast"].model_copy(
    update={"mpp": 8.0, "batch_size": 8, "steps": 800, "epoch_steps": 200, "cross_entropy": 2.0}
)
DETECTOR = Recipe(
    architecture=Architecture(
        encoder="resnet18", depth=4, decoder_channels=(64,), blocks=(1, 1, 1, 1)
    ),
    mpp=1,
    tile_px=160,
    batch_size=16,
    steps=4000,
    epoch_steps=600,
    learning_rate=2e-3,
    weight_decay=0.05,
)

_FINE_TUNING_RATE_SHARE = 0.25
R = TypeVar("R", bound=Recipe)


class CardSettings(Options):
    """What the training of any kind of model takes."""

    seed: int = Field(0, ge=0, description="Fixes the split, the samples and the first weights.")
    stain: str = Field("not stated", description="For the card: antibody and chromogen.")
    credit: str = Field("", description="For the card: whose slides and labels these are.")


class NetworkSettings(CardSettings):
    """A value that is not given is the recipe's."""

    init: str | None = Field(None, description="A model to fine-tune, by name or path.")
    model_mpp: Annotated[float, Field(ge=0.05, le=64)] | None = Field(
        None, description="The µm per pixel that the network sees."
    )
    steps: Annotated[int, Field(ge=1)] | None = Field(None, description="Training steps.")
    batch_size: Annotated[int, Field(ge=2)] | None = Field(None, description="Tiles per step.")
    learning_rate: Annotated[float, Field(gt=0)] | None = Field(None, description="Its peak value.")
    device: Device = Field("auto", description="auto takes a GPU if there is one.")
    work: Path | None = Field(
        None, description="Folder for cached pixels and checkpoints. Default: beside the model."
    )

    def work_folder(self, model: Path) -> Path:
        return self.work or model.with_suffix(".work")

    def adjust(self, recipe: R, parent: Card | None = None) -> R:
        """The recipe as it is to be run, from scratch or from the `parent` model."""
        changes = {}
        if parent:
            rate = recipe.learning_rate * _FINE_TUNING_RATE_SHARE
            changes = {
                "architecture": parent.architecture,
                "mpp": parent.mpp,
                "learning_rate": rate,
            }
        given = self.model_dump(include={"steps", "batch_size", "learning_rate", "alpha"})
        changes |= {key: value for key, value in (given | {"mpp": self.model_mpp}).items() if value}
        if self.steps:  # a short run still gets several epochs
            changes["epoch_steps"] = min(recipe.epoch_steps, -(-self.steps // 4))
        return recipe.model_copy(update=changes)


class TrainSettings(NetworkSettings):
    """How to train a segmenter."""

    recipe: Literal["fast", "paper", "regions"] = Field(
        "fast",
        description="fast suits a CPU; paper is the ResNet-50 U-Net, and needs a GPU; regions "
        "learns drawn areas, such as grey matter, at 8 µm/px.",
    )
    alpha: Annotated[float, Field(gt=0, lt=1)] | None = Field(
        None, description="Tversky weight of false positives, against 1 - alpha for misses."
    )
    search: int = Field(
        0, ge=0, description="Optuna trials for learning rate, weight decay and alpha, run first."
    )


class DetectorSettings(NetworkSettings):
    """How to train a detector. The last four are steps of Wong et al."""

    folds: Annotated[int, Field(ge=2)] | None = Field(
        None, description="Cross-validate by case, and then train on every case."
    )
    reinhard: bool = Field(False, description="Normalise each slide's colours first.")
    merge: tuple[str, ...] = Field(
        (), description="Classes whose overlapping boxes are joined, in labels and in finds."
    )
    second_round: bool = Field(
        False, description="Add the first model's confident finds to the labels, and train again."
    )
    check: tuple[str, ...] = Field(
        (), description="Classes whose finds a second network has to confirm."
    )


class ClassifierSettings(CardSettings):
    """How to train a classifier."""

    folds: Literal["slide", "stratified"] = Field(
        "slide",
        description="slide holds out whole cases, where each class has three; stratified is the "
        "paper's ten folds of objects.",
    )
    search: int = Field(0, ge=0, description="Random trials of the paper's search, in each fold.")
    trees: Annotated[int, Field(ge=1)] | None = Field(
        None, description="Trees per forest. Default: the paper's 100 to 800."
    )
