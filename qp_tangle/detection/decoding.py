"""From a detector's raw output for one image to rows of class, confidence, x0, y0, x1 and y1."""

import cv2
import numpy as np

STRIDE_PX = 8
OFFSET_PX, SIDE_PX = 16, 48
"""The units of a cell's offset to its box's centre, and of the box's sides."""
CHECK_PX = 128
"""The side of the crop in which a second network checks a find: the paper's, at 1 µm/px."""


def decode(output: np.ndarray, min_confidence: float) -> np.ndarray:
    return (
        _from_cells(output, min_confidence)
        if output.ndim == 3
        else _from_yolo(output, min_confidence)
    )


def _from_cells(output: np.ndarray, min_confidence: float) -> np.ndarray:
    """(classes + 4, h, w): each cell's confidences, offset in x and y, and log width and height.

    An object is a peak of confidence. The peak's cell and its neighbours vote on the box.
    """
    rows = []
    dy, dx = np.mgrid[-1:2, -1:2].reshape(2, 1, 9)
    for index, scores in enumerate(output[:-4]):
        y, x = np.nonzero((scores >= min_confidence) & (scores == cv2.dilate(scores, None)))
        near_y = (y[:, None] + dy).clip(0, scores.shape[0] - 1)
        near_x = (x[:, None] + dx).clip(0, scores.shape[1] - 1)
        offset, log_size = np.split(output[-4:, near_y, near_x], 2)
        center = (np.array([near_x, near_y]) + 0.5) * STRIDE_PX + offset * OFFSET_PX
        half = np.exp(log_size.clip(-4, 4)) * SIDE_PX / 2
        votes = scores[near_y, near_x].astype(float) ** 2
        bounds = (np.vstack([center - half, center + half]) * votes).sum(-1) / votes.sum(-1)
        rows.append(np.column_stack([np.full(len(x), index), scores[y, x], bounds.T]))
    return np.vstack(rows)


def _from_yolo(output: np.ndarray, min_confidence: float) -> np.ndarray:
    """(4 + classes, anchors): centre, size and confidences. An anchor takes its likeliest class."""
    kept = output[:, output[4:].max(axis=0) >= min_confidence].T.astype(float)
    center, half, scores = kept[:, :2], kept[:, 2:4] / 2, kept[:, 4:]
    return np.column_stack([scores.argmax(1), scores.max(1), center - half, center + half])
