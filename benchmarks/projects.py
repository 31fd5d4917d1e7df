"""The qupath commands and sync, on 20 and 200 small images, and on one of 20,000 annotations."""

import shutil
from dataclasses import replace
from pathlib import Path

import shapely

from benchmarks.archive import scratch_folder, small_slides
from benchmarks.inputs import setting
from benchmarks.measure import measure_command
from benchmarks.qupath_writing import made_up_detections
from qp_tangle import Annotation, write_annotations


def time_project(root: Path, images: int, drawn: list[Annotation]) -> None:
    def timed(what: str, *command: object) -> None:
        print(f"  {what}: {measure_command(*command)}", flush=True)

    print(f"{images} images with {len(drawn):,} annotations each", flush=True)
    shutil.rmtree(root, ignore_errors=True)
    project, slides = root / "project", small_slides(root / "slides", images)
    for slide in slides:
        write_annotations(root / "drawn" / f"{slide.name}.geojson", drawn)
    timed("import", "qupath", "import", project, root / "drawn", "--slides", root / "slides")
    timed("export", "qupath", "export", project, "--out", root / "exported")
    (root / "slides").rename(root / "moved")
    timed("relink", "qupath", "relink", project, root / "moved")
    with scratch_folder([root / "moved" / slide.name for slide in slides]) as (_, folder):
        for what in ("first sync", "second sync", "third sync"):
            timed(what, "sync", project, folder["_id"])
        timed("sync into a new project", "sync", root / "copy", folder["_id"])
    timed("analyze", "qupath", "analyze", project, "--model", "stain", "--regions", "Cortex")


def run(work: Path) -> None:
    setting("PAQUO_QUPATH_DIR", "QuPath's folder")
    setting("QP_TANGLE_TEST_ARCHIVE", "the archive.env of an archive for tests")
    for images, count in (20, 20), (200, 20), (1, 20_000):
        outlines = made_up_detections(count - 1, 0)
        drawn = [replace(item, kind="annotation", metadata={}) for item in outlines]
        cortex = Annotation(shapely.box(0, 0, 128, 128), "Cortex")
        time_project(work / "project", images, [cortex, *drawn])
