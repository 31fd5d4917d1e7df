"""Analysing pixels that are in memory."""

import hashlib
from pathlib import Path

import numpy as np
import tifffile

from qp_tangle.analysis.disk import analyze
from qp_tangle.analysis.result import Result
from qp_tangle.errors import InputError, SlideError
from qp_tangle.files import new_file, safe_name
from qp_tangle.methods.catalogue import Model
from qp_tangle.progress import Progress, silent
from qp_tangle.settings import Settings, is_plausible_mpp
from qp_tangle.slides.source import on_white

_TILE_PX = 512


def analyze_array(
    pixels: np.ndarray,
    model: str | Path | Model,
    out: str | Path,
    *,
    mpp: float,
    name: str = "array",
    regions: str | Path | None = None,
    settings: Settings | None = None,
    progress: Progress = silent,
) -> Result:
    """Analyse an image as if it were a slide. It is saved without loss, in `out/arrays`.

    Parameters
    ----------
    pixels
        uint8 RGB or RGBA, (height, width, 3 or 4).
    model, out, regions, settings, progress
        As for `analyze`.
    mpp
        Micrometres per pixel.
    name
        The start of the slide's name in the tables. Its end follows from the pixels.
    """
    pixels = np.asarray(pixels)
    if pixels.ndim != 3 or pixels.shape[2] not in (3, 4) or not pixels.size:
        raise InputError(f"The array's shape is {pixels.shape}. Give (height, width, 3), as RGB.")
    if pixels.dtype != np.uint8:
        raise InputError(f"The array holds {pixels.dtype}. Give uint8, from 0 to 255.")
    if not is_plausible_mpp(mpp):
        raise InputError(f"mpp is {mpp:g}, which no scan has. A 40x scan has 0.25.")
    pixels = on_white(np.ascontiguousarray(pixels))
    digest = hashlib.sha1(repr((pixels.shape, float(mpp))).encode())
    digest.update(pixels.data)
    path = Path(out, "arrays", safe_name(f"{name} {digest.hexdigest()[:8]}.tif"))
    if not path.exists():
        with new_file(path) as draft:
            tifffile.imwrite(
                draft,
                pixels,
                photometric="rgb",
                tile=(_TILE_PX, _TILE_PX),
                resolution=(1e4 / mpp, 1e4 / mpp),
                resolutionunit="centimeter",
            )
    batch = analyze(path, model, out, regions=regions, settings=settings, progress=progress)
    if batch.failures:
        raise SlideError(batch.failures[path.name])
    return batch.results[0]
