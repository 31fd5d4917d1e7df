"""Running a model on a slide's labelled regions, through the engine that analysis uses."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from qp_tangle.detection.regions import Regions, Zone
from qp_tangle.evaluation.scores import SCORE_BINS, probability_bins
from qp_tangle.geometry import shapes
from qp_tangle.labels.dataset import LabelledSlide
from qp_tangle.labels.targets import Target
from qp_tangle.methods.catalogue import STAIN, Model
from qp_tangle.methods.detect import detect
from qp_tangle.slides.raster import Raster
from qp_tangle.slides.stains import Stains


@dataclass(frozen=True)
class Predictions:
    """What a model found of one class on one slide, and what was labelled."""

    slide: LabelledSlide
    label: str
    targets: list[Target]
    outlines: np.ndarray
    confidence: np.ndarray
    regions: np.ndarray
    """For each outline, the index of its region."""
    histograms: np.ndarray
    """For each region, as in `Tally`. Empty where the model gives pixels no score of the class."""
    stained_percent: np.ndarray
    """Of each region."""


def run_model(
    labelled: LabelledSlide, model: Model, threshold: float | None, region: str | None = None
) -> list[Predictions]:
    """One entry for each of the model's classes. The parameters are those of `compare`."""
    classes, given = model.card.classes, labelled.stains.as_settings()
    stains = Stains.of(model.method.resolve(given))
    zones = [Zone(area, (name,)) for name, area in labelled.regions]
    shapely.prepare([zone.area for zone in zones])
    regions = Regions(dict(labelled.regions), shapely.MultiPolygon(), labelled.searched, zones)
    truth = [[target for target in labelled.targets if target.label == name] for name in classes]
    counter = _PixelCounter(labelled, truth, counts_scores=model.method.scores_pixels)
    with labelled.open() as slide:
        detections = detect(
            slide,
            model,
            regions,
            threshold=threshold,
            stains=stains,
            region=region,
            observe=counter,
        )
        batches = list(detections)
    predictions = []
    for index, label in enumerate(classes):
        own = [batch for batch in batches if batch.label == label]
        predictions.append(
            Predictions(
                labelled,
                label,
                truth[index],
                outlines=np.concatenate([np.empty(0, object), *(batch.outlines for batch in own)]),
                confidence=np.concatenate([np.empty(0), *(batch.confidence for batch in own)]),
                regions=np.concatenate([np.empty(0, int), *(batch.zones for batch in own)]),
                histograms=counter.histograms[index],
                stained_percent=100 * counter.stained / np.maximum(counter.pixel_count, 1),
            )
        )
    return predictions


class _PixelCounter:
    """Counts each region's probabilities and stained pixels as the engine passes over them."""

    def __init__(
        self, labelled: LabelledSlide, truth: Sequence[list[Target]], counts_scores: bool
    ) -> None:
        self._stains, self._counts_scores = labelled.stains, counts_scores
        self._regions = shapely.STRtree([area for _, area in labelled.regions])
        self._truth = [shapely.STRtree([target.outline for target in group]) for group in truth]
        self._lock = threading.Lock()
        self.histograms = np.zeros((len(truth), len(labelled.regions), 2, SCORE_BINS), np.int64)
        self.pixel_count, self.stained = np.zeros((2, len(labelled.regions)), np.int64)

    def __call__(
        self, raster: Raster, x: int, y: int, pixels: np.ndarray, scores: np.ndarray | None
    ) -> None:
        height, width = pixels.shape[:2]
        tile = shapes.scaled(shapely.box(x, y, x + width, y + height), raster.downsample)
        for index in self._regions.query(tile):
            area = self._regions.geometries[index]
            window = shapely.clip_by_rect(area.envelope, *tile.bounds)
            if not window.area:
                continue
            left, top, right, bottom = np.divide(window.bounds, raster.downsample).round().tolist()
            part = np.s_[int(top) - y : int(bottom) - y, int(left) - x : int(right) - x]
            if not (rgb := pixels[part]).size:
                continue
            inside = _mask(area, raster, (left, top), rgb)
            stained = self._stains.dab_density(rgb)[inside] > STAIN.thresholds[0]
            counts = np.zeros_like(self.histograms[:, index])
            if scores is not None and self._counts_scores:
                for own, layer, tree in zip(counts, scores, self._truth, strict=True):
                    drawn = _mask(tree.geometries[tree.query(window)], raster, (left, top), rgb)
                    codes = probability_bins(layer[part][inside]) + SCORE_BINS * drawn[inside]
                    own.flat = np.bincount(codes, minlength=own.size)
            with self._lock:
                self.histograms[:, index] += counts
                self.pixel_count[index] += len(stained)
                self.stained[index] += np.count_nonzero(stained)


def _mask(
    geometries: object, raster: Raster, corner: tuple[float, float], like: np.ndarray
) -> np.ndarray:
    local = shapes.scaled(geometries, 1 / raster.downsample, np.negative(corner))
    return shapes.rasterize(local, like.shape[1], like.shape[0])
