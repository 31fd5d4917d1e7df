"""Index arithmetic that stands in for Python loops."""

import numpy as np


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The integers from each start, `counts` of them, all in one array."""
    return np.arange(counts.sum()) + np.repeat(starts - (counts.cumsum() - counts), counts)
