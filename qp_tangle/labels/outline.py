"""The `masks` job: every click of a file as an outline, and a contact sheet to judge them by."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from statistics import median

import shapely

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.formats import write_annotations
from qp_tangle.annotations.palette import class_color
from qp_tangle.detection.objects import AREA
from qp_tangle.detection.shape_roles import report_roles
from qp_tangle.errors import InputError
from qp_tangle.files import sha256, staged
from qp_tangle.labels.files import annotations_of
from qp_tangle.labels.masks import masks_from_clicks
from qp_tangle.labels.roles import Roles, is_click_or_box, single_clicks
from qp_tangle.progress import Progress, silent
from qp_tangle.reports.gallery import Crop, crop, crop_side_um, extent_um
from qp_tangle.reports.page import format_number, write_page
from qp_tangle.settings import MaskSettings
from qp_tangle.slides.given_mpp import open_alone
from qp_tangle.slides.project_view import with_own_stains
from qp_tangle.slides.slide import Slide
from qp_tangle.slides.stains import Stains

STATUS = "Mask"
OUTLINED, WIDENED, FAILED = "outlined", "outlined in a wider crop", "failed"
_SHEET_ROW = 16


def make_masks(
    slide: str | Path,
    points: str | Path,
    out: str | Path,
    *,
    settings: MaskSettings | None = None,
    progress: Progress = silent,
) -> list[Annotation]:
    """Turn the clicks in `points` into outlines, and write them to `out` with a contact sheet.

    Returns one annotation per click: its outline, or the point where it has no stained body near.
    `out` is replaced only if this function wrote it, and nobody has edited it since.

    Parameters
    ----------
    slide
        The slide that was clicked on.
    points
        The clicks, in any annotation format.
    out
        The outlines: .geojson for QuPath, or .json for HistomicsUI.
    settings
        The size of the crop around each click, the pixel size and the stains.
    progress
        Called with a stage's name and the fraction of it that is done.
    """
    settings = settings or MaskSettings()
    points, out = Path(points), Path(out)
    if points.resolve() in (out.resolve(), out.resolve().parent):
        raise InputError(f"{out} would be read as clicks too. Choose another --out.")
    _refuse_if_edited(out)
    with open_alone(slide, settings) as opened, staged(out) as draft:
        write_annotations(draft, [])  # an unknown format then fails before the work
        items = outline_clicks(opened, annotations_of(opened, points), settings, progress)
        write_annotations(draft, items)
        masks = [item for item in items if STATUS in item.metadata]
        _refuse_if_edited(out)
        _write_sheet(out.with_suffix(".html"), opened, masks, settings.crop_um, sha256(draft))
    return masks


def _refuse_if_edited(out: Path) -> None:
    """The contact sheet records the hash of the masks as they were written."""
    sheet = out.with_suffix(".html")
    if out.exists() and not (sheet.exists() and sha256(out).encode() in sheet.read_bytes()):
        raise InputError(
            f"{out} has been edited, or is not from this command. Choose another --out."
        )


def outline_clicks(
    slide: Slide,
    annotations: Sequence[Annotation],
    settings: MaskSettings,
    progress: Progress = silent,
) -> list[Annotation]:
    """Clicks become outlines, or stay as points where that fails. Other shapes pass through.

    In a file without clicks, the centres of upright boxes are the clicks.
    """
    items = single_clicks(annotations)
    is_click = [isinstance(item.geometry, shapely.Point) for item in items]
    if not any(is_click):
        roles = Roles([(slide.mpp, items)])
        is_click = [roles.is_mark(item) and is_click_or_box(item.geometry) for item in items]
    clicks = [replace(item, geometry=item.geometry.centroid) for item in compress(items, is_click)]
    others = [item for item, clicked in zip(items, is_click, strict=True) if not clicked]
    report_roles(slide.name, {"clicks": clicks, "other shapes, left as they are": others})
    if not clicks:
        raise InputError(f"There are no clicks for {slide.name}.")
    points = shapely.get_coordinates([click.geometry for click in clicks])
    if not ((points >= 0) & (points <= (slide.width, slide.height))).all(axis=1).any():
        raise InputError(f"All the clicks lie off {slide.name}. Check that they are its own.")
    masks = masks_from_clicks(
        slide, points, settings.crop_um, Stains.of(with_own_stains(settings, slide.path)), progress
    )
    return others + [
        replace(click, metadata={**click.metadata, STATUS: FAILED})
        if mask.outline.is_empty
        else replace(
            click,
            geometry=mask.outline,
            measurements={**click.measurements, AREA: round(mask.outline.area * slide.mpp**2, 2)},
            metadata={**click.metadata, STATUS: WIDENED if mask.widened else OUTLINED},
        )
        for click, mask in zip(clicks, masks, strict=True)
    ]


def _write_sheet(
    path: Path, slide: Slide, masks: Sequence[Annotation], crop_um: float, written_sha256: str
) -> None:
    failed = [item for item in masks if item.metadata[STATUS] == FAILED]
    widened = [item for item in masks if item.metadata[STATUS] == WIDENED]
    outlined = [item for item in masks if item.metadata[STATUS] != FAILED]
    outlined.sort(key=lambda item: item.geometry.area)

    extents = [extent_um(item.geometry, slide.mpp) for item in outlined[-_SHEET_ROW:]]
    side_um = crop_side_um([*extents, crop_um], slide.mpp)
    areas_um2 = [item.geometry.area * slide.mpp**2 for item in outlined]

    def picture(item: Annotation) -> Crop:
        shape = item.geometry if item.geometry.area else item.geometry.buffer(1 / slide.mpp)
        area = f"{format_number(item.measurements[AREA])} µm²" if item.geometry.area else ""
        return crop(slide, shape, class_color(item.label), side_um, area)

    groups = {"Largest": outlined[::-1], "Smallest": outlined, "Outlined in a wider crop": widened}
    sections = {title: list(map(picture, items[:_SHEET_ROW])) for title, items in groups.items()}
    bounds = shapely.box(0, 0, slide.width, slide.height)
    on_slide = [item for item in failed if bounds.intersects(item.geometry)]
    sections["Failed"] = list(map(picture, on_slide[: 6 * _SHEET_ROW]))
    write_page(
        path,
        "masks.html",
        name=slide.name,
        outlined=len(outlined),
        median_um2=median(areas_um2) if areas_um2 else None,
        failed=len(failed),
        off_slide=len(failed) - len(on_slide),
        sections=sections,
        sha256=written_sha256,
    )
