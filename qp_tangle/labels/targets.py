"""One slide's labels, sorted into the regions that were searched and the objects in them."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.detection.regions import is_exclusion, region_name
from qp_tangle.detection.shape_roles import report_roles
from qp_tangle.errors import InputError
from qp_tangle.geometry import shapes
from qp_tangle.labels.masks import masks_from_clicks
from qp_tangle.labels.roles import DEFAULT_CLASS, Roles, is_click_or_box
from qp_tangle.slides.slide import Slide
from qp_tangle.slides.stains import Stains

logger = logging.getLogger(__name__)

UNTRACED_RADIUS_UM = 6
_PROBES = 20


@dataclass(frozen=True, slots=True)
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

    @classmethod
    def drawn(cls, label: str, outline: BaseGeometry) -> "Target":
        return cls(label, outline, outline.envelope, outline)


def searched_regions(
    slide: Slide, annotations: Sequence[Annotation], roles: Roles
) -> list[tuple[str, BaseGeometry]]:
    """Each region with its name, less the exclusions and the regions before it."""
    bounds = shapely.box(0, 0, slide.width, slide.height)
    drawn = roles.fully_marked(annotations, slide.mpp)
    if not drawn and not slide.is_field:
        raise InputError(
            f"The labels of {slide.name} have no region that counts as fully marked. Draw one, of "
            "the class Region, around each area in which every object is marked, so that unmarked "
            "objects elsewhere are not taken for background."
        )
    marks = list(filter(roles.is_mark, annotations))
    if marks and not shapely.intersects(bounds, [item.geometry for item in marks]).any():
        raise InputError(f"The labels of {slide.name} lie off it. Check that they are its own.")
    drawn = drawn or [Annotation(bounds, "Field")]
    searched = {id(item) for item in drawn}
    others = [item for item in annotations if roles.is_region(item) and id(item) not in searched]
    excluded = [item for item in annotations if is_exclusion(item) and item.geometry.area]
    by_role = {"fully marked regions": drawn, "exclusions": excluded, "labels": marks}
    report_roles(slide.name, by_role | {"other areas, not used": others})
    tree, regions = shapely.STRtree([item.geometry for item in excluded + drawn]), []
    for index, item in enumerate(drawn):
        near, name = tree.query(item.geometry), f"{region_name(item)} {index + 1}"
        taken = shapely.union_all(tree.geometries[near[near < len(excluded) + index]])
        if area := shapes.area_of(shapes.area_of(item.geometry & bounds) - taken):
            regions.append((name, area))
        else:
            logger.warning("%s: %s adds no area on the slide.", slide.name, name)
    if not regions:
        raise InputError(
            f"The regions of {slide.name} lie off the slide. Check that they are its own."
        )
    return regions


def marks_within(
    searched: BaseGeometry, annotations: Sequence[Annotation], roles: Roles, notes: Counter[str]
) -> list[Target]:
    """The marks of the wanted classes, as they were drawn. `notes` counts all else."""
    shapely.prepare(searched)
    geometries, targets = shapes.as_array(item.geometry for item in annotations), []
    is_inside = shapely.intersects(searched, shapely.centroid(geometries))
    for item, box, inside in zip(annotations, shapely.envelope(geometries), is_inside, strict=True):
        if not roles.is_mark(item):
            if not item.geometry.area:
                notes["lines, and points classed as regions or exclusions, are not used"] += 1
        elif (label := roles.class_of(item.label)) is None:
            notes[f"labels of class {item.label or 'none'} count as background"] += 1
        elif not inside:
            notes["labels lie off the slide or outside every region, and are not used"] += 1
        else:
            targets.append(Target(label, item.geometry, box, item.geometry))
            if not item.label and label != DEFAULT_CLASS:
                notes[f"labels without a class count as {label}"] += 1
    return targets


def outlined(
    slide: Slide, marks: list[Target], crop_um: float, stains: Stains, boxes_too: bool
) -> list[Target]:
    """The same targets, with a mask for each click and, with `boxes_too`, for each upright box."""
    geometries, targets = shapes.as_array(mark.mark for mark in marks), list(marks)
    is_click = is_click_or_box(geometries) if boxes_too else shapely.area(geometries) == 0
    centers = shapely.centroid(geometries[is_click])
    masks = masks_from_clicks(slide, shapely.get_coordinates(centers), crop_um, stains)
    for index, center, mask in zip(np.flatnonzero(is_click), centers, masks, strict=True):
        mark, traced = marks[index], not mask.outline.is_empty
        outline = mask.outline if traced else center.buffer(UNTRACED_RADIUS_UM / slide.mpp)
        box = mark.box if mark.box.area else outline.envelope
        if mark.box.area and (within := outline & box).area:
            outline = shapes.area_of(within)
        targets[index] = Target(mark.label, outline, box, mark.mark, traced)
    if not slide.is_field:
        _warn_if_unstained(slide, geometries[~is_click], crop_um, stains)
    return targets


def _warn_if_unstained(slide: Slide, drawn: np.ndarray, crop_um: float, stains: Stains) -> None:
    """Outlines from another slide, or from a cropped export, would otherwise pass unnoticed."""
    probes = shapely.point_on_surface(drawn[:: len(drawn) // _PROBES + 1])
    masks = masks_from_clicks(slide, shapely.get_coordinates(probes), crop_um, stains)
    if masks and all(mask.outline.is_empty for mask in masks):
        logger.warning("%s: the outlines lie on no stain. Check that they are its own.", slide.name)
