"""How often real fields get a warning of focus: as they are, and blurred.

The limits were set on the amyloid folds 0 and 1 and on every other one of the remaining images.
These are the rest, without those whose pixels are too coarse to judge.
"""

import csv
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.inputs import DATA
from benchmarks.rescans import analyzed, blurred, read_rgb
from qp_tangle.slides.focus import COARSEST_MPP

BLURS_UM = 0, 0.6, 2


def held_out() -> Iterator[tuple[str, Path, float]]:
    with (DATA / "amyloid/tiles.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["fold"] in "23"]
    yield from (("amyloid", DATA / "amyloid/images" / row["image"], 0.5) for row in rows[::2])
    others = sorted((DATA / "amyloid-other-lab").glob("*.jpg"))
    yield from (("other lab", path, 0.5) for path in others[1::2])
    with (DATA / "tau/patches/patches.csv").open() as file:
        for row in list(csv.DictReader(file))[1::2]:
            if float(row["mpp"]) <= COARSEST_MPP:
                yield "tau", DATA / "tau/patches" / row["image"], float(row["mpp"])


def run(work: Path) -> None:
    warned = defaultdict(list)
    for group, path, mpp in held_out():
        pixels = read_rgb(path)
        versions = [blurred(pixels, blur / mpp) if blur else pixels for blur in BLURS_UM]
        summaries = [analyzed(work, version, mpp).summary for version in versions]
        if summaries[0].tissue_area_mm2 or summaries[0].quality.blur_mm2:  # else bare glass
            warned[group].append([any("focus" in text for text in s.warnings) for s in summaries])
    for group, rows in warned.items():
        counts = dict(zip(BLURS_UM, np.sum(rows, axis=0).tolist(), strict=True))
        print(f"{group}: of {len(rows)} fields, warned by blur in µm: {counts}", flush=True)
