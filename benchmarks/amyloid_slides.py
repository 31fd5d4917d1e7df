"""`amyloid` on a real section that has no amyloid stain, with its glass."""

from pathlib import Path

from benchmarks.inputs import DATA
from qp_tangle import Settings, analyze


def run(work: Path) -> None:
    section, out = DATA / "tau" / "psp-section.tif", work / "results" / "quiet"
    (result,) = analyze(
        section, "amyloid", out, settings=Settings(tissue="none"), redo=True
    ).results
    print(f"In {result.summary.tissue_area_mm2:.0f} mm²: {result.summary.counts}")
