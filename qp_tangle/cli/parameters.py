"""Settings classes as flat command-line options."""

from typing import Annotated

from cyclopts import Parameter

from qp_tangle.settings import LabelSettings, MaskSettings, RunSettings, Settings
from qp_tangle.training.recipes import TrainSettings

AnalysisOptions = Annotated[Settings | None, Parameter(name="*", group="Settings")]
RunOptions = Annotated[RunSettings | None, Parameter(name="*", group="Running the model")]
MaskOptions = Annotated[MaskSettings | None, Parameter(name="*", group="Settings")]
LabelOptions = Annotated[LabelSettings | None, Parameter(name="*", group="Reading labels")]
TrainOptions = Annotated[TrainSettings | None, Parameter(name="*", group="Training")]
