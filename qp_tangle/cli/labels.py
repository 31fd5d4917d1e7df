"""convert, masks, measure, regions and candidates."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from qp_tangle.cli import console
from qp_tangle.cli.parameters import (
    MaskOptions,
    SlideOptions,
)
from qp_tangle.errors import InputError
from qp_tangle.files import sha256
from qp_tangle.settings import Device, MaskSettings, SlideSettings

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


def measure(slide: Path, /, *, objects: Path, out: Path, settings: SlideOptions = None) -> None:
    """Add QuPath's 54 shape, intensity and texture features to outlines.

    Parameters
    ----------
    slide
        The slide that they were drawn on.
    objects
        The outlines, in any format that convert reads.
    out
        A new file: .geojson for QuPath, or .json for HistomicsUI.
    """
    from qp_tangle.annotations.formats import write_annotations
    from qp_tangle.labels import measure as measuring
    from qp_tangle.slides.project_view import with_own_stains
    from qp_tangle.slides.slide import open_slide
    from qp_tangle.slides.stains import Stains

    _require_new(out)
    settings = with_own_stains(settings or SlideSettings(), slide)
    with open_slide(slide, settings.mpp) as opened, console.showing_progress() as progress:
        given = _annotations_of(opened, objects)
        items = measuring.measure(opened, given, Stains.of(settings), progress)
    write_annotations(out, items)
    count = sum(new is not old for new, old in zip(items, given, strict=True))
    console.out.print(f"Measured {count:,} of {len(items):,} objects into {out}")
    if count < len(items):
        console.out.print("The others are points or lines, or lie off the slide.")


def regions(
    slide: Path, /, *, model: Path, out: Path, mpp: float | None = None, device: Device = "auto"
) -> None:
    """Outline regions with a model, so that you can correct them and pass them to --regions.

    Parameters
    ----------
    slide
        The slide to outline.
    model
        A model from train segmenter --recipe regions.
    out
        A new file: .geojson for QuPath, or .json for HistomicsUI.
    mpp
        Micrometres per pixel, in place of the slide's own.
    device
        auto takes a GPU if there is one.
    """
    from qp_tangle.annotations.formats import write_annotations
    from qp_tangle.detection.anatomy import find_regions, load_region_model
    from qp_tangle.slides.slide import open_slide

    _require_new(out)
    with open_slide(slide, mpp) as opened, console.showing_progress() as progress:
        items = find_regions(opened, load_region_model(model, device), progress)
    write_annotations(out, items)
    console.show_table((i.label, f"{i.geometry.area * opened.mpp**2 / 1e6:.3g} mm²") for i in items)
    console.out.print(f"Wrote {out}")


def candidates(
    slide: Path,
    /,
    *,
    out: Path,
    fields: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 10,
    mpp: float | None = None,
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 0,
) -> None:
    """Box the stained deposits in some fields, so that an expert only has to class them.

    Parameters
    ----------
    slide
        A slide or a field, with a brown or red chromogen.
    out
        A new file: .geojson for QuPath, or .json for HistomicsUI.
    fields
        How many fields of 0.6 mm² to draw at random from the tissue.
    mpp
        Micrometres per pixel, in place of the slide's own.
    seed
        Fixes which fields are drawn.
    """
    from qp_tangle.annotations.formats import write_annotations
    from qp_tangle.labels.candidates import propose
    from qp_tangle.labels.roles import CANDIDATE
    from qp_tangle.slides.slide import open_slide

    _require_new(out)
    with open_slide(slide, mpp) as opened:
        items = propose(opened, fields, seed)
    write_annotations(out, items)
    count = sum(item.label == CANDIDATE for item in items)
    console.out.print(f"Wrote {count} candidates in {len(items) - count} fields to {out}")
    console.out.print(f"Give each lesion its class. What stays {CANDIDATE} counts as background.")


def _annotations_of(slide: "Slide", path: Path) -> "list[Annotation]":
    from qp_tangle.annotations.pairing import AnnotationSource

    if (found := AnnotationSource(path).read(slide.name, slide.frame)) is None:
        raise InputError(f"{path} has no annotations for {slide.name}.")
    return found


def _require_new(out: Path) -> None:
    if out.exists():
        raise InputError(f"{out} exists, and labels are never overwritten. Choose another --out.")


def _refuse_to_overwrite(source: Path, target: Path) -> None:
    if target.exists() and source.exists() and source.samefile(target):
        raise InputError(f"{target} is the input too. Choose another name, so that it is kept.")
