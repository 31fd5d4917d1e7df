"""Choosing fields at random from a slide's tissue."""

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from qp_tangle.slides.slide import Slide
from qp_tangle.slides.tissue import find_tissue


def sample_fields(
    slide: Slide, count: int, side_um: float, rng: np.random.Generator
) -> list[BaseGeometry]:
    """Squares of a grid, drawn in proportion to the tissue in them."""
    tissue, side = find_tissue(slide), side_um / slide.mpp
    x, y = (
        v.ravel()
        for v in np.meshgrid(np.arange(0, slide.width, side), np.arange(0, slide.height, side))
    )
    squares = shapely.box(
        x, y, np.minimum(x + side, slide.width), np.minimum(y + side, slide.height)
    )
    shapely.prepare(tissue)
    squares = squares[shapely.intersects(tissue, squares)]
    weights = shapely.area(shapely.intersection(squares, tissue))
    if not (available := int(np.count_nonzero(weights))):
        return []
    return list(
        rng.choice(squares, min(count, available), replace=False, p=weights / weights.sum())
    )
