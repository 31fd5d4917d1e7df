"""Against LazySlide, on the same network and tissue: python -m benchmarks.peer MOSAIC WORK PYTHON

PYTHON is an interpreter that has `lazyslide==0.13.0` and `qp-tangle[train]`.
"""

import sys
from pathlib import Path

from benchmarks.measure import measure, measure_analysis
from qp_tangle import Annotation, open_slide, write_annotations
from qp_tangle.slides.tissue import find_tissue


def main(mosaic: Path, work: Path, python: Path) -> None:
    with open_slide(mosaic) as slide:
        pieces = [Annotation(piece) for piece in find_tissue(slide).geoms]
    write_annotations(tissue := work / "mosaic-tissue.geojson", pieces)
    ours = measure_analysis(mosaic, "nft-simulated", work / "mosaic", "--device", "cpu")
    print(f"qp-tangle: {ours}", flush=True)
    # It advises an overlap of 0.25 against seams, and runs torch unless it is given an adapter.
    for runtime, overlap in [("torch", 0.25), ("torch", 0), ("onnx", 0)]:
        theirs = measure(
            python,
            "-m",
            "benchmarks.run_lazyslide",
            mosaic,
            tissue,
            runtime,
            overlap,
            work / "peer.geojson",
        )
        ratio = theirs.seconds / ours.seconds
        print(f"LazySlide, {runtime}, overlap {overlap}: {theirs}; {ratio:.1f}x", flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
