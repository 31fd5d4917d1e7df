"""convert, masks, evaluate and review."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from qp_tangle.cli import console
from qp_tangle.cli.parameters import (
    LabelOptions,
    Labels,
    MaskOptions,
    ModelName,
    RunOptions,
    Slides,
)
from qp_tangle.errors import InputError
from qp_tangle.files import sha256
from qp_tangle.settings import LabelSettings, MaskSettings, RunSettings

if TYPE_CHECKING:
    from qp_tangle.annotations.annotation import Annotation
    from qp_tangle.slides.slide import Slide


def convert(
    source: Path, target: Path, /, *, slide: Path | None = None, mpp: float | None = None
) -> None:
    """Convert annotations from one format to another.

    Parameters
    ----------
    source
        QuPath GeoJSON or table, archive JSON, ZEN .cz, SuperAnnotate JSON, Aperio or ASAP XML,
        CSV points or boxes, or YOLO text.
    target
        A .geojson file for QuPath, .json or .anot for HistomicsUI, or .csv or .tsv.
    slide
        The annotated image: gives YOLO text its size, and picks its rows from a table of many.
    mpp
        Micrometres per pixel, for a table of positions in µm.
    """
    from collections import Counter

    from qp_tangle.annotations.annotation import Frame
    from qp_tangle.annotations.formats import read_annotations, write_annotations
    from qp_tangle.slides.slide import open_slide

    _refuse_to_overwrite(source, target)
    if slide is None:
        annotations = read_annotations(source, Frame(mpp=mpp))
    else:
        with open_slide(slide, mpp) as opened:
            annotations = _annotations_of(opened, source)
    write_annotations(target, annotations)
    counts = Counter((item.label or "no class", item.geometry.geom_type) for item in annotations)
    console.show_table((count, kind, label) for (label, kind), count in counts.most_common())
    console.out.print(f"Wrote {len(annotations)} annotations to {target}")


def masks(slide: Path, /, *, points: Path, out: Path, settings: MaskOptions = None) -> None:
    """Turn clicks into outlines, and write a contact sheet beside them.

    Parameters
    ----------
    slide
        The slide that was clicked on.
    points
        The clicks, in any format that convert reads.
    out
        The outlines: .geojson for QuPath, or .json for HistomicsUI.
    """
    from qp_tangle.annotations.formats import write_annotations
    from qp_tangle.labels.outline import FAILED, STATUS, outline_clicks, write_contact_sheet
    from qp_tangle.slides.slide import open_slide

    _refuse_to_overwrite(points, out)
    settings, sheet = settings or MaskSettings(), out.with_suffix(".html")
    if out.exists() and not (sheet.exists() and sha256(out).encode() in sheet.read_bytes()):
        raise InputError(
            f"{out} has been edited, or is not from this command. Choose another --out."
        )
    with open_slide(slide, settings.mpp) as opened, console.showing_progress() as progress:
        result = outline_clicks(opened, _annotations_of(opened, points), settings, progress)
        write_annotations(out, result)
        write_contact_sheet(sheet, opened, result, settings.crop_um, sha256(out))
    statuses = [item.metadata[STATUS] for item in result if STATUS in item.metadata]
    console.out.print(
        f"Outlined {len(statuses) - statuses.count(FAILED)} of {len(statuses)} clicks into {out}"
    )
    console.out.print(f"Open the contact sheet: {sheet}")


def evaluate(
    slides: Slides,
    /,
    *,
    labels: Labels,
    model: ModelName,
    out: Path,
    iou: Annotated[float, Parameter(validator=validators.Number(gt=0, lte=1))] = 0.001,
    reading: LabelOptions = None,
    running: RunOptions = None,
) -> None:
    """Score a model against labels.

    Parameters
    ----------
    out
        Folder for the tables and the report.
    iou
        The least overlap at which two boxes are the same object. The default is the paper's.
    """
    from qp_tangle.evaluation import evaluate as evaluation
    from qp_tangle.labels.dataset import load_dataset
    from qp_tangle.models.catalogue import load_model
    from qp_tangle.reports.page import format_number
    from qp_tangle.slides.stains import Stains

    reading, running = reading or LabelSettings(), running or RunSettings()
    loaded = load_model(model, running.device)
    with console.showing_progress() as progress:
        dataset = load_dataset(slides, labels, reading, progress)
        record = evaluation.evaluate(
            dataset, loaded, out, running.threshold, iou, Stains.of(reading), progress
        )
    keys = ("object_precision", "object_recall", "object_f1", "pixel_f1")
    console.show_table(
        (
            [label, *(format_number(overall["scores"][key]["pooled"]) for key in keys)]
            for label, overall in record["classes"].items()
        ),
        ("Class", "Precision", "Recall", "Object F1", "Pixel F1"),
    )
    console.out.print(f"Open the report: {out / 'report.html'}")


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
    """Write the labels together with the model's unmatched and least sure finds.

    Parameters
    ----------
    out
        A new folder for this round of review.
    unsure
        How many labels to flag on each slide, of those that the model was least sure of.
    """
    from qp_tangle.evaluation.review import PROPOSED, UNSURE, export_review
    from qp_tangle.labels.dataset import load_dataset
    from qp_tangle.models.catalogue import load_model

    running = running or RunSettings()
    loaded = load_model(model, running.device)
    with console.showing_progress() as progress:
        dataset = load_dataset(slides, labels, reading, progress)
        counts = export_review(dataset, labels, loaded, out, running.threshold, unsure, progress)
    console.out.print(
        f"{counts[PROPOSED]} proposed and {counts[UNSURE]} unsure objects are in {out / 'qupath'} "
        f"and {out / 'histomicsui'}.\nSave the reviewed annotations in {out / 'reviewed'}."
    )


def review_import(review: Path, /, *, out: Path | None = None) -> None:
    """Take a review back as the next version of the labels.

    Parameters
    ----------
    review
        The folder that review export wrote.
    out
        A new folder for the labels. Default: beside the old ones, ending in -v2, -v3 and so on.
    """
    from qp_tangle.evaluation.review import import_review

    folder, counts = import_review(review, out)
    outcomes = ("accepted", "rejected", "added", "removed", "undecided")
    console.out.print(", ".join(f"{counts[outcome]} {outcome}" for outcome in outcomes) + ".")
    console.out.print(f"The new labels are in {folder}")


def _annotations_of(slide: "Slide", path: Path) -> "list[Annotation]":
    from qp_tangle.annotations.pairing import AnnotationSource

    if (found := AnnotationSource(path).read(slide.name, slide.frame)) is None:
        raise InputError(f"{path} has no annotations for {slide.name}.")
    return found


def _refuse_to_overwrite(source: Path, target: Path) -> None:
    if target.exists() and source.exists() and source.samefile(target):
        raise InputError(f"{target} is the input too. Choose another name, so that it is kept.")
