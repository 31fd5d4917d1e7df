"""Object F1 of tangles on unseen simulated slides.

Each slide has its own stain, blur and thread load. The truth is the simulator's own outlines.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely

from qp_tangle import Annotation, analyze, read_annotations, write_annotations
from qp_tangle.evaluation.matching import ANY_OVERLAP, MERGE_UM, match_boxes, merge_boxes
from qp_tangle.evaluation.scores import f1
from qp_tangle.geometry.shapes import as_array
from qp_tangle.simulation.slides import simulate_slide

SLIDES_BY_MPP = {0.11: 6, 0.25: 12, 0.5: 12, 1.0: 12}
FIRST_SEED, STRICT_IOU = 90_000, 0.3


def object_counts(
    found: Sequence[Annotation], truth: Sequence[Annotation], mpp: float
) -> np.ndarray:
    """True, false and missed objects: by the paper's matching, and unmerged at a real overlap."""
    ours, true = (shapely.envelope(as_array(a.geometry for a in group)) for group in (found, truth))
    rows = []
    for boxes, least_iou in (merge_boxes(ours, MERGE_UM / mpp)[0], ANY_OVERLAP), (ours, STRICT_IOU):
        hits = np.count_nonzero(match_boxes(boxes, true, least_iou) >= 0)
        rows.append([hits, len(boxes) - hits, len(true) - hits])
    return np.array(rows)


def describe(counts: np.ndarray) -> str:
    paper, strict = f1(*counts.T)
    tangles = counts[0, 0] + counts[0, 2]
    return f"object F1 {paper:.3f}, at IoU {STRICT_IOU} {strict:.3f}; {tangles} simulated tangles"


def run(work: Path) -> None:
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
            (result,) = analyze(path, "tangles", work / "unseen-results", redo=True).results
            counts.append(object_counts(result.objects(), read_annotations(truth), mpp))
        totals.append(np.sum(counts, axis=0))
        print(f"{mpp} µm/px: {describe(totals[-1])}", flush=True)
    print(f"All: {describe(np.sum(totals, axis=0))}")
