"""Scoring a model as users run it: on the authors' patches, and on fields labelled in full."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import shapely
from PIL import Image
from scipy.stats import binomtest

from qp_tangle import Annotation, analyze
from qp_tangle.detection.objects import CONFIDENCE
from qp_tangle.evaluation.matching import match_boxes
from qp_tangle.evaluation.scores import count_scores, f1
from qp_tangle.geometry.shapes import as_array
from qp_tangle.settings import Settings
from qp_tangle.simulation.slides import simulate_slide
from recipes.tangles.labels import LabelledImage

PATCH_MPP, REACH_UM = 0.5, 10
_CUTS = np.arange(0.5, 0.91, 0.05).round(2)
_VALIDATION_SEEDS = range(70_000, 70_006)


@dataclass(frozen=True)
class Prediction:
    patch: LabelledImage
    confidence: float
    """Of the most confident outline within `REACH_UM` of the centre, or 0."""

    @property
    def is_tangle(self) -> bool:
        """By the authors' label. The classes of `ftld-tau` have no names; 1 looks like tangles."""
        return self.patch.authors_label in ("tangle", "class1")


def predict_patches(
    model: str | Path, patches: Sequence[LabelledImage], work: Path, out: Path
) -> list[Prediction]:
    """Each patch is enlarged, into `work`, and analysed whole."""
    paths = [_enlarged(patch, work / "enlarged") for patch in patches]
    batch = analyze(paths, model, out, settings=Settings(mpp=PATCH_MPP, tissue="none"))
    predictions = []
    for patch, result in zip(patches, batch.results, strict=True):
        slide = result.summary.slide
        center = shapely.Point(slide.width_px / 2, slide.height_px / 2)
        near = [
            item.measurements[CONFIDENCE]
            for item in result.objects()
            if item.geometry.distance(center) * PATCH_MPP <= REACH_UM
        ]
        predictions.append(Prediction(patch, max(near, default=0)))
    return predictions


def simulated_f1(model: Path, work: Path) -> np.ndarray:
    """At each cut, on slides that serve only to choose one. They hold many look-alikes."""
    errors = np.zeros((len(_CUTS), 3))
    for seed in _VALIDATION_SEEDS:
        path = work / "simulated" / f"{seed}.tif"
        truth = simulate_slide(path, (2048, 2048), 0.5, seed, tissue_share=1, distinct_fields=4)
        slide = LabelledImage(path, 0.5, "simulated", tangles=[a.geometry for a in truth.tangles])
        found = analyze(path, model, path.parent / "results").results[0].objects()
        for index, cut in enumerate(_CUTS):
            kept = [item for item in found if item.measurements[CONFIDENCE] >= cut]
            errors[index] += count_errors(kept, slide)
    return f1(*errors.T)


def choose_threshold(predictions: Sequence[Prediction], simulated: np.ndarray) -> float:
    """The middle of the cuts whose F1, on patches and `simulated` slides, is near the best."""
    is_tangle = np.array([prediction.is_tangle for prediction in predictions])
    found = np.array([prediction.confidence for prediction in predictions]) >= _CUTS[:, None]
    scores = f1(*np.sum([found & is_tangle, found & ~is_tangle, ~found & is_tangle], axis=2))
    scores = (scores + simulated) / 2
    return round(float(np.median(_CUTS[scores >= scores.max() - 0.005])), 2)


def patch_scores(outcomes: Sequence[tuple[bool, bool]]) -> dict[str, float]:
    """From each patch's truth and prediction. The intervals are Wilson's, at 95%."""
    scores = {}
    for name, truth in (("sensitivity", True), ("false_positive_rate", False)):
        found = [is_found for is_tangle, is_found in outcomes if is_tangle == truth]
        low, high = binomtest(sum(found), len(found)).proportion_ci(method="wilson")
        scores |= {name: float(np.mean(found)), f"{name}_low": low, f"{name}_high": high}
    return scores


def field_errors(model: str | Path, field: LabelledImage, out: Path) -> np.ndarray:
    """True, false and missed tangles, and the mm² that were analysed."""
    (result,) = analyze(field.path, model, out, settings=Settings(mpp=field.mpp)).results
    return np.array([*count_errors(result.objects(), field), result.summary.tissue_area_mm2])


def count_errors(found: Sequence[Annotation], field: LabelledImage) -> tuple[int, int, int]:
    """Boxes are paired one to one at any overlap. An outline on an unsure cell is not counted."""
    outlines = as_array(item.geometry for item in found)
    matches = match_boxes(shapely.envelope(outlines), shapely.envelope(as_array(field.tangles)))
    is_unsure = shapely.intersects(shapely.union_all(field.unsure), shapely.centroid(outlines))
    true = int((matches >= 0).sum())
    return true, int(((matches < 0) & ~is_unsure).sum()), len(field.tangles) - true


def field_scores(errors: np.ndarray) -> dict[str, float]:
    true, false, missed, area_mm2 = errors
    return count_scores("object", true, false, missed) | {"false_per_mm2": false / area_mm2}


def _enlarged(patch: LabelledImage, folder: Path) -> Path:
    if not (path := folder / patch.path.name).exists():
        zoom, pixels = patch.mpp / PATCH_MPP, np.asarray(Image.open(patch.path).convert("RGB"))
        pixels = cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
    return path
