"""Several raters' own boxes on the same slides: their objects, consensus and precision."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path

import numpy as np
import shapely

from qp_tangle.errors import InputError
from qp_tangle.evaluation.agreement import group_boxes
from qp_tangle.evaluation.matching import match_boxes
from qp_tangle.evaluation.precision import Ranking
from qp_tangle.geometry import shapes
from qp_tangle.labels.dataset import LabelledSlide, load_dataset
from qp_tangle.labels.targets import Target
from qp_tangle.models.classes import one_spelling
from qp_tangle.progress import Progress
from qp_tangle.settings import LabelSettings

NOT_DRAWN, CONSENSUS = "(not drawn)", "Consensus"


@dataclass(frozen=True)
class RatedSlide:
    slide: LabelledSlide
    """With the regions that every rater searched."""
    drawn: dict[str, list[Target]]
    """By rater."""

    def boxes(self, rater: str, label: str) -> np.ndarray:
        return shapes.as_array(t.box for t in self.drawn[rater] if t.label == label)

    def ratings(self, min_iou: float) -> Iterator[dict[str, str]]:
        """For each object that anyone drew, the class that each rater gave it."""
        boxes = [shapes.as_array(t.box for t in targets) for targets in self.drawn.values()]
        for group in group_boxes(boxes, min_iou):
            yield {
                rater: targets[group[number]].label if number in group else NOT_DRAWN
                for number, (rater, targets) in enumerate(self.drawn.items())
            }

    def consensus(self, classes: Sequence[str], min_raters: int, min_iou: float) -> LabelledSlide:
        """The mean box of each object that `min_raters` raters or more drew with one class."""
        targets = []
        for label in classes:
            boxes = [self.boxes(rater, label) for rater in self.drawn]
            for group in group_boxes(boxes, min_iou):
                if len(group) >= min_raters:
                    box = shapely.box(*np.mean([boxes[r][i].bounds for r, i in group.items()], 0))
                    targets.append(Target.drawn(label, box))
        return replace(self.slide, targets=targets)


def read_panel(
    slides: Sequence[Path],
    labels: Sequence[Path],
    settings: LabelSettings | None,
    progress: Progress,
) -> tuple[tuple[str, ...], list[RatedSlide]]:
    """The classes, and the slides that all raters saw.

    `labels` has a file or folder for each rater, who is named after it.
    """
    names = [path.resolve().name if path.is_dir() else path.stem for path in labels]
    if len(set(names)) < len(names):
        names = [path.resolve().parent.name for path in labels]
    if len(set(names)) < max(2, len(names)):
        raise InputError("Give --labels two raters or more, as files or folders named after them.")
    if CONSENSUS in names:
        raise InputError(f"The results use the name {CONSENSUS}. Rename that rater's labels.")
    datasets = [
        load_dataset(slides, at, settings, progress, outline_boxes=False, warn=at.is_dir())
        for at in labels
    ]
    spelling = one_spelling(name for dataset in datasets for name in dataset.classes)
    by_path = [{slide.path: slide for slide in dataset.slides} for dataset in datasets]
    rated = []
    labelled = {slide.path: slide for dataset in datasets for slide in dataset.slides}
    for path, slide in sorted(labelled.items()):
        # A table cannot list an image in which its rater found nothing. A folder can.
        if any(path not in own and at.is_dir() for own, at in zip(by_path, labels, strict=True)):
            continue
        searched = [own[path].searched for own in by_path if path in own]
        shapely.prepare(shared := shapes.area_of(shapely.intersection_all(searched)))
        drawn = {
            name: [
                replace(target, label=spelling[target.label])
                for target in (own[path].targets if path in own else [])
                if shared.intersects(target.box.centroid)
            ]
            for name, own in zip(names, by_path, strict=True)
        }
        cut = [
            (name, area if shared.covers(area) else shapes.area_of(area & shared))
            for name, area in slide.regions
        ]
        if regions := [(name, area) for name, area in cut if area.area]:
            rated.append(RatedSlide(replace(slide, regions=regions), drawn))
    used = {t.label for slide in rated for targets in slide.drawn.values() for t in targets}
    if not used:
        raise InputError("No labelled object lies in an area that every rater searched.")
    return tuple(sorted(used)), rated


def shared_fraction(
    rated: Sequence[RatedSlide], raters: tuple[str, str], label: str, min_iou: float
) -> float:
    """The agreement of Wong et al.: the objects that both drew, of those that either did."""
    pairs = [[slide.boxes(rater, label) for rater in raters] for slide in rated]
    both = sum(np.count_nonzero(match_boxes(one, other, min_iou) >= 0) for one, other in pairs)
    either = sum(len(one) + len(other) for one, other in pairs) - both
    return float(both / either) if either else np.nan


def rank_raters(rated: Sequence[RatedSlide], label: str) -> Iterator[Ranking]:
    """Each rater's boxes as predictions of equal confidence, against each other rater's."""
    for one, other in permutations(rated[0].drawn, 2):
        pairs = [(slide.boxes(one, label), slide.boxes(other, label)) for slide in rated]
        yield Ranking.pooled([Ranking.of(a, np.ones(len(a)), b) for a, b in pairs])
