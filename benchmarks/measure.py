"""Timing a whole process, from its start to its exit. Needs Linux."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

# Run from a small process: a child's peak memory starts at its parent's.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss)
sys.exit(code)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_gb: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s ({self.cpu_seconds:.1f} CPU), {self.peak_gb:.2f} GB"


def measure(*command: object) -> Cost:
    launch = [sys.executable, "-c", _LAUNCHER, *map(str, command)]
    if (done := subprocess.run(launch, stdout=subprocess.PIPE)).returncode:
        sys.exit("The timed command failed.")  # without its arguments, which can hold a token
    seconds, cpu_seconds, peak_kb = map(float, done.stdout.split())
    return Cost(seconds, cpu_seconds, peak_kb * 1024 / 1e9)


def measure_command(*arguments: object) -> Cost:
    return measure(sys.executable, "-m", "qp_tangle", *arguments)


def measure_analysis(slide: Path, model: str, out: Path, *options: object) -> Cost:
    return measure_command("analyze", slide, "--model", model, "--out", out, "--redo", *options)
