"""Slides with their labels, sorted into the objects to find and the regions that were searched."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.pairing import AnnotationSource
from qp_tangle.detection.regions import is_exclusion, merged, region_name
from qp_tangle.errors import InputError
from qp_tangle.geometry import shapes
from qp_tangle.labels.cases import Case, read_cases
from qp_tangle.labels.masks import masks_from_clicks
from qp_tangle.labels.roles import DEFAULT_CLASS, Roles, is_click_or_box
from qp_tangle.progress import Progress, silent, tracked
from qp_tangle.settings import LabelSettings
from qp_tangle.slides.discovery import find_slides
from qp_tangle.slides.project_view import with_own_stains
from qp_tangle.slides.slide import Slide, open_slide
from qp_tangle.slides.stains import Stains

logger = logging.getLogger(__name__)

_UNTRACED_RADIUS_UM = 6


@dataclass(frozen=True)
class Target:
    """One labelled object."""

    label: str
    outline: BaseGeometry
    box: BaseGeometry
    """As it was drawn, or else around the outline."""
    mark: BaseGeometry
    """What the annotator drew."""
    traced: bool = True
    """False for a click that gave no mask. Its outline is then a small disc."""


@dataclass(frozen=True)
class LabelledSlide:
    path: Path
    mpp: float
    case: Case
    regions: list[tuple[str, BaseGeometry]]
    """Named, disjoint areas in which every object is labelled."""
    targets: list[Target]
    annotations: list[Annotation]
    """All that the label files hold for this slide."""
    stains: Stains = field(default_factory=Stains)

    @property
    def searched(self) -> BaseGeometry:
        return shapely.union_all([area for _, area in self.regions])

    def open(self) -> Slide:
        return open_slide(self.path, self.mpp)


@dataclass(frozen=True)
class Dataset:
    classes: tuple[str, ...]
    slides: list[LabelledSlide]


def load_dataset(
    slides: Iterable[str | Path],
    labels: str | Path,
    settings: LabelSettings | None = None,
    progress: Progress = silent,
    outline_boxes: bool = True,
    warn_of_unlabelled: bool = True,
) -> Dataset:
    """Pair slides with labels. Outline each click and, unless told not to, what each box holds."""
    settings = settings or LabelSettings()
    source = AnnotationSource(Path(labels))
    found = read_labels(find_slides(slides), source, settings.mpp, warn_of_unlabelled)
    roles = Roles(list(found.values()), settings.classes)
    names = [path.name for path in found]
    cases = read_cases(settings.cases, names)
    notes: Counter[str] = Counter()
    loaded = []
    for path, (mpp, annotations) in tracked(
        found.items(), len(found), "Outlining labels", progress
    ):
        with open_slide(path, mpp) as slide:
            regions, own = _regions(slide, annotations, roles), with_own_stains(settings, path)
            targets = _targets(slide, annotations, regions, roles, own, notes, outline_boxes)
        case, stains = cases[path.name], Stains.of(own)
        loaded.append(LabelledSlide(path, mpp, case, regions, targets, annotations, stains))
    for note, count in notes.items():
        logger.warning("%d %s.", count, note)
    return Dataset(roles.classes, loaded)


def read_labels(
    paths: list[Path], source: AnnotationSource, mpp: float | None, warn: bool = True
) -> dict[Path, tuple[float, list[Annotation]]]:
    found = {}
    for path in paths:
        if not source.files_for(path.name):
            continue
        with open_slide(path, mpp) as slide:
            annotations = source.read(path.name, slide.frame)
            if annotations is not None:
                found[path] = slide.mpp, annotations
    if not found:
        raise InputError(f"{source.path} has no labels for {paths[0].name} or any other slide.")
    if len(found) > 1 and not source.path.is_dir() and not source.names_images:
        raise InputError(
            f"{source.path.name} does not say which of the {len(found)} slides it belongs to. "
            "Give a folder with one file per slide, or a table with an image column."
        )
    if (unpaired := source.table_rows - sum(len(items) for _, items in found.values())) > 0:
        logger.warning("%s: %d rows name none of these slides.", source.path.name, unpaired)
    if warn and (missing := [path.name for path in paths if path not in found]):
        listed = ", ".join(missing[:5]) + (", …" if len(missing) > 5 else "")
        logger.warning("Left out %d slides that have no labels: %s.", len(missing), listed)
    return found


def _regions(
    slide: Slide, annotations: list[Annotation], roles: Roles
) -> list[tuple[str, BaseGeometry]]:
    bounds = shapely.box(0, 0, slide.width, slide.height)
    drawn = [item for item in annotations if roles.is_region(item)]
    if not drawn and not slide.is_field:
        raise InputError(
            f"The labels of {slide.name} have no region. Draw one around each area in which every "
            "object is marked, so that unmarked objects elsewhere are not taken for background."
        )
    taken = merged([item for item in annotations if is_exclusion(item)])
    regions = []
    for number, item in enumerate(drawn or [Annotation(bounds, "Field")], 1):
        area = shapes.area_of(shapes.area_of(merged([item]) & bounds) - taken)
        if not area.is_empty:
            regions.append((f"{region_name(item)} {number}", area))
            taken = taken | area
        else:
            logger.warning(
                "%s: %s %d adds no area on the slide.", slide.name, region_name(item), number
            )
    if not regions:
        raise InputError(
            f"The regions of {slide.name} lie off the slide. Check that they are its own."
        )
    return regions


def _targets(
    slide: Slide,
    annotations: list[Annotation],
    regions: list[tuple[str, BaseGeometry]],
    roles: Roles,
    settings: LabelSettings,
    notes: Counter[str],
    outline_boxes: bool,
) -> list[Target]:
    searched = shapely.union_all([area for _, area in regions])
    shapely.prepare(searched)
    targets, clicks = [], []
    for item in annotations:
        if not roles.is_mark(item):
            if not item.geometry.area:
                notes["lines, and points classed as regions or exclusions, are not used"] += 1
            continue
        if not item.label and roles.class_of("") not in (None, DEFAULT_CLASS):
            notes[f"labels without a class count as {roles.class_of('')}"] += 1
        parts = [item.geometry] if item.geometry.area else shapely.get_parts(item.geometry)
        for part in parts:
            if (label := roles.class_of(item.label)) is None:
                notes[f"labels of class {item.label or 'none'} count as background"] += 1
            elif not searched.intersects(part.centroid):
                notes["labels lie outside every region, and are not used"] += 1
            elif is_click_or_box(part) and (outline_boxes or not part.area):
                clicks.append(Target(label, part.centroid, part, part))
            else:
                outline = merged([item])
                targets.append(Target(label, outline, outline.envelope, part))
    points = shapely.get_coordinates([click.outline for click in clicks])
    masks = masks_from_clicks(slide, points, settings.crop_um, Stains.of(settings))
    for click, mask in zip(clicks, masks, strict=True):
        traced = not mask.outline.is_empty
        outline = mask.outline if traced else click.outline.buffer(_UNTRACED_RADIUS_UM / slide.mpp)
        if click.box.area and (outline & click.box).area:
            outline = shapes.area_of(outline & click.box)
        box = click.box if click.box.area else outline.envelope
        targets.append(replace(click, outline=outline, box=box, traced=traced))
        if not traced:
            notes["clicks gave no mask; see them with `qp-tangle masks`"] += 1
    return targets
