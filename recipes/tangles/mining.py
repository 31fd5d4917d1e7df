"""Finding what a network takes for tangles in its own training scenes: dirt, folds and threads."""

from dataclasses import replace

import cv2
import numpy as np
import shapely

from qp_tangle.training.networks.validation import Predict
from recipes.tangles.scenes import Scene

_MIN_PROBABILITY, _MIN_AREA_UM2, _RADIUS_UM = 0.35, 20, 14


def with_mistakes(scene: Scene, predict: Predict, mpp: float) -> Scene:
    """The same scene, with the network's false objects among its look-alikes."""
    height, width = scene.labels.shape
    padded = np.pad(scene.pixels, [(0, -height % 32), (0, -width % 32), (0, 0)], "reflect")
    found = predict(padded)[0, :height, :width] > _MIN_PROBABILITY
    count, blobs, stats, centers = cv2.connectedComponentsWithStats(found.view(np.uint8))
    is_false = np.bincount(blobs[scene.labels > 0], minlength=count) == 0
    is_false &= stats[:, cv2.CC_STAT_AREA] * mpp**2 >= _MIN_AREA_UM2
    discs = shapely.buffer(shapely.points(centers[1:][is_false[1:]]), _RADIUS_UM / mpp)
    return replace(scene, look_alikes=[*scene.look_alikes, *discs])
