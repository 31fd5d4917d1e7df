"""Timing a whole process, from its start to its exit. Needs Linux."""

import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

# Run from a small process: a child's peak memory starts at its parent's.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_gb: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.peak_gb:.2f} GB"


def measure(*command: object) -> Cost:
    start = time.perf_counter()
    peak_kib = subprocess.check_output([sys.executable, "-c", _LAUNCHER, *map(str, command)])
    return Cost(time.perf_counter() - start, int(peak_kib) * 1024 / 1e9)


def measure_analysis(slide: Path, model: str, out: Path, *options: object) -> Cost:
    return measure(
        sys.executable,
        "-m",
        "qp_tangle",
        "analyze",
        slide,
        "--model",
        model,
        "--out",
        out,
        *options,
    )
