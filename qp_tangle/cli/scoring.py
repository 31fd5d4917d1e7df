"""evaluate, review and raters."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators

from qp_tangle.cli import console
from qp_tangle.cli.parameters import LabelOptions, Labels, ModelName, RunOptions, Slides
from qp_tangle.errors import InputError
from qp_tangle.settings import Device

review_app = App(name="review")

Iou = Annotated[float, Parameter(validator=validators.Number(gt=0, lte=1))]


def evaluate(
    slides: Slides,
    /,
    *,
    labels: Labels,
    model: ModelName,
    out: Path,
    iou: Iou = 0.001,
    reading: LabelOptions = None,
    running: RunOptions = None,
) -> None:
    """Score a model against labels.

    Parameters
    ----------
    out
        Folder for the tables and the report.
    iou
        The minimum overlap at which two boxes are the same object. The default is the paper's.
    """
    from qp_tangle.evaluation.evaluate import evaluate
    from qp_tangle.reports.page import format_number

    with console.showing_progress() as progress:
        record = evaluate(
            slides, labels, model, out, iou=iou, reading=reading, running=running, progress=progress
        )
    keys = ("object_precision", "object_recall", "object_f1", "pixel_f1")
    rows = [
        [label, *(of["scores"][key]["pooled"] for key in keys), of["average_precision"]["0.5"]]
        for label, of in record["classes"].items()
    ]
    console.show_table(
        (list(map(format_number, row)) for row in rows),
        ("Class", "Precision", "Recall", "Object F1", "Pixel F1", "AP at IoU 0.5"),
    )
    console.out.print(f"Open the report: {out / 'report.html'}")


@review_app.command(name="export")
def review_export(
    slides: Slides,
    /,
    *,
    labels: Labels,
    model: ModelName,
    out: Path,
    unsure: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 10,
    reading: LabelOptions = None,
    running: RunOptions = None,
) -> None:
    """Write the labels together with the model's false positives, for an expert to review.

    Parameters
    ----------
    out
        A new folder for this round of review.
    unsure
        How many labels to flag on each slide, of those that the model was least sure of.
    """
    from qp_tangle.evaluation.review import PROPOSED, UNSURE, export_review

    with console.showing_progress() as progress:
        counts = export_review(
            slides,
            labels,
            model,
            out,
            unsure=unsure,
            reading=reading,
            running=running,
            progress=progress,
        )
    console.out.print(
        f"{counts[PROPOSED]} proposed and {counts[UNSURE]} unsure objects are in {out / 'qupath'} "
        f"and {out / 'histomicsui'}.\nSave the reviewed annotations in {out / 'reviewed'}."
    )


@review_app.command(name="import")
def review_import(review: Path, /, *, out: Path | None = None) -> None:
    """Take a review back as the next version of the labels.

    Parameters
    ----------
    review
        The folder that review export wrote.
    out
        A new folder for the labels. Default: beside the old ones, ending in -v2, -v3 and so on.
    """
    from qp_tangle.evaluation.review_import import import_review

    folder, counts = import_review(review, out)
    outcomes = ("accepted", "rejected", "added", "removed", "undecided")
    console.out.print(", ".join(f"{counts[outcome]} {outcome}" for outcome in outcomes) + ".")
    console.out.print(f"The new labels are in {folder}")


def raters(
    sources: list[Path],
    /,
    *,
    out: Path,
    labels: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None,
    consensus: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    iou: Iou = 0.5,
    model: str | None = None,
    device: Device = "auto",
    reading: LabelOptions = None,
) -> None:
    """Measure how far raters agree, build their consensus, and place a model among them.

    Parameters
    ----------
    sources
        A table of the raters' ratings. Or, with --labels, the slides on which they drew.
    out
        Folder for the tables, the consensus and the report.
    labels
        Each rater's own boxes: a file or folder named after the rater.
    consensus
        How many raters must agree. Default: half of them, and at least two.
    iou
        The minimum overlap at which two boxes are the same object.
    model
        A model to score against each rater.
    device
        auto takes a GPU if there is one.
    """
    from qp_tangle.evaluation.raters import agreement_from_boxes, agreement_from_table
    from qp_tangle.methods.catalogue import load_model
    from qp_tangle.reports.page import format_number

    if labels:
        loaded = load_model(model, device) if model else None
        with console.showing_progress() as progress:
            record = agreement_from_boxes(
                sources,
                labels,
                out,
                min_raters=consensus,
                min_iou=iou,
                model=loaded,
                reading=reading,
                progress=progress,
            )
    elif model or len(sources) > 1:
        raise InputError("Give one table of ratings, or slides with --labels for each rater.")
    else:
        record = agreement_from_table(sources[0], out, consensus)
    console.out.print(
        f"{len(record['raters'])} raters and {record['items']:,} objects: "
        f"Fleiss' kappa is {format_number(record['fleiss_kappa'])}."
    )
    console.out.print(f"Open the report: {out / 'report.html'}")
