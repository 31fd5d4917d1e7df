"""The train commands."""

from pathlib import Path
from typing import TYPE_CHECKING

from qp_tangle.cli import console
from qp_tangle.cli.models import check_new_model, conclude, show_card
from qp_tangle.cli.parameters import (
    ClassifierOptions,
    DetectorOptions,
    ExampleOptions,
    LabelOptions,
    Labels,
    Slides,
    TrainOptions,
)
from qp_tangle.training.recipes import ClassifierSettings, DetectorSettings, TrainSettings

if TYPE_CHECKING:
    from qp_tangle.labels.dataset import Dataset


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
    check_new_model(out)
    from qp_tangle.labels.areas import load_areas
    from qp_tangle.labels.dataset import load_dataset
    from qp_tangle.training.segmenter import train_segmenter

    training = training or TrainSettings()
    load = load_areas if training.recipe == "regions" else load_dataset
    with console.showing_progress() as progress:
        dataset = load(slides, labels, reading, progress)
        _announce(dataset)
        trained = train_segmenter(dataset, out, training, progress)
    conclude(trained, out)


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
    check_new_model(out)
    from qp_tangle.labels.dataset import load_dataset
    from qp_tangle.training.detector_trials import train_detector

    with console.showing_progress() as progress:
        dataset = load_dataset(slides, labels, reading, progress, outline_boxes=False)
        _announce(dataset)
        trained = train_detector(dataset, out, training or DetectorSettings(), progress)
    conclude(trained, out)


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
    check_new_model(out)
    from qp_tangle.labels.examples import load_examples
    from qp_tangle.reports.page import write_page
    from qp_tangle.training.classifier import train_classifier

    training = training or ClassifierSettings()
    with console.showing_progress() as progress:
        examples = load_examples(sources, labels, reading, progress)
        card, tested = train_classifier(examples, out, training, progress)
    write_page(out.with_suffix(".html"), "classifier.html", card=card, tested=tested)
    show_card(card)
    console.out.print(f"Wrote {out}. Its report is {out.with_suffix('.html')}")


def _announce(dataset: "Dataset") -> None:
    console.out.print(f"Learning {', '.join(dataset.classes)} from {len(dataset.slides)} images.")
