"""A model's finds beside the labels, region by region."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.detection.detect import check_threshold, detect
from qp_tangle.detection.regions import Regions, Zone
from qp_tangle.evaluation.matching import ANY_OVERLAP, MERGE_UM, match_boxes, merge_boxes
from qp_tangle.evaluation.precision import LEAST_CONFIDENCE, Ranking
from qp_tangle.evaluation.scores import SCORE_BINS, Tally, probability_bins
from qp_tangle.geometry import shapes
from qp_tangle.labels.dataset import LabelledSlide, Target
from qp_tangle.models.catalogue import STAIN, Model
from qp_tangle.slides.raster import Raster
from qp_tangle.slides.stains import Stains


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


def compare(
    labelled: LabelledSlide,
    model: Model,
    threshold: float | None = None,
    least_iou: float = ANY_OVERLAP,
    stains: Stains | None = None,
    region: str | None = None,
) -> list[Comparison]:
    """Run a model on a slide's regions, through the engine that analysis uses."""
    stains = stains or labelled.stains
    check_threshold(model, threshold)
    classes, searched = model.card.classes, labelled.searched
    zones = [Zone(area, (name,)) for name, area in labelled.regions]
    shapely.prepare([zone.area for zone in zones])
    regions = Regions(dict(labelled.regions), shapely.MultiPolygon(), searched, zones)
    truth = [[target for target in labelled.targets if target.label == name] for name in classes]
    census = _PixelCensus(zones, [] if model.card.forests else truth, stains)
    gives_boxes = model.card.kind == "detector"
    stay_apart = model.card.kind in ("detector", "classifier")
    lowest = min(LEAST_CONFIDENCE, threshold or 1) if gives_boxes else threshold
    with labelled.open() as slide:
        batches = list(
            detect(
                slide,
                model,
                regions,
                threshold=lowest,
                stains=stains,
                region=region,
                observe=census,
            )
        )

    comparisons = []
    for class_index, label in enumerate(classes):
        own = [batch for batch in batches if batch.label == label]
        outlines = np.concatenate([np.empty(0, object), *(batch.outlines for batch in own)])
        confidence = np.concatenate([np.empty(0), *(batch.confidence for batch in own)])
        found_zones = np.concatenate([np.empty(0, int), *(batch.zones for batch in own)])
        targets = truth[class_index]
        true_boxes = shapes.as_array(target.box for target in targets)
        centers = shapely.get_coordinates(shapely.centroid(true_boxes))
        true_zones = _nearest_zone(regions, centers)

        # Matched over the whole slide, so that a pair astride two regions is still a pair.
        boxes, group = merge_boxes(outlines, 0 if stay_apart else MERGE_UM / labelled.mpp)
        box_confidence = np.zeros(len(boxes))
        np.maximum.at(box_confidence, group, confidence)
        least = (threshold or model.card.thresholds[class_index]) if gives_boxes else 0
        counted, partner = box_confidence >= least, np.full(len(boxes), -1)
        partner[counted] = match_boxes(boxes[counted], true_boxes, least_iou)
        ranking = Ranking.of(boxes, box_confidence, true_boxes)
        box_zones = found_zones[np.unique(group, return_index=True)[1]]
        box_zones[partner >= 0] = true_zones[partner[partner >= 0]]
        predicted = shapely.union_all([] if gives_boxes else outlines)
        drawn = shapely.union_all([target.outline for target in targets])
        for index, zone in enumerate(zones):
            members = np.flatnonzero(true_zones == index)
            in_zone = counted & (box_zones == index)
            hits = np.count_nonzero(partner[in_zone] >= 0)
            areas = np.zeros(4) if gives_boxes else _pixel_areas(predicted, drawn, zone.area)
            tally = Tally(
                areas * labelled.mpp**2,
                np.array([hits, np.count_nonzero(in_zone) - hits, len(members) - hits]),
                census.histogram(index, class_index),
            )
            here = in_zone[group]
            paired = partner[group][here]
            comparisons.append(
                Comparison(
                    labelled,
                    zone.name,
                    zone.area,
                    label,
                    [targets[member] for member in members],
                    outlines[here],
                    confidence[here],
                    np.where(paired >= 0, np.searchsorted(members, paired), -1),
                    tally,
                    ranking.only(box_zones == index, len(members)),
                    100 * census.stained[index] / max(1, census.seen[index]),
                )
            )
    return comparisons


def _nearest_zone(regions: Regions, xy: np.ndarray) -> np.ndarray:
    tree = shapely.STRtree([zone.area for zone in regions.zones])
    return tree.nearest(shapely.points(xy)) if len(xy) else np.empty(0, int)


def _pixel_areas(predicted: BaseGeometry, drawn: BaseGeometry, region: BaseGeometry) -> np.ndarray:
    predicted, drawn = shapes.area_of(predicted & region), shapes.area_of(drawn & region)
    both = (predicted & drawn).area
    neither = region.area - predicted.area - drawn.area + both
    return np.maximum([both, predicted.area - both, drawn.area - both, neither], 0)


class _PixelCensus:
    """Counts each region's probabilities and stained pixels as the engine passes over them."""

    def __init__(self, zones: Sequence[Zone], truth: list[list[Target]], stains: Stains) -> None:
        self._zones, self._stains, self._lock = zones, stains, threading.Lock()
        self._truth = [shapely.STRtree([target.outline for target in group]) for group in truth]
        self.histograms = np.zeros((len(zones), len(truth), 2, SCORE_BINS), np.int64)
        self.seen, self.stained = np.zeros((2, len(zones)), np.int64)

    def histogram(self, zone: int, class_index: int) -> np.ndarray:
        """Empty for a model that gives pixels no score of that class."""
        return self.histograms[zone, class_index : class_index + 1].sum(axis=0)

    def __call__(
        self, raster: Raster, x: int, y: int, pixels: np.ndarray, scores: np.ndarray | None
    ) -> None:
        height, width = pixels.shape[:2]
        window = shapes.scaled(shapely.box(x, y, x + width, y + height), raster.downsample)

        def mask(geometries: object) -> np.ndarray:
            local = shapes.scaled(geometries, 1 / raster.downsample, (-x, -y))
            return shapes.rasterize(local, width, height)

        stained = self._stains.dab_density(pixels) > STAIN.thresholds[0]
        codes = [
            probability_bins(layer) + SCORE_BINS * mask(tree.geometries[tree.query(window)])
            for layer, tree in zip(() if scores is None else scores, self._truth, strict=False)
        ]
        for index, zone in enumerate(self._zones):
            if zone.area.envelope.intersects(window):
                inside = mask(zone.area)
                counts = [np.bincount(code[inside], minlength=2 * SCORE_BINS) for code in codes]
                with self._lock:
                    if counts:
                        self.histograms[index] += np.reshape(counts, (-1, 2, SCORE_BINS))
                    self.seen[index] += np.count_nonzero(inside)
                    self.stained[index] += np.count_nonzero(stained & inside)
