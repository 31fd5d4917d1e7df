"""The cohort commands on the papers' tables, and on 32 and 1,000 simulated donors."""

import json
from pathlib import Path

from benchmarks.inputs import DATA
from benchmarks.measure import measure_command
from qp_tangle.simulation.donors import simulate_donors


def statistics(out: Path, *arguments: object) -> dict:
    print(f"{out.name}: {measure_command('cohort', *arguments, '--out', out)}")
    return json.loads((out / "statistics.json").read_bytes())


def run(work: Path) -> None:
    table = DATA / "tables/amyloid-counts-and-grades.csv"
    options = ["--measure", "CNN_cored_count", "--grade", "CERAD"]
    found = statistics(work / "grades-paper", "grades", table, *options)
    low, high = found["spearman_interval"]
    print(f"  rho {found['spearman_rho']:.3f} ({low:.2f} to {high:.2f})")

    table = DATA / "tables/psp-donors.csv"
    options = ["--score", "Last PSPRS Total", "--stage", "Pathological stage"]
    options += ["--covariate", "Disease duration (years)", "--covariate", "PSPRS to death (years)"]
    (model,) = statistics(work / "clinical-paper", "clinical", table, *options)["models"]
    print(f"  {model['cases']} donors, ROPE {model['rope'][1]:.2f}, {model['convergence']}")
    for row in model["sensitivity"][-3:]:
        print("  {term}, prior SD {prior_sd}: {median:.2f} ({low:.2f} to {high:.2f})".format(**row))

    commands = {
        "grades": "--measure density_per_mm2 --grade Stage --class Tangle --pool region",
        "regions": "--stage Stage --rating GP",
        "clinical": "--score PSPRS",
    }
    for count in (32, 1000):
        simulate_donors(folder := work / f"{count}-donors", count, seed=count)
        joined = [folder / "burden.csv", "--cases", folder / "slides.csv"]
        joined += ["--cases", folder / "donors.csv"]
        for command, text in commands.items():
            statistics(work / f"{command}-{count}", command, *joined, *text.split())
