"""`stain` against HistomicsTK's positive pixel count, on the same pixels at 1 µm/px."""

import sys
from importlib.util import find_spec
from pathlib import Path

from benchmarks.inputs import MissingError, mosaic
from benchmarks.measure import measure, measure_analysis

# Its defaults with a brown hue, and Dask's threads on every core.
_THEIRS = """
import sys
from histomicstk.segmentation import positive_pixel_count as ppc
ppc.count_slide(sys.argv[1], ppc.Parameters(0.05, 0.15, 0.05, 0.95, 0.65, 0.35, 0.05))
"""


def run(work: Path) -> None:
    if not find_spec("histomicstk"):
        raise MissingError("install the histomicstk extra")
    for side_px in (4096, 12_288):
        slide, out = mosaic(work, side_px), work / "results" / "pixel-count"
        # Taken as 1 µm/px, so that `stain` reads every pixel unreduced, as HistomicsTK does.
        ours = measure_analysis(slide, "stain", out, "--force-mpp", 1)
        theirs = measure(sys.executable, "-c", _THEIRS, slide)
        print(f"{side_px} px: {ours}; HistomicsTK {theirs}; {theirs.seconds / ours.seconds:.1f}x")
