"""One, a hundred and a thousand real fields of 512 px in one command, and its rerun."""

from pathlib import Path

import cv2

from benchmarks.inputs import DATA
from benchmarks.measure import measure_analysis, measure_command

SIDE_PX = 512


def fields(work: Path, count: int) -> Path:
    if not (folder := work / f"fields-{count}").exists():
        folder.mkdir()
        images = sorted((DATA / "amyloid" / "images").glob("*.jpg"))
        for number in range(count):
            pixels, left = cv2.imread(str(images[number // 3])), number % 3 * SIDE_PX
            cv2.imwrite(str(folder / f"{number}.jpg"), pixels[:SIDE_PX, left : left + SIDE_PX])
    return folder


def run(work: Path) -> None:
    for count in (1, 100, 1000):
        for model in ("stain", "amyloid"):
            folder, out = fields(work, count), work / "results" / f"fields-{count}-{model}"
            cost = measure_analysis(folder, model, out, "--mpp", 0.5)
            again = measure_command("analyze", folder, "--model", model, "--out", out, "--mpp", 0.5)
            print(f"{count} fields, {model}: {cost}; with all done, {again}", flush=True)
