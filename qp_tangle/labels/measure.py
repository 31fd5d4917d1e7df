"""Adding QuPath's 54 features to outlines from any source."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.formats import write_annotations
from qp_tangle.detection.features import pixel_features
from qp_tangle.detection.objects import shape_features
from qp_tangle.errors import InputError
from qp_tangle.geometry import shapes
from qp_tangle.labels.files import annotations_of, new_labels
from qp_tangle.progress import Progress, silent
from qp_tangle.settings import SlideSettings
from qp_tangle.slides.given_mpp import open_alone
from qp_tangle.slides.project_view import with_own_stains
from qp_tangle.slides.slide import Slide
from qp_tangle.slides.stains import Stains


def measure_file(
    path: Path, objects: Path, out: Path, settings: SlideSettings, progress: Progress = silent
) -> tuple[int, int]:
    """Write a slide's `objects` with their features. Returns how many got them, of how many."""
    stains = Stains.of(with_own_stains(settings, path))
    with new_labels(out) as draft, open_alone(path, settings) as slide:
        given = annotations_of(slide, objects)
        write_annotations(draft, items := measure(slide, given, stains, progress))
    return sum(new is not old for new, old in zip(items, given, strict=True)), len(items)


def measure(
    slide: Slide,
    annotations: Sequence[Annotation],
    stains: Stains | None = None,
    progress: Progress = silent,
) -> list[Annotation]:
    """The same annotations, each area with its features. Undefined ones are left out."""
    outlines = shapes.repaired(shapes.as_array(item.geometry for item in annotations))
    bounds, on_slide = shapely.box(0, 0, slide.width, slide.height), outlines.copy()
    beyond = ~shapely.covers(bounds, outlines)
    on_slide[beyond] = shapes.as_array(shapes.area_of(item & bounds) for item in outlines[beyond])
    chosen = np.flatnonzero(shapely.area(on_slide) > 0)
    if not len(chosen) and shapely.area(outlines).any():
        raise InputError(f"The outlines lie off {slide.name}. Check that they were drawn on it.")
    columns = shape_features(outlines[chosen], slide.mpp)
    columns |= pixel_features(slide, on_slide[chosen], stains or Stains(), progress)
    result = list(annotations)
    for index, row in zip(chosen, np.column_stack(list(columns.values())), strict=True):
        values = {**result[index].measurements, **dict(zip(columns, row.tolist(), strict=True))}
        kept = {k: value for k, value in values.items() if k not in columns or math.isfinite(value)}
        result[index] = replace(result[index], measurements=kept)
    return result
