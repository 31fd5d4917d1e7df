"""Writing 100,000 detections to a project, against paquo's own loop.

The two routes take turns, each in a fresh process and project, and are timed from
when Java has started. qp-tangle's time includes its seals, backup and read-back.
"""

import gc
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import numpy as np
import psutil
import shapely
import tifffile

from benchmarks.inputs import setting
from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.identity import sealed
from qp_tangle.annotations.project import open_project
from qp_tangle.qupath.changes import Changes
from qp_tangle.qupath.writer import Writer


def made_up_detections(count: int, measurements: int) -> list[Annotation]:
    """Of 16 vertices each."""
    rng = np.random.default_rng(0)
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    rings = rng.uniform(8, 20, (count, 16, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
    outlines = shapely.polygons((rings + rng.uniform(0, 1e5, (count, 1, 2))).round(2))
    names = [f"ROI: 0.25 µm per pixel: feature {number}" for number in range(measurements)]
    return [
        Annotation(
            outline,
            "NFT",
            id=str(uuid.uuid4()),
            kind="detection",
            measurements=dict(zip(names, row, strict=True)),
            metadata={"Region": "All"},
        )
        for outline, row in zip(outlines, rng.random((count, measurements)).tolist(), strict=True)
    ]


def clocks() -> np.ndarray:
    """Seconds of wall time, and of CPU time in this process and its children."""
    processes = [psutil.Process(), *psutil.Process().children()]
    return np.array([time.perf_counter(), sum(sum(p.cpu_times()[:2]) for p in processes)])


def with_paquo(folder: Path, detections: list[Annotation]) -> np.ndarray:
    from paquo.classes import QuPathPathClass
    from paquo.projects import QuPathProject

    start = clocks()
    with QuPathProject(folder / "project.qpproj", "r+") as project:
        hierarchy, path_class = project.images[0].hierarchy, QuPathPathClass("NFT")
        for item in detections:
            hierarchy.add_detection(item.geometry, path_class, item.measurements)
    return clocks() - start


def with_qp_tangle(folder: Path, detections: list[Annotation]) -> np.ndarray:
    with Writer(folder) as writer:
        writer.qupath.start()
        start = clocks()
        image = open_project(folder).images[0]
        writer.write(
            image, image.read(), Changes(sealed(detections, "nft", [""] * len(detections)))
        )
        return clocks() - start


def time_route(route: str, count: int, measurements: int) -> np.ndarray:
    with tempfile.TemporaryDirectory() as scratch:
        slide, folder = Path(scratch, "slide.tif"), Path(scratch, "project")
        tifffile.imwrite(slide, np.zeros((64, 64, 3), np.uint8))
        with Writer(folder) as writer:
            writer.add_image(slide, (64, 64))
        command = [sys.executable, "-m", __spec__.name, route, folder, count, measurements]
        printed = subprocess.check_output(list(map(str, command)), stderr=subprocess.DEVNULL)
        return np.array(printed.split()[-2:], float)


def run(work: Path) -> None:
    setting("PAQUO_QUPATH_DIR", "QuPath's folder")
    for measurements in (7, 54):  # the product's own, and the PSP paper's
        times = [time_route(route, 100_000, measurements) for route in ROUTES]
        for clock, theirs, ours in zip(("wall", "CPU"), *times, strict=True):
            print(
                f"{measurements} measurements, {clock}: paquo {theirs:.1f} s, "
                f"qp-tangle {ours:.1f} s, {theirs / ours:.1f}x"
            )


ROUTES = {"paquo": with_paquo, "qp-tangle": with_qp_tangle}

if __name__ == "__main__":
    gc.set_threshold(100_000)  # as the command line does
    print(*ROUTES[sys.argv[1]](Path(sys.argv[2]), made_up_detections(*map(int, sys.argv[3:]))))
