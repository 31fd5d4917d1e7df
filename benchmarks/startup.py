"""Commands that should answer at once: the median of nine runs of each."""

import shutil
import statistics
from pathlib import Path

from benchmarks.inputs import mosaic
from benchmarks.measure import measure


def run(work: Path) -> None:
    for program, *arguments in [
        ("qp-tangle", "--help"),
        ("qp-tangle", "analyze", "--help"),
        ("qp-tangle-tasks", "--list_cli"),
        ("qp-tangle", "models", "list"),
        ("qp-tangle", "info", mosaic(work)),
        ("qp-tangle", "demo", "--out", work / "demo"),
    ]:
        seconds = []
        for _ in range(9):
            shutil.rmtree(work / "demo", ignore_errors=True)
            seconds.append(measure(program, *arguments).seconds)
        print(f"{program} {' '.join(map(str, arguments))}: {statistics.median(seconds):.2f} s")
