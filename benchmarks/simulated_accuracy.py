"""Object F1 on unseen simulated slides: python -m benchmarks.simulated_accuracy WORK [MODEL]

Each slide has its own stain, blur and thread load. The truth is the simulator's own outlines.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely

from qp_tangle import Annotation, analyze, read_annotations, write_annotations
from qp_tangle.evaluation.matching import match_boxes
from qp_tangle.evaluation.scores import f1
from qp_tangle.geometry.shapes import as_array
from qp_tangle.simulation.slides import simulate_slide

SLIDES_BY_MPP = {0.11: 6, 0.25: 12, 0.5: 12, 1.0: 12}
FIRST_SEED, LEAST_IOU = 90_000, 0.3


def object_counts(found: Sequence[Annotation], truth: Sequence[Annotation]) -> np.ndarray:
    """True, false and missed objects. Stricter than the paper: no merging, and a real overlap."""
    boxes = (
        shapely.envelope(as_array(item.geometry for item in group)) for group in (found, truth)
    )
    hits = np.count_nonzero(match_boxes(*boxes, LEAST_IOU) >= 0)
    return np.array([hits, len(found) - hits, len(truth) - hits])


def main(work: Path, model: str) -> None:
    totals = []
    for group, (mpp, slides) in enumerate(SLIDES_BY_MPP.items()):
        counts = []
        for seed in range(FIRST_SEED + 100 * group, FIRST_SEED + 100 * group + slides):
            path = work / "unseen" / f"{seed}.tif"
            if not (truth := path.with_suffix(".geojson")).exists():
                side = 3 * max(1024, 2 ** round(np.log2(480 / mpp)))
                write_annotations(
                    truth, simulate_slide(path, (side, side), mpp, seed, distinct_fields=9).tangles
                )
            (result,) = analyze(path, model, work / f"unseen-{Path(model).stem}").results
            counts.append(object_counts(result.objects(), read_annotations(truth)))
        totals.append(total := np.sum(counts, axis=0))
        worst = np.nanmin(f1(*np.transpose(counts)))
        print(f"{mpp} µm/px: F1 {f1(*total):.3f}, worst slide {worst:.2f}; TP, FP, FN {total}")
    print(f"All (simulated): F1 {f1(*np.sum(totals, axis=0)):.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2] if sys.argv[2:] else "nft-simulated")
