"""Finding the background that a network takes for objects, so that it sees more of it."""

from collections.abc import Sequence

import cv2
import numpy as np

from qp_tangle.training.networks.validation import Predict
from qp_tangle.training.recipes import Recipe
from qp_tangle.training.tiles.batches import SPOT_PX, peaks, shrunk
from qp_tangle.training.tiles.patches import IGNORED, Patch

_MOST_PIXELS = 80e6
"""Looked through per epoch, which takes about a tenth of a full epoch's time."""
_LEAST_PROBABILITY = 0.02
_SPOTS = 5000


def find_mistakes(
    predict: Predict, patches: Sequence[Patch], rng: np.random.Generator, recipe: Recipe
) -> np.ndarray:
    """Rows of patch index, x and y, each mistake repeated in proportion to its probability."""
    most_px = min(_MOST_PIXELS, 2 * recipe.epoch_steps * recipe.batch_size * recipe.tile_px**2)
    spots, weights, seen = [np.empty((0, 3))], [np.empty(0)], 0
    for index in rng.permutation(len(patches)):
        data = np.array(patches[index].load())
        labels = cv2.extractChannel(data, 3)
        near_object = cv2.dilate(cv2.inRange(labels, 1, IGNORED - 1), np.ones((SPOT_PX, SPOT_PX)))
        scores = predict(np.ascontiguousarray(data[..., :3]))[: len(patches[index].boxes)]
        probability = cv2.resize(scores.max(axis=0), labels.shape[::-1])
        wrong = shrunk(probability * ((near_object == 0) & (labels == 0)))
        xy, heights = peaks(wrong, _LEAST_PROBABILITY)
        spots.append(np.insert(xy, 0, index, axis=1))
        weights.append(heights)
        if (seen := seen + labels.size) > most_px:
            break
    found, weight = np.vstack(spots), np.concatenate(weights)
    return rng.choice(found, _SPOTS, p=weight / weight.sum()) if len(found) else found
