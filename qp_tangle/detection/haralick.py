"""Haralick's texture features as QuPath computes them, which is not quite as in the textbooks."""

import numpy as np

from qp_tangle.detection.samples import Samples

NAMES = (
    "Angular second moment",
    "Contrast",
    "Correlation",
    "Sum of squares",
    "Inverse difference moment",
    "Sum average",
    "Sum variance",
    "Sum entropy",
    "Entropy",
    "Difference variance",
    "Difference entropy",
    "Information measure of correlation 1",
    "Information measure of correlation 2",
)
LEVELS, _DENSEST = 32, 1.5
_LEVEL = np.arange(LEVELS)
_SUM = np.arange(2 * LEVELS - 1)


def cooccurrences(samples: Samples, dab: np.ndarray, objects: int) -> np.ndarray:
    """(objects, 4, LEVELS, LEVELS): pairs of neighbours across, down and on both diagonals."""
    level = (dab / (_DENSEST / LEVELS)).clip(0, LEVELS - 1).astype(np.uint8)
    grid = np.full(samples.places, LEVELS, np.uint8)
    grid[samples.place] = level
    rows, below = (samples.owner * LEVELS + level) * (LEVELS + 1), samples.place + samples.pitch
    counts = [
        np.bincount(rows + grid.take(neighbour), minlength=objects * LEVELS * (LEVELS + 1))
        for neighbour in (samples.place + 1, below, below + 1, below - 1)
    ]
    return np.reshape(counts, (4, objects, LEVELS, LEVELS + 1))[..., :LEVELS].swapaxes(0, 1)


def haralick_features(counts: np.ndarray) -> np.ndarray:
    """(objects, 13), each the mean over the four directions. An undefined one is NaN."""
    matrices = counts.shape[0] * 4
    symmetric = (counts + counts.swapaxes(2, 3)).ravel()
    filled = np.flatnonzero(symmetric)  # a small object fills few of the cells
    matrix, i, j = filled // LEVELS**2, filled // LEVELS % LEVELS, filled % LEVELS
    total = np.bincount(matrix, symmetric[filled], matrices)
    p = symmetric[filled] / total[matrix]

    def distribution(index: np.ndarray, size: int) -> np.ndarray:
        return np.bincount(matrix * size + index, p, matrices * size).reshape(matrices, size)

    level, gap = distribution(i, LEVELS), distribution(np.abs(i - j), LEVELS)
    sums = distribution(i + j, len(_SUM)) * (_SUM > 1)  # QuPath drops the first two
    variance = (level * (_LEVEL - (level @ _LEVEL)[:, None]) ** 2).sum(axis=1)
    contrast, sum_average = gap @ _LEVEL**2, sums @ _SUM
    entropy, level_entropy = np.bincount(matrix, -p * np.log2(p), matrices), _entropy(level)
    with np.errstate(invalid="ignore", divide="ignore"):
        features = np.column_stack(
            [
                np.bincount(matrix, p**2, matrices),
                contrast,
                1 - contrast / (2 * variance),
                variance,
                gap @ (1 / (1 + _LEVEL**2)),
                sum_average,
                (sums * (_SUM - sum_average[:, None]) ** 2).sum(axis=1),
                _entropy(sums),
                entropy,
                gap.var(axis=1, ddof=1),
                _entropy(gap),
                (entropy - 2 * level_entropy) / level_entropy,
                np.sqrt(np.maximum(1 - np.exp(2 * (entropy - 2 * level_entropy)), 0)),
            ]
        )
    features[total == 0] = np.nan
    return features.reshape(-1, 4, len(NAMES)).mean(axis=1)


def _entropy(p: np.ndarray) -> np.ndarray:
    return -(p * np.log2(p, out=np.zeros(p.shape), where=p > 0)).sum(axis=1)
