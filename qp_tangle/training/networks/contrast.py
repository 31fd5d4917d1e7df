"""A network's input in which faint differences within a section stand out, whatever its stain."""

import torch
from torch.nn import functional

_CELL_PX, _WINDOW_CELLS = 8, 9
_PALEST, _DARKEST = 0.03, 1.5
"""Tissue has a mean optical density between these, in natural logarithms. Ink has more."""
_MIN_SPREAD = 0.003


def local_contrast(pixels: torch.Tensor) -> torch.Tensor:
    """From white-balanced uint8 (n, h, w, 3) to float (n, 3, h, w), which is zero on glass.

    The channels are darkness, brown against blue, and magenta against green. Each is the difference
    from the mean of the tissue within about 64 px, over the mean size of such differences.
    """
    density = -torch.log((pixels.permute(0, 3, 1, 2).float() + 1) / 256)
    red, green, blue = density[:, :1], density[:, 1:2], density[:, 2:]
    darkness = (red + green + blue) / 3
    colours = torch.cat([darkness, blue - red, green - (red + blue) / 2], dim=1)
    is_tissue = (30 * (darkness - _PALEST)).clamp(0, 1) * (3 * (_DARKEST - darkness)).clamp(0, 1)
    amount = _neighbourhood_mean(is_tissue) + 1e-3
    difference = colours - _neighbourhood_mean(is_tissue * colours) / amount
    spread = _neighbourhood_mean(is_tissue * difference.abs()) / amount + _MIN_SPREAD
    return is_tissue * 3 * (difference / spread / 3).tanh()


def _neighbourhood_mean(values: torch.Tensor) -> torch.Tensor:
    cells = functional.avg_pool2d(values, _CELL_PX)
    for _ in range(2):
        cells = functional.avg_pool2d(cells, _WINDOW_CELLS, stride=1, padding=_WINDOW_CELLS // 2)
    return functional.interpolate(cells, scale_factor=_CELL_PX, mode="bilinear")
