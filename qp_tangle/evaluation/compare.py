"""A model's finds beside the labels, region by region."""

from dataclasses import dataclass, replace

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.evaluation.finds import Finds, run_model
from qp_tangle.evaluation.matching import ANY_OVERLAP, MERGE_UM, match_boxes, merge_boxes
from qp_tangle.evaluation.precision import LEAST_CONFIDENCE, Ranking
from qp_tangle.evaluation.scores import Tally
from qp_tangle.geometry import shapes
from qp_tangle.labels.dataset import LabelledSlide
from qp_tangle.labels.targets import Target
from qp_tangle.methods.catalogue import Model
from qp_tangle.methods.detect import check_threshold


@dataclass(frozen=True)
class Comparison:
    """One class in one region."""

    slide: LabelledSlide
    region: str
    area: BaseGeometry
    label: str
    targets: list[Target]
    found: np.ndarray
    confidence: np.ndarray
    partner: np.ndarray
    """For each found outline, its index in `targets`, or -1."""
    tally: Tally
    ranking: Ranking
    """Of a detector, this also holds the finds below the threshold."""
    stained_percent: float

    @property
    def area_mm2(self) -> float:
        return self.area.area * self.slide.mpp**2 / 1e6

    @property
    def missed(self) -> list[Target]:
        return [self.targets[i] for i in np.setdiff1d(np.arange(len(self.targets)), self.partner)]


def compare(
    labelled: LabelledSlide,
    model: Model,
    threshold: float | None = None,
    least_iou: float = ANY_OVERLAP,
    region: str | None = None,
) -> list[Comparison]:
    check_threshold(model, threshold)
    card, rows = model.card, []
    if card.kind == "detector":
        finds = run_model(labelled, model, min(LEAST_CONFIDENCE, threshold or 1))
        for own, usual in zip(finds, card.thresholds, strict=True):
            rows += compare_boxes(own, threshold or usual, least_iou)
    else:
        for own in run_model(labelled, model, threshold, region):
            rows += _compare_outlines(own, 0 if card.forests else MERGE_UM, least_iou)
    return rows


def compare_boxes(finds: Finds, threshold: float, least_iou: float) -> list[Comparison]:
    """A detector's finds. Those below `threshold` only extend the curves."""
    return _by_region(finds, least_iou, threshold=threshold)


def _compare_outlines(finds: Finds, merge_um: float, least_iou: float) -> list[Comparison]:
    """Outlines are compared by their pixels too. Near ones count as one object."""
    found, drawn = map(shapely.STRtree, (finds.outlines, [t.outline for t in finds.targets]))
    rows = []
    for row in _by_region(finds, least_iou, merge_um=merge_um):
        predicted, true = (_covered(row.area, tree) for tree in (found, drawn))
        both = (predicted & true).area
        neither = row.area.area - predicted.area - true.area + both
        areas = np.maximum([both, predicted.area - both, true.area - both, neither], 0)
        rows.append(replace(row, tally=replace(row.tally, pixels=areas * row.slide.mpp**2)))
    return rows


def _covered(area: BaseGeometry, tree: shapely.STRtree) -> BaseGeometry:
    """The part of `area` within any of the outlines. Only those on its border need cutting."""
    near = tree.geometries[tree.query(area, "intersects")]
    crossing = ~shapely.covers(area, near)
    near[crossing] = shapely.intersection(near[crossing], area)
    return shapely.disjoint_subset_union_all(shapes.polygon_parts(near)[0])


def _by_region(
    finds: Finds, least_iou: float, threshold: float = 0, merge_um: float = 0
) -> list[Comparison]:
    """Matched over the whole slide, so that a pair astride two regions is still a pair."""
    slide, true_boxes = finds.slide, shapes.as_array(target.box for target in finds.targets)
    boxes, box_of = merge_boxes(finds.outlines, merge_um / slide.mpp)
    confidence = np.zeros(len(boxes))
    np.maximum.at(confidence, box_of, finds.confidence)
    counted, partner = confidence >= threshold, np.full(len(boxes), -1)
    partner[counted] = match_boxes(boxes[counted], true_boxes, least_iou)
    ranking = Ranking.of(boxes, confidence, true_boxes)

    areas = shapely.STRtree([area for _, area in slide.regions])
    true_regions = areas.nearest(shapely.centroid(true_boxes))
    box_regions = finds.regions[np.unique(box_of, return_index=True)[1]]
    box_regions[partner >= 0] = true_regions[partner[partner >= 0]]
    labelled, ranked, outlined = (
        _members(regions, len(areas))
        for regions in (true_regions, box_regions, box_regions[box_of])
    )
    rows = []
    for index, (name, area) in enumerate(slide.regions):
        members, own = labelled[index], ranked[index]
        here = outlined[index][counted[box_of[outlined[index]]]]
        hits, paired = np.count_nonzero(partner[own] >= 0), partner[box_of[here]]
        objects = hits, np.count_nonzero(counted[own]) - hits, len(members) - hits
        rows.append(
            Comparison(
                slide,
                name,
                area,
                finds.label,
                targets=[finds.targets[member] for member in members],
                found=finds.outlines[here],
                confidence=finds.confidence[here],
                partner=np.where(paired >= 0, np.searchsorted(members, paired), -1),
                tally=Tally(np.zeros(4), np.array(objects), finds.histograms[index]),
                ranking=ranking.only(own, len(members)),
                stained_percent=float(finds.stained_percent[index]),
            )
        )
    return rows


def _members(groups: np.ndarray, count: int) -> list[np.ndarray]:
    """For each of `count` groups, the indices that belong to it, in rising order."""
    ends = np.bincount(groups, minlength=count).cumsum()
    return np.split(np.argsort(groups, kind="stable"), ends[:-1])
