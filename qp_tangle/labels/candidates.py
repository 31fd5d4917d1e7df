"""Boxes around stained deposits, for an expert to label: the coarse labels of Wong et al."""

import cv2
import numpy as np
import shapely
from scipy import ndimage
from shapely.geometry.base import BaseGeometry
from skimage.segmentation import watershed

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.geometry import shapes
from qp_tangle.labels.roles import CANDIDATE
from qp_tangle.parallel import ordered_map
from qp_tangle.slides.sampling import sample_fields
from qp_tangle.slides.slide import Slide

_FIELD_UM = 768
"""The paper's 1536 px."""
_MPP = 1.0
_SMOOTHING_UM, _MIN_STAINED_SHARE = 3.0, 0.25
_NECK_SHARE = 0.7
"""Touching deposits part where they narrow to this share of their width."""
_MIN_AREA_UM2 = 200


def propose_candidates(slide: Slide, count: int, seed: int) -> list[Annotation]:
    """Fields drawn at random, as regions, and a candidate box for each deposit in them.

    `count` is the number of fields, and `seed` fixes which are drawn.
    """
    fields = sample_fields(slide, count, _FIELD_UM, np.random.default_rng(seed))
    raster = slide.at(max(_MPP, slide.mpp))

    def of_field(field: BaseGeometry) -> list[Annotation]:
        left, top, right, bottom = np.divide(field.bounds, raster.downsample).astype(int).tolist()
        boxes = find_deposits(raster.read(left, top, right - left, bottom - top), raster.mpp)
        boxes = shapes.scaled(boxes, raster.downsample, np.multiply((left, top), raster.downsample))
        region = Annotation(field, "Region", locked=True)
        return [region, *(Annotation(box, CANDIDATE) for box in boxes)]

    return [item for items in ordered_map(of_field, fields) for item in items]


def find_deposits(rgb: np.ndarray, mpp: float) -> np.ndarray:
    """Boxes from a colour threshold, smoothing and a watershed."""
    hue, saturation, _ = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV))
    # The paper's hues run from red to yellow. Red chromogens lie just before, at the circle's end.
    stained = ((hue <= 40) | (hue >= 165)) & (saturation >= 40)
    mask = (
        cv2.GaussianBlur(stained.astype(np.float32), (0, 0), _SMOOTHING_UM / mpp)
        > _MIN_STAINED_SHARE
    )
    outlines = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    solid = cv2.drawContours(np.zeros(mask.shape, np.uint8), outlines, -1, 1, cv2.FILLED)

    depth = cv2.distanceTransform(solid, cv2.DIST_L2, 5)
    _, pieces = cv2.connectedComponents(solid)
    deepest = ndimage.maximum(depth, pieces, np.arange(pieces.max() + 1))
    _, seeds = cv2.connectedComponents((depth > _NECK_SHARE * deepest[pieces]).view(np.uint8))
    basins = watershed(-depth, seeds, mask=solid)
    areas = np.bincount(basins.ravel())[1:] * mpp**2
    return shapes.as_array(
        shapely.box(x.start, y.start, x.stop, y.stop)
        for (y, x), area in zip(ndimage.find_objects(basins), areas, strict=True)
        if area >= _MIN_AREA_UM2
    )
