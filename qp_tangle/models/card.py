"""What a model is, how to run it, and how far it has been tested. Stored inside its ONNX file."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

METADATA_KEY = "qp_tangle.card"
FORMAT_VERSION = 1


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Architecture(_Record):
    """Enough to build the network again for fine-tuning."""

    encoder: str
    depth: int
    """How many times the encoder halves the resolution."""
    decoder_channels: tuple[int, ...]
    """One block per doubling. With fewer than `depth`, the head predicts the finer pixels."""
    blocks: tuple[int, ...] = ()
    """How many blocks each stage of a ResNet keeps, if not all."""


class Trial(_Record):
    """Scores on data that the model was neither trained nor tuned on."""

    data: str
    scores: dict[str, float]


class ColorStatistics(_Record):
    """Of tissue, in the l, alpha and beta channels of Reinhard et al."""

    mean: tuple[float, float, float]
    deviation: tuple[float, float, float]


class Card(_Record):
    format_version: int = FORMAT_VERSION
    name: str
    kind: Literal["stain", "segmenter", "detector"]
    classes: Annotated[tuple[str, ...], Field(min_length=1)]
    thresholds: tuple[float, ...]
    """For each class, the least confidence of an object. For `stain`, the least DAB density."""
    outline_threshold: Annotated[float, Field(gt=0, lt=1)] = 0.5
    """The probability at which a network's objects are outlined."""
    min_area_um2: Annotated[float, Field(ge=0)]
    mpp: Annotated[float, Field(gt=0.01)]
    coarsest_mpp: float
    """A slide with larger pixels than this is refused."""
    stain: str
    trained_on: str
    tested_on: tuple[Trial, ...] = ()
    notes: tuple[str, ...] = ()
    median_tissue_area_mm2: float | None = None
    """Of the training slides. The NFTDetector score is scaled by it."""
    seen_images: tuple[str, ...] = ()
    """Fingerprints of the training and validation images, so that evaluation can warn of them."""
    architecture: Architecture | None = None
    context_px: Annotated[int, Field(ge=0, le=512, multiple_of=32)] = 0
    """The margin that a tile needs for its scores not to depend on where it was cut."""
    window_px: Annotated[int, Field(ge=64, le=4096)] | None = None
    """The side of the images that an imported detector takes."""
    merged_classes: tuple[str, ...] = ()
    """A detector joins overlapping boxes of these classes."""
    checked_classes: tuple[str, ...] = ()
    """A second network looks at a crop around each find of these classes, and may drop it."""
    reinhard: ColorStatistics | None = None
    """What each slide's colours are normalised to, before the network sees them."""

    @model_validator(mode="after")
    def _agrees_with_classes(self) -> Self:
        if len(self.thresholds) != len(self.classes):
            raise ValueError("there must be one threshold per class")
        if not {*self.merged_classes, *self.checked_classes} <= {*self.classes}:
            raise ValueError("merged and checked classes must be among the classes")
        return self


def coarsest_for(mpp: float) -> float:
    """The largest pixels that a network of this resolution accepts. 20x scans always pass."""
    return max(0.6, 2.5 * mpp)


def find_class(label: str, classes: Sequence[str]) -> str | None:
    """The one class that a label means: `Tau: NFT` is `NFT`, and `cored` is `Cored plaque`."""

    def words(name: str) -> list[str]:
        return [word.removesuffix("s") for word in re.split(r"[\W_]+", name.casefold())]

    whole, last = words(label), words(label.rpartition(": ")[2])
    for fits in (
        lambda name: words(name) == whole,
        lambda name: words(name.rpartition(": ")[2]) == last,
        lambda name: words(name)[:-1] == last,
    ):
        if len(found := list(filter(fits, classes))) == 1:
            return found[0]
    return None
