"""Each kind of model: how it scores pixels, and how its blobs become objects."""

from collections.abc import Generator, Iterator
from dataclasses import replace

import numpy as np
import shapely

from qp_tangle.detection.engine import Observer, Scorer, find_blobs
from qp_tangle.detection.joining import Blobs
from qp_tangle.detection.objects import Objects, filled
from qp_tangle.detection.regions import Regions
from qp_tangle.errors import InputError, SlideError
from qp_tangle.geometry import shapes
from qp_tangle.geometry.tracing import trace_runs
from qp_tangle.methods.catalogue import Model
from qp_tangle.methods.classifier import classify
from qp_tangle.methods.detector import find_boxes
from qp_tangle.methods.pixels import network_raster
from qp_tangle.progress import Progress, silent
from qp_tangle.slides.raster import Raster
from qp_tangle.slides.slide import Slide
from qp_tangle.slides.stains import Stains

_SMOOTHING_PX = 0.75


def check_resolution(slide: Slide, model: Model) -> None:
    if slide.mpp > model.card.coarsest_mpp:
        raise SlideError(
            f"{slide.name} is too coarse for {model.card.name}: its pixels are {slide.mpp:g} µm, "
            f"and the model needs {model.card.coarsest_mpp:g} µm or finer."
        )


def check_threshold(model: Model, threshold: float | None) -> None:
    if not model.card.thresholds_stain and threshold is not None and threshold >= 1:
        raise InputError(f"--threshold is a probability for {model.card.name}. Give one below 1.")


def detect(
    slide: Slide,
    model: Model,
    regions: Regions,
    *,
    threshold: float | None = None,
    stains: Stains | None = None,
    region: str | None = None,
    progress: Progress = silent,
    tile_px: int | None = None,
    observe: Observer | None = None,
) -> Generator[Objects, None, None]:
    """Yield a slide's objects in batches. `region` names the brain region of the whole slide."""
    check_resolution(slide, model)
    check_threshold(model, threshold)
    card = model.card
    thresholds = card.thresholds if threshold is None else (threshold,) * len(card.classes)
    stains = stains if stains and stains != Stains() else Stains(*card.stain_vectors or ())
    if card.kind == "detector":
        raster, area = network_raster(slide, card, stains.given_background), regions.analysed
        found = find_boxes(slide, raster, model, area, thresholds, progress, tile_px, observe)
        for label, boxes, confidence in found:
            zones = regions.locate_boxes(boxes)
            yield Objects.within(regions, label, boxes, confidence, zones, slide.mpp)
        return
    outlined = _outline(slide, model, regions, thresholds, stains, progress, tile_px, observe)
    if card.kind == "classifier":
        outlined = classify(outlined, slide, model, regions, stains, region)
    yield from outlined


def _outline(
    slide: Slide,
    model: Model,
    regions: Regions,
    thresholds: tuple[float, ...],
    stains: Stains,
    progress: Progress,
    tile_px: int | None,
    observe: Observer | None,
) -> Iterator[Objects]:
    """The objects of a segmenter, or those of the stain."""
    card = model.card
    if model.session and not card.thresholds_stain:
        raster = network_raster(slide, card, stains.given_background)
        cuts = tuple(min(card.outline_threshold, least) for least in thresholds)
        scorer = Scorer(model.session.run, cuts, card.context_px, model.session.workers)
    else:
        raster = slide.at(max(card.mpp, slide.mpp))
        scorer = Scorer(lambda pixels: stains.dab_density(pixels)[None], thresholds[:1])
    bounds = shapely.box(0, 0, slide.width, slide.height)
    for blobs in find_blobs(raster, scorer, regions.analysed, progress, tile_px, observe):
        if not card.thresholds_stain:
            outlines, confidence, zones = _segmented(
                blobs, raster, regions, card.min_area_um2, thresholds[blobs.class_index]
            )
            beyond = (shapely.bounds(outlines)[:, 2:] > (slide.width, slide.height)).any(axis=1)
            outlines[beyond] = shapely.intersection(outlines[beyond], bounds)
            outlines, stained = shapes.rounded(outlines), None
        else:
            outlines, density, zones, stained = _stained(blobs, raster, regions, card.min_area_um2)
            confidence = 1 - thresholds[0] / density
        label = card.classes[blobs.class_index]
        objects = Objects.within(regions, label, outlines, confidence, zones, slide.mpp)
        yield replace(objects, stained_px2=stained, are_pieces=blobs.are_pieces)


def _segmented(
    blobs: Blobs, raster: Raster, regions: Regions, min_area_um2: float, least_confidence: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A network's objects stay whole, and belong to the zone that holds their centre."""
    pixels, centers, confidence = _summarise(blobs, raster)
    zones = regions.locate(centers)
    keep = (
        (pixels * raster.mpp**2 >= min_area_um2) & (confidence >= least_confidence) & (zones >= 0)
    )
    outlines = shapely.simplify(_trace(blobs, keep), _SMOOTHING_PX)
    return shapes.scaled(outlines, raster.downsample), confidence[keep], zones[keep]


def _stained(
    blobs: Blobs, raster: Raster, regions: Regions, min_area_um2: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """As in QuPath, objects are cut at region borders, and then filtered by their filled area."""
    pixels, centers, density = _summarise(blobs, raster)
    least = min_area_um2 / raster.mpp**2
    # It takes seven pixels to enclose a hole, so smaller blobs need no outline to be judged.
    is_speck = pixels < min(least, 7)
    # Rounding keeps the order of pixel edges, so these stay valid.
    outlines = shapely.transform(
        _trace(blobs, ~is_speck), lambda xy: (xy * raster.downsample).round(shapes.DECIMALS)
    )
    pieces, source, zones = regions.clip(outlines)

    bins = len(regions.zones)
    speck_px2 = pixels[is_speck] * raster.downsample**2
    stained = np.bincount(regions.locate(centers[is_speck]) + 1, speck_px2, bins + 1)[1:]
    stained = stained + np.bincount(zones, shapely.area(pieces), bins)
    keep = shapely.area(filled(pieces)) >= least * raster.downsample**2 * (1 - 1e-9)
    return pieces[keep], density[~is_speck][source[keep]], zones[keep], stained


def _summarise(blobs: Blobs, raster: Raster) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each blob's pixel count, centre in full-resolution pixels, and mean score."""
    runs = blobs.runs
    lengths = runs.stop - runs.start
    moments = (
        lengths,
        lengths * ((runs.start + runs.stop) / 2),
        lengths * (runs.y + 0.5),
        runs.score,
    )
    pixels, x, y, score = (np.bincount(blobs.labels, weights) for weights in moments)
    return pixels, np.column_stack([x, y]) / pixels[:, None] * raster.downsample, score / pixels


def _trace(blobs: Blobs, wanted: np.ndarray) -> np.ndarray:
    chosen = wanted[blobs.labels]
    return trace_runs(blobs.runs[chosen], blobs.labels[chosen])
