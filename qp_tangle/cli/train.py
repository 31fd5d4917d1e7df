"""The train commands."""

from pathlib import Path
from typing import Annotated

from cyclopts import App

from qp_tangle.cli import console
from qp_tangle.cli.models import TrainOptions, conclude
from qp_tangle.cli.parameters import LabelOptions, Labels, Slides, flat
from qp_tangle.settings import ExampleSettings, LabelSettings
from qp_tangle.training.options import ClassifierSettings, DetectorSettings, TrainSettings

app = App(name="train")

ExampleOptions = Annotated[ExampleSettings | None, flat("Reading labels")]
ClassifierOptions = Annotated[ClassifierSettings | None, flat("Training")]
DetectorOptions = Annotated[DetectorSettings | None, flat("Training")]


@app.command
def segmenter(
    slides: Slides,
    /,
    *,
    labels: Labels,
    out: Path,
    reading: LabelOptions = None,
    training: TrainOptions = None,
) -> None:
    """Train a U-Net to outline what was clicked or drawn. Run it again to resume.

    Parameters
    ----------
    out
        The model to write, an .onnx file.
    """
    _train(slides, labels, out, training or TrainSettings(), reading)


@app.command
def detector(
    slides: Slides,
    /,
    *,
    labels: Labels,
    out: Path,
    reading: LabelOptions = None,
    training: DetectorOptions = None,
) -> None:
    """Train a detector to box what was boxed, outlined or clicked. Run it again to resume.

    Parameters
    ----------
    out
        The model to write, an .onnx file.
    """
    _train(slides, labels, out, training or DetectorSettings(), reading)


@app.command
def classifier(
    sources: list[Path],
    /,
    *,
    out: Path,
    labels: Path | None = None,
    reading: ExampleOptions = None,
    training: ClassifierOptions = None,
) -> None:
    """Train random forests to tell the types of stained objects apart.

    Parameters
    ----------
    sources
        Slides, or folders of them. Without --labels: QuPath measurement tables, or the files that
        measure writes.
    out
        The model to write, an .onnx file.
    labels
        Classed objects, or clicks or boxes on them: a file, a table, or a folder of files.
    """
    _train(sources, labels, out, training or ClassifierSettings(), reading)


def _train(
    slides: list[Path],
    labels: Path | None,
    out: Path,
    settings: TrainSettings | DetectorSettings | ClassifierSettings,
    reading: LabelSettings | ExampleSettings | None,
) -> None:
    from qp_tangle.training.job import train

    with console.showing_progress() as progress:
        card = train(slides, labels, out, settings, reading=reading, progress=progress)
    conclude(card, out)
