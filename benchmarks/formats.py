"""`stain` and `amyloid` on the same mosaic in each slide format, at two sizes."""

from pathlib import Path

import numpy as np
import tifffile

from benchmarks.inputs import mosaic
from benchmarks.measure import measure_analysis
from benchmarks.slide_files import MPP, WRITERS
from qp_tangle.files import staged

SIDES_PX = 4096, 12_288


def slides(work: Path, side_px: int) -> list[Path]:
    paths = [work / f"formats-{side_px}" / name for name in WRITERS]
    if missing := [path for path in paths if not path.exists()]:
        pixels = tifffile.imread(mosaic(work, side_px))
        # The mosaic's glass is flat, and would decode faster than a scanner's.
        grain = np.random.default_rng(0).integers(0, 3, (side_px, side_px, 1), np.uint8)
        pixels -= np.minimum(grain, pixels)
        for path in missing:
            with staged(path) as draft:
                WRITERS[path.name](draft, pixels)
    return paths


def run(work: Path) -> None:
    for side_px in SIDES_PX:
        for path in slides(work, side_px):
            for model in ("stain", "amyloid"):
                out = work / "results" / f"{model}-{side_px}"
                cost = measure_analysis(path, model, out, "--force-mpp", MPP)
                print(f"{side_px} px, {path.name}, {model}: {cost}", flush=True)
