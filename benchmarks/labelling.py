"""The commands that label, score and train, on a usual input and on one ten times as large.

The slides are made up: stained dots on plain ground. A ratio over 10 means a cost that grows faster
than the job. Networks train for four steps, so their time is that of setting up and exporting.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import shapely
import tifffile

from benchmarks.measure import measure_command
from qp_tangle import Annotation, write_annotations
from qp_tangle.tables import write_table

CELL_PX, PITCH_PX = 256, 16
"""A cell is a region or a field. It holds 256 dots."""


def cell() -> tuple[np.ndarray, np.ndarray]:
    """Pixels at 1 µm, and the centres of their dots."""
    rng = np.random.default_rng(31)
    pixels = rng.normal((205, 200, 220), 4, (CELL_PX, CELL_PX, 3)).astype(np.uint8)
    grid = np.indices((CELL_PX // PITCH_PX,) * 2).reshape(2, -1).T
    centers = grid * PITCH_PX + rng.integers(6, 11, grid.shape)
    for center in centers.tolist():
        cv2.circle(pixels, center, int(rng.integers(3, 5)), (120, 70, 40), cv2.FILLED)
    return pixels, centers


def write_inputs(folder: Path, scale: int) -> None:
    """Per `scale`: 40 regions, 10,240 outlines, 2,048 clicks, 100 fields and 10,000 calls."""
    (pixels, centers), rng = cell(), np.random.default_rng(scale)
    (folder / "fields").mkdir(parents=True, exist_ok=True)
    options = {"tile": (256, 256), "resolution": (1e4, 1e4), "resolutionunit": "centimeter"}
    tifffile.imwrite(folder / "slide.tif", np.tile(pixels, (4 * scale, 10, 1)), **options)
    corners = np.indices((10, 4 * scale)).reshape(2, -1).T * CELL_PX
    squares = shapely.box(*corners.T + 1, *corners.T + CELL_PX - 1)
    regions = [Annotation(square, "Region") for square in squares]
    dots = (corners[:, None] + centers).reshape(-1, 2)
    outlines = shapely.buffer(shapely.points(dots), 4, quad_segs=2)
    for name, shapes in {"outlines": outlines, "clicks": shapely.points(dots[::5])}.items():
        labels = [Annotation(shape, "NFT") for shape in shapes]
        write_annotations(folder / name / "slide.geojson", regions + labels)
    write_annotations(folder / "objects.geojson", list(map(Annotation, outlines)))
    classed = map(Annotation, outlines[::10], rng.choice(["CB", "TA"], len(dots)).tolist())
    write_annotations(folder / "classed.geojson", list(classed))
    for rater in ("ann", "bo", "cy"):
        middles = dots[::5] + rng.normal(0, 1, dots[::5].shape)
        boxes = [Annotation(box, "NFT") for box in shapely.box(*middles.T - 4, *middles.T + 4)]
        write_annotations(folder / f"{rater}.geojson", regions + boxes)
    rows = []
    for number in range(100 * scale):
        cv2.imwrite(folder / "fields" / f"{number}.jpg", pixels[..., ::-1])
        clicks = rng.choice(centers, 5, replace=False)
        rows += [{"image": number, "x": x, "y": y, "class": "cored"} for x, y in clicks]
    write_table(folder / "fields.csv", list(rows[0]), rows)
    calls = rng.choice(["NFT", "Pre-NFT", "none"], (10_000 * scale, 9)).tolist()
    rows = [{"item": n} | dict(zip("ABCDEFGHI", row, strict=True)) for n, row in enumerate(calls)]
    write_table(folder / "calls.csv", list(rows[0]), rows)


def commands(folder: Path, out: Path) -> Iterator[tuple[str, tuple[object, ...]]]:
    slide, outlines, clicks = folder / "slide.tif", folder / "outlines", folder / "clicks"
    fields = folder / "fields", "--labels", folder / "fields.csv", "--mpp", 1
    few_steps, stain = ("--steps", 4, "--batch-size", 2), ("--model", "stain")
    raters = [folder / f"{rater}.geojson" for rater in ("ann", "bo", "cy")]
    for name, (target, *arguments) in {
        "masks": ("masks.geojson", slide, "--points", clicks),
        "measure": ("measured.geojson", slide, "--objects", folder / "objects.geojson"),
        "candidates": ("candidates.geojson", slide, "--fields", 1000),
        "evaluate, outlines": ("a", slide, "--labels", outlines, *stain),
        "evaluate, fields": ("b", *fields, "--model", "amyloid"),
        "review export": ("review", slide, "--labels", clicks, *stain),
        "review import": ("reviewed", out / "review"),
        "raters, boxes": ("c", slide, "--labels", *raters),
        "raters, calls": ("d", folder / "calls.csv"),
        "train segmenter": ("a.onnx", slide, "--labels", clicks, "--model-mpp", 1, *few_steps),
        "train detector": ("b.onnx", *fields, *few_steps),
        "train classifier": ("c.onnx", slide, "--labels", folder / "classed.geojson", "--trees", 5),
    }.items():
        if name == "review import":
            shutil.copy(out / "review/qupath/slide.tif.geojson", out / "review/reviewed")
        yield name, (*name.partition(",")[0].split(), *arguments, "--out", out / target)


def run(work: Path) -> None:
    runs = []
    for scale in (1, 10):
        folder = work / f"labelling-{scale}"
        if not (folder / "calls.csv").exists():
            write_inputs(folder, scale)
        shutil.rmtree(folder / "out", ignore_errors=True)
        runs.append(commands(folder, folder / "out"))
    for (name, usual), (_, large) in zip(*runs, strict=True):
        one, ten = measure_command(*usual), measure_command(*large)
        ratio = ten.cpu_seconds / one.cpu_seconds
        print(f"{name}: {one}; ten times: {ten}; {ratio:.1f}x in CPU", flush=True)
