"""Labelled objects with their 54 features, from slides and labels or from measurement tables."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from qp_tangle.annotations.annotation import Annotation, Frame
from qp_tangle.annotations.formats import read_annotations
from qp_tangle.detection.features import FEATURES
from qp_tangle.detection.objects import AREA
from qp_tangle.detection.regions import Regions, is_drawn_area, is_exclusion, merged
from qp_tangle.detection.shape_roles import SURELY_REGION_UM2, report_roles
from qp_tangle.errors import InputError
from qp_tangle.files import Paths, path_list
from qp_tangle.geometry import shapes
from qp_tangle.labels.cases import read_cases
from qp_tangle.labels.files import read_labels
from qp_tangle.labels.measure import measure
from qp_tangle.labels.pointing import pointed_at
from qp_tangle.labels.roles import (
    CANDIDATE,
    Roles,
    check_class_count,
    is_click_or_box,
    is_named_region,
    is_rejected,
)
from qp_tangle.methods.catalogue import STAIN
from qp_tangle.models.brain_regions import region_group
from qp_tangle.models.classes import AMBIGUOUS, NON_TAU, one_spelling
from qp_tangle.names import class_key
from qp_tangle.progress import Progress, silent, tracked
from qp_tangle.settings import ExampleSettings
from qp_tangle.slides.discovery import fingerprint
from qp_tangle.slides.project_view import with_own_stains
from qp_tangle.slides.slide import Slide, open_slide
from qp_tangle.slides.stains import Stains
from qp_tangle.tables import column_key

logger = logging.getLogger(__name__)

_NO_CLASS = {*map(class_key, ("", *STAIN.classes, AMBIGUOUS, CANDIDATE, "Unlabelled", "Unlabeled"))}


@dataclass(frozen=True)
class Examples:
    """Each array has one entry per object."""

    features: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    """Of brain regions. Empty where none is named."""
    cases: np.ndarray
    held_out: np.ndarray
    """Whether the case sheet keeps it for testing."""
    fingerprints: tuple[str, ...]
    settings: ExampleSettings


def load_examples(
    sources: Paths,
    labels: str | Path | None = None,
    settings: ExampleSettings | None = None,
    progress: Progress = silent,
) -> Examples:
    """Gather the objects from which a classifier learns.

    Parameters
    ----------
    sources
        Slides or, without `labels`, files of objects that have their features.
    labels
        The slides' clicks, boxes or outlines, with their classes.
    settings
        The classes to use, that of unlabelled objects, the brain region and the case sheet.
    progress
        Called with a stage's name and the fraction of it that is done.
    """
    settings, fingerprints = settings or ExampleSettings(), {}
    if labels is None:
        items = [item for path in path_list(sources) for item in _from_table(path, settings)]
    else:
        found = read_labels(sources, labels, settings)
        roles, items = Roles(list(found.values())), []
        for path, (mpp, given) in tracked(found.items(), len(found), "Measuring objects", progress):
            with open_slide(path, mpp) as slide:
                items += _from_slide(slide, given, roles, with_own_stains(settings, path))
            fingerprints[path.name] = fingerprint(path)
    items = list(_with_merged_classes(items, settings.classes))
    if len({item.label for item in items}) < 2:
        raise InputError("The objects need two classes or more. See also --unlabelled.")
    names = list(dict.fromkeys(item.image for item in items))
    cases = read_cases(settings.cases, names)
    regions = [settings.region or item.metadata.get("Region", "") for item in items]
    group_of = {name: region_group(name) for name in set(regions)}
    return Examples(
        np.array([[item.measurements.get(name, np.nan) for name in FEATURES] for item in items]),
        np.array([item.label for item in items], object),
        np.array([group_of[name] for name in regions], object),
        np.array([cases[item.image].name for item in items], object),
        np.array([cases[item.image].split == "test" for item in items]),
        tuple(
            sorted(fingerprints[n] for n in names if n in fingerprints and cases[n].split != "test")
        ),
        settings,
    )


def _label(item: Annotation, unlabelled: str | None) -> str | None:
    if is_exclusion(item) or is_rejected(item):
        return NON_TAU
    if class_key(item.label) in _NO_CLASS:
        return None if class_key(item.label) == class_key(AMBIGUOUS) else unlabelled
    return item.label


def _with_merged_classes(
    items: Sequence[Annotation], wanted: Sequence[str]
) -> Iterator[Annotation]:
    """With one spelling for each class, and only the `wanted` ones, if any are."""
    counts = Counter(item.label for item in items)
    check_class_count(counts)
    names = one_spelling([NON_TAU, *wanted, *(label for label, _ in counts.most_common())])
    for label, count in counts.items():
        if wanted and names[label] not in (NON_TAU, *wanted):
            logger.warning("%d objects of class %s are not used.", count, label)
            del names[label]
    return (replace(item, label=names[item.label]) for item in items if item.label in names)


def _from_table(path: Path, settings: ExampleSettings) -> list[Annotation]:
    items = read_annotations(path, Frame(mpp=1))
    headers = {column_key(name): name for name in {key for i in items for key in i.measurements}}
    if missing := [name for name in FEATURES if column_key(name) not in headers]:
        raise InputError(
            f"{path.name} lacks {len(missing)} of the 54 features, such as {missing[0]}. "
            "Add them with `qp-tangle measure`, or give the slides and --labels."
        )
    columns = {name: headers[column_key(name)] for name in FEATURES}
    name = path.resolve().parent.name if path.stem == "objects" else path.name
    objects, areas = [], []
    for item in items:
        values = {n: item.measurements[h] for n, h in columns.items() if h in item.measurements}
        details = {column_key(key): value for key, value in item.metadata.items()}
        is_large = values.get(AREA, 0) >= SURELY_REGION_UM2
        if item.kind == "annotation" and (is_large or is_named_region(item) or _excludes(item)):
            if item.geometry.area > 0:
                areas.append(item)
        elif len(values) > len(FEATURES) / 2:
            region = {"Region": details.get("region") or details.get("parent", "")}
            image = item.image or name
            objects.append(replace(item, measurements=values, metadata=region, image=image))
    return _with_class_and_region(
        objects, Regions.within(merged(areas), areas), settings.unlabelled
    )


def _from_slide(
    slide: Slide, given: Sequence[Annotation], roles: Roles, settings: ExampleSettings
) -> list[Annotation]:
    areas, objects, pointers = [], [], []
    for item in given:
        if roles.is_region(item) or _excludes(item):
            areas.append(item)
        elif item.kind == "annotation" and is_click_or_box(item.geometry):
            is_line = shapely.get_dimensions(item.geometry) == 1
            if not is_line and (label := _label(item, settings.unlabelled)):
                pointers.append(replace(item, label=label))
        elif item.geometry.area:
            objects.append(item)
    regions_drawn = [item for item in areas if not _excludes(item)]
    by_role = {"regions": regions_drawn, "exclusions": list(filter(_excludes, areas))}
    report_roles(slide.name, by_role | {"labels": objects + pointers})
    bounds = shapely.box(0, 0, slide.width, slide.height)
    regions = Regions.within(bounds, areas)
    if settings.unlabelled and not regions.drawn and not slide.is_field:
        raise InputError(f"--unlabelled needs a region around the labels of {slide.name}.")
    objects += pointed_at(slide, pointers, objects, regions, settings) if pointers else []
    measured = measure(
        slide, _with_class_and_region(objects, regions, settings.unlabelled), Stains.of(settings)
    )
    return [replace(item, image=slide.name) for item in measured if AREA in item.measurements]


def _excludes(item: Annotation) -> bool:
    """A detection or a click of such a class is not tau, and a drawn area is left out."""
    return is_drawn_area(item) and is_exclusion(item)


def _with_class_and_region(
    objects: Sequence[Annotation], regions: Regions, unlabelled: str | None
) -> list[Annotation]:
    """With their classes and regions. Outside the regions, nobody has looked at the unlabelled."""
    centers = shapely.centroid(shapes.as_array(item.geometry for item in objects))
    zones = regions.locate(shapely.get_coordinates(centers))
    named = [next(filter(region_group, zone.regions), "") for zone in regions.zones] + [""]
    placed = []
    for item, zone, center in zip(objects, zones, centers, strict=True):
        label = _label(item, None if regions.drawn and zone < 0 else unlabelled)
        if label and not regions.excluded.intersects(center):
            metadata = {"Region": named[zone]} if named[zone] else item.metadata
            placed.append(replace(item, label=label, metadata=metadata))
    return placed
