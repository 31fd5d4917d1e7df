"""Decoding a TIFF directly, against large-image.

Each reads the middle 8192 px square at full resolution, in 1024 px windows.
"""

import os
from collections.abc import Callable
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import large_image
import numpy as np

from benchmarks.inputs import MissingError, mosaic
from qp_tangle import open_slide

SIDE_PX, WINDOW_PX = 8192, 1024


def megapixels_per_cpu_second(read_all: Callable[[], object]) -> float:
    start = sum(os.times()[:4])  # with that of child processes
    read_all()
    return SIDE_PX**2 / 1e6 / (sum(os.times()[:4]) - start)


def run(work: Path) -> None:
    if not find_spec("pykdtree"):
        raise MissingError("install pykdtree, for large-image's eagerIterator")
    path = mosaic(work)
    source = large_image.open(str(path), style={"icc": False})
    start = (source.sizeX - SIDE_PX) // 2
    corners = list(product(range(start, start + SIDE_PX, WINDOW_PX), repeat=2))

    def get_region(x: int, y: int) -> object:
        region = {"left": x, "top": y, "width": WINDOW_PX, "height": WINDOW_PX}
        return source.getRegion(region=region, format="numpy")[0].shape

    def iterate_eagerly() -> None:
        regions = np.array([(y, x, WINDOW_PX, WINDOW_PX) for y, x in corners])
        size = {"width": WINDOW_PX, "height": WINDOW_PX}
        iterator = source.eagerIterator(
            output_mode="regions",
            regions=regions,
            region_size=size,
            pad_mode="equal",
            batch=4,
            workers=2,
        )
        for batch in iterator:
            batch["tile"].view()
        iterator.pool.shutdown()

    with open_slide(path) as slide:
        raster = slide.reduced(1)
        ours = megapixels_per_cpu_second(
            lambda: [raster.read(x, y, WINDOW_PX, WINDOW_PX).shape for y, x in corners]
        )
    theirs = megapixels_per_cpu_second(lambda: [get_region(x, y) for y, x in corners])
    eager = megapixels_per_cpu_second(iterate_eagerly)
    print(f"eagerIterator {eager:.0f} Mpx/s; {ours / eager:.1f}x")
    print(f"qp-tangle {ours:.0f} Mpx/s, getRegion {theirs:.0f} Mpx/s; {ours / theirs:.1f}x")
