"""The cohort commands' figures and times: python -m benchmarks.cohort TABLES WORK"""

import json
import os
import subprocess
import sys
from pathlib import Path

from qp_tangle.simulation.donors import simulate_donors


def cpu_seconds(*arguments: object) -> float:
    """Of one qp-tangle command, from its start to its exit."""
    before = sum(os.times()[2:4])
    command = [sys.executable, "-m", "qp_tangle", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)
    return sum(os.times()[2:4]) - before


def run(out: Path, *arguments: object) -> dict:
    print(f"{out.name}: {cpu_seconds('cohort', *arguments, '--out', out):.1f} CPU seconds")
    return json.loads((out / "statistics.json").read_bytes())


def main(tables: Path, work: Path) -> None:
    options = ["--measure", "CNN_cored_count", "--grade", "CERAD"]
    found = run(work / "grades", "grades", tables / "amyloid-counts-and-grades.csv", *options)
    print(
        "  rho {:.3f} ({:.2f} to {:.2f})".format(found["spearman_rho"], *found["spearman_interval"])
    )

    os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={work / 'compiled'}"
    options = ["--score", "Last PSPRS Total", "--stage", "Pathological stage"]
    options += ["--covariate", "Disease duration (years)", "--covariate", "PSPRS to death (years)"]
    for name in ("clinical-first", "clinical-again"):
        (model,) = run(work / name, "clinical", tables / "psp-donors.csv", *options)["models"]
    print(f"  {model['cases']} donors, ROPE {model['rope'][1]:.2f}, {model['convergence']}")
    for row in model["sensitivity"][-3:]:
        print("  {term}, prior SD {prior_sd}: {median:.2f} ({low:.2f} to {high:.2f})".format(**row))

    for count in (32, 1000):
        simulate_donors(folder := work / f"{count}-donors", count, seed=count)
        joined = [folder / "burden.csv", "--cases", folder / "slides.csv"]
        joined += ["--cases", folder / "donors.csv"]
        run(work / f"regions-{count}", "regions", *joined, "--stage", "Stage", "--rating", "GP")
        run(work / f"clinical-{count}", "clinical", *joined, "--score", "PSPRS")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
