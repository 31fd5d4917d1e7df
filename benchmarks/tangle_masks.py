"""Masks from clicks on real tangles, with and without the rule for dense threads.

The reference outlines are model-labelled. The rule was made with these images in view, so the
figures show its fit to them, and are no test on new tissue.
"""

from pathlib import Path
from unittest import mock

import numpy as np
import shapely

from benchmarks.inputs import DATA
from qp_tangle import open_slide
from qp_tangle.labels import masks
from recipes.tangles.labels import read_images


def describe() -> str:
    overlaps, too_large = [], 0
    for image in read_images(DATA):
        if image.tangles and image.source not in ("section", "no counterstain"):
            clicks = shapely.get_coordinates(shapely.centroid(image.tangles))
            with open_slide(image.path, image.mpp) as slide:
                found = masks.masks_from_clicks(slide, clicks)
            for mask, outline in zip(found, image.tangles, strict=True):
                overlaps.append((mask.outline & outline).area / (mask.outline | outline).area)
                too_large += mask.outline.area > 2 * outline.area
    return f"mean IoU {np.mean(overlaps):.2f}; {too_large} of {len(overlaps)} over twice its size"


def run(work: Path) -> None:
    print(f"With the rule: {describe()}")
    with mock.patch.object(masks, "_THREAD_DENSITY", np.inf):
        print(f"The paper's masks: {describe()}")
