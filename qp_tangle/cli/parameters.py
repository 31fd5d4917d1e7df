"""Arguments that several commands share, and settings classes as flat options."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from qp_tangle.settings import (
    ExampleSettings,
    LabelSettings,
    MaskSettings,
    RunSettings,
    Settings,
    SlideSettings,
)
from qp_tangle.training.recipes import ClassifierSettings, DetectorSettings, TrainSettings

Slides = Annotated[list[Path], Parameter(help="Slides or fields, or folders of them.")]
Labels = Annotated[
    Path,
    Parameter(
        help="An annotation file, a table of many images, or a folder with a file per slide."
    ),
]
ModelName = Annotated[str, Parameter(help="A bundled model (see models list), or an ONNX file.")]

AnalysisOptions = Annotated[Settings | None, Parameter(name="*", group="Settings")]
RunOptions = Annotated[RunSettings | None, Parameter(name="*", group="Running the model")]
SlideOptions = Annotated[SlideSettings | None, Parameter(name="*", group="Settings")]
MaskOptions = Annotated[MaskSettings | None, Parameter(name="*", group="Settings")]
LabelOptions = Annotated[LabelSettings | None, Parameter(name="*", group="Reading labels")]
ExampleOptions = Annotated[ExampleSettings | None, Parameter(name="*", group="Reading labels")]
ClassifierOptions = Annotated[ClassifierSettings | None, Parameter(name="*", group="Training")]
DetectorOptions = Annotated[DetectorSettings | None, Parameter(name="*", group="Training")]
TrainOptions = Annotated[TrainSettings | None, Parameter(name="*", group="Training")]
