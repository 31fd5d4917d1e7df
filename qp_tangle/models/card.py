"""What a model is, how to run it, and how far it has been tested. Stored inside its ONNX file."""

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


class Trial(_Record):
    """Scores on data that the model was neither trained nor tuned on."""

    data: str
    scores: dict[str, float]


class Card(_Record):
    format_version: int = FORMAT_VERSION
    name: str
    kind: Literal["stain", "segmenter"]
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

    @model_validator(mode="after")
    def _one_threshold_per_class(self) -> Self:
        if len(self.thresholds) != len(self.classes):
            raise ValueError("there must be one threshold per class")
        return self


def coarsest_for(mpp: float) -> float:
    """The largest pixels that a network of this resolution accepts. 20x scans always pass."""
    return max(0.6, 2.5 * mpp)
