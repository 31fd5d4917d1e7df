"""Arguments that several commands share, and settings classes as flat options."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from qp_tangle.settings import LabelSettings, PixelSettings, RunSettings, Settings


def flat(group: str) -> Parameter:
    """Makes each field of a settings class an option of its own."""
    return Parameter(name="*", group=group)


Slides = Annotated[list[Path], Parameter(help="Slides or fields, or folders of them.")]
Labels = Annotated[
    Path,
    Parameter(
        help="An annotation file, a table of many images, or a folder with a file per slide."
    ),
]
ModelName = Annotated[str, Parameter(help="A bundled model (see models list), or an ONNX file.")]

AnalysisOptions = Annotated[Settings | None, flat("Settings")]
PixelOptions = Annotated[PixelSettings | None, flat("Pixel size")]
RunOptions = Annotated[RunSettings | None, flat("Running the model")]
LabelOptions = Annotated[LabelSettings | None, flat("Reading labels")]
