"""The `train` job: from slides and labels to a model file and its report."""

import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from qp_tangle.analysis.destination import claimed
from qp_tangle.errors import InputError, require_extra
from qp_tangle.files import Paths, new_file, refuse_existing
from qp_tangle.labels.areas import load_areas
from qp_tangle.labels.dataset import load_dataset
from qp_tangle.labels.examples import load_examples
from qp_tangle.models.card import Card
from qp_tangle.progress import Progress, prefixed, silent
from qp_tangle.reports.page import write_page
from qp_tangle.settings import ExampleSettings, LabelSettings
from qp_tangle.training.options import (
    ClassifierSettings,
    DetectorSettings,
    NetworkSettings,
    TrainSettings,
)

if TYPE_CHECKING:
    from qp_tangle.training.cards import Trained

S = TypeVar("S", bound=NetworkSettings)


def train(
    slides: Paths,
    labels: str | Path | None,
    out: str | Path,
    settings: TrainSettings | DetectorSettings | ClassifierSettings | None = None,
    *,
    reading: LabelSettings | ExampleSettings | None = None,
    progress: Progress = silent,
) -> Card | None:
    """Train a model, write it to `out` with a report beside it, and return its card.

    The type of `settings` chooses a segmenter, which is the default, a detector or a classifier.
    A classifier can do without `labels`, if `slides` are files of measured objects. The same call
    resumes a network's training. Under torchrun, all processes but the first return None.
    """
    settings, out = settings or TrainSettings(), Path(out)
    check_new_model(out)
    given = reading.model_dump(exclude_unset=True) if reading else {}
    # The libraries take seconds to load, so the labels are checked first.
    if isinstance(settings, ClassifierSettings):
        examples = load_examples(slides, labels, ExampleSettings(**given), progress)
        from qp_tangle.training.classifier import train_classifier

        with new_file(out) as draft:
            card, tested = train_classifier(examples, draft, settings, progress)
            write_page(out.with_suffix(".html"), "classifier.html", card=card, tested=tested)
        return card
    if labels is None:
        raise InputError("A segmenter or a detector needs labels.")
    reading, is_detector = LabelSettings(**given), isinstance(settings, DetectorSettings)
    if isinstance(settings, TrainSettings) and settings.recipe == "regions":
        dataset = load_areas(slides, labels, reading, progress)
    else:
        dataset = load_dataset(slides, labels, reading, progress, outline_boxes=not is_detector)
    progress = prefixed(progress, ", ".join(dataset.classes))
    from qp_tangle.training.detector import train_detector
    from qp_tangle.training.segmenter import train_segmenter

    fit = train_detector if is_detector else train_segmenter
    return run_training(partial(fit, dataset, progress=progress), out, settings)


def check_new_model(out: Path) -> None:
    require_extra("train", "segmentation_models_pytorch")
    if out.suffix != ".onnx":
        raise InputError(f"--out must name an .onnx file, such as {out.stem or 'model'}.onnx.")
    refuse_existing(out)


def run_training(fit: Callable[[Path, S], "Trained | None"], out: Path, settings: S) -> Card | None:
    """Let `fit` write a network, alone in its work folder. `out` appears only when all is done."""
    from qp_tangle.training.report import write_training_report

    if int(os.environ.get("RANK", "0")) and "TORCHELASTIC_RUN_ID" in os.environ:
        fit(out, settings)  # only the first process writes
        return None
    work = settings.work_folder(out)
    with claimed(work), new_file(out) as draft:
        trained = fit(draft, settings.model_copy(update={"work": work}))
        assert trained is not None
        write_training_report(out.with_suffix(".html"), trained)
    if settings.work is None:
        shutil.rmtree(work / "patches")
    return trained.card
