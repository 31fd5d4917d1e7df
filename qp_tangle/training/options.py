"""The options of training. This module imports nothing heavy, so that help is quick."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from qp_tangle.settings import Device, Options


class CardSettings(Options):
    """What the training of any kind of model takes."""

    seed: int = Field(0, ge=0, description="Fixes the split, the samples and the first weights.")
    stain: str = Field("not stated", description="For the card: antibody and chromogen.")
    credit: str = Field("", description="For the card: whose slides and labels these are.")
    simulated: bool = Field(
        False, description="For the card: the lesions are simulated, so every result warns of it."
    )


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
    folds: Annotated[int, Field(ge=0)] | None = Field(
        None,
        description="Cross-validate by case, and then train on every case; 0 holds cases out "
        "instead. Default: 3 where labels are few, and else 0.",
    )

    @model_validator(mode="after")
    def _folds_can_be_used(self) -> Self:
        if self.folds == 1:
            raise ValueError("--folds must be 0, or 2 or more")
        if self.folds and (self.search or self.recipe == "regions"):
            raise ValueError("--search and --recipe regions hold cases out, so leave out --folds")
        return self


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
    feature_share: Annotated[float, Field(gt=0, le=1)] | None = Field(
        None, description="The share of features that each split tries. Default: the paper's."
    )
