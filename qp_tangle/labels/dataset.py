"""Slides with their labels, ready for training, evaluation and review."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.errors import InputError
from qp_tangle.files import Paths
from qp_tangle.labels.cases import Case, read_cases
from qp_tangle.labels.files import read_labels
from qp_tangle.labels.roles import Roles
from qp_tangle.labels.targets import Target, marks_within, outlined, searched_regions
from qp_tangle.names import listing
from qp_tangle.progress import Progress, silent, tracked
from qp_tangle.settings import LabelSettings
from qp_tangle.slides.discovery import find_slides
from qp_tangle.slides.project_view import with_own_stains
from qp_tangle.slides.slide import Slide, open_slide
from qp_tangle.slides.stains import Stains

logger = logging.getLogger(__name__)

_Found = dict[Path, tuple[float, list[Annotation]]]
"""Each slide's µm per pixel, and its annotations."""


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

    @cached_property
    def searched(self) -> BaseGeometry:
        return shapely.union_all([area for _, area in self.regions])

    def open(self) -> Slide:
        return open_slide(self.path, self.mpp)


@dataclass(frozen=True)
class Dataset:
    classes: tuple[str, ...]
    slides: list[LabelledSlide]
    left_out: tuple[str, ...] = ()
    """The names of the slides that were given, and have no labels."""


def load_dataset(
    slides: Paths,
    labels: str | Path,
    settings: LabelSettings | None = None,
    progress: Progress = silent,
    *,
    outline_boxes: bool = True,
    warn: bool = True,
    known_mpp: Mapping[str, float] | None = None,
) -> Dataset:
    """Pair slides with labels, and outline the object at each click.

    Parameters
    ----------
    slides
        Slides, folders of them, or QuPath projects.
    labels
        An annotation file, a folder with one for each slide, or a QuPath project.
    settings
        The classes to use, the case sheet, the pixel size and the stains.
    progress
        Called with a stage's name and the fraction of it that is done.
    outline_boxes
        Whether to outline the object in each box too. A detector learns from boxes as drawn.
    warn
        Whether to warn of slides that have no labels.
    known_mpp
        By slide name, pixel sizes in µm that replace those in the slides' files.
    """
    settings = settings or LabelSettings()
    paths = find_slides(slides)
    found = read_labels(paths, labels, settings, warn, known_mpp)
    roles = Roles(list(found.values()), settings.classes)
    found = _with_labels(found, roles)
    cases = read_cases(settings.cases, [path.name for path in found])
    loaded, notes = [], Counter[str]()
    for path, (mpp, items) in tracked(found.items(), len(found), "Outlining labels", progress):
        stains = Stains.of(with_own_stains(settings, path))
        with open_slide(path, mpp) as slide:
            regions = searched_regions(slide, items, roles)
            bare = LabelledSlide(path, mpp, cases[path.name], regions, [], items, stains)
            marks = marks_within(bare.searched, items, roles, notes)
            targets = outlined(slide, marks, settings.crop_um, stains, outline_boxes)
        loaded.append(replace(bare, targets=targets))
        failed = sum(not target.traced for target in targets)
        notes["clicks gave no mask; see them with `qp-tangle masks`"] += failed
    for note, count in (+notes).items():
        logger.warning("%d %s.", count, note)
    return Dataset(roles.classes, loaded, tuple(path.name for path in paths if path not in found))


def _with_labels(found: _Found, roles: Roles) -> _Found:
    """Without the slides that have shapes, of which none says that they were searched."""
    unsearched = [
        path
        for path, (mpp, items) in found.items()
        if items and not any(map(roles.is_mark, items)) and not roles.fully_marked(items, mpp)
    ]
    names = listing((path.name for path in unsearched), 5)
    if len(unsearched) == len(found):
        raise InputError(f"Only anatomy or exclusions are drawn on {names}. Mark some objects.")
    if unsearched:
        logger.warning("Left out slides on which only anatomy or exclusions are drawn: %s.", names)
    return {path: labels for path, labels in found.items() if path not in unsearched}
