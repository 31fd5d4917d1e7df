"""`amyloid` on whole slides: python -m benchmarks.amyloid_slides MOSAIC TAU_SECTION WORK

It is timed against the tangle model, and run on a real section that has no amyloid stain.
"""

import sys
from pathlib import Path

from benchmarks.measure import measure_analysis
from qp_tangle import Settings, analyze


def main(mosaic: Path, section: Path, work: Path) -> None:
    for model in ("amyloid", "nft-simulated") * 2:
        print(f"{model}: {measure_analysis(mosaic, model, work / model, '--redo')}", flush=True)
    batch = analyze(section, "amyloid", work / "quiet", settings=Settings(tissue="none"))
    summary = batch.results[0].summary
    print(f"In {summary.tissue_area_mm2:.0f} mm² of tissue and glass: {summary.counts}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
