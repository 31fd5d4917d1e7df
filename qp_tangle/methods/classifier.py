"""Giving stained objects their lesion types: a screening forest, then the region's own."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from qp_tangle.detection.features import pixel_features
from qp_tangle.detection.objects import Objects, shape_features
from qp_tangle.detection.regions import Regions
from qp_tangle.errors import InputError, SlideError
from qp_tangle.methods.catalogue import Model
from qp_tangle.models.brain_regions import region_group
from qp_tangle.models.card import Card, Forest
from qp_tangle.models.classes import AMBIGUOUS
from qp_tangle.slides.slide import Slide
from qp_tangle.slides.stains import Stains

DECIMALS = 5
"""Of probabilities. Past these, ONNX Runtime's sums differ from scikit-learn's."""
_BATCH = 4000


def choose_forests(card: Card, regions: Regions, region: str | None) -> list[Forest]:
    """Each zone's forest: that of `region`, or else of the smallest known region around it."""
    by_group = {forest.region: forest for forest in card.forests}
    known = f"{card.name} knows {', '.join(by_group)}."
    if "" in by_group:
        return [by_group[""]] * len(regions.zones)
    if region and region_group(region) not in by_group:
        raise InputError(f"--region is {region}, and {known}")
    if not (region or regions.drawn):
        raise InputError(f"Name the brain region with --region, or draw named --regions. {known}")
    chosen = []
    for zone in regions.zones:
        groups = [
            g for g in map(region_group, [region] if region else zone.regions) if g in by_group
        ]
        if not groups:
            raise SlideError(
                f"The region {zone.name} is unknown. Rename it, or give --region. {known}"
            )
        chosen.append(by_group[groups[0]])
    return chosen


def classify(
    batches: Iterable[Objects],
    slide: Slide,
    model: Model,
    regions: Regions,
    stains: Stains,
    region: str | None,
) -> Iterator[Objects]:
    """From batches of stained objects to batches of each class."""
    forests = choose_forests(model.card, regions, region)
    for stained in batches:
        for start in range(0, len(stained.outlines), _BATCH):
            part = slice(start, start + _BATCH)
            outlines, zones = stained.outlines[part], stained.zones[part]
            features = shape_features(outlines, slide.mpp) | pixel_features(slide, outlines, stains)
            table = np.column_stack(list(features.values()))
            labels, confidence = predict(model, table, [forests[zone].region for zone in zones])
            for label in np.unique(labels):
                own = labels == label
                yield Objects(
                    label,
                    outlines[own],
                    confidence[own],
                    zones[own],
                    regions=stained.regions[part][own],
                    mpp=slide.mpp,
                    are_pieces=stained.are_pieces,
                    features={name: column[own] for name, column in features.items()},
                )


def predict(
    model: Model, table: np.ndarray, groups: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The class and confidence of each row of 54 features, given its forest's region group."""
    card, session, table = model.card, model.session, as_input(table)
    assert session is not None
    labels, confidence = np.empty(len(table), object), np.empty(len(table))
    passed, group = np.ones(len(table), bool), np.asarray(groups, object)
    for number, forest in enumerate(card.graph_forests):
        screens = forest is card.screening
        rows = passed if screens else passed & (group == forest.region)
        probabilities = session.call(**{f"{number}.features": table[rows]})[number]
        labels[rows], confidence[rows] = decide(forest, probabilities)
        if screens:
            passed = labels == forest.classes[0]
    return labels, confidence


def as_input(table: np.ndarray) -> np.ndarray:
    """An undefined feature, such as the correlation within one grey level, counts as zero."""
    return np.nan_to_num(table, posinf=0, neginf=0).astype(np.float32)


def decide(forest: Forest, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An object that passes no class's threshold, or several, is ambiguous."""
    rounded = probabilities.astype(float).round(DECIMALS).reshape(-1, len(forest.classes))
    names = np.array([*forest.classes, AMBIGUOUS], object)
    if not forest.thresholds:
        return names[rounded.argmax(axis=1)], rounded.max(axis=1)
    passes = rounded >= forest.thresholds
    is_clear = passes.sum(axis=1) == 1
    confidence = np.where(is_clear, (rounded * passes).sum(axis=1), rounded.max(axis=1))
    return names[np.where(is_clear, passes.argmax(axis=1), -1)], confidence
